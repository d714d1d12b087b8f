"""Every public estimator, and data that suit each, for the tests that all of them must pass."""

import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.neighbors import KernelDensity
from sklearn.utils import get_tags

import convclf as cc

ESTIMATORS = {
    "BayesianLogit": cc.BayesianLogit(),
    "CrossValidated": cc.CrossValidated(cc.LDA(cc.Ridge()), [1.0, 0.01], 3),
    "DensityClassifier": cc.DensityClassifier(KernelDensity(bandwidth=4.0)),
    "KNN": cc.KNN(),
    "LDA": cc.LDA(),
    "LeastSquares": cc.LeastSquares(),
    "LinearProbability": cc.LinearProbability(),
    "Logit": cc.Logit(),
    "MaxMargin": cc.MaxMargin(),
    "NaiveBayes": cc.NaiveBayes(),
    "NeymanPearson": cc.NeymanPearson(cc.Logit(cc.Ridge(0.1)), 0.4, 0.7),
    "OrderedLogit": cc.OrderedLogit(),
    "OrderedProbit": cc.OrderedProbit(),
    "PCR": cc.PCR(),
    "PLS": cc.PLS(),
    "Perceptron": cc.Perceptron(),
    "Probit": cc.Probit(),
    "QDA": cc.QDA(),
    "SVM": cc.SVM(),
    "SubsetSelection": cc.SubsetSelection(cc.Logit()),
}
every_estimator = pytest.mark.parametrize("model", ESTIMATORS.values(), ids=list(ESTIMATORS))


def sample_for(model, seed=0, n_rows=150, n_columns=4, n_classes=3):
    """(X, y) with ordered classes that overlap, unless the model needs a gap or a numeric y.

    X holds small whole numbers, so that every type stores it exactly, and so does a far origin.
    Some are zero, and many rows are equally far from each other.
    """
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns)) + rng.standard_normal((n_rows, 1))
    score = X[:, :3] @ [1.0, -0.8, 0.6]
    noisy, sizes = score + rng.logistic(size=n_rows), rng.uniform(3, 6, n_columns)
    if not is_classifier(model):
        return np.rint(X * sizes), noisy
    count = n_classes if get_tags(model).classifier_tags.multi_class else 2
    needs_gap = isinstance(model, cc.MaxMargin | cc.Perceptron)
    latent = score if needs_gap else noisy
    y = np.digitize(latent, np.quantile(latent, np.arange(1, count) / count))
    X[:, 0] += 2 * y * needs_gap
    return np.rint(X * sizes), y


def outputs(model, X):
    """The most telling numbers that a fitted model gives for these rows."""
    methods = "predict_proba", "decision_function", "predict"
    return getattr(model, next(name for name in methods if hasattr(model, name)))(X)
