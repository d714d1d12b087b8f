"""The widest margin between two iris species, and what happens when there is none."""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris

import convclf as cc

iris = load_iris(as_frame=True)
X = iris.data[["petal length (cm)", "petal width (cm)"]]
species = iris.target.map(dict(enumerate(iris.target_names)))

apart = species != "virginica"
hard = cc.MaxMargin().fit(X[apart], species[apart])
print(hard.problem(X[apart], species[apart]))
print(f"\nmargin {hard.margin_:.4f} cm, certificate {hard.solution_.certificate!r}\n")
support = X[apart].iloc[hard.support_]
print(
    support.assign(species=species, dual=hard.duals_, distance=hard.signed_distance(support)).round(
        4
    )
)

touching = species != "setosa"
try:
    cc.MaxMargin().fit(X[touching], species[touching])
except cc.NotSeparableError as error:
    print(f"\n{error}")
    witness = error.witness
soft = cc.SVM(cc.Ridge(0.002)).fit(X[touching], species[touching])

figure, axes = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
for ax, model, rows, title in zip(
    axes,
    (hard, soft),
    (apart, touching),
    ("Hard margin", "No plane separates: soft margin"),
    strict=True,
):
    cc.plots.decision_boundary(model, X[rows], species[rows], ax=ax)
    ax.set_title(title)
axes[1].plot(*witness, "k*", markersize=14, label="in both convex hulls")
axes[1].legend(loc="lower right", fontsize="small")
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/max_margin.png", dpi=120)
print("\nSaved figures/max_margin.png")
