"""The fast route along a path: screening, kept models and their certificates."""

import itertools
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_svmlight_file

import convclf as cc
from convclf.design import Design
from convclf.design.held import HeldColumns
from convclf.solvers import continuation, path, prox_newton, working_set
from convclf.solvers.active_set import ActiveSet
from convclf.solvers.frozen_weights import PairWeights, RowWeights

L = cc.losses


@pytest.fixture(autouse=True)
def no_slow_route(monkeypatch):
    monkeypatch.setattr(path, "solve", lambda *_: pytest.fail("continuation stalled"))


def at(problem, lam):
    return problem.with_penalty(path.penalty_at(problem.penalty, lam))


def assert_certified(problem, found, every=1):
    """Each certificate covers what a separate and far tighter solve can gain."""
    for k in range(0, len(found.lams), every):
        single = at(problem, found.lams[k])
        objective = single.objective(found.coefs[k], found.intercepts[k])
        excess = 1 - single.solve().objective / objective
        assert excess - 1e-9 <= found.certificates[k] <= 1e-6


def labelled(X, rng, n_classes=2):
    scores = X[:, :8] @ rng.standard_normal((8, n_classes))
    return (2 * scores / scores.std() + rng.gumbel(size=scores.shape)).argmax(axis=1)


@pytest.mark.parametrize("name", ["golub", "spam", "a9a"])
def test_agrees_with_cvxpy(name, read_csv, data_folder):
    """On as much of each set as cvxpy can take quickly."""
    if name == "a9a":
        X, y = (part[:2600] for part in load_svmlight_file(data_folder / "a9a.gz"))
    elif name == "spam":
        frame = read_csv("spam.csv")[::2]
        X, y = frame.drop(columns=["spam", "test"]), frame["spam"]
    else:
        frame = read_csv("golub.csv.gz").query("train == 1")
        X, y = frame.drop(columns=["y", "train"]).iloc[:, ::6], frame["y"]
    X = X if name == "a9a" else X / X.std()  # Clarabel struggles in the raw units
    problem = cc.Problem(X, y, L.Logistic(), cc.Lasso(), standardize=True)
    found = problem.path()
    assert len(found.lams) == 100
    for k in 25, 60:
        best = at(problem, found.lams[k]).to_cvxpy().solve("CLARABEL", max_step_fraction=0.9)
        assert found.objectives[k] == pytest.approx(best, rel=1e-6)
    # Each certificate covers the true excess.
    excess = found.objectives / problem.path(found.lams, tol=1e-12).objectives - 1
    assert (excess <= np.array(found.certificates) + 1e-11).all()
    assert max(found.certificates) <= 1e-6
    assert_certified(problem, found, every=20)


@pytest.mark.parametrize("seed", range(24))
def test_random_problems_are_certified(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_columns = [(60, 300), (400, 12), (150, 90)][seed % 3]
    X = rng.standard_normal((n_rows, n_columns)) + rng.choice([0, 10]) * rng.random((n_rows, 1))
    X[:, -1], X[:, -2] = X[:, 2], 3.0
    loss = [L.Logistic(), L.Multinomial(), L.Probit(), L.Squared()][seed % 4]
    y = labelled(X, rng, 4 if seed % 4 == 1 else 2)
    X[:, 5] += 1.7e9 * (seed % 5 == 0)
    weights = {3: 0, 4: 0} if n_rows > 100 and rng.random() < 0.5 else None
    problem = cc.Problem(
        X,
        y,
        loss,
        cc.ElasticNet(l1_ratio=rng.choice([1, 1, 0.8]), weights=weights),
        [cc.Bounds(-0.3, 0.5)] if rng.random() < 0.3 else [],
        standardize=True,
        sample_weight=rng.integers(1, 4, n_rows),
    )
    found = problem.path(n_lams=rng.choice([3, 25]))
    if seed % 5:  # far from the origin, the user's intercept holds too few digits for this
        assert_certified(problem, found, every=6)
    assert found.objectives[-1] == pytest.approx(
        at(problem, found.lams[-1]).solve().objective, rel=1e-6
    )


def test_a_column_that_screening_misses_is_caught(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 900))
    problem = cc.Problem(X, labelled(X, rng), L.Logistic(), cc.Lasso())
    expected = problem.path(n_lams=30)
    monkeypatch.setattr(continuation, "extrapolate", lambda recent, lam: recent[-1])
    monkeypatch.setattr(continuation, "largest_above", lambda urgency, *_: [urgency.argmax()])
    found = problem.path(n_lams=30)
    assert found.objectives == pytest.approx(expected.objectives, rel=1e-6)
    assert_certified(problem, found, every=3)


@pytest.mark.parametrize(
    ("penalty", "options"),
    [
        (cc.Lasso(), {}),
        (cc.ElasticNet(), {"intercept": False, "constraints": [cc.Bounds(-1, 2)]}),
    ],
)
@pytest.mark.filterwarnings("ignore::convclf.AliasedColumnsWarning")
def test_many_sparse_columns_are_swept(penalty, options, monkeypatch):
    rng = np.random.default_rng(0)
    X = sparse.random_array((1200, 4000), density=0.004, format="csr", rng=rng)
    y = X @ rng.standard_normal(4000) + rng.logistic(size=1200) > 0.5
    built, model = [], working_set.SparseModel
    monkeypatch.setattr(working_set, "SparseModel", lambda *a: built.append(1) or model(*a))
    problem = cc.Problem(X, y, L.Logistic(), penalty, standardize=True, **options)
    found = problem.path(n_lams=12, ratio=0.05)
    assert built
    assert_certified(problem, found, every=6)


