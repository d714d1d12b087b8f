"""Predictions do not depend on how the same data are written down.

Each change restates a sample, and the two fits must then agree on new rows. Where a method cannot
allow that, `DEPENDS` gives the reason, and the test shows that the dependence is real.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pytest
from catalogue import ESTIMATORS, outputs, sample_for
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity
from sklearn.utils import get_tags

import convclf as cc

pytestmark = pytest.mark.filterwarnings(
    "ignore::convclf.AliasedColumnsWarning", "ignore::convclf.TuningWarning"
)

MODELS = ESTIMATORS | {
    "Probit, Firth": cc.Probit(cc.Firth()),
    "Logit, lasso": cc.Logit(cc.Lasso(0.02)),
    "Logit, budget": cc.Logit(constraints=cc.Budget(0.8, 1)),
    "LeastSquares, bridge": cc.LeastSquares(cc.Bridge(0.1, 1.5)),
    "LDA, ridge": cc.LDA(cc.Ridge(0.1)),
    "QDA, shrunken": cc.QDA(0.2, pooling=0.3),
    "NaiveBayes, kernel": cc.NaiveBayes("kernel"),
    "KNN, standardised": cc.KNN(standardize=True),
    "SVM, standardised": cc.SVM(standardize=True),
    "MaxMargin, standardised": cc.MaxMargin(standardize=True),
    "Perceptron, standardised": cc.Perceptron(standardize=True),
    "DensityClassifier, standardised": cc.DensityClassifier(KernelDensity(), standardize=True),
    "DensityClassifier, Gaussian": cc.DensityClassifier(GaussianMixture(), standardize=True),
    "SubsetSelection, forward": cc.SubsetSelection(cc.LeastSquares(), "forward"),
    "CrossValidated, leave-one-out": cc.CrossValidated(cc.LeastSquares(cc.Ridge()), cv="loo"),
}
WIDE = ["BayesianLogit", "PCR", "PLS", "Logit, lasso", "LeastSquares, bridge"]
WIDE += ["KNN, standardised", "SVM, standardised", "MaxMargin, standardised"]
TALL = ["KNN", "LDA", "LinearProbability", "Logit", "NaiveBayes", "PLS", "QDA", "Logit, lasso"]


@dataclass(frozen=True)
class Data:
    X: Any
    y: Any
    new: Any
    weights: Any = None
    labels: Any = None  # what the classes 0, 1, ... are called


def in_both(data, restate):
    return replace(data, X=restate(data.X), new=restate(data.new))


def units(data, rng):
    factors = rng.permutation(np.geomspace(1e-8, 1e8, data.X.shape[1]))
    return in_both(data, lambda X: X * factors)


def origin(data, rng):
    shifts = rng.permutation(np.resize([1.7e9, -2000, 0], data.X.shape[1]))
    return in_both(data, lambda X: X + shifts)


def row_order(data, rng):
    order = rng.permutation(len(data.y))
    order = order[np.argsort(data.y[order], kind="stable")]  # the least random order there is
    return replace(data, X=data.X[order], y=data.y[order], weights=data.weights[order])


def column_order(data, rng):
    order = np.roll(np.arange(data.X.shape[1]), rng.integers(1, data.X.shape[1]))[::-1]
    return in_both(data, lambda X: X[:, order])


def label_names(data, rng):
    labels = np.array(["well", "ill", "mending"])[: data.y.max() + 1]
    return replace(data, y=labels[data.y], labels=labels)


def weights(data, rng):
    rows = np.arange(len(data.y)).repeat(data.weights)
    return replace(data, X=data.X[rows], y=data.y[rows], weights=None)


def zero_weights(data, rng):
    """The extra rows are wild, and are of a class that no other row has."""
    places = rng.integers(len(data.y), size=10)
    X = np.insert(data.X, places, 1e6 * rng.standard_normal((10, data.X.shape[1])), axis=0)
    y, weights = np.insert(data.y, places, 7), np.insert(data.weights, places, 0)
    return replace(data, X=X, y=y, weights=weights)


def sparse_rows(data, rng):
    return replace(data, X=sparse.coo_matrix(data.X), new=sparse.csc_array(data.new))


def sparse_at_fit_only(data, rng):
    return replace(data, X=sparse.csr_array(data.X))


def sparse_at_predict_only(data, rng):
    return replace(data, new=sparse.csr_matrix(data.new))


def float32(data, rng):
    return in_both(data, lambda X: X.astype(np.float32))


def integers(data, rng):
    """So narrow that a square would overflow."""
    return replace(in_both(data, lambda X: X.astype(np.int8)), weights=data.weights.astype("u1"))


def read_only(data, rng):
    arrays = [np.array(each, order="F") for each in (data.X, data.y, data.new, 1.0 * data.weights)]
    for each in arrays:
        each.flags.writeable = False
    return Data(*arrays)


def data_frame(data, rng):
    """With mixed types, an index out of order, and the new rows' columns in another order."""
    index, types = rng.permutation(len(data.y)), {"x0": "int16", "x1": "Float64", "x2": "float32"}
    data = in_both(data, lambda X: pd.DataFrame(X).add_prefix("x").astype(types))
    y, weights = pd.Series(data.y, index), pd.Series(data.weights, index)
    return Data(data.X.set_axis(index), y, data.new.iloc[:, ::-1], weights)


