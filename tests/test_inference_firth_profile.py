"""Firth's profile where the penalised likelihood has several local maxima, against brute force."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import convclf as cc

LOG_CDF = {cc.Logit: special.log_expit, cc.Probit: special.log_ndtr}


def separated(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(25, 4))
    return X, X.sum(axis=1) > 0


def least_deviance(make, X, y, fitted, held=None, value=None):
    """The lowest penalised deviance from many starts, with one coefficient held at `value`."""
    Z, signs, rng = np.c_[np.ones(len(X)), X], 2.0 * y - 1, np.random.default_rng(0)
    is_free = np.arange(len(fitted)) != held

    def deviance(free):
        scores = Z[:, is_free] @ free + (0.0 if held is None else value * Z[:, held])
        up, down = LOG_CDF[make](scores), LOG_CDF[make](-scores)
        logit = make is cc.Logit
        log_density = up + down if logit else -(scores**2 + np.log(2 * np.pi)) / 2
        roots = np.linalg.svd(Z.T * np.exp(log_density - (up + down) / 2), compute_uv=False)
        total = -2 * np.where(signs > 0, up, down).sum() - 2 * np.log(roots + 1e-150).sum()
        slope = np.exp(log_density - up), np.exp(log_density - down)
        log_slope = 2 * (slope[0] - slope[1] if logit else -scores) - slope[0] + slope[1]
        axes = np.linalg.qr(Z * np.exp(log_density - (up + down) / 2)[:, None])[0]
        pulls = -2 * np.where(signs > 0, slope[0], -slope[1]) - (axes**2).sum(axis=1) * log_slope
        return total, pulls @ Z[:, is_free]

    starts = fitted[is_free] * np.exp(
        rng.normal(0.5, 0.7, (25, 1)) + rng.normal(0, 0.4, (25, sum(is_free)))
    )
    return min(optimize.minimize(deviance, x, jac=True, method="BFGS").fun for x in starts)


def assert_is_the_profile(make, X, y, column):
    model = make(cc.Firth()).fit(X, y)
    found = model.profile_intervals(X, y, names=f"x{column}").iloc[0]
    fitted = np.append(model.intercept_, model.coef_)
    best = least_deviance(make, X, y, fitted)
    rises = [
        least_deviance(make, X, y, fitted, 1 + column, value) - best
        for value in (found.lower, found.upper, 0.0)
    ]
    assert rises == pytest.approx(stats.chi2.isf([0.05, 0.05, found.p], 1), abs=1e-4)


@pytest.mark.parametrize(
    ("make", "seed"), [(cc.Logit, 1), (cc.Logit, 3), (cc.Logit, 9), (cc.Probit, 6), (cc.Probit, 29)]
)
def test_limits_and_p_values_are_those_of_the_highest_maximum(make, seed):
    assert_is_the_profile(make, *separated(seed), 0)


def test_a_limit_among_many_columns():
    X = np.random.default_rng(3).normal(size=(70, 20))
    y = X[:, :4].sum(axis=1) > 0
    found = cc.Logit(cc.Firth()).fit(X, y).profile_intervals(X, y, names="x6")
    assert found.lower["x6"] == pytest.approx(-1.412, abs=1e-3)  # the first branch ends at -1.363
