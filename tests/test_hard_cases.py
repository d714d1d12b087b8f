"""Extreme units, near collinearity and loose limits: a right answer, or an error that says why."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from samples import QUASI, SEPARATED, simulate
from scipy import sparse

import convclf as cc
from convclf.losses import Logistic, Multinomial, Ordinal, Probit, Squared

X, SCORE, NOISY = simulate(0, 200, 3)
Y = NOISY > 0


@pytest.mark.parametrize(
    "rest", [(None, [cc.Bounds(lower={0: 0})]), (cc.Ridge(1e-30), [])], ids=repr
)
def test_near_collinearity_cannot_hide_a_better_fit(rest):
    rng = np.random.default_rng(1)
    year = rng.uniform(1990, 2020, 400)
    powers, y = (
        year[:, None] ** np.arange(1, 6),
        np.sin((year - 2005) / 5) + rng.normal(0, 0.1, 400),
    )
    best = cc.Problem(powers, y, Squared()).solve()
    assert best.coef[0] > 0
    try:
        solution = cc.Problem(powers, y, Squared(), *rest).solve("prox-newton")
    except cc.ConvergenceError as error:
        solution = error.solution
    assert solution.certificate > 0.5 * (1 - best.objective / solution.objective) - 1e-7
    assert cc.Problem(powers, y, Squared(), *rest).solve().objective < best.objective * (1 + 1e-5)


@pytest.mark.parametrize("total", [cc.Linear([1, 1, 1], 1, 1), lambda b: [cp.sum(b) == 1]])
def test_constraints_hold_in_the_users_units(total):
    with pytest.raises((cc.InfeasibleError, cc.ConvergenceError)):
        cc.Problem(X, 1e9 * NOISY, Squared(), None, [cc.Bounds(0, 0.3), total]).solve()
    solution = cc.Problem(X, 1e5 * NOISY, Squared(), None, [cc.Bounds(0), total]).solve()
    assert solution.coef.sum() == pytest.approx(1, abs=1e-7)


def test_firth_never_drops_a_constrained_column():
    with pytest.raises(ValueError, match="column 3"):
        cc.Problem(np.c_[X, X[:, 0]], Y, Logistic(), cc.Firth(), [cc.Bounds(lower=0.1)]).solve()


def test_a_weak_ridge_still_bounds_the_discriminant():
    wide, y = simulate(0, 30, 200)[0] * 1e4, np.arange(30) % 2
    assert cc.LDA(cc.Ridge(1e-3), standardize=False).fit(wide, y).score(wide, y) == 1


class Absolute(cc.Penalty):
    def expression(self, coef):
        return 0.01 * cp.norm1(coef)


class Fused(cc.Penalty):
    def expression(self, coef):
        return cp.abs(coef[0] - coef[1])


def test_a_users_penalty_stops_only_the_directions_in_which_it_grows():
    data = SEPARATED[0] * 1e4, SEPARATED[1], Logistic()
    expected = cc.Problem(*data, cc.Lasso(0.01)).solve().coef
    assert cc.Problem(*data, Absolute()).solve().coef == pytest.approx(expected, rel=1e-4)
    with pytest.raises(cc.SeparationError):
        cc.Problem(X[:, :2], X[:, 0] + X[:, 1] > 0, Logistic(), Fused()).solve()


LOOSE_LIMITS = [cc.Bounds(upper=100), cc.Budget(100), cc.Linear([1], upper=100)]
LOOSE_LIMITS += [lambda b: [b <= 100], lambda b: [cp.norm(b) <= 100], lambda b: [b**2 <= 1e4]]


@pytest.mark.parametrize("limit", LOOSE_LIMITS)
def test_separated_data_end_on_a_loose_limit(limit):
    solution = cc.Problem(*QUASI, Logistic(), None, [limit]).solve()
    assert [solution.intercept, *solution.coef] == pytest.approx([np.log(3 / 4), 100], rel=1e-6)


def test_many_responses_need_no_huge_hessian():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 100))
    tracemalloc.start()
    solution = cc.Problem(
        values, values + rng.normal(size=(300, 100)), Squared(), cc.Lasso(0.4)
    ).solve()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8 and (solution.coef.diagonal() > 0).all()


def test_one_sided_bounds_count_as_no_penalty():
    wide = sparse.random_array((300, 20_000), density=0.01, rng=0)
    with pytest.raises(ValueError, match="Add a penalty"):
        cc.Problem(wide, np.arange(300) % 2, Logistic(), None, [cc.Bounds(lower=0)]).solve()


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (NOISY * 1e160, "Change their units"),
        (NOISY * 1e-170, "Change their units"),
        (np.c_[1e9 * SCORE, NOISY], "one at a time"),
    ],
)
def test_responses_in_extreme_units(y, message):
    with pytest.raises(ValueError, match=message):
        cc.Problem(X, y, Squared(), cc.Lasso(0.1)).solve()


def test_certify_judges_the_model_not_its_parametrisation():
    problem = cc.Problem(X, np.digitize(NOISY, [-1, 1]), Multinomial(), cc.Lasso(0.02))
    best = problem.solve()
    assert problem.certify(best.coef, best.intercept + 3).holds
    with pytest.raises(ValueError, match="no intercept"):
        cc.Problem(X, Y, Logistic(), intercept=False).certify(np.zeros(3), 5.0)


@pytest.mark.parametrize("seed", range(4))
def test_a_certificate_covers_the_excess_on_raw_powers(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 2, 300)
    powers, y = x[:, None] ** np.arange(1, 11), np.sin(6 * x) + rng.normal(0, 0.1, 300)
    problem = cc.Problem(powers, y, Squared(), cc.Lasso(1e-9), standardize=True)
    best = problem.solve()
    for lam in 1.02e-9, 1.2e-9, 2e-9, 1e-8:
        other = problem.with_penalty(cc.Lasso(lam)).solve()
        excess = problem.objective(other.coef, other.intercept) / best.objective - 1
        assert problem.certify(other.coef, other.intercept, tol=1e-30) > 0.5 * excess - 1e-10


@pytest.mark.parametrize("seed", range(3))
def test_a_certificate_counts_a_column_that_the_next_step_would_bring_in(seed):
    """The best fit without a needed column, nudged until that column's own condition holds."""
    rng, lam = np.random.default_rng(seed), 1e-7
    x = rng.uniform(1, 2, 300)
    powers, y = x[:, None] ** np.arange(1, 6), np.sin(6 * x) + rng.normal(0, 0.1, 300)
    powers = (powers - powers.mean(axis=0)) / powers.std(axis=0)
    problem = cc.Problem(powers, y, Squared(), cc.Lasso(lam))
    best = problem.solve()
    coef = np.append(cc.Problem(powers[:, :4], y, Squared(), cc.Lasso(lam)).solve().coef, 0.0)
    gram = powers.T @ powers / 300
    coef[3] -= (gram[4] @ coef - powers[:, 4] @ y / 300) / gram[4, 3]
    excess = problem.objective(coef, y.mean()) / best.objective - 1
    assert excess > 0.01 and problem.certify(coef, y.mean()) > 1e-4


