"""The quick routes by which labels and moments are read, against NumPy's plain ones."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning

import convclf as cc
from convclf.losses import Loss
from convclf.observations import Observations
from convclf.responses import read_labels

UNVETTED = [cc.QDA(), cc.QDA(0.5), cc.NaiveBayes(), cc.Perceptron(), cc.Perceptron(max_passes=1)]


@pytest.mark.parametrize(
    "levels",
    [
        np.array([True, False]),
        np.array([1.5, -1.0], dtype=np.float32),
        np.array([0.0, 1.0, 2.0]),
        np.array([127, -128, 0], dtype=np.int8),
        np.array([255, 3, 1], dtype=np.uint8),
        np.array([2, 0, 1], dtype=np.uint64),
        np.array([2**62, 0, 1]),
    ],
)
def test_labels_match_numpy(levels):
    y = np.tile(levels, 5)
    codes, classes = read_labels(y, np.ones(len(y)))
    expected_classes, expected_codes = np.unique(y, return_inverse=True)
    assert_array_equal(classes, expected_classes, strict=True)
    assert_array_equal(codes, expected_codes)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("n_rows", [50, 5003, 70_001])
def test_moments_match_numpy(n_rows, order):
    X = np.random.default_rng(0).standard_normal((n_rows, 7)) + np.array([0, 1, 2, 3, 4, 1e3, 1e9])
    mean, deviation = Observations.read(X.copy(order), np.arange(n_rows) % 2, Loss()).moments
    assert_allclose(mean, X.mean(axis=0), rtol=1e-12)
    assert_allclose(deviation, (X - X[0]).std(axis=0), rtol=1e-10)


@pytest.mark.parametrize("model", UNVETTED, ids=repr)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [0, 37])
def test_models_that_make_their_own_pass_still_name_a_bad_value(model, value, row):
    y = np.arange(40) % 2
    X = np.random.default_rng(0).random((40, 3)) + 5 * y[:, None]
    X[row, 2] = value
    with pytest.raises(ValueError, match=f"column 2, row {row}"):
        model.fit(X, y)


def test_narrow_rows_cost_little_memory():
    X = np.random.default_rng(0).standard_normal((400_000, 8))
    y = (X[:, 0] > 0).astype(int)
    tracemalloc.start()
    Observations.read(X, y, Loss())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * X.nbytes


@pytest.mark.parametrize("model", [cc.Logit(), cc.OrderedLogit(), cc.SVM(), cc.LDA(), cc.KNN()])
def test_a_column_of_labels_gets_scikit_learns_warning(model):
    with pytest.warns(DataConversionWarning, match="column-vector"):
        model.fit(np.arange(8.0)[:, None], np.array([[0, 0, 1, 0, 1, 0, 1, 1]]).T)


def test_a_problem_reads_a_column_of_labels_without_scikit_learn():
    code = "import sys, convclf as cc; cc.Problem([[1], [2]], [[0], [1]], cc.losses.Logistic())"
    subprocess.run(
        [sys.executable, "-c", f"{code}; sys.exit('sklearn' in sys.modules)"], check=True
    )
