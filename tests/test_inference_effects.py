"""Marginal effects, intervals and tests, against statsmodels and against brute force."""

import copy

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.datasets import load_iris

import convclf as cc


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.uniform(20, 60, 300),
            "income": rng.lognormal(3, 1, 300),
            "owner": rng.random(300) < 0.4,
            "region": rng.choice(["east", "north", "west"], 300),
        }
    )
    latent = 0.05 * (frame.age - 40) + np.log(frame.income) - 3 + frame.owner
    latent += rng.logistic(size=300) - (frame.region == "west")
    return frame.assign(y=1 * (latent > 0), level=np.digitize(latent, [-1, 1]), amount=latent)


@pytest.mark.parametrize("at", [None, "mean"])
@pytest.mark.parametrize(
    ("ours", "peer", "response"),
    [(cc.Logit, sm.Logit, "y"), (cc.Probit, sm.Probit, "y"), (cc.Logit, sm.MNLogit, "level")],
)
def test_effects_match_statsmodels(frame, ours, peer, response, at):
    X, y = frame[["age", "income", "owner"]].to_numpy(float), frame[response].to_numpy()
    model, theirs = ours().fit(X, y), peer(y, sm.add_constant(X)).fit(disp=0)
    for dummy in [False, True][: 1 + (response == "y")]:
        expected = theirs.get_margeff(at or "overall", dummy=dummy)
        for rows in X, sparse.csr_array(X):
            found = model.marginal_effects(rows, at=at, discrete=["x2"] * dummy)
            assert_allclose(found["effect"], expected.margeff.T.ravel(), rtol=1e-6)
            assert_allclose(found["se"], expected.margeff_se.T.ravel(), rtol=1e-6)


def predictions(model, rows):
    if isinstance(model, cc.LeastSquares):
        return model.predict(rows)[:, None]
    found = model.predict_proba(rows)
    return found[:, 1:] if found.shape[1] == 2 else found


def delta_method(model, function):
    """A function of the model, and its error from nudging each coefficient in turn."""
    count, gradients = np.size(model.intercept_), []
    for position, error in enumerate(np.sqrt(np.diag(model.covariance_))):
        step, ends = 1e-3 * (error or 1.0), []
        for sign in 1, -1:
            move = sign * step * (np.arange(len(model.covariance_)) == position)
            other = copy.copy(model)
            other.intercept_ = model.intercept_ + move[:count]
            other.coef_ = model.coef_ + move[count:].reshape(model.coef_.T.shape).T
            ends.append(function(other))
        gradients.append((ends[0] - ends[1]) / (2 * step))
    gradients = np.array(gradients)
    return function(model), np.sqrt(np.sum(gradients * (model.covariance_ @ gradients), axis=0))


@pytest.mark.parametrize(
    ("model", "response", "at"),
    [
        (cc.Probit, "y", {}),
        (cc.Logit, "level", {"age": 30, "owner": True}),
        (cc.OrderedLogit, "level", {}),
        (cc.LeastSquares, "amount", {"region": "north"}),
    ],
)
def test_a_variable_acts_through_all_its_terms(frame, model, response, at):
    formula = f"{response} ~ age * owner + I((age - 40)**2) + log(income) + region"
    fit, rows = model(formula=formula).fit(frame), frame[:20].assign(**at)
    weights = np.arange(20) % 3
    changes = [
        ({"age": rows.age + 1e-3}, {"age": rows.age - 1e-3}, 2e-3),
        ({"income": rows.income + 1e-3}, {"income": rows.income - 1e-3}, 2e-3),
        ({"owner": True}, {"owner": False}, 1),
        ({"region": "north"}, {"region": "east"}, 1),
        ({"region": "west"}, {"region": "east"}, 1),
    ]
    stacked = pd.concat([rows.assign(**side) for *sides, _ in changes for side in sides])
    steps = np.array([step for *_, step in changes])[:, None]

    def effects(other):
        means = np.average(predictions(other, stacked).reshape(5, 2, 20, -1), 2, weights)
        return ((means[:, 0] - means[:, 1]) / steps).T.ravel()

    found = fit.marginal_effects(frame[:20], at=at, sample_weight=weights)
    labels = ["age", "income", "owner", "region[north]", "region[west]"]
    found = found.reindex(labels, level=None if found.index.nlevels == 1 else 1)
    assert_allclose(found[["effect", "se"]].T, delta_method(fit, effects), rtol=2e-6)


