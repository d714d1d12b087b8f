"""L-BFGS ahead of Newton's method, and the passes that each of them takes."""

from collections import Counter

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import convclf as cc
from convclf.risks.rows import RowRisk
from convclf.solvers.preconditioners import Preconditioners
from convclf.solvers.quasi_newton import MEMORY, Secants

L = cc.losses


@pytest.fixture
def passes(monkeypatch):
    """Counts by number of rows, and by whether a Hessian was formed."""
    counts, evaluate = Counter(), RowRisk._evaluate

    def counted(risk, params, hessian):
        counts[risk.design.shape[0], hessian and risk.design.shape[1] > 1] += 1  # not the ones'
        return evaluate(risk, params, hessian)

    monkeypatch.setattr(RowRisk, "_evaluate", counted)
    return counts


def correlated(seed, n_rows, n_columns, n_classes=2):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns)) + rng.standard_normal((n_rows, 1))
    scores = X @ rng.standard_normal((n_columns, n_classes)) / n_columns**0.5
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def words(seed):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((8000, 10_000), density=0.007, format="csr", rng=rng)
    return X, X @ rng.standard_normal(10_000) + rng.logistic(size=8000) > 0


@pytest.mark.parametrize(
    ("data", "lam"),
    [
        (lambda: correlated(0, 1100, 1100), 0.01),
        (lambda: correlated(1, 400, 500, 4), 0.1),
        (lambda: words(2), 1e-4),
        (lambda: load_digits(return_X_y=True), 1.0),
    ],
    ids=["square", "square multinomial", "sparse", "digits"],
)
def test_a_large_ridge_takes_few_passes_and_no_hessian(data, lam, passes):
    X, y = data()
    problem = cc.Logit(cc.Ridge(lam), standardize=False).problem(X, y)
    solution = problem.solve("newton")
    assert passes[len(y), True] == 0
    assert passes[len(y), False] <= 60
    peer = LogisticRegression(C=1 / (len(y) * lam), solver="newton-cg", tol=1e-7).fit(X, y)
    best = problem.objective(peer.coef_.T.squeeze(), peer.intercept_.squeeze())
    assert solution.objective == pytest.approx(best, rel=1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_it_agrees_with_newtons_own_steps(seed):
    rng = np.random.default_rng(seed)
    X, y = correlated(seed, 1500, 64, 9)
    X = sparse.csr_array(X * (rng.random(X.shape) < 0.5)) if seed % 4 == 3 else X
    problem = cc.Problem(
        X,
        y,
        L.Multinomial(reference=4 if seed % 2 else None),
        cc.Ridge(10.0 ** -(seed // 2), weights={3: 0}) if seed < 6 else None,
        intercept=seed != 2,
        sample_weight=rng.integers(1, 5, len(y)),
        offset=rng.standard_normal((len(y), 9)) if seed % 3 == 0 else None,
    )
    plain, solution = problem.solve("newton", max_iter=20), problem.solve("newton")
    assert solution.n_iter > plain.n_iter
    assert solution.coef == pytest.approx(plain.coef, abs=1e-5)


def test_a_direction_that_the_secants_miss():
    """With no intercept, a timestamp and a constant are all but collinear, and hardly penalised."""
    X, y = correlated(0, 600, 200, 3)
    X[:, 0], X[:, 1] = 1.7e9 + 1e3 * X[:, 0], 1.0
    problem = cc.Problem(X, y, L.Multinomial(), cc.Ridge(0.01), intercept=False, standardize=True)
    X = X - np.eye(200)[0] * 1.7e9
    same = cc.Problem(X, y, L.Multinomial(), cc.Ridge(0.01), intercept=False, standardize=True)
    assert problem.solve().objective == pytest.approx(same.solve().objective, rel=1e-7)


def test_separation_is_still_found():
    X, _ = correlated(0, 1500, 40)
    with pytest.raises(cc.SeparationError):
        cc.Logit().fit(X, X[:, :7].argmax(axis=1))


def test_tall_data_take_one_full_hessian(passes):
    X, y = correlated(0, 200_000, 25)
    cc.Logit().fit(X, y)
    assert passes[len(y), True] == 1
    assert passes[len(y), False] <= 6


def test_the_secants_against_the_bfgs_formula():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((60, 30))
    steps, secants = rng.standard_normal((MEMORY + 3, 30)), Secants(30)
    changes, softness = steps @ rows.T @ rows, rng.uniform(1, 2, 30)
    for pair in zip(steps, changes, strict=True):
        secants.add(*pair)
    inverse = np.diag(softness) * (steps[-1] @ changes[-1]) / (softness @ changes[-1] ** 2)
    for step, change in zip(steps[3:], changes[3:], strict=True):
        turn = np.eye(30) - np.outer(step, change) / (step @ change)
        inverse = turn @ inverse @ turn.T + np.outer(step, step) / (step @ change)
    assert secants.solve(lambda v: softness * v, rows[0]) == pytest.approx(inverse @ rows[0])


@pytest.mark.parametrize(("n_classes", "reference"), [(2, None), (4, None), (4, 2)])
def test_the_preconditioners_gather_the_eigenvalues(n_classes, reference):
    X, y = correlated(0, 3000, 60, n_classes)
    loss = L.Logistic() if n_classes == 2 else L.Multinomial(reference)
    scaled = cc.Problem(X, y, loss, cc.Ridge(1e-4)).scaled
    hessian = scaled.risk.hessian(scaled.start) + np.diag(scaled.terms.l2)
    inverse = Preconditioners(scaled).at(scaled.start)
    assert np.linalg.cond(hessian) > 70
    values = np.linalg.eigvals(list(map(inverse, hessian))).real
    assert 0 < values.max() < 5 * values.min()
