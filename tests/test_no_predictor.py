"""y ~ 1 and y ~ offset(a), against closed forms and statsmodels."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import convclf as cc

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=80), "k": rng.choice(3, 80, p=[0.2, 0.5, 0.3])})
    return frame.assign(y=1 * (frame.a + rng.logistic(size=80) > 0.8))


@pytest.mark.parametrize(
    ("model", "response"),
    [
        *((model, "y") for model in (cc.Logit, cc.Probit, cc.LinearProbability)),
        *((model, "k") for model in (cc.Logit, cc.OrderedLogit, cc.OrderedProbit)),
        (cc.LinearProbability, "k"),
    ],
)
@pytest.mark.parametrize("penalty", [None, cc.Lasso(0.1)], ids=repr)
def test_probabilities_are_the_shares_of_the_classes(frame, model, response, penalty):
    shares = np.tile(np.bincount(frame[response]) / 80, (80, 1))
    for rows in frame, dd.from_pandas(frame, npartitions=2):
        fitted = model(penalty, formula=f"{response} ~ 1").fit(rows)
        assert_allclose(fitted.predict_proba(rows), shares, 1e-6)
    assert fitted.coef_.shape[1] == 0 and "Observations" in str(fitted.summary())


@pytest.mark.parametrize(
    ("model", "family"),
    [(cc.Logit, sm.families.Binomial()), (cc.LeastSquares, sm.families.Gaussian())],
)
@pytest.mark.parametrize("terms", ["1", "offset(a)"])
def test_errors_and_intervals_match_statsmodels(frame, model, family, terms):
    fitted = model(formula=f"y ~ {terms}").fit(frame)
    peer = sm.GLM(frame.y, np.ones(80), family, offset=frame.a * (terms != "1")).fit()
    table, intervals = fitted.summary().table, fitted.predict_interval(frame)
    assert_allclose(table[["coef", "se"]], np.c_[peer.params, peer.bse], 1e-6)
    assert_allclose(intervals["prediction"], peer.fittedvalues, 1e-6)
    assert_allclose(intervals["se"], peer.bse.iloc[0] / family.link.deriv(peer.fittedvalues), 1e-6)
    with pytest.raises(ValueError, match="no predictor"):
        fitted.marginal_effects(frame)


def test_other_linear_models_and_tools(frame):
    count, null = frame.y.sum(), cc.Logit(formula="y ~ 1").fit(frame)
    firth = cc.Logit(cc.Firth(), formula="y ~ 1").fit(frame)
    assert_allclose(firth.predict_proba(frame)[:, 1], (count + 0.5) / 81, 1e-6)
    bayes = cc.BayesianLogit(formula="y ~ 1").fit(frame)
    assert_allclose(bayes.intercept_sd_, np.sqrt(1 / count + 1 / (80 - count)), 1e-6)
    assert (cc.SVM(formula="k ~ 1").fit(frame).predict(frame) == frame.k.mode()[0]).all()
    assert not cc.check_separation(frame, formula="y ~ 1")
    peer = sm.Logit(frame.y, sm.add_constant(frame.a)).fit(disp=0)
    test = cc.likelihood_ratio_test(null, cc.Logit(formula="y ~ a").fit(frame))
    assert test.statistic == pytest.approx(peer.llr)
    search = cc.CrossValidated(null, {"formula": ["y ~ 1", "y ~ a"]}).fit(frame)
    assert search.curve_["mean"][0] == pytest.approx(-peer.llnull / 80, rel=0.01)


@pytest.mark.parametrize("model", [cc.LDA, cc.QDA, cc.KNN, cc.MaxMargin, cc.Perceptron])
def test_models_that_need_a_predictor_say_so(frame, model):
    with pytest.raises(ValueError, match="needs a predictor"):
        model(formula="y ~ 1").fit(frame)


@pytest.mark.parametrize("kind", [cc.Logit, cc.Probit, cc.OrderedLogit, cc.LeastSquares])
def test_the_null_model_explains_exactly_nothing(kind):
    name = "R-squared" if kind is cc.LeastSquares else "Pseudo R-squared"
    for n_rows in range(7, 15):
        frame = pd.DataFrame({"y": np.arange(n_rows) % 3 % 2, "a": np.sin(np.arange(n_rows))})
        for formula in "y ~ 1", "y ~ offset(a)":
            assert kind(formula=formula).fit(frame).summary().statistics[name] == 0


@pytest.mark.parametrize("cov", ["HC0", "cluster"])
def test_robust_errors_of_cut_points_alone(frame, cov):
    """Each is the log odds of a share, so a row's pull on it is (below - p) / (n p (1 - p))."""
    cluster = np.arange(80) // 4 if cov == "cluster" else None
    below = frame.k.to_numpy()[:, None] <= [0, 1]
    shares = below.mean(axis=0)
    pulls = (below - shares) / (80 * shares * (1 - shares))
    if cov == "cluster":
        pulls = pulls.reshape(20, 4, 2).sum(axis=1) * np.sqrt(20 / 19)
    fitted = cc.OrderedLogit(formula="k ~ 1", cov=cov).fit(frame, cluster=cluster)
    assert_allclose(fitted.summary().table.se, np.linalg.norm(pulls, axis=0), 1e-6)


@pytest.mark.parametrize("penalty", [cc.Lasso(), cc.Ridge(), cc.GroupLasso()], ids=repr)
@pytest.mark.parametrize("model", [cc.Logit, cc.OrderedLogit])
def test_a_default_path_is_the_null_fit_throughout(frame, model, penalty):
    shares = np.bincount(frame.k) / 80
    path = model(penalty, formula="k ~ 1").problem(frame).path(n_lams=4)
    assert_allclose(path.objectives, [-shares @ np.log(shares)] * 4)


@pytest.mark.filterwarnings("ignore::convclf.TuningWarning")
def test_a_search_over_lambdas_may_include_the_null_model(frame):
    grid = {"formula": ["y ~ 1", "y ~ a"], "penalty__lam": None}
    search = cc.CrossValidated(cc.Logit(cc.Lasso()), grid, 3).fit(frame)
    null = cc.CrossValidated(cc.Logit(formula="y ~ 1"), cv=3).fit(frame)
    assert search.best_params_["formula"] == "y ~ a"
    assert_allclose(search.curve_.query("formula == 'y ~ 1'")["mean"], null.best_loss_, 1e-6)