def test_rare_levels_in_the_multinomial():
    rng = np.random.default_rng(1)
    level = rng.integers(4, size=400)
    y = np.digitize(5.0 * (level < 3) + rng.logistic(size=400), [2, 5, 6.5])
    problem = cc.Problem(np.eye(4)[level], y, L.Multinomial(), cc.Lasso(), standardize=True)
    assert_certified(problem, problem.path(n_lams=60), every=10)


def test_a_single_fit_takes_the_same_route(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 2500))
    problem = cc.Problem(X, labelled(X, rng), L.Logistic(), cc.Lasso(0.02))
    by_growing = problem.solve(max_iter=1000)
    monkeypatch.setattr(prox_newton, "_grow_working_set", None)
    assert problem.solve().coef == pytest.approx(by_growing.coef, abs=1e-5)


@pytest.mark.parametrize("shape", [(20_000, 100), (200, 10_000)])
def test_memory(shape):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape)
    y = labelled(X, rng)
    cc.Problem(X[:300, :300], y[:300], L.Logistic(), cc.Lasso()).path(ratio=0.01)  # loads numba
    tracemalloc.start()
    cc.Problem(X, y, L.Logistic(), cc.Lasso(), standardize=True).path()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= 1.2 * X.nbytes


@pytest.mark.parametrize("n_classes", [2, 5])
def test_an_old_hessian_times_its_floor_is_below_the_new_one(n_classes):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1500, 4))
    loss = L.Logistic() if n_classes == 2 else L.Multinomial()
    y = rng.integers(n_classes, size=1500)
    risk = cc.Problem(X, y, loss, cc.Lasso(), intercept=False).scaled.risk
    old = 3 * rng.standard_normal(risk.size)
    new = 1.1 * old + 0.05 * rng.standard_normal(risk.size)

    def curvature(params):
        scores = risk.design.dot(params.reshape(4, -1).squeeze())
        return loss.derivatives(risk.target, scores).curvature

    frozen = risk.shares, curvature(old), 0.01
    weights = RowWeights(*frozen) if n_classes == 2 else PairWeights(*frozen, np.zeros(4), 20)
    held = HeldColumns(Design(risk.design.toarray()), np.arange(4))
    order, hessian, _ = weights.hessian(held, np.arange(risk.size))
    before, after = (risk.hessian(params)[np.ix_(order, order)] for params in (old, new))
    assert hessian == pytest.approx(before, abs=0.05 * before.max())
    floor = weights.drift(curvature(new))[0]
    assert 0 < floor < 1
    assert np.linalg.eigvalsh(after - floor * hessian)[0] > -1e-14


@pytest.mark.parametrize("seed", range(10))
def test_the_active_set_against_every_face(seed):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((6, 4)) + 3 * rng.standard_normal((6, 1))
    hessian, limits = rows.T @ rows, np.array([[-9, -0.2, 0, 0.1], [9, 0.3, 9, 9]])
    params = np.clip(rng.standard_normal(4), *limits)
    solver = ActiveSet(hessian, limits, params)
    for _ in range(3):  # the factor is carried from one problem to the next
        linear, l1 = 3 * rng.standard_normal(4), rng.exponential(size=4) * [0, 1, 1, 1]
        params = solver.minimise(params, linear + hessian @ params, l1)[1]
        candidates = []
        for face in map(np.array, itertools.product([-2, -1, 0, 1, 2], repeat=4)):
            point, free = np.select([face == -2, face == 2], limits), np.abs(face) == 1
            pull = (linear + face * l1 + hessian @ point)[free]
            point[free] = np.linalg.solve(hessian[free][:, free], -pull)
            candidates.append(np.clip(point, *limits))
        values = [x @ (linear + hessian @ x / 2) + l1 @ np.abs(x) for x in candidates]
        assert params == pytest.approx(candidates[np.argmin(values)], abs=1e-9)


def test_full_sets_of_dummies_need_no_second_certificate(monkeypatch):
    monkeypatch.setattr(continuation, "assess", lambda *_: pytest.fail("a Hessian at each lambda"))
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(k)[rng.integers(k, size=2000)] for k in (2, 2, 3, 5, 8)])
    y = X @ rng.standard_normal(20) + rng.logistic(size=2000) > 0
    problem = cc.Problem(sparse.csr_array(X), y, L.Logistic(), cc.Ridge())
    assert max(problem.path([1e-2, 1e-6, 1e-10]).certificates) <= 1e-6


@pytest.mark.parametrize("noise", [1.0, 1e-6])
def test_tall_least_squares_reads_its_rows_once_unless_the_fit_is_nearly_exact(noise, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2000, 30)) + rng.standard_normal((2000, 1))
    offset, weights = rng.standard_normal(2000), rng.integers(1, 4, 2000)
    y = 5 + offset + X[:, :6] @ rng.standard_normal(6) + noise * rng.standard_normal(2000)
    heights, held = set(), continuation.HeldColumns
    monkeypatch.setattr(
        continuation, "HeldColumns", lambda *a: heights.add(a[0].shape[0]) or held(*a)
    )
    problem = cc.Problem(X, y, L.Squared(), cc.Lasso(), offset=offset, sample_weight=weights)
    assert_certified(problem, problem.path(n_lams=20, ratio=1e-6), every=3)
    assert heights == {32 if noise == 1 else 2000}
