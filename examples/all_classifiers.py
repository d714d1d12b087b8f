"""Every classifier on the same two overlapping classes, with its regions and its error rates."""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from sklearn.datasets import make_moons
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline

import convclf as cc

X, y = make_moons(300, noise=0.3, random_state=0)
new_X, new_y = make_moons(5000, noise=0.3, random_state=1)
models = {
    "logit": cc.Logit(),
    "probit": cc.Probit(),
    "lasso logit": cc.Logit(cc.Lasso(0.15)),
    "Bayesian logit": cc.BayesianLogit(),
    "best single column, logit": cc.SubsetSelection(cc.Logit(), size=1),
    "PCR(1), then logit": make_pipeline(cc.PCR(1), cc.Logit()),
    "PLS(1), then logit": make_pipeline(cc.PLS(1), cc.Logit()),
    "Neyman-Pearson, 10%": cc.NeymanPearson(cc.Logit(), alpha=0.1),
    "linear probability": cc.LinearProbability(),
    "SVM": cc.SVM(),
    "max margin": cc.MaxMargin(),
    "perceptron": cc.Perceptron(),
    "LDA": cc.LDA(),
    "QDA": cc.QDA(),
    "naive Bayes, Gaussian": cc.NaiveBayes(),
    "naive Bayes, kernel": cc.NaiveBayes("kernel"),
    "mixture of 3 Gaussians": cc.DensityClassifier(GaussianMixture(3, random_state=0)),
    "kernel density": cc.DensityClassifier(KernelDensity(bandwidth=0.25)),
    "KNN(1)": cc.KNN(1),
    "KNN(15)": cc.KNN(15),
}

figure, panels = plt.subplots(5, 4, figsize=(12, 12), layout="constrained")
across, up = np.meshgrid(np.linspace(-1.8, 2.8, 160), np.linspace(-1.4, 1.9, 120))
grid, colours = np.column_stack([across.ravel(), up.ravel()]), ListedColormap(["C0", "C1"])
rows, notes = {}, []
for (name, model), axes in zip(models.items(), panels.flat, strict=True):
    axes.scatter(*X.T, c=y, cmap=colours, s=5)
    axes.set(xticks=[], yticks=[], xlim=across[0, [0, -1]], ylim=up[[0, -1], 0])
    try:
        with warnings.catch_warnings(record=True) as caught:
            model.fit(X, y)
    except cc.NotSeparableError as error:
        notes.append(f"{name}: {error}")
        axes.set_title(f"{name}: no plane exists")
        continue
    notes += [f"{name}: {warning.message}" for warning in caught]
    wrong = model.predict(new_X) != new_y
    rows[name] = {
        "training": np.mean(model.predict(X) != y),
        "new rows": wrong.mean(),
        "new, class 0": wrong[new_y == 0].mean(),
        "new, class 1": wrong[new_y == 1].mean(),
    }
    regions = model.predict(grid).reshape(across.shape)
    axes.contourf(across, up, regions, [-0.5, 0.5, 1.5], cmap=colours, alpha=0.2)
    axes.set_title(f"{name}: {wrong.mean():.1%}")
figure.suptitle("Regions, and error rates on new rows")

print("Error rates\n")
print(pd.DataFrame.from_dict(rows, orient="index").round(3).to_string())
print("", *notes, sep="\n")

target = Path("figures/all_classifiers.png")
target.parent.mkdir(exist_ok=True)
figure.savefig(target, dpi=100)
print(f"\nSaved {target}")
