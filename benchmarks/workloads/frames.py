"""Fits that start from a DataFrame of numbers, booleans and factors. Encoding is timed too."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from scipy import special
from sklearn.linear_model import LogisticRegression

import convclf as cc

from ..data import correlated
from ..harness import Peer, Race, workload

TOLERANCES = 1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8


def mixed_frame(seed, n_rows, level_counts):
    """Factors are text, as read_csv gives them, and their levels are unequally common."""
    rng, n_rows = np.random.default_rng(seed), int(n_rows)
    numbers = correlated(rng, n_rows, 6)[0]
    frame = pd.DataFrame(numbers * [1, 10, 100, 1, 5, 2] + [0, 40, 500, 0, 3, 0]).add_prefix("x")
    frame["count"], frame["flag"] = rng.poisson(2, n_rows), rng.random(n_rows) < 0.3
    score = numbers @ rng.normal(0, 0.3, 6) + 0.1 * frame["count"] - 0.5 * frame["flag"]
    for number, count in enumerate(level_counts):
        shares = 1 / np.arange(2, count + 2)
        codes = rng.choice(count, n_rows, p=shares / shares.sum())
        frame[f"factor{number}"] = pd.array([f"level{k}" for k in range(count)], "str").take(codes)
        score += rng.normal(0, 0.4, count)[codes]
    return frame, (score + rng.logistic(size=n_rows) > 0).astype(int)


def frame_race(X, y, dense_peers):
    text = list(X.select_dtypes(exclude=["number", "bool"]))

    def glum(tol):
        categorical = X.astype(dict.fromkeys(text, "category"))
        options = {"family": "binomial", "alpha": 0, "drop_first": True, "gradient_tol": tol}
        model = GeneralizedLinearRegressor(**options).fit(categorical, y)
        return lambda: model.linear_predictor(categorical)

    def scikit_learn(tol):
        values = pd.get_dummies(X, drop_first=True, dtype=float)
        model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=tol).fit(values, y)
        return lambda: model.decision_function(values)

    def statsmodels(tol):
        model = smf.logit("y ~ " + " + ".join(X), X.assign(y=y), check_rank=False)
        fit = model.fit(disp=0, tol=tol)
        return lambda: fit.fittedvalues

    def ours():
        model = cc.Logit().fit(X, y)
        return lambda: model.decision_function(X)

    def mean_loss(scores):
        return -special.log_expit((2 * y.to_numpy() - 1) * np.asarray(scores())).mean()

    peers = [Peer("glum", glum, TOLERANCES, uses_blas=False)]
    if dense_peers:
        peers.append(Peer("scikit-learn, get_dummies", scikit_learn, TOLERANCES))
        peers.append(Peer("statsmodels", statsmodels, (1e-1, 1e-2, 1e-4)))
    levels = sum(X[name].nunique() for name in text)
    return Race(f"{len(X):,} x {X.shape[1]}, {levels} levels", ours, peers, mean_loss)


@workload("logit from a mixed DataFrame", 2)
def mixed(scale, seed):
    return frame_race(*mixed_frame(seed, 1_000_000 * scale, (2, 4, 8, 20)), dense_peers=True)


@workload("logit from a DataFrame with many levels", 2)
def many_levels(scale, seed):
    """A dense matrix of these dummies would take gigabytes, so only glum is a peer."""
    return frame_race(*mixed_frame(seed, 1_000_000 * scale, (2, 12, 50, 300)), dense_peers=False)