CHANGES = [units, origin, row_order, column_order, label_names, weights, zero_weights]
CHANGES += [sparse_rows, sparse_at_fit_only, sparse_at_predict_only]
CHANGES += [float32, integers, read_only, data_frame]
DEPENDS = {
    units: {
        "DensityClassifier": "a bandwidth is in the columns' units, unless they are standardised",
        "KNN": "a distance is in the columns' units, unless they are standardised",
        "MaxMargin": "a margin is a distance",
        "SVM": "a margin is a distance",
        "Perceptron": "the textbook rule adds rows as they are given",
    },
    origin: {"Perceptron": "the textbook rule adds rows as they are given"},
    row_order: {
        "Perceptron": "it stops at the first separating plane that the rows lead it to",
        "Perceptron, standardised": "the same",
        "NeymanPearson": "the guarantee needs a split that ignores the rows' values",
        "CrossValidated": "folds are dealt by position",
    },
    weights: {
        "CrossValidated": "a row goes whole to one fold, but copies would be dealt to several",
        "CrossValidated, leave-one-out": "the same",
    },
}
SEEDS = range(2)


def sample(name, seed, n_rows=150, n_columns=4):
    """Odd seeds have two classes, and beside the usual columns a constant and a repeated one."""
    X, y = sample_for(MODELS[name], seed, n_rows + 40, n_columns, n_classes=3 - seed % 2)
    if seed % 2:
        X = np.column_stack([X, np.full(len(X), 5.0), X[:, 1]])
    return Data(X[40:], y[40:], X[:40], np.random.default_rng(seed).integers(1, 4, n_rows))


def answers(name, data):
    """The outputs, predictions and any held-out loss, in the classes' first order and names."""
    model = clone(MODELS[name])
    if data.labels is not None:
        roles = {"order": list(data.labels), "null": data.labels[0]}
        model.set_params(**{key: roles[key] for key in model.get_params(False) if key in roles})
    model.fit(data.X, data.y, sample_weight=data.weights)
    found, predicted = outputs(model, data.new), model.predict(data.new)
    if data.labels is not None:
        places = pd.Index(model.classes_).get_indexer(data.labels)
        found = found[:, places] if found.ndim == 2 else found * (places[1] - places[0])
        predicted = pd.Index(data.labels).get_indexer(predicted)
    return np.concatenate([found.ravel(), predicted, [getattr(model, "best_loss_", 0.0)]])


@cache
def expected(name, seed, *shape):
    return answers(name, sample(name, seed, *shape))


def compare(name, change, seed, *shape):
    found = answers(name, change(sample(name, seed, *shape), np.random.default_rng(seed)))
    assert_allclose(found, expected(name, seed, *shape), 1e-6, 1e-6, err_msg=f"seed {seed}")


def cases():
    for name, model in MODELS.items():
        for change in CHANGES:
            has_no_labels = change is label_names and not is_classifier(model)
            is_refused = "sparse" in change.__name__ and not get_tags(model).input_tags.sparse
            if not (has_no_labels or is_refused or name in DEPENDS.get(change, {})):
                yield pytest.param(name, change, id=f"{name}-{change.__name__}")


@pytest.mark.parametrize(("name", "change"), list(cases()))
def test_predictions_do_not_change(name, change):
    for seed in SEEDS:
        compare(name, change, seed)


@pytest.mark.parametrize(("name", "change"), [(n, c) for c in DEPENDS for n in DEPENDS[c]])
def test_each_exception_is_needed(name, change):
    with pytest.raises(AssertionError):
        test_predictions_do_not_change(name, change)


@pytest.mark.parametrize("name", WIDE)
@pytest.mark.parametrize("change", [units, origin, column_order, weights, sparse_rows])
def test_with_more_columns_than_rows(name, change):
    compare(name, change, 0, 30, 60)


@pytest.mark.parametrize("name", TALL)
@pytest.mark.parametrize("change", [origin, row_order, sparse_rows, integers])
def test_with_many_blocks_of_rows(name, change):
    compare(name, change, 1, 20_000, 20)


def test_a_perceptron_that_cannot_separate_still_ignores_the_names_of_its_classes():
    X, y = sample_for(cc.Logit())
    with pytest.warns(ConvergenceWarning):
        first, second = (cc.Perceptron().fit(X, labels) for labels in (y, -y))
    assert_allclose(first.decision_function(X), second.decision_function(X)[:, ::-1])
