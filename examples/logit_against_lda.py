"""Logit and LDA fit the same linear log odds: LDA gains from Gaussian classes, and loses without.

LDA uses every row to estimate means and a covariance, while the logit hardly notices a row that is
far from the boundary on its own side.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import convclf as cc

N_ROWS, N_REPEATS = 100, 100
rng = np.random.default_rng(0)


def simulate(n_rows, far_share):
    """Unit Gaussians 2 apart, with some of class 1 moved far out on its own side."""
    y = np.arange(n_rows) % 2
    X = rng.standard_normal((n_rows, 2))
    X[:, 0] += 2 * y - 1
    X[(y == 1) & (rng.random(n_rows) < far_share)] += [12, 6]
    return X, y


figure, panels = plt.subplots(1, 2, figsize=(12, 4.5), layout="constrained")
table = {}
for (title, far_share), axes in zip(
    {"Gaussian classes": 0.0, "a fifth of one class far out": 0.2}.items(), panels, strict=True
):
    new_X, new_y = simulate(20_000, far_share)
    errors = []
    for _ in range(N_REPEATS):
        X, y = simulate(N_ROWS, far_share)
        models = {"logit": cc.Logit().fit(X, y), "LDA": cc.LDA().fit(X, y)}
        errors.append({name: np.mean(fit.predict(new_X) != new_y) for name, fit in models.items()})
    errors = pd.DataFrame(errors).eval("difference = LDA - logit")
    table[title] = {**errors.mean(), "its standard error": errors.difference.sem()}

    axes.scatter(*X.T, c=np.array(["C0", "C1"])[y], s=16)
    axes.set(title=title, xlabel="$x_1$", ylabel="$x_2$")
    heights = np.array(axes.get_ylim())
    for (name, model), style in zip(models.items(), ("-", "--"), strict=True):
        (first, second), intercept = model.coef_[0], model.intercept_[0]
        axes.plot(-(intercept + second * heights) / first, heights, style, c="black", label=name)
    axes.legend(loc="lower right")

print(f"Error rates on new rows, averaged over {N_REPEATS} samples of {N_ROWS}\n")
print(pd.DataFrame.from_dict(table, orient="index").round(4).to_string())

target = Path("figures/logit_against_lda.png")
target.parent.mkdir(exist_ok=True)
figure.savefig(target, dpi=120)
print(f"\nSaved {target}")
