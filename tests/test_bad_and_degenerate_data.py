import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import simulate
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_svmlight_file

import convclf as cc
from convclf.losses import HardMargin, Hinge, Logistic

X, SCORE, NOISY = simulate()
Y = (NOISY > 0).astype(int)
UNPENALISED = (
    cc.Logit(),
    cc.Probit(),
    cc.OrderedLogit(),
    cc.LeastSquares(),
    cc.LinearProbability(),
    cc.LDA(),
)


def scores(model, values):
    return getattr(model, "decision_function", model.predict)(values)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_non_finite_x(container, value, word):
    spoiled = X.copy()
    spoiled[17, 2] = value
    with pytest.raises(ValueError, match=rf"(?s)(?=.*{word})(?=.*olumn 2)(?=.*17)"):
        cc.Logit().fit(container(spoiled), Y, sample_weight=np.arange(100) > 0)
    with pytest.raises(ValueError, match=word):
        cc.Logit().fit(X, Y).predict(container(spoiled))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": np.ones(100)}, "only one class"),
        ({"sample_weight": Y}, "only one class"),
        ({"y": Y[1:]}, "X has 100 rows but y has 99"),
        ({"y": np.where(np.arange(100) == 3, np.nan, Y)}, "row 3"),
        ({"y": NOISY}, "continuous"),
        ({"sample_weight": np.arange(100) - 1}, "negative in row 0"),
        ({"sample_weight": np.zeros(100)}, "zero"),
        ({"offset": np.ones(5)}, "offset has 5"),
        ({"X": X[:, 0]}, "reshape"),
        ({"X": X * 1e160}, "Change their units"),
        ({"X": X * 1e-170}, "Change their units"),
    ],
)
def test_bad_data(changes, message):
    with pytest.raises(ValueError, match=message):
        cc.Logit().fit(**{"X": X, "y": Y} | changes)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cc.Ridge(-1), "lam must be"),
        (lambda: cc.Lasso(np.nan), "lam must be"),
        (lambda: cc.Bridge(1, 0), "q must be"),
        (lambda: cc.ElasticNet(1, 2), "l1_ratio must be"),
        (lambda: cc.Budget(1, 0.5), "not a convex set"),
        (lambda: cc.Logit(cc.Lasso(1, [1, -1, 1, 1, 1, 1])).fit(X, Y), "column 1"),
        (lambda: cc.Logit(cc.Lasso(1, [1, 1])).fit(X, Y), "6 columns"),
        (lambda: cc.Logit(None, [lambda b: [cp.norm(b) >= 1]]).fit(X, Y), "convexity"),
        (lambda: cc.SVM(cc.Firth()).fit(X, Y), "Logistic and Probit"),
        (lambda: cc.LeastSquares().fit(X, np.where(Y, "a", "b")), "class labels"),
        (lambda: cc.OrderedLogit().fit(X, np.where(Y, "low", "high")), "order="),
        (lambda: cc.LDA(priors=[0.9, 0.9]).fit(X, Y), "sum to 1"),
    ],
)
def test_bad_parameters(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("loss", [Logistic(), Hinge()], ids=repr)
@pytest.mark.parametrize(
    "constraints",
    [
        [cc.Bounds(1, 0)],
        [cc.Bounds(lower=1), cc.Budget(2)],
        [cc.Bounds(lower=0), cc.Linear(np.ones(6), upper=-1)],
        [lambda b: [b[0] >= 1, b[0] <= 0]],
    ],
)
def test_infeasible_constraints(loss, constraints):
    with pytest.raises(cc.InfeasibleError):
        cc.Problem(X, Y, loss, cc.Ridge(0.1), constraints).solve()


def test_bounds_too_tight_for_a_hard_margin():
    with pytest.raises(cc.InfeasibleError, match="y f >= 1"):
        cc.Problem(X, SCORE > 0, HardMargin(), cc.Ridge(1), [cc.Bounds(-0.1, 0.1)]).solve()


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("model", UNPENALISED, ids=repr)
def test_later_collinear_columns_are_dropped(model, container):
    dummy, start = X[:, 3] > 0, 1.7e9 + 1000 * X[:, 4]
    duration = np.abs(X[:, 5]).round(1)
    full = np.column_stack(
        [X[:, :2], np.full(100, 0.3), dummy, ~dummy, start, start + duration, duration]
    )
    with pytest.warns(cc.AliasedColumnsWarning, match="columns 2, 4, 7"):
        fitted = clone(model).fit(container(full), Y)
    assert fitted.solution_.aliased == (2, 4, 7) and not fitted.coef_[..., [2, 4, 7]].any()
    reduced = full[:, [0, 1, 3, 5, 6]]
    assert_allclose(scores(fitted, full), scores(clone(model).fit(reduced, Y), reduced), atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "penalty", [cc.Ridge(0.01), cc.Lasso(0.01), cc.Bridge(0.01, 1.5)], ids=repr
)
def test_a_penalty_settles_constant_and_repeated_columns(penalty):
    solution = cc.Logit(penalty).fit(np.column_stack([X, X[:, 0], np.ones(100)]), Y).solution_
    assert solution.aliased == () and solution.coef[7] == 0
    if not isinstance(penalty, cc.Lasso):
        assert solution.coef[0] == pytest.approx(solution.coef[6])


def test_more_free_columns_than_rows():
    wide, _, noisy = simulate(0, 20, 300)
    with pytest.warns(cc.AliasedColumnsWarning):
        model = cc.LeastSquares().fit(wide, noisy)
    assert model.solution_.aliased == tuple(range(19, 300))
    assert_allclose(model.predict(wide), noisy, atol=1e-9)
    with pytest.raises(cc.SeparationError, match="more columns than rows"):
        cc.LDA().fit(wide, noisy > 0)


def test_too_many_free_columns_are_refused_at_once():
    huge = sparse.eye_array(200_000, format="csr")
    with pytest.raises(ValueError, match="Add a penalty"):
        cc.Logit().fit(huge, np.arange(200_000) % 2)


@pytest.mark.parametrize("model", [*UNPENALISED, cc.SVM(), cc.Logit(cc.Lasso(0.01))], ids=repr)
def test_inputs_are_never_written(model):
    arrays = X.copy(), Y.astype(float), np.arange(100.0) % 3
    for array in arrays:
        array.flags.writeable = False
    clone(model).fit(arrays[0], arrays[1], sample_weight=arrays[2]).predict(arrays[0])
    unsorted = sparse.csr_matrix(
        (X[:, ::-1].ravel(), np.tile(np.arange(6)[::-1], 100), np.arange(0, 601, 6))
    )
    clone(model).fit(unsorted, Y)
    assert unsorted.indices[0] == 5 and (unsorted.data == X[:, ::-1].ravel()).all()


def test_a_failed_refit_keeps_the_old_model():
    model = cc.Logit().fit(X, Y)
    before = model.predict_proba(X)
    with pytest.raises(cc.SeparationError):
        model.fit(X[:, :3], SCORE > 0)
    assert (model.predict_proba(X) == before).all()


@pytest.mark.filterwarnings("ignore::convclf.AliasedColumnsWarning")
@pytest.mark.parametrize("name", ["a9a", "w8a"])
def test_every_dependence_among_sparse_dummies_is_found(data_folder, name):
    values, y = load_svmlight_file(data_folder / f"{name}.gz")
    with_ones = sparse.hstack([np.ones((len(y), 1)), values])
    rank = np.linalg.matrix_rank((with_ones.T @ with_ones).toarray())
    assert len(cc.LeastSquares().fit(values, y).solution_.aliased) == with_ones.shape[1] - rank
