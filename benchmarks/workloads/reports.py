"""Tables, tests and intervals from fitted models. Our error is the distance from the peer.

statsmodels caches what it computes, so each of its runs starts from a copy of an unused result.
"""

import copy

import numpy as np
import statsmodels.api as sm
from scipy import stats
from statsmodels.iolib.summary2 import summary_col

import convclf as cc

from ..data import logit_data, shape_of
from ..harness import Peer, Race, workload


def both_fits(X, y, ours=cc.Logit, theirs=sm.Logit):
    """Our fit, and a function that gives statsmodels' as it was just after fitting."""
    fit = theirs(y, sm.add_constant(X)).fit(**({} if theirs is sm.OLS else {"disp": 0}))

    def unused():
        inner = copy.copy(fit._results)
        inner._cache = {}
        return type(fit)(inner)

    return ours().fit(X, y), unused


def race_of(X, ours, theirs, read=np.asarray, read_theirs=np.asarray):
    expected = read_theirs(theirs())
    return Race(
        shape_of(X),
        ours,
        [Peer("statsmodels", lambda _: theirs(), read=read_theirs)],
        lambda answer: 1 + np.abs(answer / expected - 1).max(),
        read=read,
    )


for name, classes in ("logit", (cc.Logit, sm.Logit)), ("least squares", (cc.LeastSquares, sm.OLS)):

    @workload(f"summary as text, {name}")
    def summary(scale, seed, classes=classes):
        X, y = logit_data(seed, 20_000 * scale, 20)
        model, unused = both_fits(X, y, *classes)
        return race_of(
            X,
            lambda: str(model.summary()),
            lambda: str(unused().summary()),
            lambda _: model.summary().table["se"].to_numpy(),
            lambda _: unused().bse,
        )


@workload("compare_models as LaTeX")
def side_by_side(scale, seed):
    X, y = logit_data(seed, 20_000 * scale, 20)
    models, unused = zip(*(both_fits(X[:, :count], y) for count in (5, 10, 20)), strict=True)
    return race_of(
        X,
        lambda: cc.compare_models(models).to_latex(),
        lambda: summary_col([each() for each in unused], stars=True).as_latex(),
        lambda _: models[-1].coef_[0],
        lambda _: unused[-1]().params[1:],
    )


@workload("Wald test")
def wald(scale, seed):
    X, y = logit_data(seed, 20_000 * scale, 20)
    (model, unused), matrix = both_fits(X, y), np.eye(21)[-5:]
    return race_of(
        X,
        lambda: model.wald_test(matrix).statistic,
        lambda: unused().wald_test(matrix, scalar=True).statistic,
    )


@workload("likelihood-ratio test")
def likelihood_ratio(scale, seed):
    X, y = logit_data(seed, 20_000 * scale, 20)
    (small, its_small), (large, its_large) = both_fits(X[:, :15], y), both_fits(X, y)

    def by_hand():
        statistic = 2 * (its_large().llf - its_small().llf)
        return statistic, stats.chi2.sf(statistic, 5)

    return race_of(
        X,
        lambda: cc.likelihood_ratio_test(small, large),
        by_hand,
        lambda test: test.statistic,
        lambda test: test[0],
    )


@workload("intervals for predictions")
def intervals(scale, seed):
    X, y = logit_data(seed, 2000 + 100_000 * scale, 20)
    (model, unused), new = both_fits(X[:2000], y[:2000]), X[2000:]
    with_ones = sm.add_constant(new)
    return race_of(
        new,
        lambda: model.predict_interval(new),
        lambda: unused().get_prediction(with_ones).conf_int(),
        lambda table: table[["lower", "upper"]].to_numpy(),
    )
