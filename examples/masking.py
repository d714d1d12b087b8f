"""Masking: with three classes in a row, indicator regression all but ignores the middle one."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import convclf as cc

centres = [[-3, -3], [0, 0], [3, 3]]
X, y = make_blobs(600, centers=centres, random_state=0)
new_X, new_y = make_blobs(6000, centers=centres, random_state=1)
quadratic = make_pipeline(PolynomialFeatures(2, include_bias=False), cc.LinearProbability())
models = {
    "indicator regression": cc.LinearProbability().fit(X, y),
    "with quadratic terms": quadratic.fit(X, y),
    "LDA": cc.LDA().fit(X, y),
}
rows = {}
for name, model in models.items():
    wrong = pd.Series(model.predict(new_X) != new_y)
    rows[name] = {**wrong.groupby(new_y).mean().add_prefix("class "), "all": wrong.mean()}
print("Error rates on new rows\n")
print(pd.DataFrame.from_dict(rows, orient="index").round(3))

figure, panels = plt.subplots(2, 3, figsize=(12, 7.5), layout="constrained")
across, up = np.meshgrid(*[np.linspace(-6.5, 6.5, 300)] * 2)
steps, colours = np.linspace(-5, 5, 200), ListedColormap(["C0", "C1", "C2"])
diagonal = np.column_stack([steps, steps])
for (name, model), regions, curves in zip(models.items(), *panels, strict=True):
    chosen = model.predict(np.column_stack([across.ravel(), up.ravel()]))
    regions.pcolormesh(across, up, chosen.reshape(across.shape), cmap=colours, alpha=0.2)
    regions.scatter(*X.T, c=y, cmap=colours, s=6)
    regions.set(title=name, xlabel="$x_1$", ylabel="$x_2$")
    is_lda = isinstance(model, cc.LDA)
    curves.plot(steps, (model.predict_proba if is_lda else model.decision_function)(diagonal))
    curves.set(xlabel="$x_1 = x_2$", ylabel="probability" if is_lda else "fitted indicator")
panels[1, 0].legend(["class 0", "class 1", "class 2"])

target = Path("figures/masking.png")
target.parent.mkdir(exist_ok=True)
figure.savefig(target, dpi=120)
print(f"\nSaved {target}")
