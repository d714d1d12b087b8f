"""The logit on the inputs that users really have: other layouts, shapes and difficulties."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import convclf as cc

from ..data import correlated, logit_data, public_file
from ..harness import Peer, workload
from .likelihoods import TOLERANCES, coefficients, glum, race_of, scikit_learn, statsmodels

LAYOUTS = {
    "Fortran order": np.asfortranarray,
    "float32": np.float32,
    "DataFrame": lambda X: pd.DataFrame(X).add_prefix("x"),
}


def newton_and_lbfgs(X, y, C=np.inf):
    return [scikit_learn(X, y, solver, C) for solver in ("newton-cholesky", "lbfgs")]


for name, convert in LAYOUTS.items():

    @workload(f"logit, {name}")
    def layout(scale, seed, convert=convert):
        X, y = logit_data(seed, 300_000 * scale, 40)
        X = convert(X)
        return race_of(cc.Logit(), X, y, newton_and_lbfgs(X, y))


for n_rows, n_columns in (100, 4), (5_000, 20), (3_000_000, 8):

    @workload(f"logit, {n_rows:,} rows")
    def size(scale, seed, n_rows=n_rows, n_columns=n_columns):
        X, y = logit_data(seed, max(n_rows * scale, 100), n_columns)
        peers = newton_and_lbfgs(X, y)
        return race_of(cc.Logit(), X, y, peers + [statsmodels(sm.Logit, X, y)] * (len(y) < 1e5))


for name, correlation, strength, shift in [
    ("independent columns", 0.0, 1, 0),
    ("correlation 0.99", 0.99, 1, 0),
    ("one positive in 500", 0.5, 0.5, -7),
    ("nearly separated", 0.5, 30, 0),
]:

    @workload(f"logit, {name}")
    def difficulty(scale, seed, correlation=correlation, strength=strength, shift=shift):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((int(300_000 * scale), 40)) * (1 - correlation) ** 0.5
        X += rng.standard_normal((len(X), 1)) * correlation**0.5
        scores = X @ rng.standard_normal(40)
        y = (2 * strength * scores / scores.std() + shift + rng.logistic(size=len(X)) > 0) * 1
        return race_of(cc.Logit(), X, y, newton_and_lbfgs(X, y))


def ridge_race(X, y, lam, solvers):
    peers = [scikit_learn(X, y, solver, C=1 / (len(y) * lam)) for solver in solvers]
    return race_of(cc.Logit(cc.Ridge(lam), standardize=False), X, y, peers)


for name, n_rows, n_columns in ("square", 2_000, 2_000), ("wide", 300, 20_000):

    @workload(f"ridge logit, {name}")
    def ridge(scale, seed, n_rows=n_rows, n_columns=n_columns):
        X, y = logit_data(seed, max(n_rows * scale, 50), n_columns)
        return ridge_race(X, y, 0.01, ["newton-cg", "lbfgs"])


@workload("ridge logit, text-sized sparse")
def text(scale, seed):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((int(20_000 * scale), 50_000), density=0.0015, rng=rng, format="csr")
    y = (X @ rng.standard_normal(50_000) + rng.logistic(size=X.shape[0]) > 0) * 1
    return ridge_race(X, y, 1 / len(y), ["newton-cg", "lbfgs"])


@workload("ridge multinomial, zip")
def digits(scale, seed):
    frame = pd.read_csv(public_file("zip_train.csv.gz"))
    return ridge_race(
        frame.drop(columns="y").to_numpy(), frame.y.to_numpy(), 0.01, ["newton-cg", "lbfgs"]
    )


@workload("logit, spam")
def spam(scale, seed):
    frame = pd.read_csv(public_file("spam.csv"))
    X, y = frame.drop(columns=["spam", "test"]).to_numpy(float), frame.spam.to_numpy()
    return race_of(
        cc.Logit(),
        X,
        y,
        [scikit_learn(X, y, "newton-cholesky"), glum(X, y), statsmodels(sm.Logit, X, y)],
    )


for name, n_rows, n_columns, lam in ("tall", 200_000, 100, 0.003), ("wide", 300, 10_000, 0.03):

    @workload(f"lasso logit, one lambda, {name}")
    def lasso(scale, seed, n_rows=n_rows, n_columns=n_columns, lam=lam):
        rng = np.random.default_rng(seed)
        X, _ = correlated(rng, max(n_rows * scale, 50), n_columns)
        y = (X[:, :20] @ rng.standard_normal(20) + rng.logistic(size=len(X)) > 0) * 1

        def liblinear(tol):
            options = {"l1_ratio": 1, "solver": "liblinear", "intercept_scaling": 1e4, "tol": tol}
            return LogisticRegression(C=1 / (len(y) * lam), **options).fit(X, y)

        peers = [glum(X, y, lam, l1_ratio=1)] if n_columns < 1000 else []
        peers.append(Peer("liblinear", liblinear, TOLERANCES[1:5], coefficients, uses_blas=False))
        return race_of(cc.Logit(cc.Lasso(lam), standardize=False), X, y, peers)
