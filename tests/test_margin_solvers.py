"""The margin solvers, against each other, Clarabel, HiGHS and libsvm."""

import tracemalloc

import numpy as np
import pytest
from awkward.cases import draw
from awkward.judge import judge
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.svm import SVC

import convclf as cc
from convclf.design import Design, Scaling
from convclf.losses import HardMargin, Hinge, SquaredHinge


def sparse_rows(seed, n_rows, n_columns, filled=12, noise=1.0):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((n_rows, n_columns), density=filled / n_columns, format="csr", rng=rng)
    scores = X @ rng.standard_normal(n_columns) + noise * rng.logistic(size=n_rows)
    return X, (scores > np.quantile(scores, 0.7)).astype(int)


def textbook_gap(X, y, model):
    """The relative duality gap of the C = 1 SVM, from the fitted attributes alone."""
    signs, coef, duals = 2 * (y > 0) - 1, model.coef_[0], model.solution_.duals * len(y)
    assert duals.min() >= 0 and duals.max() <= 1 + 1e-12
    assert abs(duals @ signs) <= 1e-7 * duals.sum()
    primal = np.maximum(1 - signs * model.decision_function(X), 0).sum() + coef @ coef / 2
    pull = X.T @ (signs * duals)
    dual = duals.sum() - pull @ pull / 2 - model.intercept_[0] * (duals @ signs)
    return (primal - dual) / primal


@pytest.mark.parametrize("loss", [Hinge(), HardMargin(), SquaredHinge()], ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_solvers_agree_with_weights_offsets_and_free_columns(loss, seed):
    rng = np.random.default_rng(seed)
    X, y = sparse_rows(seed, 100, 4200, filled=150)
    far = np.column_stack([1.7e9 + 50 * rng.standard_normal(100), rng.standard_normal(100)])
    X = sparse.hstack([X, far], format="csr")
    intercept = seed != 3
    problem = cc.Problem(
        (X.toarray() if seed == 2 else X)[:, : None if intercept else -2],
        y,
        loss,
        cc.Ridge(0.05, np.r_[np.ones(4201), 0] if intercept else None),
        sample_weight=rng.integers(0, 4, 100),
        offset=0.3 * rng.standard_normal(100),
        standardize=seed == 1,
        intercept=intercept,
    )
    expected = problem.solve("newton" if loss.smooth else "interior")
    for solver in ["dual-descent"] if loss.smooth else ["dual-descent", "multipliers"]:
        found = problem.solve(solver)
        assert found.objective == pytest.approx(expected.objective, rel=2e-8)
        assert found.coef == pytest.approx(expected.coef, abs=1e-3 * np.abs(expected.coef).max())


@pytest.mark.parametrize("solver", ["interior", "multipliers", "dual-descent"])
def test_libsvm_finds_the_same_plane_and_support(solver):
    X, y = sparse_rows(0, 150, 60)
    ours, theirs = (
        cc.SVM(solver=solver).fit(X, y),
        SVC(kernel="linear", tol=1e-9).fit(X.toarray(), y),
    )
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-4)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-4)
    assert set(ours.support_) == set(theirs.support_)


def test_large_sparse_svm_is_native_sparse_and_optimal():
    X, y = sparse_rows(0, 6000, 20_000, filled=30)
    order = np.argsort(y)  # sorted labels are the worst order for a sweep
    X, y = X[order], y[order]
    stored = X.data.copy()
    model = cc.SVM().fit(X, y)
    assert model.solution_.solver == "dual-descent"
    assert abs(textbook_gap(X, y, model)) < 2e-8
    assert (X.data == stored).all()
    tracemalloc.start()
    hard = cc.MaxMargin().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # X would take 960 MB if dense
    assert np.min((2 * y - 1) * hard.decision_function(X)) == pytest.approx(1, abs=1e-7)


def test_large_inseparable_data_are_refused():
    X, y = sparse_rows(0, 300, 5000)
    with pytest.raises(cc.NotSeparableError):
        cc.MaxMargin().fit(sparse.vstack([X, X[:1]]), np.r_[y, 1 - y[0]])


