"""Standard errors, marginal effects, profile intervals and the limit under separation.

These answers minimise nothing, so a peer is scored by its distance from ours, which tests check.
Our own error is therefore 0 by construction in every row here, and is no evidence of accuracy.
"""

import numpy as np
import statsmodels.api as sm

import convclf as cc

from ..data import logit_data, shape_of
from ..external import run_r
from ..harness import Peer, Race, workload


def agreement_with(expected):
    """A score that is 1 for `expected`, and larger by the worst relative difference from it."""
    return lambda answer: 1 + np.abs(np.ravel(answer) / np.ravel(expected) - 1).max()


def errors(model):
    return np.sqrt(model.covariance_.diagonal())


def race_of_errors(X, ours, peers):
    return Race(shape_of(X), ours, peers, agreement_with(errors(ours())), X.nbytes, errors)


def ordinary_least_squares(X, y, **options):
    with_ones = sm.add_constant(X)
    return Peer("statsmodels", lambda _: sm.OLS(y, with_ones, hasconst=True).fit(**options).bse)


@workload("linear probability with HC1", 15)
def linear_probability(scale, seed):
    X, y = logit_data(seed, 1_000_000 * scale, 50)
    peer = ordinary_least_squares(X, y, cov_type="HC1")
    return race_of_errors(X, lambda: cc.LinearProbability().fit(X, y), [peer])


@workload("least squares, clustered errors", 2)
def clustered_least_squares(scale, seed):
    X, y = logit_data(seed, 300_000 * scale, 30)
    groups = np.random.default_rng(seed).integers(1000, size=len(y))
    peer = ordinary_least_squares(X, y, cov_type="cluster", cov_kwds={"groups": groups})
    return race_of_errors(X, lambda: cc.LeastSquares().fit(X, y, cluster=groups), [peer])


@workload("logit, clustered errors", 2)
def clustered_logit(scale, seed):
    X, y = logit_data(seed, 300_000 * scale, 30)
    groups, with_ones = np.random.default_rng(seed).integers(1000, size=len(y)), sm.add_constant(X)

    def peer(tol):
        model = sm.Logit(y, with_ones, check_rank=False)
        return model.fit(disp=0, tol=tol, cov_type="cluster", cov_kwds={"groups": groups}).bse

    peers = [Peer("statsmodels", peer, (1e-2, 1e-4, 1e-8))]
    return race_of_errors(X, lambda: cc.Logit(cov="HC1").fit(X, y, cluster=groups), peers)


@workload("logit, cluster jackknife", 2)
def jackknife(scale, seed):
    X, y = logit_data(seed, 20_000 * scale, 10)
    groups = np.random.default_rng(seed).integers(50, size=len(y))

    def refits(tol):
        def fit(rows, start=None):
            model = sm.Logit(y[rows], with_ones[rows], check_rank=False)
            return model.fit(start, disp=0, tol=tol, skip_hessian=True).params

        with_ones = sm.add_constant(X)
        whole = fit(slice(None))
        moves = [fit(groups != group, whole) - whole for group in range(50)]
        return np.linalg.norm(moves, axis=0) * np.sqrt(49 / 50)

    peers = [Peer("statsmodels, warm refits", refits, (1e-2, 1e-4, 1e-8))]
    return race_of_errors(X, lambda: cc.Logit(cov="CV3").fit(X, y, cluster=groups), peers)


@workload("marginal effects", 2)
def marginal_effects(scale, seed):
    X, y = logit_data(seed, 100_000 * scale, 20)
    model, theirs = cc.Logit().fit(X, y), sm.Logit(y, sm.add_constant(X)).fit(disp=0)

    def ours():
        return model.marginal_effects(X)["se"].to_numpy()

    peer = Peer("statsmodels", lambda _: theirs.get_margeff().margeff_se)
    return Race(shape_of(X), ours, [peer], agreement_with(ours()))


@workload("profile intervals", 2)
def profile_intervals(scale, seed):
    X, y = logit_data(seed, 10_000 * scale, 10)
    model = cc.Logit().fit(X, y)

    def ours():
        return model.profile_intervals(X, y)[["lower", "upper"]].to_numpy().T

    def confint(_):
        setup = "library(MASS); model <- glm(y ~ X, binomial)"
        return run_r("suppressMessages(confint(model))", "fit", setup=setup, X=X, y=y)

    expected = ours().ravel()
    peer = Peer("R confint", confint, uses_blas=False)
    return Race(shape_of(X), ours, [peer], lambda ends: 1 + np.abs(ends.ravel() - expected).max())


@workload("logit's limit under separation", 2)
def limit(scale, seed):
    X, y = logit_data(seed, 100_000 * scale, 20)
    X[:, -1] = (y == 1) & (np.random.default_rng(seed).random(len(y)) < 0.01)
    with_ones = sm.add_constant(X)

    # The peer finds no limit, but its finite coefficients reach theirs if it runs long enough.
    def peer(count):
        return sm.Logit(y, with_ones, check_rank=False).fit(disp=0, maxiter=count).params[1:-1]

    def ours():
        return cc.Logit(on_separation="limit").fit(X, y).coef_[0, :-1]

    peers = [Peer("statsmodels", peer, (8, 12, 16, 20, 35))]
    return Race(shape_of(X), ours, peers, agreement_with(ours()))
