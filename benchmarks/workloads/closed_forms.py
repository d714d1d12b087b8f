"""LDA, least squares and indicator regression."""

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier

import convclf as cc

from ..data import correlated, logit_data, multiclass_data, shape_of
from ..harness import Peer, Race, workload
from .likelihoods import coefficients, race_of


@workload("LDA", 5)
def lda(scale, seed):
    X, y = logit_data(seed, 1_000_000 * scale, 50)
    gap = X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)

    def inverse_fisher_ratio(model):
        """Free of the covariance's divisor, on which the packages differ."""
        scores = X @ model.coef_[0]
        return (
            sum(scores[y == k].var() * np.mean(y == k) for k in (0, 1))
            / (gap @ model.coef_[0]) ** 2
        )

    peers = [
        Peer(f"scikit-learn {solver}", lambda s: LinearDiscriminantAnalysis(s).fit(X, y), [solver])
        for solver in ("lsqr", "eigen")
    ]
    return Race(shape_of(X), lambda: cc.LDA().fit(X, y), peers, inverse_fisher_ratio, X.nbytes)


@workload("LDA, shrunken, wide", 2)
def wide_lda(scale, seed):
    X, y = logit_data(seed, max(200 * scale, 20), 3000)
    n = len(y)
    means = np.stack([X[y == k].mean(axis=0) for k in (0, 1)])
    within = X - means[y]

    def inverse_fisher_ratio(model):
        coef = model.coef_[0]
        return (np.sum((within @ coef) ** 2) / (n - 2) + coef @ coef) / (
            np.diff(means @ coef)[0]
        ) ** 2

    # scikit-learn mixes the covariance with a multiple of the identity, which gives the same rule.
    weight = (n - 2) / n / np.mean(within**2)
    peer = Peer(
        "scikit-learn lsqr",
        lambda _: LinearDiscriminantAnalysis("lsqr", weight / (1 + weight)).fit(X, y),
    )
    model = cc.LDA(cc.Ridge(1.0), standardize=False)
    return Race(shape_of(X), lambda: model.fit(X, y), [peer], inverse_fisher_ratio)


@workload("least squares", 2)
def least_squares(scale, seed):
    rng = np.random.default_rng(seed)
    X, scores = correlated(rng, 1_000_000 * scale, 50)
    y = scores() + rng.standard_normal(len(X))
    peers = [
        Peer("scikit-learn Ridge(0)", lambda _: Ridge(0.0).fit(X, y), read=coefficients),
        Peer("scikit-learn", lambda _: LinearRegression().fit(X, y), read=coefficients),
    ]
    return race_of(cc.LeastSquares(), X, y, peers)


@workload("indicator regression, 10 classes", 2)
def indicators(scale, seed):
    X, y = multiclass_data(seed, 200_000 * scale, 50, 10)

    def from_signs(model):
        return model.coef_.T / 2, (model.intercept_ + 1) / 2

    peer = Peer("scikit-learn", lambda _: RidgeClassifier(0.0).fit(X, y), read=from_signs)
    return race_of(cc.LinearProbability(), X, y, [peer])