@pytest.mark.parametrize("name", ["a9a", "w8a"])
def test_discrete_data_with_many_tied_rows(name, data_folder):
    X, y = load_svmlight_file(data_folder / f"{name}.gz")
    model = cc.SVM().fit(X, y)
    assert model.solution_.solver == "multipliers"
    assert abs(textbook_gap(X, y, model)) < 2e-8


PAIRS = np.arange(12) // 2
PENALTIES = {
    "bridge 1.5": cc.Bridge(0.05, 1.5),
    "bridge 3": cc.Bridge(0.05, 3),
    "elastic net": cc.ElasticNet(0.05, 0.5),
    "groups": cc.GroupLasso(0.1, PAIRS),
    "sparse groups": cc.GroupLasso(0.05, PAIRS) + cc.Lasso(0.02),
    "groups and bridge": cc.GroupLasso(0.05, PAIRS) + cc.Bridge(0.02, 1.5),
}


@pytest.mark.parametrize("constraints", [[], [cc.Bounds(lower=0)]], ids=["free", "bounded"])
@pytest.mark.parametrize("loss", [Hinge(), HardMargin()], ids=str)
@pytest.mark.parametrize("name", PENALTIES)
def test_every_penalty_matches_clarabel(name, loss, constraints):
    X = np.random.default_rng(1).standard_normal((80, 12))
    problem = cc.Problem(X, X[:, :3].sum(axis=1) > 0.5, loss, PENALTIES[name], constraints)
    found, program = problem.solve("multipliers"), problem.to_cvxpy()
    assert found.objective == pytest.approx(program.solve("CLARABEL"), rel=1e-6)
    if name == "groups" and isinstance(loss, Hinge):
        assert ((found.coef == 0) == (np.abs(program.var_dict["coef"].value) < 1e-6)).all()
        assert (found.coef == 0).any()


def test_wide_lasso_matches_the_linear_program():
    X = np.random.default_rng(2).standard_normal((40, 1500))
    problem = cc.Problem(X, X[:, 0] + X[:, 1] > 0, Hinge(), cc.Lasso(0.05))
    found = problem.solve()
    assert found.solver == "multipliers"
    assert found.objective == pytest.approx(problem.to_cvxpy().solve("HIGHS"), rel=1e-7)
    assert np.count_nonzero(found.coef) < 40


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", [0, 3, 177, 252, 477, 678])
def test_awkward_bridges_and_groups_are_certified_natively(seed):
    assert draw(seed).problem().solve().solver == "multipliers"
    judge(draw(seed))


def test_tall_soft_margin_adds_little_memory_beside_its_support_vectors():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((120_000, 50))
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    cc.SVM().fit(X[:100], y[:100])
    tracemalloc.start()
    model = cc.SVM().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.3 * X.nbytes + model.support_vectors_.nbytes
    assert abs(textbook_gap(X, y, model)) < 2e-8


@pytest.mark.parametrize("strength", [0.01, 1, 100])
@pytest.mark.parametrize("shape", [(60, 2000), (90, 100), (100, 80)], ids=str)
def test_kernel_form_matches_clarabel_with_repeated_rows_and_a_huge_column(shape, strength):
    rng = np.random.default_rng(shape)
    X, y = rng.standard_normal(shape), rng.random(shape[0]) < 0.4
    X[:6], X[:, 0] = X[6:12], X[:, 0] * 1e4  # some of the twins have opposite labels
    X[:6, 0] = X[6:12, 0]
    problem = cc.Problem(X, y, Hinge(), cc.Ridge(1 / (len(y) * strength)))
    # The same margin in fewer columns, to keep Clarabel quick.
    narrow = np.column_stack([X[:, 0], np.linalg.qr(X[:, 1:].T, mode="r").T])
    expected = cc.Problem(narrow, y, Hinge(), problem.penalty).to_cvxpy().solve("CLARABEL")
    assert problem.solve("interior").objective == pytest.approx(expected, rel=1e-5)


