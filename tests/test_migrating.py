"""Each recipe in the tables of docs/migrating.md, beside the library that it translates."""

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, naive_bayes, svm
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from statsmodels.miscmodels.ordinal_model import OrderedModel

import convclf as cc

WINES, THREE = load_wine(return_X_y=True)  # classes of 59, 71 and 48 rows
X, NUMBERS, TWO = WINES[:, :4], WINES[:, 6], (THREE == 1).astype(int)
CENTRED, WITH_ONES = X - X.mean(axis=0), sm.add_constant(X)
N, C = len(X), 0.3
ROWS, SIZES = np.arange(N), np.bincount(THREE)
WEIGHTS, OFFSET = 1 + ROWS % 3, np.sin(ROWS)
VERSION = tuple(int(part) for part in sklearn.__version__.split(".")[:2])

any_classes = pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])


def assert_same(ours, theirs, atol=1e-6):
    assert_allclose(ours, theirs, rtol=0, atol=atol)


# scikit-learn


def logistic_regression(C, **options):
    model = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12, max_iter=10**5)
    if "l1_ratio" in options and VERSION < (1, 8):
        options["penalty"] = "elasticnet"
    strength = {"alpha": 1 / C} if "alpha" in model.get_params() else {"C": C}
    return model.set_params(**strength, **options)


@any_classes
def test_no_penalty(y):
    theirs, ours = logistic_regression(np.inf).fit(X, y), cc.Logit().fit(X, y)
    assert_same(ours.coef_, theirs.coef_ - (theirs.coef_[0] if y is THREE else 0))


@any_classes
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5, 1: 0.5}])
def test_ridge_and_class_weight(y, class_weight):
    theirs = logistic_regression(C, class_weight=class_weight).fit(X, y)
    n = compute_sample_weight(class_weight, y).sum()
    ours = cc.Logit(cc.Ridge(1 / (n * C)), standardize=False, class_weight=class_weight)
    assert_same(ours.fit(X, y).coef_, theirs.coef_)


@any_classes
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_ridge_and_fractional_weights(y, class_weight):
    w = WEIGHTS / 7
    theirs = logistic_regression(C, class_weight=class_weight).fit(X, y, w)
    ours = cc.Logit(cc.Ridge(1 / (w.sum() * C)), standardize=False, class_weight=class_weight)
    assert_same(ours.fit(X, y, w).coef_, theirs.coef_)


@any_classes
@pytest.mark.parametrize("r", [0.4, 1])
def test_elastic_net(y, r):
    theirs = logistic_regression(C, l1_ratio=r, solver="saga", tol=1e-10, random_state=0)
    ours = cc.Logit(cc.ElasticNet(1 / (N * C), r), standardize=False).fit(CENTRED, y)
    assert_same(ours.coef_, theirs.fit(CENTRED, y).coef_)


def test_standard_scaler():
    scaler, theirs = make_pipeline(StandardScaler(), logistic_regression(C)).fit(X, TWO)
    assert_same(cc.Logit(cc.Ridge(1 / (N * C))).fit(X, TWO).coef_, theirs.coef_ / scaler.scale_)


def test_grid_search():
    grid, folds = {"penalty__lam": [1e-6, 0.003, 0.1]}, PredefinedSplit(ROWS % 2)
    theirs = GridSearchCV(cc.Logit(cc.Ridge()), grid, scoring="neg_log_loss", cv=folds).fit(X, TWO)
    ours = cc.CrossValidated(cc.Logit(cc.Ridge()), grid, cv=folds, rule="min").fit(X, TWO)
    assert ours.best_params_ == theirs.best_params_


def test_svc_with_two_classes():
    theirs = svm.SVC(kernel="linear", C=C, tol=1e-9).fit(X, TWO)
    assert_same(cc.SVM(cc.Ridge(1 / (N * C))).fit(X, TWO).coef_, theirs.coef_, 1e-4)


@any_classes
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5, 1: 0.5}])
def test_svc_with_any_number_of_classes(y, class_weight):
    theirs = svm.SVC(kernel="linear", C=C, tol=1e-9, break_ties=True, class_weight=class_weight)
    ours = cc.SVM(class_weight=class_weight).fit(CENTRED, y, sample_weight=np.full(N, C))
    assert_same(ours.coef_, theirs.fit(CENTRED, y).coef_ * (-1 if y is THREE else 1), 1e-4)
    queries = np.random.default_rng(0).normal(size=(2000, 4))
    assert_array_equal(ours.predict(queries), theirs.predict(queries))


