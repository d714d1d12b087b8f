"""Nearest neighbours against a vote in exact arithmetic, and against scikit-learn without ties."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

import convclf as cc


def exact_shares(rows, labels, weights, queries, k):
    """For rows of whole numbers, whose squared distances have no rounding."""
    shares = np.zeros((len(queries), labels.max() + 1))
    for votes, query in zip(shares, queries, strict=True):
        squares, left = ((rows - query) ** 2).sum(axis=1), k
        for square in np.unique(squares):
            ring = np.bincount(labels, weights * (squares == square))
            taken = min(left, ring.sum())
            votes += ring * taken / ring.sum()
            left -= taken
    return shares / k


def lattice(seed, n_columns):
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, 4 if n_columns < 9 else 2, (160, n_columns))
    return rows[:120], rng.integers(0, 3, 120), rows[120:], rng


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_equally_near_rows_share_the_vote(order):
    rows = np.array([[3.0], [7.0]])[order]
    for labels in np.array(["a", "b"]), np.array(["b", "a"]):
        model = cc.KNN(1).fit(rows, labels[order])
        assert_array_equal(model.predict_proba([[5.0]]), [[0.5, 0.5]])
        assert model.predict([[5.0]]) == labels[0]


@pytest.mark.parametrize("n_columns", [1, 3, 20])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (0.1, 0.7), (0.1, 1.7e9), (1e-9, 0)])
def test_tied_and_weighted_rows_match_exact_arithmetic(n_columns, form, unit, origin):
    rows, labels, queries, rng = lattice(0, n_columns)
    weights = rng.choice([0.125, 1, 3], len(rows))
    for k in 1, 4, 30:
        model = cc.KNN(k, weight_type="frequency").fit(form(rows * unit + origin), labels, weights)
        found = model.predict_proba(form(queries * unit + origin))
        assert_allclose(found, exact_shares(rows, labels, weights, queries, k), atol=1e-12)


@pytest.mark.parametrize("n_columns", [2, 20])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_predictions_depend_on_neither_row_order_nor_label_names(n_columns, form):
    rows, _, queries, rng = lattice(1, n_columns)
    labels, names, ks = np.arange(120) % 3, np.array(["z", "m", "a"]), range(1, 9)
    order = rng.permutation(len(rows))
    first = cc.KNN().fit(rows / 10, labels).predict_for(queries / 10, ks)
    second = cc.KNN().fit(form(rows[order] / 10), names[labels[order]])
    assert_array_equal(second.predict_for(form(queries / 10), ks), names[first])


@pytest.mark.parametrize("n_columns", [2, 20])
def test_one_search_for_many_k_equals_refits(n_columns):
    rows, labels, queries, _ = lattice(2, n_columns)
    ks, model = [7, 1, 120, 2, 25], cc.KNN(3, standardize=True).fit(rows, labels)
    shares, predictions = model.predict_proba_for(queries, ks), model.predict_for(queries, ks)
    assert shares.shape == (5, 40, 3)
    for k, share, prediction in zip(ks, shares, predictions, strict=True):
        refit = cc.KNN(k, standardize=True).fit(rows, labels)
        assert_array_equal(share, refit.predict_proba(queries))
        assert_array_equal(prediction, refit.predict(queries))


@pytest.mark.parametrize("n_columns", [4, 30])
def test_without_ties_it_matches_scikit_learn(n_columns):
    rng = np.random.default_rng(3)
    rows = rng.standard_normal((1500, n_columns)) * rng.lognormal(size=n_columns)
    labels = rng.integers(0, 4, 1000)
    scaled = StandardScaler().fit(rows[:1000]).transform(rows)
    for standardize, seen in (False, rows), (True, scaled):
        model = cc.KNN(7, standardize=standardize).fit(rows[:1000], labels)
        peer = KNeighborsClassifier(7).fit(seen[:1000], labels)
        assert_allclose(model.predict_proba(rows[1000:]), peer.predict_proba(seen[1000:]))


def test_a_tied_vote_goes_to_the_nearer_class():
    model = cc.KNN(2).fit([[0.0], [1.0]], ["a", "b"])
    assert model.predict([[0.4], [0.6]]).tolist() == ["a", "b"]


@pytest.mark.parametrize("standardize", [False, True])
def test_a_factors_levels_are_equally_far_apart(standardize):
    frame = pd.DataFrame({"colour": ["blue", "green", "red", "red"]})
    model = cc.KNN(2, standardize=standardize).fit(frame, frame.colour.to_numpy())
    assert_allclose(model.predict_proba(frame[:2]), np.array([[3, 1, 2], [1, 3, 2]]) / 6)


def test_a_change_of_level_is_as_far_as_one_unit():
    frame = pd.DataFrame({"colour": ["blue", "red", "green"], "size": [1, 0, 9]})
    query = pd.DataFrame({"colour": ["blue"], "size": [0]})
    assert_allclose(cc.KNN(1).fit(frame, [0, 1, 1]).predict_proba(query), [[0.5, 0.5]])


def test_it_keeps_its_own_copy_of_the_rows():
    rows = np.array([[0.0], [1.0], [5.0]])
    model = cc.KNN(1).fit(rows, [0, 1, 1])
    rows[:] = rows[::-1].copy()
    assert model.predict([[0.0]]) == 0


@pytest.mark.parametrize(("k", "message"), [(0, "at least 1"), (1.5, "whole"), (4, "only 3")])
def test_bad_k(k, message):
    with pytest.raises(ValueError, match=message):
        cc.KNN(k).fit([[0], [1], [2]], [0, 1, 1])


@pytest.mark.parametrize("k", [1, 5, 35])
@pytest.mark.parametrize("kind", ["ties", "distant clusters", "near ties"])
def test_the_single_precision_screen_loses_no_neighbour(kind, k):
    rng = np.random.default_rng(4)
    rows, labels = rng.integers(0, 3, (1560, 12)), rng.integers(0, 3, 1500)
    if kind == "distant clusters":
        rows[:, 0] += 10**5 * rng.integers(0, 2, len(rows))
    elif kind == "near ties":  # gaps that single precision cannot see
        rows *= 10**8
        rows[:, 0] = rng.integers(0, 2, 1560) + 10**8 * (np.arange(1560) >= 1500)
    rows, queries = rows[:1500], rows[1500:]
    expected = exact_shares(rows, labels, np.ones(1500), queries, k)
    assert_allclose(cc.KNN(k).fit(rows, labels).predict_proba(queries), expected, atol=1e-12)


def test_a_query_beyond_single_precision_is_searched_in_double():
    rng = np.random.default_rng(5)
    model = cc.KNN(1).fit(rng.standard_normal((600, 12)), np.arange(600) % 3 == 0)
    # From so far away every row is equally near, up to rounding.
    assert_allclose(model.predict_proba(np.full((1, 12), 1e45)), [[2 / 3, 1 / 3]])


def test_a_formula_chooses_the_columns():
    frame = pd.DataFrame({"a": [0.0, 1, 5, 6], "b": [0.0, 90, 0, 90], "y": list("uuvv")})
    model = cc.KNN(2, formula="y ~ a").fit(frame)
    assert_array_equal(model.predict_proba(frame)[:, 1], [0, 0, 1, 1])
