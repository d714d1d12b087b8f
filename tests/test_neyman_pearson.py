"""The Neyman-Pearson guarantee, by simulation from distributions whose true errors are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.base import BaseEstimator
from sklearn.tree import DecisionTreeClassifier

import convclf as cc


class FirstColumn(BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return X[:, 0]


def gaussians(rng, n_null, n_other):
    y = np.repeat([0, 1], [n_null, n_other])
    return rng.standard_normal((len(y), 2)) + 1.5 * y[:, None], y


def test_the_guarantee_holds_and_is_tight_for_a_trained_model():
    rng, errors, power_gaps = np.random.default_rng(0), [], []
    for _ in range(500):
        model = cc.NeymanPearson(cc.LinearProbability(), 0.1, 0.2).fit(*gaussians(rng, 160, 80))
        coef, at_origin = model.estimator_.coef_[0], model.decision_function([[0.0, 0.0]])[0]
        errors.append(stats.norm.cdf(at_origin / np.linalg.norm(coef)))
        power = stats.norm.cdf((at_origin + 1.5 * coef.sum()) / np.linalg.norm(coef))
        power_gaps.append(model.power_ - power)
    violations = int(np.sum(np.array(errors) > 0.1))
    assert 0.1 < model.violation_probability_ <= 0.2
    assert stats.binomtest(violations, 500, model.violation_probability_).pvalue > 0.01
    assert abs(np.mean(power_gaps)) < 0.015


@pytest.mark.parametrize("null", [0, 1])
def test_the_guarantee_holds_with_tied_scores(null):
    # Rejecting at the tied score 2, as well as above it, would make the error 0.3.
    chances, sign = np.array([0.4, 0.3, 0.19, 0.06, 0.05]), 1 - 2 * null
    rng, support = np.random.default_rng(1), sign * np.arange(5.0)[:, None]
    y, errors = np.repeat([null, 1 - null], [100, 20]), []
    for _ in range(600):
        X = support[np.r_[rng.choice(5, 100, p=chances), rng.integers(2, 5, 20)]]
        model = cc.NeymanPearson(FirstColumn(), 0.1, 0.1, null=null).fit(X, y)
        errors.append(chances @ (model.predict(support) != null))
    assert 0 < np.mean(np.array(errors) > 0.1) <= 0.1


def test_the_threshold_is_the_umbrella_order_statistic():
    X, y = np.arange(300.0)[:, None], np.repeat([0, 1], [200, 100])
    model = cc.NeymanPearson(FirstColumn().fit(X, y), prefit=True).fit(X, y)
    rank = next(k for k in range(1, 201) if stats.binom.sf(k - 1, 200, 0.95) <= 0.05)
    assert model.predict(X).sum() == 300 - rank and model.power_ == 1
    assert model.power_interval_ == pytest.approx(stats.binomtest(100, 100).proportion_ci())
    assert model.p_values(X[[0, 199, 250]]) == pytest.approx([1, 2 / 201, 1 / 201])


def test_equal_scores_never_reject():
    X, y = np.zeros((200, 1)), np.arange(200) % 2
    for null in 0, 1:
        model = cc.NeymanPearson(DecisionTreeClassifier(), null=null).fit(X, y)
        assert (model.predict(X) == null).all() and model.power_ == 0


def test_too_few_rows_say_how_many_are_needed():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match=r"at least 59 held-out rows .*61 with .* has 60"):
        cc.NeymanPearson(cc.LDA()).fit(*gaussians(rng, 60, 50))
    model = cc.NeymanPearson(cc.LDA()).fit(*gaussians(rng, 61, 50))
    assert model.violation_probability_ == pytest.approx(0.95**59)


def test_weights_frames_labels_and_sparse_rows():
    rng = np.random.default_rng(0)
    X, y = gaussians(rng, 200, 100)
    weights, model = rng.integers(3, size=300), cc.NeymanPearson(cc.Logit(cc.Ridge(0.01)))
    expected = model.fit(X.repeat(weights, axis=0), y.repeat(weights)).predict(X)
    assert (model.fit(sparse.coo_array(X), y, weights).predict(X) == expected).all()
    frame, names = pd.DataFrame(X, columns=["a", "b"]), np.array(["well", "ill"])
    model.set_params(null="well").fit(frame, names[y], weights)
    assert (model.predict(frame) == names[expected]).all()
    with pytest.raises(ValueError, match="whole numbers"):
        model.fit(frame, names[y], weights + 0.5)


@pytest.mark.filterwarnings("ignore:Dropped")
def test_formula_and_missing_rows():
    X, y = gaussians(np.random.default_rng(0), 200, 100)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=y)
    expected = cc.NeymanPearson(cc.Logit()).fit(X[1:], y[1:])
    frame.loc[0, "a"] = np.nan
    model = cc.NeymanPearson(cc.Logit(formula="y ~ a + b", missing="drop")).fit(frame)
    assert model.threshold_ == pytest.approx(expected.threshold_)


@pytest.mark.parametrize("options", [{}, {"missing": "drop"}, {"formula": "y ~ ."}])
def test_named_columns_are_not_predictors(options):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.standard_normal(400), "w": rng.integers(1, 3, 400)})
    frame["y"] = (frame.a + rng.logistic(size=400) > 0).astype(int)
    model = cc.NeymanPearson(cc.Logit(**options)).fit(frame, "y", "w")
    expected = cc.NeymanPearson(cc.Logit()).fit(frame[["a"]], frame.y, frame.w)
    assert model.decision_function(frame) == pytest.approx(expected.decision_function(frame))
    with pytest.raises(ValueError, match="indexes of X and y"):
        cc.NeymanPearson(cc.Logit()).fit(frame[["a"]], frame.y[::-1])


@pytest.mark.parametrize("row", range(390, 396))
def test_a_missing_value_is_reported_by_the_users_row(row):
    X = np.random.default_rng(0).standard_normal((400, 2))
    X[row, 1] = np.nan
    with pytest.raises(ValueError, match=f"column 1, row {row}"):
        cc.NeymanPearson(cc.Logit()).fit(X, np.arange(400) % 2)