def test_effects_do_not_depend_on_how_a_curve_is_written(frame):
    shifted = frame.assign(age=frame.age + 1.7e9)
    fits = [
        ("y ~ age + I(age**2) + I(age**3) + region", frame),
        ("y ~ poly(age, 3) + region", shifted),
        ("y ~ bs(age, df=3) + C(region, contr.sum)", frame),
    ]
    for at in None, "mean":
        first, *others = (cc.Logit(formula=f).fit(d).marginal_effects(d, at=at) for f, d in fits)
        for other in others:
            assert_allclose(other[["effect", "se"]], first[["effect", "se"]], rtol=2e-5)


def test_a_jump_has_no_derivative(frame):
    whole = frame.assign(age=frame.age.round())
    model = cc.LeastSquares(formula="amount ~ age + I(age >= 40)").fit(whole)
    assert_allclose(model.marginal_effects(whole).iloc[0], model.summary().table.loc["age"])


def test_an_infinite_derivative_is_not_given_a_number(frame):
    rows = frame.assign(age=frame.age.round() - 20)
    effects = cc.Logit(formula="y ~ sqrt(age) + income").fit(rows).marginal_effects(rows)
    assert effects["effect"].isna().tolist() == [True, False]


def test_effects_reach_through_a_sparse_encoding():
    rng = np.random.default_rng(0)
    shops = pd.Categorical(rng.integers(40, size=30_000))
    rows = pd.DataFrame({"x": rng.normal(size=30_000), "shop": shops, "y": rng.normal(size=30_000)})
    model = cc.LeastSquares(formula="y ~ x * shop").fit(rows)
    assert sparse.issparse(model._read(rows))
    shares = rows["shop"].value_counts(normalize=True)
    weights = {"x": 1.0} | {f"x:shop[{k}]": shares[k] for k in range(1, 40)}
    found = model.marginal_effects(rows).loc["x"]
    assert found["z"] ** 2 == pytest.approx(model.wald_test(weights).statistic)


def test_offsets_reach_effects_intervals_and_the_null_model(frame):
    X, offset = frame[["age"]], np.log(frame.income) - 3
    theirs = sm.GLM(frame.y, sm.add_constant(X), sm.families.Binomial(), offset=offset).fit(
        tol=1e-13
    )
    model = cc.Logit().fit(X, frame.y, offset=offset)
    assert model.summary().statistics["Null deviance"] == pytest.approx(theirs.null_deviance)
    slope = theirs.params["age"] * np.mean(theirs.mu * (1 - theirs.mu))
    assert model.marginal_effects(X, offset=offset)["effect"].item() == pytest.approx(slope)
    expected = theirs.get_prediction(sm.add_constant(X), offset=offset).summary_frame()
    assert_allclose(model.predict_interval(X, offset), expected, rtol=1e-6)
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.marginal_effects(X)
    ordered = cc.OrderedLogit().fit(X, frame.y, offset=offset).summary()
    assert ordered.statistics == pytest.approx(model.summary().statistics)


def test_least_squares_intervals_match_statsmodels(frame):
    formula = "amount ~ age + region"
    model = cc.LeastSquares(formula=formula).fit(frame)
    expected = smf.ols(formula, frame).fit().get_prediction(frame).summary_frame(0.1).to_numpy()
    assert_allclose(model.predict_interval(frame, level=0.9), expected[:, :4])
    wide = model.predict_interval(frame, level=0.9, observation=True)
    assert_allclose(wide[["lower", "upper"]], expected[:, 4:])


@pytest.mark.parametrize("model", [cc.Logit, cc.OrderedProbit])
def test_class_intervals_follow_the_delta_method(frame, model):
    X = frame[["age", "income"]]
    fit = model().fit(X, frame.level)
    found = fit.predict_interval(X[:9])
    means, errors = delta_method(fit, lambda other: other.predict_proba(X[:9]).ravel())
    assert_allclose(
        found[["prediction", "se"]],
        np.hstack([means.reshape(9, 3), errors.reshape(9, 3)]),
        rtol=1e-6,
    )
    odds = means / (1 - means) * np.exp(stats.norm.isf(0.025) * errors / (means * (1 - means)))
    assert_allclose(found["upper"].to_numpy().ravel(), odds / (1 + odds), rtol=1e-6)


