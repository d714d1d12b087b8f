"""The classifiers that apply Bayes' rule to a density for each class.

An answer's error is the share of held-out rows whose probabilities differ from a plain reference
computation's. The Gaussian rows allow for scikit-learn's dividing by N_k and not by N_k - 1.
"""

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.base import clone
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.neighbors import KernelDensity

import convclf as cc

from ..data import logit_data, shape_of
from ..harness import Peer, Race, workload


def by_bayes_rule(X, y, log_density):
    """Posteriors, where `log_density` takes a class's rows and scores the held-out ones."""
    logs = [log_density(X[y == k]) + np.log(np.mean(y == k)) for k in np.unique(y)]
    return special.softmax(np.column_stack(logs), axis=1)


def disagreement(reference, tolerance):
    return lambda posteriors: 1 + np.mean(np.abs(posteriors - reference).max(axis=1) > tolerance)


def gaussian_race(scale, seed, model, peers, covariance):
    X, y = logit_data(seed, 1_000_000 * scale + 500, 50)
    (new, X), y = np.split(X, [500]), y[500:]
    reference = by_bayes_rule(
        X, y, lambda rows: stats.multivariate_normal(rows.mean(0), covariance(rows)).logpdf(new)
    )

    def read(fitted):
        return fitted.predict_proba(new)

    return Race(
        shape_of(X),
        lambda: model.fit(X, y),
        [
            Peer(name, lambda _, peer=peer: peer.fit(X, y), read=read)
            for name, peer in peers.items()
        ],
        disagreement(reference, 200 / len(X)),
        X.nbytes,
        read,
    )


@workload("QDA", 2)
def quadratic(scale, seed):
    peers = {"scikit-learn eigen": QuadraticDiscriminantAnalysis(solver="eigen")}
    return gaussian_race(scale, seed, cc.QDA(), peers, lambda rows: np.cov(rows.T))


@workload("naive Bayes, Gaussian", 4)
def gaussian_columns(scale, seed):
    peers = {"scikit-learn": GaussianNB()}
    return gaussian_race(scale, seed, cc.NaiveBayes(), peers, lambda rows: rows.var(0, ddof=1))


@workload("naive Bayes, categorical", 4)
def categorical_columns(scale, seed):
    X, y = logit_data(seed, 200_000 * scale, 10)
    codes = np.digitize(X, [-1, -0.3, 0.3, 1])
    frame = pd.DataFrame(np.array(list("abcde"))[codes]).add_prefix("x").astype("category")

    def scikit_learn(_):
        # Taking pandas' own codes is far quicker than an OrdinalEncoder.
        return CategoricalNB().fit(np.column_stack([frame[c].cat.codes for c in frame]), y)

    return Race(
        shape_of(X),
        lambda: cc.NaiveBayes().fit(frame, y),
        [Peer("scikit-learn", scikit_learn, read=lambda fit: fit.predict_proba(codes[:500]))],
        disagreement(scikit_learn(None).predict_proba(codes[:500]), 1e-9),
        read=lambda fit: fit.predict_proba(frame[:500]),
    )


def held_out(seed, n_rows, n_new, n_columns):
    X, y = logit_data(seed, n_rows + n_new, n_columns)
    return X[int(n_new) :], y[int(n_new) :], X[: int(n_new)]


def first_rows(posteriors):
    return posteriors[:200]


@workload("naive Bayes, kernel densities, fit and predict", 4)
def kernel_columns(scale, seed):
    X, y, new = held_out(seed, 10_000 * scale, 2_000 * scale, 5)

    def by_scipy(rows, places):
        return sum(
            stats.gaussian_kde(column, 0.2 / column.std(ddof=1)).logpdf(at)
            for column, at in zip(rows.T, places.T, strict=True)
        )

    def by_scikit_learn(rows, rtol):
        density = KernelDensity(bandwidth=0.2, rtol=rtol)
        return sum(density.fit(rows[:, [j]]).score_samples(new[:, [j]]) for j in range(5))

    peers = [
        Peer("SciPy", lambda _: by_bayes_rule(X, y, lambda rows: by_scipy(rows, new))),
        Peer(
            "scikit-learn",
            lambda rtol: by_bayes_rule(X, y, lambda rows: by_scikit_learn(rows, rtol)),
            (1e-6, 1e-8),
        ),
    ]
    for peer in peers:
        peer.read, peer.uses_blas = first_rows, False
    return Race(
        shape_of(X),
        lambda: cc.NaiveBayes("kernel", bandwidth=0.2).fit(X, y).predict_proba(new),
        peers,
        disagreement(by_bayes_rule(X, y, lambda rows: by_scipy(rows, first_rows(new))), 1e-6),
        read=first_rows,
    )


def density_race(X, y, new, density, settings):
    def loop(setting, places=new):
        each = clone(density).set_params(**setting)
        return by_bayes_rule(X, y, lambda rows: each.fit(rows).score_samples(places))

    return Race(
        shape_of(X),
        lambda: cc.DensityClassifier(density).fit(X, y).predict_proba(new),
        [Peer("scikit-learn, a class at a time", loop, settings, first_rows)],
        disagreement(loop({}, first_rows(new)), 1e-6),
        read=first_rows,
    )


@workload("density classifier, kernel, fit and predict", 2)
def kernel_classes(scale, seed):
    X, y, new = held_out(seed, 10_000 * scale, 2_000 * scale, 5)
    return density_race(X, y, new, KernelDensity(bandwidth=0.5), [{"rtol": 1e-6}, {}])


@workload("density classifier, mixture, fit and predict", 2)
def mixture_classes(scale, seed):
    X, y, new = held_out(seed, 100_000 * scale, 20_000 * scale, 10)
    return density_race(X, y, new, GaussianMixture(3, random_state=0), [{}])