def test_svc_with_a_huge_c():
    apart = CENTRED + 3 * TWO[:, None] * [-1, 0, 0, 0]
    theirs = svm.SVC(kernel="linear", C=1e6, tol=1e-9).fit(apart, TWO)
    assert_same(cc.MaxMargin().fit(apart, TWO).coef_, theirs.coef_, 1e-4)


def test_linear_svc():
    theirs = svm.LinearSVC(C=C, fit_intercept=False, tol=1e-12).fit(CENTRED, TWO)
    ours = cc.SVM(cc.Ridge(1 / (N * C)), "squared_hinge", fit_intercept=False)
    assert_same(ours.fit(CENTRED, TWO).coef_, theirs.coef_)


@pytest.mark.parametrize("weights", [np.ones(N), WEIGHTS], ids=["plain", "weighted"])
def test_least_squares(weights):
    for theirs, penalty in [
        (linear_model.LinearRegression(), None),
        (linear_model.Ridge(20), cc.Ridge(20 / weights.sum())),
        (linear_model.Lasso(0.05, tol=1e-12), cc.ElasticNet(0.05, 1)),
        (linear_model.ElasticNet(0.05, l1_ratio=0.4, tol=1e-12), cc.ElasticNet(0.05, 0.4)),
    ]:
        ours = cc.LeastSquares(penalty, standardize=False).fit(X, NUMBERS, sample_weight=weights)
        assert_same(ours.coef_, theirs.fit(X, NUMBERS, sample_weight=weights).coef_)


def test_linear_discriminant_analysis():
    def evidence(model):
        """The log-odds less those of the priors, which is proportional to the precision."""
        logs = np.log(model.fit(X, THREE).predict_proba(X) / SIZES)
        return logs - logs[:, :1]

    factor = (N - 3) / N if VERSION >= (1, 9) else 1
    assert_same(evidence(cc.LDA()), factor * evidence(LinearDiscriminantAnalysis()))


def test_quadratic_discriminant_analysis():
    theirs = QuadraticDiscriminantAnalysis().fit(X, THREE)
    if VERSION >= (1, 9):
        theirs.scalings_ = list(np.array(theirs.scalings_) * (SIZES / (SIZES - 1))[:, None])
    assert_same(cc.QDA().fit(X, THREE).predict_proba(X), theirs.predict_proba(X))


def test_naive_bayes():
    theirs = naive_bayes.GaussianNB(var_smoothing=0).fit(X, THREE)
    theirs.var_ *= (SIZES / (SIZES - 1))[:, None]
    assert_same(cc.NaiveBayes().fit(X, THREE).predict_proba(X), theirs.predict_proba(X))
    codes = (CENTRED > 0).astype(int)
    theirs = naive_bayes.CategoricalNB().fit(codes, THREE)
    frame = pd.DataFrame(codes).astype("category")
    assert_same(cc.NaiveBayes().fit(frame, THREE).predict_proba(frame), theirs.predict_proba(codes))


def test_nearest_neighbours():
    queries = X + np.random.default_rng(0).normal(size=X.shape)
    theirs = KNeighborsClassifier(7).fit(X, THREE)
    assert_same(cc.KNN(7).fit(X, THREE).predict_proba(queries), theirs.predict_proba(queries))


def test_components():
    principal = make_pipeline(StandardScaler(), PCA(2), linear_model.LinearRegression())
    for ours, theirs in (cc.PLS(2), PLSRegression(2)), (cc.PCR(2), principal):
        assert_same(ours.fit(X, NUMBERS).predict(X), theirs.fit(X, NUMBERS).predict(X))


# statsmodels


def assert_same_table(ours, theirs):
    table = ours.summary().table[["coef", "se", "p", "lower", "upper"]]
    assert_same(
        table, np.column_stack([theirs.params, theirs.bse, theirs.pvalues, theirs.conf_int()])
    )


def test_statsmodels_logit():
    ours, theirs = cc.Logit().fit(X, TWO), sm.Logit(TWO, WITH_ONES).fit(disp=0)
    assert_same_table(ours, theirs)
    found = [ours.summary().statistics[name] for name in ("Log-likelihood", "AIC", "BIC")]
    assert_same(found, [theirs.llf, theirs.aic, theirs.bic])
    assert_same(ours.summary().statistics["Pseudo R-squared"], theirs.prsquared)
    assert_same(ours.marginal_effects(X)["effect"], theirs.get_margeff().margeff)
    assert_same(ours.predict_proba(X)[:, 1], theirs.predict(WITH_ONES))
    assert_same(ours.predict_interval(X), theirs.get_prediction(WITH_ONES).summary_frame())
    R = np.eye(5)[3:]
    assert_same(ours.wald_test(R).statistic, theirs.wald_test(R, scalar=True).statistic)


