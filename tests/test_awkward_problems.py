"""Random awkward problems. Each ends in a certified answer that cvxpy cannot beat, or in the named
error that an independent check confirms. CONVCLF_PROBLEMS sets how many are drawn.
"""

import os
import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize, sparse

import convclf as cc

LOSSES = ["Logistic", "Squared", "Hinge", "SquaredHinge", "HardMargin"]
LOSSES += ["Discriminant", "Multinomial", "Ordinal"]


def draw(seed):
    rng = np.random.default_rng(seed)
    name = rng.choice(LOSSES)
    n_rows, n_columns = rng.choice([8, 25, 70, 300]), rng.choice([1, 3, 8, 40])
    X = rng.standard_normal((n_rows, n_columns)) + rng.choice([0, 1, 30]) * rng.standard_normal(
        (n_rows, 1)
    )
    if rng.random() < 0.25:
        X = X.round()
    if rng.random() < 0.15:
        X[0] *= 1e3
    score = X @ rng.standard_normal(n_columns)
    noisy = score + score.std() * rng.choice(
        [0, 0.05, 1] if name != "HardMargin" else [0, 0, 1]
    ) * rng.logistic(size=n_rows)
    n_classes = 3 if name in LOSSES[5:] else 2
    y = noisy if name == "Squared" else np.argsort(np.argsort(noisy)) * n_classes // n_rows
    if name != "Squared" and rng.random() < 0.1:
        y = np.minimum(y, n_classes - 2)
        y[noisy.argmax()] = n_classes - 1
    if n_columns > 2 and rng.random() < 0.3:
        X[:, -1] = [X[:, 0], 2.5, np.arange(n_rows) < 2][rng.integers(3)]
    if rng.random() < 0.4:
        X = (X + rng.choice([0, 100], n_columns)) * 10.0 ** rng.uniform(-3, 3, n_columns)
    lam = 10.0 ** rng.uniform(-5, 0)
    v = (
        rng.choice([0.0, 1, 1, 3], n_columns)
        if rng.random() < 0.2 and name != "HardMargin"
        else None
    )
    penalties = [cc.Ridge(lam, v), cc.Lasso(lam, v), cc.ElasticNet(lam, 0.5, v)]
    penalties += [
        cc.Bridge(lam, rng.choice([1.1, 1.5, 3.0]), v),
        cc.GroupLasso(lam, np.arange(n_columns) // 2),
    ]
    penalty = None if name != "HardMargin" and rng.random() < 0.2 else penalties[rng.integers(5)]
    constraints = [
        cc.Bounds(lower=0),
        cc.Budget(1.0, rng.choice([1, 2])),
        cc.Linear(np.ones(n_columns), 0.1, 0.1),
    ]
    chosen = [constraints[rng.integers(3)]] if rng.random() < 0.3 and name != "HardMargin" else []
    weights = 1 + 10.0 ** rng.uniform(-2, 5, n_rows) if rng.random() < 0.2 else None
    values = sparse.csr_array(X) if rng.random() < 0.2 else X
    loss, standardize = getattr(cc.losses, name)(), rng.random() < 0.6
    return (
        cc.Problem(
            values, y, loss, penalty, chosen, sample_weight=weights, standardize=standardize
        ),
        X,
        y,
    )


def rival(problem):
    """cvxpy's point if it is feasible, whatever its status."""
    program = problem.to_cvxpy()
    try:
        program.solve("CLARABEL")
    except cp.SolverError:
        return None
    found = {name: variable.value for name, variable in program.var_dict.items()}
    if found["coef"] is None:
        return None
    return found["coef"], found.get("intercept", 0.0), program


def check(seed):
    problem, X, y = draw(seed)
    try:
        solution = problem.solve()
    except cc.NotSeparableError:
        scaled = np.column_stack([(X - X.mean(axis=0)) / (X.std(axis=0) + 1e-300), np.ones(len(y))])
        rows = scaled * (2 * y - 1)[:, None]
        assert (
            optimize.linprog(0 * rows[0], -rows, -np.ones(len(y)), bounds=(None, None)).status == 2
        )
        return
    except cc.SeparationError as error:
        found = error.separation
        if isinstance(problem.loss, cc.losses.Discriminant):
            scores = X @ found.direction
            within = sum(np.var(scores[y == k], axis=0) for k in range(3))
            assert within.max() < 1e-4 * scores.var(axis=0).max()
        elif not isinstance(problem.loss, cc.losses.Ordinal):
            values = [
                problem.objective(t * found.direction, t * found.intercept) for t in (0, 1, 10)
            ]
            assert values[0] > values[1] >= values[2] - 1e-9
        return
    assert solution.certificate.holds
    ours = problem.objective(solution.coef, solution.intercept)
    assert ours == pytest.approx(solution.objective, rel=1e-7, abs=1e-10)
    if (found := rival(problem)) is not None:
        coef, intercept, program = found
        if isinstance(problem.loss, cc.losses.HardMargin):
            nearest = np.min((2 * y - 1) * (X @ coef + intercept))
            coef, intercept = (
                (coef / nearest, intercept / nearest) if nearest > 0 else (coef, intercept)
            )
        theirs = problem.objective(coef, intercept)
        # cvxpy may gain from breaking a constraint slightly, by at most the dual times the breach.
        breaches = [np.sum(np.abs(c.dual_value) * c.violation()) for c in program.constraints]
        assert ours <= theirs + 2e-8 * abs(theirs) + 1e-10 + 2 * sum(breaches) * bool(
            problem.constraints
        )


@pytest.mark.parametrize("seed", range(int(os.environ.get("CONVCLF_PROBLEMS", 250))))
def test_awkward_problem(seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        check(seed)
