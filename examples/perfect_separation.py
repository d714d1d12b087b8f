"""The breast cancer data are separable, so their logit does not exist. Diagnose it, and fix it."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import convclf as cc

cancer = load_breast_cancer(as_frame=True)
X, y = cancer.data, cancer.target.map(dict(enumerate(cancer.target_names)))

print("1. The diagnosis\n")
try:
    cc.Logit().fit(X, y)
except cc.SeparationError as error:
    print(error)
    separation = error.separation

print("\n2. The remedies, fitted on 70% of the rows and scored on the rest\n")
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
penalties = {
    "ridge": cc.Ridge(0.01),
    "bridge, q = 1.5": cc.Bridge(0.01, q=1.5),
    "lasso": cc.Lasso(0.01),
    "bridge, q = 0.5": cc.Bridge(0.005, q=0.5),
    "Firth": cc.Firth(),
}
models = {name: cc.Logit(penalty).fit(X_train, y_train) for name, penalty in penalties.items()}
rows = {
    name: {
        "status": model.solution_.status,
        "columns used": np.count_nonzero(model.coef_),
        "held-out error": 1 - model.score(X_test, y_test),
        "held-out log loss": log_loss(y_test, model.predict_proba(X_test)),
    }
    for name, model in models.items()
}
print(pd.DataFrame.from_dict(rows, orient="index").round(3))

print("\n3. The same comparison in one call, cross-validated on all rows\n")
comparison = cc.compare_penalties(X, y, [None, *penalties.values()])
print(comparison.iloc[:, :6].round(3).to_string())

figure, (left, right) = plt.subplots(1, 2, figsize=(12, 7), layout="constrained")
cc.plots.separating_direction(separation, X, y, ax=left)
for (name, model), marker in zip(models.items(), "osD^v", strict=True):
    effects = model.coef_[0] * X_train.std(ddof=0)
    right.plot(effects[effects != 0], np.flatnonzero(effects), marker, label=name, alpha=0.7)
right.axvline(0, color="gray", linewidth=0.8)
right.set_yticks(range(X.shape[1]), X.columns, fontsize=8)
right.set_xscale("symlog", linthresh=1)
right.set(
    title="Finite fits (zeros not drawn)", xlabel="log odds of malignant per standard deviation"
)
right.legend(loc="upper center", bbox_to_anchor=(0.4, -0.08), ncols=3)
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/perfect_separation.png", dpi=120)
print("\nSaved figures/perfect_separation.png")