def test_statsmodels_tables():
    frame = pd.DataFrame({"y": TWO, "a": X[:, 0], "b": X[:, 1]})
    assert_same_table(cc.Logit(formula="y ~ a + b").fit(frame), smf.logit("y ~ a + b", frame).fit())
    assert_same_table(cc.Probit().fit(X, TWO), sm.Probit(TWO, WITH_ONES).fit())
    glm = sm.GLM(TWO, WITH_ONES, sm.families.Binomial(), freq_weights=WEIGHTS, offset=OFFSET)
    assert_same_table(cc.Logit().fit(X, TWO, WEIGHTS, OFFSET), glm.fit(tol=1e-13))
    ols, groups = sm.OLS(NUMBERS, WITH_ONES), ROWS % 30
    assert_same_table(cc.LeastSquares().fit(X, NUMBERS), ols.fit())
    assert_same_table(
        cc.LeastSquares(cov="HC3").fit(X, NUMBERS), ols.fit(cov_type="HC3", use_t=True)
    )
    clustered = ols.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    assert_same_table(cc.LeastSquares(cov="HC1").fit(X, NUMBERS, cluster=groups), clustered)


def test_statsmodels_with_three_classes():
    assert_same(cc.Logit().fit(X, THREE).coef_[1:].T, sm.MNLogit(THREE, WITH_ONES).fit().params[1:])
    model = OrderedModel(THREE, CENTRED, distr="logit")
    params, ours = model.fit(method="newton").params, cc.OrderedLogit().fit(CENTRED, THREE)
    assert_same(ours.coef_.ravel(), params[:4])
    assert_same(ours.cutpoints_, model.transform_threshold_params(params)[1:-1])


def test_statsmodels_lasso():
    theirs = sm.Logit(TWO, sm.add_constant(CENTRED)).fit_regularized(
        alpha=[0, 3, 3, 3, 3], acc=1e-13
    )
    ours = cc.Logit(cc.Lasso(3 / N), standardize=False).fit(CENTRED, TWO)
    assert_same(ours.coef_[0], theirs.params[1:])


# glmnet 5.0, with thresh = 1e-18


def test_glmnet_options():
    v = np.array([0, 1, 2, 4])
    ours = cc.Logit(cc.Lasso(0.05, weights=v / v.mean())).fit(X, TWO)
    assert_same(ours.coef_[0], [-3.5050316, -0.5302973, -0.2838135, 0])
    ours = cc.Logit(cc.Lasso(0.02), constraints=[cc.Bounds(-2, 0.1)]).fit(X, TWO)
    assert_same(ours.coef_[0], [-2, -0.5294622, -2, 0.1])
    ours = cc.Logit(cc.Lasso(0.02)).fit(X, TWO, sample_weight=WEIGHTS, offset=OFFSET)
    assert_same(ours.coef_[0], [-2.5304191, -0.5766546, -3.5574648, 0.2154362])
    assert_same(cc.Logit(cc.Lasso()).problem(X, TWO).path().lams[:2], [0.3556861, 0.3240879])


def test_glmnet_multinomial():
    lasso = [
        [0.7819538, 0, 1.0712845, -0.3054751],
        [-1.6545266, 0, -1.3784614, 0],
        [0, 0.683019, 0, 0],
    ]
    assert_same(cc.Logit(cc.Lasso(0.05)).fit(X, THREE).coef_, lasso)
    grouped = [
        [1.2625021, -0.1852923, 1.6286905, -0.2508508],
        [-1.52266, -0.2807869, -1.5744531, 0.1198569],
        [0.260158, 0.4660792, -0.0542373, 0.1309939],
    ]
    assert_same(cc.Logit(cc.GroupLasso(0.05)).fit(X, THREE).coef_, grouped)


@pytest.mark.parametrize(("rule", "lam"), [("min", 0.00625), ("1se", 0.025)])
def test_cv_glmnet(rule, lam):
    grid, folds = {"penalty__lam": 0.2 / 2 ** np.arange(8)}, PredefinedSplit(ROWS % 5)
    ours = cc.CrossValidated(cc.Logit(cc.Lasso()), grid, cv=folds, rule=rule).fit(X, TWO)
    deviances = [0.96269, 0.75949, 0.64051, 0.55927, 0.52414, 0.51793, 0.52168, 0.5267]
    assert ours.best_params_ == {"penalty__lam": lam}
    # A path's coefficients are accurate to the square root of its tolerance.
    assert_same(2 * ours.curve_["mean"], deviances, 1e-3)