def test_wide_margin_keeps_its_certificate_and_support_under_a_weak_penalty():
    X = np.random.default_rng(0).standard_normal((100, 300))
    y = X[:, :5].sum(axis=1) > 0
    ours, theirs = cc.SVM(cc.Ridge(1e-5)).fit(X, y), SVC(kernel="linear", C=1e3, tol=1e-9).fit(X, y)
    assert ours.solution_.solver == "interior"
    assert set(ours.support_) == set(theirs.support_)


def test_an_undetermined_intercept_is_central_in_any_row_order():
    X, y = np.array([[0.0], [1], [3], [4]]), np.array([0, 0, 1, 1])
    for order in [0, 1, 2, 3], [2, 0, 3, 1]:
        model = cc.SVM(cc.Ridge(10)).fit(X[order], y[order])
        assert model.decision_function([[2.0]]) == pytest.approx(0, abs=1e-6)


def test_rows_on_the_plane_get_one_class_in_any_row_order():
    X = np.array([[0.1], [0.2], [0.3], [0.7], [0.8], [0.9]])
    y = X[:, 0] > 0.5
    for shift in np.arange(10) / 7:
        assert not cc.MaxMargin().fit(X[::-1] + shift, y[::-1]).predict([[0.5 + shift]])


def test_support_vectors_outlive_a_change_to_x():
    X = np.random.default_rng(0).standard_normal((200, 3))
    model = cc.SVM().fit(X, X[:, 0] > 0)
    expected, X[:] = X[model.support_], 0
    assert (model.support_vectors_ == expected).all()


@pytest.mark.parametrize("solver", ["multipliers", "dual-descent"])
def test_max_iter_stops_with_the_last_iterate(solver):
    problem = cc.Problem(*sparse_rows(0, 100, 60), Hinge(), cc.Ridge(0.01))
    with pytest.raises(cc.ConvergenceError, match="Raise max_iter") as caught:
        problem.solve(solver, max_iter=2)
    assert caught.value.solution.n_iter == 2


def test_kernel_by_blocks_of_columns():
    rng = np.random.default_rng(0)
    X, kept = 3 + rng.standard_normal((60, 30_000)), np.flatnonzero(rng.random(30_000) < 0.9)
    design = Design(X, Scaling(True, kept, X.mean(axis=0)[kept], X.std(axis=0)[kept]))
    weights, Z = np.r_[0, rng.random(len(kept))], design.toarray()
    assert design.kernel(weights) == pytest.approx((Z * weights) @ Z.T, abs=1e-7)


@pytest.mark.parametrize("shape", [(60, 1200), (150, 90), (170, 200)])
@pytest.mark.parametrize("penalty", [cc.Lasso(0.03), cc.ElasticNet(0.05, 0.5)], ids=["l1", "net"])
@pytest.mark.parametrize("bounded", [False, True])
def test_interior_takes_a_lasso_and_bounds_at_any_shape(shape, penalty, bounded):
    X, y = sparse_rows(1, *shape)
    # The lower bound sits on the lasso's kink, so that two rows hold one coefficient.
    constraints = [cc.Bounds(0, 0.8)] if bounded else []
    problem = cc.Problem(X, y, Hinge(), penalty, constraints, standardize=True)
    found, expected = problem.solve("interior"), problem.solve("cvxpy", tol=1e-6)
    assert found.objective == pytest.approx(expected.objective, rel=1e-6)
    assert found.n_iter < 35


@pytest.mark.parametrize("seed", range(6))
def test_tall_hard_margin_under_a_lasso_restarts_from_negative_coefficients(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((500, 3))
    problem = cc.Problem(X, X @ [1, 2, 3] < 0, HardMargin(), cc.Lasso(0.1))
    expected = problem.solve("cvxpy", tol=1e-6).objective
    assert problem.solve("interior").objective == pytest.approx(expected, rel=1e-6)


def test_a_thin_hard_margin_under_a_lasso():
    x = np.r_[np.linspace(-1, -2e-7, 100), np.linspace(2e-7, 1, 100)]
    found = cc.Problem(x[:, None], x > 0, HardMargin(), cc.Lasso(0.02)).solve("interior")
    assert found.coef[0] == pytest.approx(1 / 2e-7, rel=1e-7)
