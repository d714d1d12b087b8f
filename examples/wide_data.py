"""120 rows and 5,000 columns, of which five matter: what tuning finds, and how it can be fooled."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline

import convclf as cc

rng = np.random.default_rng(0)
N_COLUMNS, N_SIGNALS = 5000, 5
names = [f"signal {j + 1}" if j < N_SIGNALS else f"noise {j + 1}" for j in range(N_COLUMNS)]


def draw(n_rows):
    y = np.arange(n_rows) % 2
    X = rng.standard_normal((n_rows, N_COLUMNS))
    X[:, :N_SIGNALS] += np.outer(y, [1.5, -1.3, 1.1, -1.0, 0.9])
    return X, y


X, y = draw(120)
X_test, y_test = draw(1000)
print(f"Separation: {cc.check_separation(X, y).kind}, as it would be for any labels.\n")

searches = {
    "lasso, minimum": cc.CrossValidated(cc.Logit(cc.Lasso())),
    "lasso, one SE": cc.CrossValidated(cc.Logit(cc.Lasso()), rule="1se"),
    "best columns, then ridge": cc.CrossValidated(
        make_pipeline(SelectKBest(), cc.Logit(cc.Ridge(0.05))),
        {"selectkbest__k": [1, 2, 5, 10, 50]},
    ),
    "ridge, lam = 1": cc.CrossValidated(cc.Logit(cc.Ridge(1.0)), grid={}),
}
table = {}
for name, search in searches.items():
    search.fit(X, y)
    table[name] = {
        "columns used": np.count_nonzero(search.coef_),
        "10-fold log loss": search.best_loss_,
        "test log loss": -np.log(search.predict_proba(X_test)[np.arange(1000), y_test]).mean(),
        "test error": 1 - search.score(X_test, y_test),
    }
print(pd.DataFrame.from_dict(table, orient="index").round(3).to_string())

# Columns chosen with the held-out rows' help seem to predict labels that are pure noise.
noise, select, ridge = rng.permutation(y), SelectKBest(k=50), cc.Logit(cc.Ridge(0.05))
before = cc.CrossValidated(ridge, {}, scoring="error").fit(select.fit_transform(X, noise), noise)
inside = cc.CrossValidated(make_pipeline(select, ridge), {}, scoring="error").fit(X, noise)
print("\n10-fold error on shuffled labels, where the truth is 0.5:")
print(f"  columns chosen beforehand      {before.best_loss_:.3f}")
print(f"  columns chosen inside a fold   {inside.best_loss_:.3f}")

lasso = searches["lasso, one SE"]
path = lasso.estimator.problem(pd.DataFrame(X, columns=names), y).path()
figure, axes = plt.subplots(1, 2, figsize=(12, 4.5), layout="constrained")
lasso.plot(axes[0])
cc.plots.coefficient_path(path, axes[1], max_names=8)
axes[1].axvline(lasso.best_params_["penalty__lam"], color="0.4", linestyle=":")
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/wide_data.png", dpi=120)
print("\nSaved figures/wide_data.png")
