"""The likelihood's limit under separation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.datasets import load_breast_cancer

import convclf as cc


def limit(model, x, y, **data):
    X = np.reshape(x, (len(y), -1)).astype(float)
    return model(on_separation="limit").fit(X, y, **data)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (0, 1e-6), (0, 1e9)])
def test_q(origin, unit):
    x = origin + unit * np.repeat([0, 1], [7, 4])
    model = limit(cc.Logit, x, [0] * 4 + [1] * 7)
    table = model.summary().table
    assert_allclose(table["coef"], [np.log(3 / 4), np.inf])
    assert_allclose(table["se"], [np.sqrt(1 / 3 + 1 / 4), np.nan])
    assert_allclose(model.predict_proba(origin + unit * np.c_[[-1, 0, 0.01]])[:, 1], [0, 3 / 7, 1])
    assert model.separation_.kind == "quasi-complete" and model.solution_.status == "limit"


def test_ties_survive_a_timestamp():
    x = 1.7e9 + np.repeat([0, 3], [7, 4])
    model = limit(cc.Probit, x, [0] * 4 + [1] * 7)
    assert (model.intercept_[0], model.coef_[0, 0]) == (-np.inf, np.inf)
    assert_allclose(model.predict_proba(1.7e9 + np.c_[[-1, 0, 1]])[:, 1], [0, 3 / 7, 1], atol=1e-6)


@pytest.mark.parametrize("cov", ["model", "HC3"])
def test_endometrial(read_csv, cov):
    frame = read_csv("endometrial.csv")
    model = cc.Logit(formula="HG ~ NV + PI + EH", on_separation="limit", cov=cov).fit(frame)
    table = model.summary().table
    assert_allclose(table["coef"], [4.304518, np.inf, -0.042183, -2.902606], atol=1e-6)
    rest = cc.Logit(formula="HG ~ PI + EH", cov=cov).fit(tied := frame[frame.NV == 0])
    assert_allclose(table.drop("NV"), rest.summary().table, rtol=1e-6)
    intervals = model.predict_interval(frame)
    assert_allclose(intervals[frame.NV == 0], rest.predict_interval(tied), rtol=1e-6)
    assert_allclose(intervals[frame.NV == 1], [[1, np.nan, 0, 1]] * 13)
    effects = model.marginal_effects(frame)["effect"]
    assert_allclose(effects, [np.nan, *rest.marginal_effects(tied)["effect"] * 66 / 79], rtol=1e-6)
    with pytest.raises(ValueError, match="infinite or undetermined"):
        model.wald_test("NV")


def test_an_infinite_coefficient_has_a_one_sided_profile_interval(read_csv):
    frame = read_csv("endometrial.csv")
    model = cc.Logit(formula="HG ~ NV + PI + EH", on_separation="limit").fit(frame)
    lower, upper = model.profile_intervals(frame, names="NV")[["lower", "upper"]].iloc[0]
    held = cc.Logit(formula="HG ~ PI + EH").fit(frame, offset=lower * frame.NV)
    rise = held.summary().statistics["Deviance"] - model.summary().statistics["Deviance"]
    assert (rise, upper) == (pytest.approx(stats.chi2.isf(0.05, 1)), np.inf)


def test_multinomial_loses_only_the_separated_class():
    x, y = [1, 2, 3, 4, 2, 3, 4, 5, 9, 10], np.repeat([0, 1, 2], [4, 4, 2])
    model = limit(cc.Logit, x, y)
    table = model.summary().table
    assert_allclose(table["coef"], [-2.268923, 0.756308, -np.inf, np.inf], atol=1e-6)
    assert_allclose(table.loc[1], limit(cc.Logit, x[:8], y[:8]).summary().table, rtol=1e-6)
    assert model.predict([[6.99], [7.01]]).tolist() == [1, 2]
    assert limit(cc.OrderedLogit, x, y).separation_ is None


@pytest.mark.parametrize(
    ("model", "cut"), [(cc.OrderedLogit, np.log(2)), (cc.OrderedProbit, stats.norm.ppf(2 / 3))]
)
def test_ordered_cut_points_stay_finite(model, cut):
    fit = limit(model, [0] * 6 + [1] * 3, [0, 0, 1, 1, 2, 2, 2, 2, 2])
    assert_allclose(fit.summary().table["coef"], [-cut, cut, np.inf])
    assert_allclose(fit.predict_proba([[-1], [0], [1]]), [[1, 0, 0], [1 / 3] * 3, [0, 0, 1]])


@pytest.mark.parametrize("model", [cc.Logit, cc.OrderedLogit, cc.OrderedProbit])
def test_complete_separation_divides_each_gap_in_the_middle(model):
    fit = limit(model, [0, 1, 2, 3, 8, 9, 12, 13], [0, 0, 1, 1, 2, 2, 3, 3])
    assert fit.predict(np.c_[[1.49, 1.51, 5.49, 5.51, 10.49, 10.51]]).tolist() == [0, 1, 1, 2, 2, 3]
    assert_allclose(fit.predict_proba(np.c_[[-1e9, 1.5, 1e9]]).sum(axis=1), 1)
    assert fit.summary().statistics["Deviance"] == 0


def test_complete_separation_follows_the_widest_margin():
    X, y = load_breast_cancer(return_X_y=True)
    model, widest = limit(cc.Logit, X, y), cc.MaxMargin(standardize=True).fit(X, y)
    assert_allclose(model.coef_, np.inf * widest.coef_)
    rng = np.random.default_rng(0)
    between = 0.45 * X[rng.integers(569, size=2000)] + 0.55 * X[rng.integers(569, size=2000)]
    assert (model.predict(between) == widest.predict(between)).all()
    assert set(model.predict_proba(between).ravel()) == {0, 1}


def test_a_coefficient_that_the_direction_leaves_alone_is_marked():
    summary = limit(cc.Logit, [-2, -1, 1, 2], [0, 0, 1, 1]).summary()
    assert_allclose(summary.table[["coef", "se"]], [[0, np.nan], [np.inf, np.nan]])
    assert "Intercept (undetermined)" in str(summary)


@pytest.mark.filterwarnings("ignore::convclf.AliasedColumnsWarning")
@pytest.mark.parametrize(
    ("model", "levels"), [(cc.Logit, 2), (cc.Probit, 2), (cc.Logit, 3), (cc.OrderedLogit, 4)]
)
def test_the_limit_is_where_a_vanishing_ridge_leads(model, levels):
    rng, separated = np.random.default_rng(levels), 0
    for _ in range(20):
        X = rng.integers(3, size=(14, 3)).astype(float)
        latent = X @ rng.normal(size=3) * 4 + rng.logistic(size=14)
        y = latent.argsort().argsort() * levels // 14
        weights, order = rng.integers(1, 3, size=14), rng.permutation(14)
        fit = limit(model, X, y, sample_weight=weights)
        separated += fit.separation_ is not None
        ridge = model(cc.Ridge(1e-10)).fit(X, y, weights)
        assert_allclose(fit.predict_proba(X), ridge.predict_proba(X), atol=1e-4)
        # Neither units, origin, order, copies, storage nor the labels' direction matter.
        rows, new = order.repeat(weights[order]), rng.normal(1, 2, size=(50, 3))
        moved = sparse.csr_array(X[rows] * [1e3, -1, 0.5] + 7)
        other = model(on_separation="limit").fit(moved, -y[rows])
        found = other.predict_proba(new * [1e3, -1, 0.5] + 7)[:, ::-1]
        assert_allclose(found, fit.predict_proba(new), atol=1e-6)
    assert separated >= 10


def test_rare_pure_levels_in_tall_data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=20_000), "g": rng.choice(list("ab"), 20_000)})
    frame["y"] = frame.x + rng.logistic(size=20_000) > 0
    frame.loc[[5, 900], ["g", "y"]], frame.loc[[7], ["g", "y"]] = ("c", True), ("d", False)
    frame.loc[[11, 12], "g"], frame.loc[[11, 12], "y"] = "e", [True, False]
    table = cc.Logit(on_separation="limit").fit(frame, "y").summary().table
    assert table["coef"][["g[c]", "g[d]"]].tolist() == [np.inf, -np.inf]
    rest = cc.Logit().fit(frame.drop([5, 7, 900]), "y").summary().table
    assert_allclose(table.drop(["g[c]", "g[d]"]), rest, rtol=1e-5)


def test_a_limit_takes_no_penalty():
    model = cc.Logit(cc.Ridge(0.1, weights=[0, 1]), on_separation="limit")
    with pytest.raises(cc.SeparationError, match="takes no penalty"):
        model.fit([[1, 0], [2, 1], [3, 1], [4, 0]], [0, 0, 1, 1])
