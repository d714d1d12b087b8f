"""Predicting, and starting up."""

import subprocess
import sys

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import convclf as cc

from ..data import logit_data, shape_of
from ..harness import Peer, Race, workload

for name, n_rows, target in ("one row", 1, 3), ("many rows", 1_000_000, 2):

    @workload(f"predict_proba, {name}", target)
    def predict(scale, seed, n_rows=n_rows):
        X, y = logit_data(seed, max(n_rows * scale, 5000), 50)
        ours = cc.Logit().fit(X[:5000], y[:5000])
        theirs = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(
            X[:5000], y[:5000]
        )
        X, y = X[:n_rows], y[:n_rows]
        peer = Peer("scikit-learn", lambda _: theirs.predict_proba(X))
        return Race(
            shape_of(X),
            lambda: ours.predict_proba(X),
            [peer],
            lambda p: log_loss(y, p, labels=[0, 1]),
        )


@workload("import and first lasso fit, new process", 1 / 1.3)
def start_up(scale, seed):
    X, y = logit_data(seed, 500, 20)
    problem = cc.Problem(X, y, cc.losses.Logistic(), cc.Lasso(0.01))

    def fit(imports, model):
        script = f"""import sys, numpy as np; {imports}
data = np.frombuffer(sys.stdin.buffer.read()).reshape(500, -1).copy()
model = {model}.fit(data[:, 1:], data[:, 0])
print(*model.intercept_, *model.coef_[0])"""
        given = np.column_stack([y, X]).tobytes()
        done = subprocess.run(
            [sys.executable, "-c", script], input=given, capture_output=True, check=True
        )
        return np.array(done.stdout.split(), dtype=float)

    theirs = (
        "LogisticRegression(C=0.2, l1_ratio=1, solver='liblinear', intercept_scaling=1e4, tol=1e-7)"
    )
    return Race(
        shape_of(X),
        lambda: fit("import convclf as cc", "cc.Logit(cc.Lasso(0.01), standardize=False)"),
        [
            Peer(
                "scikit-learn",
                lambda _: fit("from sklearn.linear_model import LogisticRegression", theirs),
                uses_blas=False,
            )
        ],
        lambda answer: problem.objective(answer[1:], answer[0]),
    )
