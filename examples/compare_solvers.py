"""Every solver on two problems: who takes each, how close they get, and how soon."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_breast_cancer

import convclf as cc

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
problems = {
    "Lasso logit": cc.Problem(X, y, cc.losses.Logistic(), cc.Lasso(0.01), standardize=True),
    "Soft margin": cc.Problem(X, y, cc.losses.Hinge(), cc.Ridge(0.01), standardize=True),
}
figure, axes = plt.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
for ax, (title, problem) in zip(axes, problems.items(), strict=True):
    problem.solve()  # so that no solver's time includes an import
    table = cc.compare_solvers(problem).set_index("solver")
    ran = table[table.status != "refused"]
    print(f"\n{title}\n{problem}\n")
    with pd.option_context("display.float_format", "{:.3g}".format):
        print(ran.drop(columns="reason").to_string(formatters={"objective": "{:.10f}".format}))
    for solver, row in table[table.reason != ""].iterrows():
        print(f"  {solver} {row.status}: {row.reason}")

    ran = ran.sort_values("seconds", ascending=False)
    colours = ["tab:blue" if status == "optimal" else "tab:gray" for status in ran.status]
    bars = ax.barh(ran.index, 1000 * ran.seconds, color=colours, log=True)
    ax.bar_label(bars, [f" {row.status}, {row.certificate:.0e}" for row in ran.itertuples()])
    ax.set(title=f"{title}: status and certificate", xlabel="milliseconds")
    ax.set_xlim(1, 30_000 * ran.seconds.max())
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/compare_solvers.png", dpi=120)
print("\nSaved figures/compare_solvers.png")