@pytest.mark.parametrize("code", [1e8, 9_999_999_999, 1e12])
@pytest.mark.parametrize("penalty", [None, cc.Lasso(1e-12)], ids=repr)
@pytest.mark.parametrize("loss", [Logistic(), Probit(), Multinomial(), Ordinal()], ids=repr)
def test_a_far_outlier_on_its_own_side_changes_nothing(loss, penalty, code):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 2))
    edges = [0] if isinstance(loss, Logistic | Probit) else [-1, 1]
    y = np.digitize(values.sum(axis=1) + rng.logistic(size=200), edges)
    values[0, 0], y[0] = code, y.max()
    expected = cc.Problem(values[1:], y[1:], loss, penalty).solve()
    solution = cc.Problem(values, y, loss, penalty).solve()
    assert solution.objective == pytest.approx(expected.objective * 199 / 200, rel=1e-6)


def test_a_multinomial_takes_a_duplicated_free_column_under_bounds():
    y, bounds = np.digitize(NOISY, [-1, 1]), [cc.Bounds(lower=0)]
    for penalty in None, cc.Lasso(0.01, weights={0: 0}):
        expected = cc.Problem(X, y, Multinomial(), penalty, bounds).solve().objective
        twice = penalty and cc.Lasso(0.01, weights={0: 0, 3: 0})
        solution = cc.Problem(np.c_[X, X[:, 0]], y, Multinomial(), twice, bounds).solve()
        assert solution.objective == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    "penalty",
    [cc.Bridge(1e-3, 1.1), cc.GroupLasso(1e-3, np.arange(40) // 2)],
    ids=["bridge", "groups"],
)
def test_wide_fits_with_a_leverage_point_do_not_crawl(penalty):
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(8, 40)) + 30 * rng.normal(size=(8, 1))
    wide[0] *= 1e3
    problem = cc.Problem(wide, wide @ rng.normal(size=40), Squared(), penalty)
    assert problem.solve("prox-newton", max_iter=30).certificate.holds


@pytest.mark.filterwarnings("ignore::convclf.AliasedColumnsWarning")
def test_a_large_ridge_is_not_certified_along_a_direction_that_the_diagonal_misses():
    """With no intercept, a timestamp and a constant are one column to a part in a million."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(700, 520))
    y = values[:, 0] + rng.logistic(size=700) > 0
    values[:, 0], values[:, 1] = 1.7e9 + 1e3 * values[:, 0], 1.0
    penalty = cc.Ridge(0.01, weights={0: 1, 1: 1e-14})
    problem = cc.Problem(values, y, Logistic(), penalty, intercept=False, standardize=True)
    best = problem.solve()
    without = values.copy()
    without[:, 0] = 0.0
    blind = cc.Problem(without, y, Logistic(), penalty, intercept=False, standardize=True).solve()
    assert problem.objective(blind.coef) > 1.001 * best.objective
    assert not problem.certify(blind.coef).holds


@pytest.mark.parametrize("code", [1e6, 999_999_999, 9_999_999_999, 1e12, 1e15, 9.97e36])
@pytest.mark.parametrize(
    "model", [cc.Logit(), cc.SVM(), cc.SVM(cc.Lasso(1e-3)), cc.SVM(loss="squared_hinge")], ids=repr
)
def test_a_missing_value_code_gives_the_right_slope_or_is_named(model, code):
    values, y = X.copy(), Y.copy()
    values[0, 0], y[0] = 1e3, True
    expected = model.fit(values, y).coef_
    values[0, 0] = code
    try:
        found = model.fit(values, y).coef_
    except ValueError as error:
        assert code > 1e8 and f"X holds {code:g} in column 0" in str(error)
    else:
        assert found == pytest.approx(expected, abs=1e-4)
