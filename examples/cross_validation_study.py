"""Does 10-fold cross-validation find the right flexibility? After ISLR, Figures 5.7 and 5.8.

Each class is a known mixture of Gaussians, so the Bayes rule and every test error can be computed.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import convclf as cc

rng = np.random.default_rng(3)
centres = rng.standard_normal((2, 10, 2)) + np.array([[[1, 0]], [[0, 1]]])
VARIANCE = 0.2


def draw(rows_a_class):
    y = np.repeat([0, 1], rows_a_class)
    means = centres[y, rng.integers(10, size=len(y))]
    return means + VARIANCE**0.5 * rng.standard_normal(means.shape), y


def bayes_probability(X):
    first, second = (np.exp(-cdist(X, c, "sqeuclidean") / (2 * VARIANCE)).sum(1) for c in centres)
    return second / (first + second)


X, y = draw(100)
X_test, y_test = draw(2500)
bayes_error = np.mean((bayes_probability(X_test) > 0.5) != y_test)

# Degree 10 has 65 nearly collinear columns, which the solver orthogonalises by itself. High degrees
# also separate the classes, so that no maximum exists: the likelihood's limit then classifies.
logit = make_pipeline(
    StandardScaler(), PolynomialFeatures(include_bias=False), cc.Logit(on_separation="limit")
)


def study(model, parameter, values):
    """The search, each candidate's fit to all rows, and their three errors."""
    search = cc.CrossValidated(model, {parameter: values}, scoring="error").fit(X, y)
    curve = search.curve_.set_index(parameter).rename_axis(parameter.split("__")[-1])
    fits = {value: clone(model).set_params(**{parameter: value}).fit(X, y) for value in curve.index}
    errors = {
        "training": [1 - fit.score(X, y) for fit in fits.values()],
        "test": [1 - fit.score(X_test, y_test) for fit in fits.values()],
        "10-fold": curve["mean"],
        "se": curve["se"],
    }
    return search, fits, pd.DataFrame(errors)


by_degree, logits, degree_errors = study(logit, "polynomialfeatures__degree", range(1, 11))
by_k, _, k_errors = study(cc.KNN(), "k", [1, 2, 3, 5, 7, 10, 15, 20, 30, 45, 70, 100])
degree_errors["separation"] = [getattr(f[-1].separation_, "kind", "") for f in logits.values()]
degree, k = degree_errors.index[by_degree.best_index_], by_k.best_params_["k"]
print(f"Bayes error {bayes_error:.3f}")
print(f"\nPolynomial logit: cross-validation chooses degree {degree}\n{degree_errors.round(3)}")
print(f"\nNearest neighbours: cross-validation chooses k = {k}\n{k_errors.round(3)}")

Path("figures").mkdir(exist_ok=True)
figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
for ax, errors, choice in zip(axes, (degree_errors, k_errors), (degree, k), strict=True):
    for name, colour in {"training": "C0", "test": "C1", "10-fold": "black"}.items():
        ax.plot(errors[name], "o-", color=colour, markersize=3, label=name)
    ax.axhline(bayes_error, color="darkviolet", linestyle="--", label="Bayes")
    ax.plot(choice, errors["10-fold"][choice], "ko", fillstyle="none", ms=11, label="chosen")
axes[0].set(title="Polynomial logit", xlabel="degree", ylabel="error rate", xticks=range(1, 11))
axes[1].set(title="Nearest neighbours", xlabel="k", xscale="log", xlim=(120, 0.85))
axes[1].set_xticks(ticks := [100, 30, 10, 3, 1], map(str, ticks))
axes[0].legend(loc="lower left")
figure.savefig("figures/cross_validation_errors.png", dpi=120)

shown = {f"Degree {each}": logits[each] for each in (1, 2, 3, 4, 10)} | {f"KNN, k = {k}": by_k}
figure, axes = plt.subplots(2, 3, figsize=(12, 8), layout="constrained")
for ax, (title, model) in zip(axes.flat, shown.items(), strict=True):
    cc.plots.decision_boundary(model, X, y, ax=ax, label="fit", resolution=100)
    cc.plots.decision_boundary(
        bayes_probability, X, ax=ax, line_only=True, label="Bayes", resolution=100
    )
    ax.set(title=f"{title}: test error {1 - model.score(X_test, y_test):.3f}")
    ax.set(xlabel="$x_1$", ylabel="$x_2$")
    ax.get_legend().set_visible(ax is axes.flat[0])
figure.savefig("figures/cross_validation_boundaries.png", dpi=110)
print("\nSaved figures/cross_validation_errors.png and figures/cross_validation_boundaries.png")
