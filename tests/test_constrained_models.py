"""Budgets and linear rows that are met inside each Newton model, against cvxpy."""

import numpy as np
import pytest

import convclf as cc
from convclf.losses import Logistic, Multinomial, Squared
from convclf.solvers import budget, sequential

LOSSES = {"logit": Logistic(), "squared": Squared(), "multinomial": Multinomial()}


def simulate(name, n_rows, seed, n_columns=8):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns)) + rng.standard_normal((n_rows, 1))
    scores = X @ rng.standard_normal(n_columns) / 2 + rng.logistic(size=n_rows)
    y = {"logit": scores > 0, "squared": scores, "multinomial": np.digitize(scores, [-1, 1])}
    return X, y[name], LOSSES[name]


def forbid(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_: pytest.fail(f"{name} should not be needed"))


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("limit, q", [(0.3, 1), (2, 1), (500, 1), (0.3, 2), (0.3, 1.5), (0.1, 3)])
def test_a_budget_takes_one_descent(name, limit, q, monkeypatch):
    forbid(monkeypatch, budget.BudgetSearch, "_search")
    problem = cc.Problem(*simulate(name, 150, 0), None, [cc.Budget(limit, q)])
    found = problem.solve()
    assert found.objective == pytest.approx(problem.solve("cvxpy", tol=1e-5).objective, rel=1e-6)
    assert np.sum(np.abs(found.coef) ** q) <= limit
    assert (found.equivalent_lambda == 0) == (limit == 500)


@pytest.mark.parametrize("name", ["logit", "squared"])
@pytest.mark.parametrize("penalty", [None, cc.Lasso(0.05), cc.ElasticNet(0.02, 0.5)], ids=str)
@pytest.mark.parametrize("bounds", [[], [cc.Bounds(lower=0)], [cc.Bounds(-0.2, 0.3)]], ids=str)
def test_linear_rows_need_no_cvxpy_beside_bounds_and_a_lasso(name, penalty, bounds, monkeypatch):
    forbid(monkeypatch, sequential, "_solve_model")
    rows = [cc.Linear(np.ones(8), 1, 1), cc.Linear([1, -1, 0, 0, 0, 0, 0, 0], upper=0)]
    problem = cc.Problem(*simulate(name, 150, 1), penalty, rows + bounds)
    found, expected = problem.solve(), problem.solve("cvxpy", tol=1e-6)
    assert found.objective == pytest.approx(expected.objective, rel=1e-7)
    assert np.array_equal(found.coef == 0, np.abs(expected.coef) < 1e-6)
    assert found.multipliers[0] == pytest.approx(expected.multipliers[0], abs=1e-4)


@pytest.mark.parametrize("limit", [cc.Budget(1), cc.Linear(np.diff(np.eye(8), axis=0), lower=0)])
def test_tall_fits_start_on_a_sample_and_equal_the_weighted_fit(limit):
    X, y, loss = simulate("logit", 300, 2)
    tall = cc.Problem(X.repeat(50, axis=0), y.repeat(50), loss, None, [limit])
    assert tall.scaled.risk.sample is not None
    assert tall.solve().coef == pytest.approx(
        cc.Problem(X, y, loss, None, [limit]).solve().coef, abs=1e-6
    )
