"""Perceptron planes from several starts, against the one plane with the widest margin."""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import make_blobs

import convclf as cc

X, y = make_blobs(40, centers=[[-1.3, -0.8], [1.3, 0.8]], cluster_std=0.65, random_state=4)
models = {
    f"perceptron, start {seed}": cc.Perceptron(0.1, "random", random_state=seed).fit(X, y)
    for seed in range(5)
}
widest = cc.MaxMargin().fit(X, y)
rows = {
    name: {"passes": model.n_iter_, "updates": int(model.n_updates_), "margin": model.margin_}
    for name, model in models.items()
}
print(pd.DataFrame.from_dict(rows, orient="index").round(3))
print(f"\nEach of them separates the classes. The widest margin is {widest.margin_:.3f}.")

spoilt = y.copy()
spoilt[np.linalg.norm(X - X[y == 0].mean(axis=0), axis=1).argmin()] = 1
with warnings.catch_warnings(record=True, action="always") as caught:
    cc.Perceptron().fit(X, spoilt)
print(f"\nWith one label flipped: {caught[0].message}")

figure, axes = plt.subplots(figsize=(7.5, 5.5), layout="constrained")
across, up = np.meshgrid(np.linspace(-3.5, 3.5, 50), np.linspace(-3, 3, 50))
grid = np.column_stack([across.ravel(), up.ravel()])


def distances(model):
    return model.signed_distance(grid).reshape(across.shape)


band = [-widest.margin_, widest.margin_]
axes.contourf(across, up, distances(widest), band, colors="0.92")
for name, model, colour in zip(
    models, models.values(), ("C2", "C3", "C4", "C5", "C9"), strict=True
):
    axes.contour(across, up, distances(model), [0], colors=colour, linewidths=1.2)
    axes.plot([], [], color=colour, label=name)
axes.contour(across, up, distances(widest), [0], colors="black", linewidths=2.5)
axes.plot([], [], color="black", linewidth=2.5, label="widest margin")
axes.scatter(*X.T, c=np.array(["C0", "C1"])[y], zorder=3)
axes.scatter(*X[widest.support_].T, s=150, facecolors="none", edgecolors="black", zorder=3)
axes.set(title="The perceptron's plane depends on its start", xlabel="$x_1$", ylabel="$x_2$")
axes.set_aspect("equal")
figure.legend(loc="outside lower center", ncols=3)

target = Path("figures/perceptron.png")
target.parent.mkdir(exist_ok=True)
figure.savefig(target, dpi=120)
print(f"\nSaved {target}")
