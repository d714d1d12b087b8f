"""What scikit-learn's users ask of an estimator: selection, boosting, logs and iterations."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from catalogue import ESTIMATORS, sample_for
from numpy.testing import assert_allclose
from scipy import special
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import AdaBoostClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.pipeline import make_pipeline

import convclf as cc
from convclf.inference.predictive import predictive_log_odds

pytestmark = pytest.mark.filterwarnings("ignore::convclf.TuningWarning")

PROBABILISTIC = {k: model for k, model in ESTIMATORS.items() if hasattr(model, "predict_proba")}


def shops(n_rows=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"noise": rng.normal(size=n_rows), "town": rng.choice([*"abc"], n_rows)})
    frame["income"], frame["day"] = rng.normal(0, 1e6, n_rows), rng.choice([*"uvwx"], n_rows)
    return frame, frame.income / 1e6 + 2 * (frame.town == "b") + rng.logistic(size=n_rows) > 0


@pytest.mark.parametrize(
    "model",
    [
        cc.Logit(cc.Lasso(0.05)),
        cc.Logit(cc.GroupLasso(0.05)),
        cc.LeastSquares(cc.Lasso(0.05)),
        cc.LDA(cc.Lasso(0.3)),
        cc.SVM(cc.Lasso(0.2), "squared_hinge", standardize=True),
        cc.SubsetSelection(cc.Logit()),
        cc.CrossValidated(cc.Logit(cc.Lasso()), [0.05], 2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_select_from_model_keeps_or_drops_a_whole_factor(model):
    X, y = shops()
    selector = SelectFromModel(model, threshold=1e-9, importance_getter="feature_importances_")
    pipeline = make_pipeline(selector.set_output(transform="pandas"), cc.Logit()).fit(X, y)
    assert list(selector.get_feature_names_out()) == ["town", "income"]
    expected = cc.Logit().fit(X[["town", "income"]], y)
    assert_allclose(pipeline.predict_proba(X), expected.predict_proba(X))


def test_importances_are_standardised_and_gather_a_variables_terms():
    X, y = shops()
    model = cc.Logit(formula="~ income + noise + noise:income").fit(X, y)
    sizes = model.coef_[0] * np.std([X.income, X.noise, X.noise * X.income], axis=1)
    found = pd.Series(model.feature_importances_, model.feature_names_in_)
    assert_allclose(found[["income", "noise"]], np.hypot(sizes[:2], sizes[2]))
    assert not hasattr(cc.Logit(), "feature_importances_")


@pytest.mark.parametrize("model", [cc.LDA(), cc.QDA(), cc.NaiveBayes(), cc.KNN()], ids=repr)
def test_adaboost_drives_the_training_error_to_zero(model):
    X, y = (each[:284] for each in load_breast_cancer(return_X_y=True))
    boosted, alone = AdaBoostClassifier(model).fit(X, y), clone(model).fit(X, y)
    assert_allclose(boosted[0].predict_proba(X), alone.predict_proba(X), atol=1e-9)
    assert alone.score(X, y) < 0.98 and boosted.score(X, y) == 1


@pytest.mark.parametrize("model", PROBABILISTIC.values(), ids=list(PROBABILISTIC))
@pytest.mark.parametrize("n_classes", [2, 3])
def test_log_probabilities(model, n_classes):
    X, y = sample_for(model, n_classes=n_classes)
    fitted = clone(model).fit(X, y)
    assert_allclose(np.exp(fitted.predict_log_proba(X)), fitted.predict_proba(X), rtol=1e-10)


@pytest.mark.parametrize(
    "model, log_cdf",
    [
        (cc.Logit(), special.log_expit),
        (cc.Logit(reference=0), special.log_expit),
        (cc.Probit(), special.log_ndtr),
        (cc.LDA(), special.log_expit),
        (cc.QDA(), special.log_expit),
        (cc.BayesianLogit(), special.log_expit),
    ],
)
def test_log_probabilities_in_both_tails(model, log_cdf):
    X, y = sample_for(model, n_classes=2)
    far = X[:6] * np.geomspace(10, 1e4, 6)[:, None]
    scores = model.fit(X, y).decision_function(far)
    assert_allclose(model.predict_log_proba(far), log_cdf(np.c_[-scores, scores]), rtol=1e-10)


@pytest.mark.parametrize("mean, sd", [(-30, 0.2), (-100, 2), (-900, 1), (-60, 7), (-2000, 45)])
def test_a_posteriors_far_tail(mean, sd):
    def density(f):
        return mpmath.npdf(f, mean, sd) * mpmath.sigmoid(f) / mpmath.exp(mean + sd**2 / 2)

    peak = min(mean + sd**2, 0)
    area = mpmath.quad(density, sorted({0, *(peak + sd * np.arange(-12, 13, 2))}))
    found = predictive_log_odds(np.array([mean], float), np.array([sd], float))
    assert found[0] == pytest.approx(float(mpmath.log(area)) + mean + sd**2 / 2, abs=1e-6)


def test_iterations():
    X, y = sample_for(cc.Logit())
    model = cc.Logit().fit(X, y)
    assert model.n_iter_ == model.solution_.n_iter > 1
    assert model.set_params(penalty=cc.Ridge(1e9)).fit(X, y).n_iter_ == model.solution_.n_iter < 3
    pairs = cc.SVM().fit(X, y)
    assert list(pairs.n_iter_) == [each.n_iter for each in pairs.solution_]
    assert cc.SubsetSelection(cc.Logit()).fit(X, y).n_iter_ > 1
    assert cc.BayesianLogit(1).fit(X, y).n_iter_ > 1 and not hasattr(cc.Logit(), "n_iter_")


def test_marginal_effects_of_a_search_have_errors_only_without_a_choice():
    X, y = shops()
    formulas = ["~ noise", "~ income + town"]
    expected = cc.Logit(formula=formulas[1]).fit(X, y).marginal_effects(X, at={"income": 0})
    chosen, only = (
        cc.CrossValidated(cc.Logit(), {"formula": each}, 2).fit(X, y)
        for each in (formulas, formulas[1:])
    )
    found = chosen.marginal_effects(X, at={"income": 0})
    assert_allclose(found.effect, expected.effect)
    assert found.drop(columns="effect").isna().all(axis=None)
    pd.testing.assert_frame_equal(only.marginal_effects(X, at={"income": 0}), expected)
    assert not hasattr(cc.CrossValidated(cc.KNN()), "marginal_effects")


@pytest.mark.parametrize(
    "model",
    [
        cc.Logit(cc.Lasso(0.03)),
        cc.Logit(cc.ElasticNet(0.06)),
        cc.Logit(cc.GroupLasso(0.03)),
        cc.LeastSquares(cc.Bridge(0.003, 0.5)),
        cc.CrossValidated(cc.Logit(cc.Lasso()), [0.03], 2),
    ],
    ids=repr,
)
def test_select_from_model_keeps_every_column_that_a_penalty_leaves_in(model):
    X = np.random.default_rng(0).normal(size=(1000, 4))
    y = X @ [3, 0.7, 0.7, 0] + np.random.default_rng(1).logistic(size=1000) > 0
    assert list(SelectFromModel(model).fit(X, y).get_support()) == [True, True, True, False]


def test_other_penalties_are_no_lasso():
    assert "l1" not in [cc.Ridge(), cc.ElasticNet(1, 0), cc.Bridge(1, 1.5)]
    assert cc.Lasso(1) == cc.Lasso(1) != cc.Lasso(2) and cc.Lasso(1) != cc.GroupLasso(1)
