"""The perceptron against the textbook rule, Novikoff's bound and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning

import convclf as cc
from convclf.estimators import perceptron_passes

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
S, S_LABELS = np.array([[1.0], [2], [3], [5], [6], [7]]), np.array([0, 0, 0, 1, 1, 1])


def separable(seed, n_rows=80, n_columns=5, gap=0.3):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((n_rows, n_columns))
    scores = rows @ rng.standard_normal(n_columns) + 0.3
    clear = np.abs(scores) > gap
    return rows[clear], (scores[clear] > 0).astype(int)


@pytest.mark.parametrize("seed", range(3))
def test_it_makes_the_textbook_updates(seed):
    rows, labels = separable(seed)
    coef, intercept = np.array([1.0, -2, 0, 3, 1]), 0.5
    model = cc.Perceptron(0.3, (coef, intercept)).fit(rows, labels)
    peer = linear_model.Perceptron(eta0=0.3, shuffle=False, tol=None, max_iter=model.n_iter_)
    peer.fit(rows, labels, coef_init=coef.copy(), intercept_init=[intercept])
    assert model.converged_ and model.separable_ and model.n_errors_ == 0
    assert_allclose(model.coef_, peer.coef_)
    assert_allclose(model.intercept_, peer.intercept_)
    distances = peer.decision_function(rows) / np.linalg.norm(peer.coef_)
    assert_allclose(model.signed_distance(rows), distances)
    assert model.margin_ == pytest.approx(np.abs(distances).min())


def test_updates_stay_within_novikoffs_bound():
    rows, labels = separable(3)
    lifted = np.column_stack([rows, np.ones(len(rows))])
    margin = cc.MaxMargin(fit_intercept=False).fit(lifted, labels).margin_
    bound = (np.linalg.norm(lifted, axis=1).max() / margin) ** 2
    assert 0 < cc.Perceptron().fit(rows, labels).n_updates_ <= bound


def test_a_separating_start_is_kept_after_one_pass():
    model = cc.Perceptron(start=([1], -4)).fit(S, S_LABELS)
    assert (model.n_iter_, model.n_updates_, model.coef_, model.intercept_) == (1, 0, 1, -4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("unit", "origin"), [(1, 1000), (1, 1.7e9), (1e-6, 0), (1e9, 0)])
def test_units_and_origin_do_not_stop_it(form, unit, origin):
    rows = form(S * unit + origin)
    assert_array_equal(cc.Perceptron().fit(rows, S_LABELS).predict(rows), S_LABELS)


def test_standardised_predictions_do_not_depend_on_units():
    rows, labels = separable(4)
    moved = np.column_stack([rows * [1e-5, 1e7, 1, 1, 1] + [0, 0, 1e6, 0, 0], np.ones(len(rows))])
    scores = [
        cc.Perceptron(standardize=True).fit(each, labels).decision_function(each)
        for each in (rows, moved)
    ]
    assert_allclose(*scores, atol=1e-6)


def test_weights_are_adjacent_copies_and_sparse_rows_are_dense_ones():
    rows, labels = separable(5)
    weights = np.random.default_rng(5).integers(0, 5, len(rows))
    copied = cc.Perceptron(0.01, "random").fit(rows.repeat(weights, 0), labels.repeat(weights))
    weighted = cc.Perceptron(0.01, "random").fit(sparse.csr_array(rows), labels, weights)
    assert_allclose(weighted.coef_, copied.coef_)
    assert weighted.n_updates_ == copied.n_updates_
    assert weights[weighted.support_].all()


@pytest.mark.parametrize("seed", range(4))
def test_inseparable_rows_get_a_verdict_and_the_best_threshold(seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(20) // 10
    x = rng.normal(labels)
    with pytest.warns(ConvergenceWarning, match="not linearly separable"):
        model = cc.Perceptron().fit(x[:, None], labels)
    assert model.separable_ is False and not model.converged_ and model.n_iter_ < 1000
    fewest = min(np.sum((side * (x - cut) >= 0) != labels) for cut in x for side in (-1, 1))
    assert model.n_errors_ == np.sum(model.predict(x[:, None]) != labels) == fewest


def test_exclusive_or():
    with pytest.warns(ConvergenceWarning, match="misclassifies 1 "):
        cc.Perceptron().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])


def test_running_out_of_passes_is_not_called_inseparable():
    with pytest.warns(ConvergenceWarning, match="are separable"):
        model = cc.Perceptron(max_passes=20).fit(*load_breast_cancer(return_X_y=True))
    assert model.separable_ and not model.converged_ and model.n_iter_ == 20


def test_a_narrow_gap_is_found():
    rows, labels = separable(6, 400, 2, gap=0)
    assert cc.Perceptron().fit(rows, labels).score(rows, labels) == 1


def test_three_classes_go_one_against_one():
    rows, labels = make_blobs(90, centers=[[0, 0], [9, 0], [18, 0]], random_state=0)
    assert cc.Perceptron().fit(rows, labels).score(rows, labels) == 1
    with pytest.warns(ConvergenceWarning, match="Classes 1, 2 are not"):
        model = cc.Perceptron().fit(*load_iris(return_X_y=True))
    assert model.separable_.tolist() == [True, True, False]


def test_compiling_changes_no_result(monkeypatch):
    rows, labels = separable(7, n_columns=7)
    planes = []
    for steps_taken in -np.inf, np.inf:
        monkeypatch.setattr(perceptron_passes._passes, "steps_taken", steps_taken)
        planes.append(cc.Perceptron(standardize=True).fit(rows, labels).coef_)
    assert_array_equal(*planes)


@pytest.mark.parametrize(
    "option", [{"learning_rate": 0}, {"max_passes": 0}, {"start": "zero"}, {"start": ([1, 2], 0)}]
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        cc.Perceptron(**option).fit(S, S_LABELS)
