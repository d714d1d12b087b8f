"""Every estimator keeps scikit-learn's conventions, and works inside its tools."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from catalogue import ESTIMATORS, every_estimator, outputs, sample_for
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import convclf as cc

pytestmark = pytest.mark.filterwarnings("ignore::convclf.TuningWarning")

# The checks' data are often separated, or wider than tall, which these refuse by default.
RIDGE = cc.Ridge(0.01)
CHECKED = ESTIMATORS | {
    "LDA": cc.LDA(RIDGE),
    "Logit": cc.Logit(RIDGE),
    "Logit, limit": cc.Logit(on_separation="limit"),
    "Probit": cc.Probit(RIDGE),
    "OrderedLogit": cc.OrderedLogit(RIDGE),
    "OrderedProbit": cc.OrderedProbit(RIDGE),
    "QDA": cc.QDA(0.1),
    "Perceptron": cc.Perceptron(max_passes=30, standardize=True),  # only to save time
    "KNN, one neighbour": cc.KNN(1),
    "SubsetSelection": cc.SubsetSelection(cc.LeastSquares(), "forward", 1),
}
DENSE_WEIGHTS = "check_sample_weight_equivalence_on_dense_data"
SPARSE_WEIGHTS = "check_sample_weight_equivalence_on_sparse_data"
# The checks that fail, and words from the failure. docs/scikit-learn.md gives the reasons.
EXCEPTIONS = {
    "KNN": {"check_classifiers_train": r"Mismatched elements: 1 / 300"},
    "NeymanPearson": dict.fromkeys([DENSE_WEIGHTS, SPARSE_WEIGHTS], "not equivalent"),
    "Perceptron": dict.fromkeys([DENSE_WEIGHTS, SPARSE_WEIGHTS], "not equivalent"),
    "OrderedLogit": {"check_classifiers_classes": "have no order"},
    "OrderedProbit": {"check_classifiers_classes": "have no order"},
}
# A parameter of each that changes its fit, for a search to set.
GRIDS = {
    "BayesianLogit": ("prior_sd", 0.01, 1.0),
    "CrossValidated": ("estimator__priors", [0.8, 0.1, 0.1], None),
    "DensityClassifier": ("density__bandwidth", 40.0, 3.0),
    "KNN": ("k", 1, 15),
    "MaxMargin": ("standardize", False, True),
    "NaiveBayes": ("priors", [0.8, 0.1, 0.1], None),
    "NeymanPearson": ("estimator__penalty__lam", 10.0, 0.01),
    "PCR": ("n_components", 1, 3),
    "PLS": ("n_components", 1, 3),
    "Perceptron": ("shuffle", False, True),
    "QDA": ("shrinkage", 0.0, 0.9),
    "SubsetSelection": ("size", 1, 3),
}


def only(wanted):
    names = [name for name, model in ESTIMATORS.items() if wanted(model)]
    return pytest.mark.parametrize("model", [ESTIMATORS[name] for name in names], ids=names)


def test_the_catalogue_has_every_public_estimator():
    public = {name: getattr(cc, name) for name in cc.__all__}
    classes = {name: each for name, each in public.items() if isinstance(each, type)}
    estimators = {name: each for name, each in classes.items() if issubclass(each, BaseEstimator)}
    assert {name: type(model) for name, model in ESTIMATORS.items()} == estimators


def causes(error):
    return [error, *causes(error.__cause__ or error.__context__)] if error else []


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CHECKED)
def test_check_estimator(name):
    results = estimator_checks.check_estimator(CHECKED[name], on_fail=None, on_skip=None)
    failures = [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]
    if name == "MaxMargin":  # it can fit only the checks whose classes do not overlap
        failures = [f for f in failures if cc.NotSeparableError not in map(type, causes(f[1]))]
    expected = EXCEPTIONS.get(name, {})
    for check, error in failures:
        if check not in expected or not re.search(expected[check], str(error)):
            raise error
    assert {check for check, _ in failures} == set(expected)
    assert sum(result["status"] == "passed" for result in results) > 35


def test_the_manual_lists_exactly_those_exceptions():
    page = (Path(__file__).parent.parent / "docs" / "scikit-learn.md").read_text(encoding="utf-8")
    rows = [line.split("|") for line in page.splitlines() if line.startswith("| `")]
    listed = {
        (name, check)
        for _, names, checks, *_ in rows
        for name in re.findall(r"`(\w+)", names)
        for check in re.findall(r"`(check_\w+)`", checks)
    }
    assert listed == {(name, check) for name in EXCEPTIONS for check in EXCEPTIONS[name]}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", [name for name in CHECKED if hasattr(CHECKED[name], "transform")])
def test_transformers_name_their_columns(name):
    """scikit-learn runs these on its own transformers, but not from `check_estimator`."""
    for check in (
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
    ):
        getattr(estimator_checks, check)(name, CHECKED[name])


@pytest.mark.parametrize("formula", [None, "~ c + g + a"])
@pytest.mark.parametrize("size", [0, 2])
def test_a_subset_is_named_by_its_variables(formula, size):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((90, 3)), columns=list("abc")).assign(g=[*"uvw"] * 30)
    model = cc.SubsetSelection(cc.LeastSquares(formula=formula), size=size)
    model.fit(X, X.c + 3 * (X.g == "v") + rng.normal(0, 0.1, 90))
    assert [*model.get_feature_names_out()] == [*model.transform(X)] == ["c", "g"][:size]


@every_estimator
def test_clone_and_pickle(model):
    X, y = sample_for(model)
    X = pd.DataFrame(X).add_prefix("x").assign(level=[*"uvw"] * 50)
    fitted = clone(model).fit(X, y)
    fresh, loaded = clone(fitted), pickle.loads(pickle.dumps(fitted))
    assert not hasattr(fresh, "n_features_in_") and repr(fresh) == repr(model)
    assert_array_equal(outputs(loaded, X), outputs(fitted, X))
    assert_allclose(outputs(fresh.fit(X, y), X), outputs(fitted, X))


@every_estimator
@pytest.mark.parametrize("routed", [False, True])
def test_pipeline(model, routed):
    X, y = sample_for(model)
    X, weights = pd.DataFrame(X).add_prefix("x"), 1 + np.arange(len(y)) % 3
    scaled = (X - X.mean()) / X.std(ddof=0)
    expected = clone(model).fit(scaled, y, sample_weight=weights)
    with sklearn.config_context(enable_metadata_routing=routed):
        pipeline = make_pipeline(StandardScaler(), clone(model)).set_output(transform="pandas")
        if routed:
            pipeline[0].set_fit_request(sample_weight=False)
            pipeline[1].set_fit_request(sample_weight=True)
        key = "sample_weight" if routed else f"{pipeline.steps[1][0]}__sample_weight"
        pipeline.fit(X, y, **{key: weights})
        assert_allclose(outputs(pipeline, X), outputs(expected, scaled), atol=1e-7)
        assert pipeline.score(X, y) == pytest.approx(expected.score(scaled, y))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_grid_search(name):
    model, folds = ESTIMATORS[name], KFold(2)
    key, *values = GRIDS.get(name, ("penalty__lam", 10.0, 0.01))
    model = model if name in GRIDS else clone(model).set_params(penalty=cc.Ridge())
    X, y = sample_for(model)

    def scorer(fitted, X, y):
        return np.sum(outputs(fitted, X) ** 2)

    search = GridSearchCV(model, {key: values}, scoring=scorer, cv=folds, error_score="raise")
    found = search.fit(X, y).cv_results_["split0_test_score"]
    training, held_out = next(folds.split(X))
    for value, score in zip(values, found, strict=True):
        by_hand = clone(model).set_params(**{key: value}).fit(X[training], y[training])
        assert score == pytest.approx(scorer(by_hand, X[held_out], y[held_out]))
    assert found[0] != found[1] and search.predict(X).shape == y.shape
    if hasattr(model, "predict_proba"):
        assert get_scorer("neg_log_loss")(search, X, y) < 0


@only(is_classifier)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_calibration(model, n_classes):
    """Calibrated probabilities must rank each class's rows about as well as the model does."""
    X, y = sample_for(model, n_rows=240, n_classes=n_classes)
    calibrated = CalibratedClassifierCV(model, cv=2).fit(X, 10 * y + 1)
    found, own = calibrated.predict_proba(X), outputs(clone(model).fit(X, y), X)
    assert_allclose(found.sum(axis=1), 1)
    last = y == y.max()
    expected = roc_auc_score(last, own if own.ndim == 1 else own[:, -1])
    assert roc_auc_score(last, found[:, -1]) > expected - 0.05


