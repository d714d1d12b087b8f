"""Shared work gives what plain refits give."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import convclf as cc
from convclf.selection import sweeps

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FOLDS = KFold(3, shuffle=True, random_state=1)
LAMS = {"penalty__lam": [0.003, 0.1, 0.02]}


def simulate(n_rows, n_columns, n_classes, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns))
    y = X[:, 0] - X[:, 1] + 1.5 * rng.standard_normal(n_rows)
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    return X * rng.uniform(0.3, 3, n_columns) + 5, y, rng.integers(1, 4, n_rows).astype(float)


def by_hand(search, X, y, splitter, weights=None, offset=None):
    """The curve from one fit for each candidate and fold, scored by scikit-learn."""
    curve, shares = [], np.ones(len(y)) if weights is None else weights
    for settings in search.curve_.drop(columns=["mean", "se"]).to_dict("records") or [{}]:
        losses, sizes = [], []
        for train, test in splitter.split(X):
            given = {} if weights is None else {"sample_weight": weights[train]}
            given |= {} if offset is None else {"offset": offset[train]}
            model = clone(search.estimator).set_params(**settings).fit(X[train], y[train], **given)
            shift = {} if offset is None else {"offset": offset[test]}
            if search.scoring_ == "log loss":
                own = model.predict_proba(X[test], **shift)[np.arange(len(test)), y[test]]
                by_row = -np.log(own.clip(np.finfo(float).eps))
            elif is_classifier(model):
                by_row = model.predict(X[test], **shift) != y[test]
            else:
                by_row = (model.predict(X[test], **shift) - y[test]).reshape(len(test), -1) ** 2
                by_row = by_row.mean(axis=1)
            losses.append(np.average(by_row, weights=shares[test]))
            sizes.append(shares[test].sum())
        mean = np.average(losses, weights=sizes)
        variance = np.average((np.array(losses) - mean) ** 2, weights=sizes)
        curve.append([mean, np.sqrt(variance / (len(losses) - 1))])
    return np.array(curve)


@pytest.fixture
def refits(monkeypatch):
    made, refit = [], sweeps._refit
    monkeypatch.setattr(sweeps, "_refit", lambda *both: made.append(1) or refit(*both))
    return made


@pytest.mark.parametrize(
    ("model", "grid", "n_classes", "scoring"),
    [
        (cc.Logit(cc.Lasso()), LAMS, 2, None),
        (cc.Logit(cc.ElasticNet()), LAMS | {"penalty__l1_ratio": [0.2, 0.9]}, 3, None),
        (cc.Probit(cc.Bridge()), LAMS, 2, "error"),
        (cc.OrderedLogit(cc.Ridge()), LAMS, 3, None),
        (cc.LDA(cc.Ridge()), LAMS, 2, None),
        (cc.LDA(cc.Lasso(), priors=[0.2, 0.3, 0.5]), LAMS, 3, None),
        (cc.LinearProbability(cc.Lasso()), LAMS, 3, "error"),
        (cc.LeastSquares(cc.Lasso()), LAMS, 0, None),
        (cc.SVM(cc.Ridge()), LAMS, 2, None),
        (cc.KNN(standardize=True), {"k": [1, 2, 4, 9]}, 3, "error"),
        (cc.KNN(), {"k": [3, 20]}, 2, None),
        (cc.PCR(), None, 0, None),
        (cc.PLS(), None, 0, None),
        (cc.SubsetSelection(cc.Logit()), {"size": [0, 1, 3]}, 2, None),
        (cc.SubsetSelection(cc.LeastSquares(), "backward"), None, 0, None),
    ],
    ids=str,
)
def test_one_computation_a_fold_equals_refits(model, grid, n_classes, scoring, refits):
    X, y, weights = simulate(90, 4, n_classes)
    search = cc.CrossValidated(model, grid, FOLDS, scoring).fit(X, y, weights)
    assert not refits
    expected = by_hand(search, X, y, FOLDS, weights)
    np.testing.assert_allclose(search.curve_[["mean", "se"]], expected, atol=5e-4, rtol=0)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (cc.Logit(cc.Bridge(q=0.5)), 2),
        (cc.SVM(cc.Ridge()), 3),
        (cc.LDA(cc.Ridge(), n_components=1), 3),
    ],
)
def test_models_that_no_path_serves_are_refitted(model, n_classes):
    X, y, _ = simulate(60, 3, n_classes)
    search = cc.CrossValidated(model, LAMS, FOLDS).fit(X, y)
    np.testing.assert_allclose(search.curve_[["mean", "se"]], by_hand(search, X, y, FOLDS))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_offsets_reach_the_fit_and_the_held_out_rows(convert):
    X, y, _ = simulate(90, 4, 2)
    X, offset, grid = convert(X), np.linspace(-2, 2, 90), [0.0, 0.01, 0.1]
    search = cc.CrossValidated(cc.Logit(cc.Lasso()), grid, FOLDS).fit(X, y, offset=offset)
    expected = by_hand(search, X, y, FOLDS, offset=offset)
    np.testing.assert_allclose(search.curve_[["mean", "se"]], expected, atol=5e-4)
    assert search.predict_proba(X, offset=offset).shape == (90, 2)


def test_a_pipeline_shares_its_last_step(refits):
    X, y, _ = simulate(90, 2, 2)
    model = make_pipeline(StandardScaler(), PolynomialFeatures(), cc.Logit(cc.Ridge()))
    grid = {"logit__penalty__lam": [0.01, 1.0], "polynomialfeatures__degree": [2, 1]}
    search = cc.CrossValidated(model, grid, FOLDS).fit(X, y)
    assert not refits
    assert search.curve_.iloc[:, :2].values.tolist() == [[1, 1], [1, 0.01], [2, 1], [2, 0.01]]
    np.testing.assert_allclose(
        search.curve_[["mean", "se"]], by_hand(search, X, y, FOLDS), atol=5e-4
    )
    assert search.n_features_in_ == 2 and search.coef_ is search.best_estimator_[-1].coef_


RIDGE = {"penalty__lam": [0.01, 2.0]}


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("model", "grid", "n_columns", "n_classes"),
    [
        (cc.LeastSquares(), None, 3, 0),
        (cc.LeastSquares(cc.Ridge()), RIDGE, 3, 0),
        (cc.LeastSquares(cc.Ridge(weights=[1, 5, 0.1]), standardize=False), RIDGE, 3, 0),
        (cc.LeastSquares(cc.Ridge()), RIDGE, 40, 0),
        (cc.LeastSquares(cc.Ridge(), standardize=False), RIDGE, 40, 0),
        (cc.LinearProbability(cc.Ridge()), RIDGE, 3, 3),
        (cc.LDA(), None, 3, 2),
        (cc.LDA(cc.Ridge()), RIDGE, 3, 3),
        (cc.LDA(cc.Ridge(), [0.2, 0.8], standardize=False), RIDGE, 3, 2),
    ],
    ids=str,
)
def test_closed_form_leave_one_out(model, grid, n_columns, n_classes, is_weighted, monkeypatch):
    X, y, weights = simulate(15, n_columns, n_classes)
    weights = weights if is_weighted else None
    monkeypatch.setattr("convclf.selection.held_out.sweep", None)
    search = cc.CrossValidated(model, grid, "loo").fit(X, y, weights)
    expected = by_hand(search, X, y, LeaveOneOut(), weights)
    np.testing.assert_allclose(search.curve_[["mean", "se"]], expected, rtol=1e-7)


@pytest.mark.parametrize("penalty", [None, cc.Ridge(0.1)])
def test_leave_one_out_with_awkward_columns_offsets_and_two_responses(penalty, refits):
    X, y, _ = simulate(20, 2, 0)
    X = np.column_stack([X + 1.7e9, np.eye(20)[3], np.ones(20), np.arange(20), -np.arange(20)])
    y, offset = np.column_stack([y, y**2]), np.cos(np.arange(40)).reshape(20, 2)
    search = cc.CrossValidated(cc.LeastSquares(penalty), {}, LeaveOneOut()).fit(X, y, offset=offset)
    assert len(refits) == 1  # the row that alone has the dummy
    expected = by_hand(search, X, y, LeaveOneOut(), offset=offset)
    np.testing.assert_allclose(search.curve_[["mean", "se"]], expected, rtol=1e-5)


@pytest.mark.parametrize("formula", ["y ~ x + level", "y ~ bs(x, df=4, extrapolation='extend')"])
@pytest.mark.parametrize("standardize", [False, True])
def test_leave_one_out_on_frames_equals_a_fold_for_each_row(formula, standardize):
    X, y, _ = simulate(12, 2, 0)
    frame = pd.DataFrame({"x": X[:, 0], "level": list("abcbcbcdcdbd"), "y": y})
    model = cc.LeastSquares(cc.Ridge(0.1), formula=formula, standardize=standardize)
    quick = cc.CrossValidated(model, {}, "loo").fit(frame)
    plain = cc.CrossValidated(model, {}, KFold(12)).fit(frame)
    np.testing.assert_allclose(quick.curve_, plain.curve_, rtol=1e-8)


def test_standardised_leave_one_out_on_long_data(refits):
    X, y, weights = simulate(250, 25, 0)
    X[3, 4] = 500
    search = cc.CrossValidated(cc.LeastSquares(cc.Ridge(0.5)), {}, "loo").fit(X, y, weights)
    assert len(refits) == 1  # the outlier's row
    expected = by_hand(search, X, y, LeaveOneOut(), weights)
    np.testing.assert_allclose(search.curve_[["mean", "se"]], expected, rtol=1e-8)


def test_leave_one_out_agrees_with_ridge_cv():
    X, y, _ = simulate(3000, 20, 0)
    lams = np.geomspace(10, 1e-4, 30)
    search = cc.CrossValidated(cc.LeastSquares(cc.Ridge(), standardize=False), lams, "loo").fit(
        X, y
    )
    peer = RidgeCV(2999 * lams, store_cv_results=True).fit(X, y)
    np.testing.assert_allclose(search.curve_["mean"], peer.cv_results_.mean(axis=0), rtol=1e-9)


@pytest.mark.parametrize(
    ("scoring", "n_classes", "shift"),
    [
        ("neg_log_loss", 3, 0),
        ("accuracy", 3, 1),
        ("roc_auc", 2, 1),
        ("roc_auc_ovr", 3, 1),
        ("neg_brier_score", 2, 0),
        ("f1_macro", 3, 0),
        ("average_precision", 2, 0),
    ],
)
@pytest.mark.parametrize(
    ("model", "grid"), [(cc.LDA(cc.Ridge()), RIDGE), (cc.KNN(), {"k": [4, 9]})]
)
def test_scores_agree_with_scikit_learn(model, grid, scoring, n_classes, shift):
    X, y, weights = simulate(60, 3, n_classes)
    search = cc.CrossValidated(model, grid, FOLDS, scoring).fit(X, y, weights)
    scorer, total = metrics.get_scorer(scoring), 0.0
    for train, test in FOLDS.split(X):
        fit = clone(search.best_estimator_).fit(X[train], y[train], weights[train])
        total += weights[test].sum() * scorer(fit, X[test], y[test], sample_weight=weights[test])
    assert search.best_loss_ == pytest.approx(shift - total / weights.sum(), abs=1e-6)
