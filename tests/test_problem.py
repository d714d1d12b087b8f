"""The declarative layer: conventions, certificates, refusals, and extension points."""

import dataclasses
import itertools
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import OVERLAPPING, simulate
from scipy import optimize, sparse
from sklearn.base import clone

import convclf as cc
from convclf.losses import BinaryLoss, Hinge, Logistic, Squared
from convclf.losses.base import Derivatives
from convclf.solvers import Iterate, Solver

X, SCORE, NOISY = simulate()
Y = NOISY > 0


def test_the_objective_is_the_documented_formula():
    rng = np.random.default_rng(0)
    coef, weights, offset, v = (
        rng.normal(size=6),
        rng.uniform(size=100),
        rng.normal(size=100),
        rng.uniform(size=6),
    )
    deviations = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())
    losses = np.logaddexp(0, -(2 * Y - 1) * (offset + 0.5 + X @ coef))
    expected = (
        np.average(losses, weights=weights) + 0.1 * v @ np.abs(coef * deviations) ** 0.7 / 0.7
    )
    problem = cc.Problem(
        X,
        Y,
        Logistic(),
        cc.Bridge(0.1, 0.7, v),
        sample_weight=weights,
        offset=offset,
        standardize=True,
    )
    assert problem.objective(coef, 0.5) == pytest.approx(expected, rel=1e-12)


def test_weights_by_name():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    named = cc.Problem(frame, Y, Logistic(), cc.Lasso(1, weights={"b": 0})).solve()
    assert np.flatnonzero(named.coef).tolist() == [1]
    with pytest.raises(ValueError, match="no column 'z'"):
        cc.Problem(frame, Y, Logistic(), cc.Lasso(1, weights={"z": 0}))


@pytest.mark.parametrize("q", [1, 1.5, 2, 3])
@pytest.mark.parametrize("solver", ["auto", "cvxpy:CLARABEL"])
@pytest.mark.parametrize(
    ("loss", "y"), [(Logistic(), Y), (Squared(), 3 * NOISY)], ids=["logit", "squared"]
)
def test_budget_and_lambda_are_inverses(loss, y, solver, q):
    penalised = cc.Problem(X, y, loss, cc.Bridge(0.04, q), standardize=True).solve()
    budget = penalised.equivalent_budget
    assert budget == pytest.approx(np.sum(np.abs(penalised.coef * X.std(axis=0)) ** q))
    limited = cc.Problem(X, y, loss, None, [cc.Budget(budget, q)], standardize=True).solve(solver)
    assert limited.equivalent_lambda == pytest.approx(0.04, rel=1e-6 if solver == "auto" else 1e-3)
    assert_allclose(limited.coef, penalised.coef, atol=1e-7 if solver == "auto" else 1e-4)
    np.testing.assert_array_equal(limited.coef == 0, penalised.coef == 0)


def test_a_slack_budget_and_an_empty_one():
    slack = cc.Problem(X, Y, Logistic(), None, [cc.Budget(100)]).solve()
    assert slack.equivalent_lambda == 0
    assert_allclose(slack.coef, cc.Problem(X, Y, Logistic()).solve().coef, atol=1e-8)
    assert not cc.Problem(X, Y, Logistic(), None, [cc.Budget(0)]).solve().coef.any()


@pytest.mark.parametrize(
    "make", [lambda t: cc.Bounds(upper={0: t}), lambda t: cc.Linear({0: 1}, upper=t)]
)
def test_multipliers_are_shadow_prices(make):
    def solve(limit):
        return cc.Problem(X, 5 * NOISY, Squared(), cc.Ridge(0.1), [make(limit)]).solve()

    price = (solve(0.2 - 1e-4).objective - solve(0.2 + 1e-4).objective) / 2e-4
    assert solve(0.2).multipliers[0][0] == pytest.approx(price, rel=1e-5)
    assert solve(0.2).coef[0] == pytest.approx(0.2, abs=1e-9)


@pytest.mark.parametrize("q", [0.25, 0.5, 0.8])
def test_a_concave_bridge_reaches_the_best_support(q):
    problem = cc.Problem(X[:, :4], Y, Logistic(), cc.Bridge(0.015, q), standardize=True)
    solution, best = problem.solve(), np.inf
    for support in map(np.array, itertools.product([False, True], repeat=4)):
        start = cc.Problem(
            X[:, :4], Y, Logistic(), None, [cc.Bounds(-9.0 * support, 9.0 * support)]
        ).solve()
        fit = optimize.minimize(
            lambda v, s=support: problem.objective(v[1:] * s, v[0]),
            np.append(start.intercept, start.coef),
        )
        best = min(best, fit.fun)
    assert solution.status == "local" and 0 < np.count_nonzero(solution.coef) < 4
    assert solution.objective == pytest.approx(best, abs=1e-8)


@pytest.mark.parametrize(
    "penalty",
    [None, cc.Lasso(0.02), cc.Bridge(0.02, 1.3), cc.GroupLasso(0.02, [0, 0, 0, 1, 1, 2])],
    ids=repr,
)
@pytest.mark.parametrize("size", [1e-2, 1e-4])
def test_the_certificate_measures_the_excess_objective(penalty, size):
    nearly_twins = np.column_stack([X[:, :5], X[:, 0] + 1e-3 * X[:, 5]])
    problem = cc.Problem(nearly_twins, Y, Logistic(), penalty)
    best = problem.solve()
    coef = best.coef + size * (best.coef != 0) * np.random.default_rng(0).normal(size=6)
    excess = problem.objective(coef, best.intercept) / best.objective - 1
    assert excess * 0.9 < problem.certify(coef, best.intercept, tol=1e-30)
    assert problem.certify(best.coef, best.intercept).holds