def test_a_frozen_estimator_keeps_its_fit_through_a_clone():
    X, y = sample_for(cc.Probit(), n_rows=400)
    fitted = cc.Probit().fit(X[:100], y[:100])
    expected = cc.NeymanPearson(fitted, prefit=True).fit(X[100:], y[100:])
    frozen = clone(cc.NeymanPearson(FrozenEstimator(fitted), prefit=True))
    assert frozen.fit(X[:99:-1], y[:99:-1]).threshold_ == pytest.approx(expected.threshold_)


@pytest.mark.parametrize("scoring", ["roc_auc_ovo", get_scorer("roc_auc_ovr"), "neg_log_loss"])
@pytest.mark.parametrize("labels", [["well", "ill"], ["low", "middle", "high"]])
def test_cross_validation_gives_scorers_the_classes_in_sorted_order(scoring, labels):
    X, y = sample_for(cc.Logit(), n_classes=len(labels))
    search = cc.CrossValidated(cc.Logit(cc.Ridge()), [0.1, 0.01], 3, scoring)
    expected = search.fit(X, y).curve_["mean"]
    assert_allclose(search.fit(X, pd.Categorical.from_codes(y, labels)).curve_["mean"], expected)


def test_calibration_keeps_a_multinomials_reference_class():
    X, y = sample_for(cc.Logit(), 0, 600)
    plain = cc.Logit().fit(X, y).score(X, y)
    assert CalibratedClassifierCV(cc.Logit()).fit(X, y).score(X, y) > plain - 0.04