def test_wald_and_likelihood_ratio_tests_match_statsmodels(frame):
    formula = "y ~ region + age + income"
    model, theirs = cc.Logit(formula=formula).fit(frame), smf.logit(formula, frame).fit(disp=0)
    cases = [
        ("region", 0, "region[T.north] = 0, region[T.west] = 0"),
        (["region", "region[west]"], 0, "region[T.north] = 0, region[T.west] = 0"),
        ({"age": 1, "income": -2}, 0.01, "age - 2 * income = 0.01"),
        (np.eye(5)[[0, 3]], [-2, 0.05], "Intercept = -2, age = 0.05"),
    ]
    for hypothesis, value, text in cases:
        found, expected = model.wald_test(hypothesis, value), theirs.wald_test(text, scalar=True)
        assert_allclose(
            [found.statistic, found.p], [expected.statistic, expected.pvalue], rtol=1e-6
        )
    smaller = cc.Logit(formula="y ~ age").fit(frame)
    statistic = 2 * (theirs.llf - smf.logit("y ~ age", frame).fit(disp=0).llf)
    found = cc.likelihood_ratio_test(model, smaller)
    assert_allclose(
        [found.statistic, found.df, found.p], [statistic, 3, stats.chi2.sf(statistic, 3)]
    )

    linear = cc.LinearProbability(formula=formula).fit(frame).wald_test("region")
    expected = smf.ols(formula, frame).fit(cov_type="HC1").f_test(cases[0][2])
    assert_allclose([linear.statistic, linear.p], [expected.fvalue, expected.pvalue])
    assert cc.Logit(formula="level ~ region + age").fit(frame).wald_test("region").df == 4


@pytest.mark.parametrize(
    ("model", "peer", "response"),
    [(cc.Logit, smf.mnlogit, "level"), (cc.LeastSquares, smf.ols, "amount")],
)
def test_likelihood_ratio_tests_of_other_models(frame, model, peer, response):
    formulas = f"{response} ~ age", f"{response} ~ age + region"
    small, large = (peer(formula, frame).fit(disp=0) for formula in formulas)
    found = cc.likelihood_ratio_test(*(model(formula=formula).fit(frame) for formula in formulas))
    assert found.statistic == pytest.approx(2 * (large.llf - small.llf))
    assert found.df == large.df_model - small.df_model


def test_tests_that_would_mislead_are_refused(frame):
    def logit(formula, rows=frame, **options):
        return cc.Logit(formula=formula, **options).fit(rows)

    large = logit("y ~ age + income")
    for other, message in [
        (logit("y ~ age", frame[1:]), "different rows"),
        (logit("owner ~ age"), "different rows or responses"),
        (logit("y ~ age + owner"), "as many coefficients"),
        (logit("y ~ region + I(age > 59)"), "fits better"),
        (logit("y ~ age", penalty=cc.Ridge(0.1)), "penalty biases"),
        (logit("y ~ age", penalty=cc.Firth()), "Firth's penalty changes"),
        (logit("y ~ age", cov="HC0"), "Use wald_test"),
        (cc.Probit(formula="y ~ age").fit(frame), "not nested"),
    ]:
        with pytest.raises(ValueError, match=message):
            cc.likelihood_ratio_test(other, large)
    with pytest.raises(ValueError, match="no coefficient or term 'agee'"):
        large.wald_test("agee")
    with pytest.raises(ValueError, match="contradict"):
        large.wald_test(["age", "age"], [0, 1])
    few = cc.Logit(formula="y ~ age + income + owner").fit(frame, cluster="region")
    with pytest.raises(ValueError, match="clusters can support"):
        few.wald_test(["age", "income", "owner"])
    with pytest.raises(ValueError, match="not the data"):
        large.profile_intervals(frame.assign(age=frame.age[::-1].to_numpy()))
    with pytest.raises(ValueError, match="no variable 'height'"):
        large.marginal_effects(frame, at={"height": 2})