def test_the_duality_gap_bounds_the_excess():
    problem = cc.Problem(X, Y, Hinge(), cc.Ridge(0.1))
    best = problem.solve()
    worse = best.coef * 1.01
    gap = problem.certify(worse, best.intercept, best.duals)
    assert gap.kind == "duality gap" and not gap.holds
    assert gap == pytest.approx(
        1 - best.objective / problem.objective(worse, best.intercept), rel=1e-6
    )


class Boastful(Solver):
    name = "boastful"

    def refusal(self, problem):
        return None

    def run(self, problem, start, progress):
        return Iterate(problem.start, report="optimal")


def test_a_solver_is_never_believed():
    problem = cc.Problem(X, Y, Logistic())
    with pytest.raises(cc.ConvergenceError, match="boastful") as caught:
        problem.solve(Boastful())
    assert caught.value.solution.status == "uncertified"
    with pytest.raises(cc.ConvergenceError, match="Raise max_iter") as caught:
        problem.solve(max_iter=1)
    assert caught.value.solution.n_iter == 1


def test_compare_solvers():
    problem = cc.Problem(X, Y, Logistic(), cc.Lasso(0.02))
    table = cc.compare_solvers(problem).set_index("solver")
    assert table.loc["prox-newton", "status"] == table.loc["cvxpy:CLARABEL", "status"] == "optimal"
    assert table.above_best.max() < 1e-8 and table.distance.max() < 1e-4
    assert "second derivative" in table.loc["newton", "reason"]
    assert "quadratic programs" in table.loc["cvxpy:OSQP", "reason"]
    failed = cc.compare_solvers(problem, ["prox-newton", Boastful()]).iloc[1]
    assert failed.status == "failed" and failed.above_best > 0.1 and "certificate" in failed.reason


def test_a_refusal_names_the_solvers_that_work():
    with pytest.raises(ValueError, match=r"has a kink.*\nThese can: 'interior'"):
        cc.Problem(X, Y, Hinge(), cc.Ridge(1)).solve("newton")
    with pytest.raises(ValueError, match="no solver 'lbfgs'"):
        cc.Problem(X, Y, Logistic()).solve("lbfgs")


class Exponential(BinaryLoss):
    def derivatives(self, target, scores):
        value = np.exp(-target * scores)
        return Derivatives(value, -target * value, value)


class Fused(cc.Penalty):
    def expression(self, coef):
        return 0.05 * cp.norm1(cp.diff(coef))


def test_a_users_own_loss_and_penalty():
    coef, intercept = cp.Variable(6), cp.Variable()
    loss = cp.mean(cp.exp(-cp.multiply(2 * Y - 1, X @ coef + intercept)))
    expected = cp.Problem(cp.Minimize(loss + Fused().expression(coef))).solve("CLARABEL")
    assert cc.Problem(X, Y, Exponential(), Fused()).solve().objective == pytest.approx(
        expected, rel=1e-7
    )


def test_to_cvxpy_can_be_extended():
    program = cc.Problem(sparse.csr_array(X), Y, Logistic(), cc.Ridge(0.1)).to_cvxpy()
    coef = program.var_dict["coef"]
    cp.Problem(program.objective, [*program.constraints, coef[1] >= 0]).solve("CLARABEL")
    expected = cc.Problem(X, Y, Logistic(), cc.Ridge(0.1), [cc.Bounds({1: 0})]).solve()
    assert_allclose(coef.value, expected.coef, atol=1e-4)


def test_printing():
    labels = np.where(Y, "<b>$yes_1", "no")
    problem = cc.Problem(
        X, labels, Logistic(), cc.Lasso(0.01) + cc.Ridge(1e-5), [cc.Bounds(lower=0)]
    )
    assert str(problem).splitlines()[:2] == [
        "minimise    mean_i log(1 + exp(-y_i f_i)) + 0.01 sum_j |b_j| + 1e-05 sum_j b_j^2 / 2",
        "subject to  b_j >= 0",
    ]
    latex = problem._repr_latex_()
    assert r"0.01 \sum_j |\beta_j| + 1 \cdot 10^{-5}" in latex and r"\beta_j \ge 0" in latex
    assert "yes" not in latex


def test_a_solution_is_frozen_and_pickles():
    solution = cc.Problem(*OVERLAPPING, Logistic()).solve()
    with pytest.raises(dataclasses.FrozenInstanceError):
        solution.objective = 0
    with pytest.raises(ValueError, match="read-only"):
        solution.coef[0] = 0
    copy = pickle.loads(pickle.dumps(solution))
    assert (copy.certificate.kind, copy.certificate.holds) == ("duality gap", True)
    assert solution.history[-1].objective == solution.objective


def test_nested_parameters():
    model = clone(cc.Logit(cc.Lasso(0.1) + cc.Ridge(0.2))).set_params(penalty__right__lam=0.5)
    assert model.penalty.right.lam == 0.5
    with pytest.raises(ValueError, match="lam must be"):
        model.set_params(penalty__left__lam=-1).fit(X, Y)


@pytest.mark.parametrize("n_columns", [6, 150])
def test_ridge_degrees_of_freedom(n_columns):
    values = simulate(1, 40, n_columns)[0]
    lam = cc.ridge_lambda(values, 3.5)
    hat = cc.LeastSquares(cc.Ridge(lam)).fit(values, np.eye(40)).predict(values)
    assert np.trace(hat) - 1 == pytest.approx(3.5)
    assert cc.ridge_df(values, lam) == pytest.approx(3.5)
    with pytest.raises(ValueError, match="rank"):
        cc.ridge_lambda(values, 45)