@pytest.mark.parametrize(
    ("model", "response"), [(cc.Logit, "y"), (cc.Probit, "y"), (cc.OrderedLogit, "level")]
)
def test_profile_ends_cost_the_critical_deviance(frame, model, response):
    X, y = frame[["age", "income"]][:60], frame[response][:60]
    fit = model().fit(X, y)
    table, best = fit.profile_intervals(X, y, level=0.9), fit.summary().statistics["Deviance"]
    assert (table["lower"] < table["coef"]).all() and (table["coef"] < table["upper"]).all()
    for end in table.loc["income", ["lower", "upper"]]:
        held = model().fit(X[["age"]], y, offset=end * X["income"]).summary()
        assert held.statistics["Deviance"] - best == pytest.approx(stats.chi2.isf(0.1, 1))
    test = cc.likelihood_ratio_test(model().fit(X[["age"]], y), fit)
    assert table.loc["income", "p"] == pytest.approx(test.p)


def test_a_profile_survives_steps_that_cross_the_cut_points():
    X, y = load_iris(return_X_y=True)
    fit = cc.OrderedLogit().fit(X, y)
    for end in fit.profile_intervals(X, y).loc["x3", ["lower", "upper"]]:
        held = cc.OrderedLogit().fit(X[:, :3], y, offset=end * X[:, 3]).summary()
        rise = held.statistics["Deviance"] - fit.summary().statistics["Deviance"]
        assert rise == pytest.approx(stats.chi2.isf(0.05, 1))


def test_firth_on_endometrial_matches_logistf(read_csv):
    frame = read_csv("endometrial.csv")
    model = cc.Logit(cc.Firth(), formula="HG ~ NV + PI + EH").fit(frame)
    summary = model.summary(frame, profile=True)
    assert_allclose(summary.table["coef"], [3.77456, 2.929273, -0.034752, -2.604164], atol=1e-6)
    assert_allclose(summary.table.loc["NV", ["lower", "upper"]], [0.6097, 7.8546], atol=5e-5)
    assert "penalised profile" in str(summary)
    X = sm.add_constant(frame[["NV", "PI", "EH"]]).to_numpy()
    information = X.T * model.predict_proba(frame).prod(axis=1) @ X
    assert_allclose(model.covariance_, np.linalg.inv(information))


@pytest.mark.parametrize(
    ("model", "response"),
    [(cc.Logit, "y"), (cc.Probit, "y"), (cc.Logit, "level"), (cc.OrderedProbit, "level")],
)
def test_intervals_stay_wide_where_probabilities_underflow(frame, model, response):
    X = pd.DataFrame({"age": frame.age, "noise": np.random.default_rng(2).normal(size=300)})
    fit = model().fit(X, frame[response])
    assert fit.wald_test("noise").p > 0.3  # so the data cannot say which way it leads
    found = fit.predict_interval(pd.DataFrame({"age": 40, "noise": [-1e6, 1e4, 1e6]}))
    assert_allclose(found["lower"], 0, atol=1e-12)
    assert_allclose(found["upper"], 1)


def test_every_form_of_one_restriction_gives_one_test(frame):
    fit = cc.Logit().fit(frame[["age", "income"]], frame.y)
    z = fit.summary().table.z["income"]
    by_name = {"income": 1, "age": 0, "Intercept": 0}
    for form in [0, 0, 1], pd.Series([0, 0, 1]), pd.Series(by_name), pd.DataFrame([by_name]), [1]:
        assert fit.wald_test(form).statistic == pytest.approx(z**2)
    assert fit.wald_test([0, 1]).df == 2


def test_selected_terms_get_no_likelihood_ratio_p_values(frame):
    X = frame[["age", "income"]]
    chosen = cc.SubsetSelection(cc.Logit(), size=1).fit(X, frame.y).estimator_
    with pytest.raises(ValueError, match="chosen on these rows"):
        chosen.profile_intervals(X[list(chosen.column_names_)], frame.y)
    with pytest.raises(ValueError, match="chosen on these rows"):
        cc.likelihood_ratio_test(chosen, cc.Logit().fit(X, frame.y))
