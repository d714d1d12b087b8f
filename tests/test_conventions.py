"""Each conversion must make the other library return our coefficients."""

import itertools
import shutil
import subprocess

import numpy as np
import pytest
import sklearn
import statsmodels.api as sm
from scipy import optimize, sparse
from sklearn import linear_model, svm

import convclf as cc
from convclf.conventions import CONVENTIONS

N, LAM = 60, 0.04
LOGISTIC, SQUARED = cc.losses.Logistic(), cc.losses.Squared()
rng = np.random.default_rng(0)
X = rng.standard_normal((N, 4)) * [1, 2, 0.5, 3] + 1
NUMBERS = 3 * (X @ [1, -0.5, 0, 0.1] + rng.logistic(size=N))
LABELS = (NUMBERS > 1).astype(int)


def ours(loss, q, standardize=False):
    y = NUMBERS if loss is SQUARED else LABELS
    coef = cc.Problem(X, y, loss, cc.Bridge(LAM, q), standardize=standardize).solve().coef
    return pytest.approx(coef, abs=2e-5)


@pytest.mark.parametrize("q", [1, 2])
def test_scikit_learn(q):
    C = cc.convert_lambda(LAM, "scikit-learn", n=N)
    if q == 1 and sklearn.__version__.startswith("1.7"):
        pytest.skip("l1_ratio alone selects the lasso only from scikit-learn 1.8")
    logit = linear_model.LogisticRegression(solver="saga", tol=1e-10, max_iter=10**5)
    strength = {"alpha": 1 / C} if "alpha" in logit.get_params() else {"C": C}
    logit.set_params(l1_ratio=2 - q, **strength).fit(X, LABELS)
    assert logit.coef_[0] == ours(LOGISTIC, q)
    alpha = cc.convert_lambda(LAM, "scikit-learn", n=N, q=q, loss=SQUARED)
    model = linear_model.Lasso if q == 1 else linear_model.Ridge
    assert model(alpha, tol=1e-12).fit(X, NUMBERS).coef_ == ours(SQUARED, q)


def test_support_vector_machine():
    C = cc.convert_lambda(LAM, "scikit-learn", n=N)
    fit = svm.SVC(C=C, kernel="linear", tol=1e-9).fit(X, LABELS)
    assert fit.coef_[0] == ours(cc.losses.Hinge(), 2)


def test_statsmodels():
    with_ones, penalised = sm.add_constant(X), np.array([0.0, 1, 1, 1, 1])
    alpha = penalised * cc.convert_lambda(LAM, "statsmodels", n=N)
    logit = sm.Logit(LABELS, with_ones).fit_regularized(alpha=alpha, disp=0, acc=1e-13)
    assert logit.params[1:] == ours(LOGISTIC, 1)
    alpha = penalised * cc.convert_lambda(LAM, "statsmodels", loss=SQUARED)
    assert sm.OLS(NUMBERS, with_ones).fit_regularized(alpha=alpha, L1_wt=0).params[1:] == ours(
        SQUARED, 2
    )
    alpha = penalised * cc.convert_lambda(LAM, "statsmodels-glm")
    model = sm.GLM(LABELS, with_ones, sm.families.Binomial())
    assert model.fit_regularized(alpha=alpha, L1_wt=0).params[1:] == ours(LOGISTIC, 2)


@pytest.mark.skipif(shutil.which("Rscript") is None, reason="needs R")
def test_glmnet(tmp_path):
    np.savetxt(tmp_path / "data", np.column_stack([LABELS, NUMBERS, X]))
    cases = list(itertools.product([LOGISTIC, SQUARED], [1, 2]))
    script = "if (!require(glmnet)) quit(status = 3); d <- as.matrix(read.table('data'))"
    for loss, q in cases:
        lam = cc.convert_lambda(LAM, "glmnet", q=q, loss=loss, y_sd=NUMBERS.std())
        model = "d[, 1], 'binomial'" if loss is LOGISTIC else "d[, 2], 'gaussian'"
        fit = f"glmnet(d[, -(1:2)], {model}, alpha = {2 - q}, lambda = {lam}, thresh = 1e-16)"
        script += f"\ncat(as.numeric({fit}$beta), '')"
    (tmp_path / "fit.R").write_text(script)
    done = subprocess.run(["Rscript", "fit.R"], cwd=tmp_path, capture_output=True, text=True)
    if done.returncode == 3:
        pytest.skip("needs glmnet")
    coefs = np.array(done.stdout.split(), dtype=float).reshape(4, 4)
    for coef, (loss, q) in zip(coefs, cases, strict=True):
        assert coef == ours(loss, q, standardize=True)


@pytest.mark.parametrize(
    ("intercept", "has_offset", "is_weighted", "expected"),
    [  # glmnet 5.0: alpha = 0, lambda = 2, thresh = 1e-18
        (True, False, False, [3.3290510, -1.0539758, -0.2102306, 0.5617767]),
        (True, False, True, [3.2857228, -1.2586278, -0.2476759, 0.5090181]),
        (True, True, False, [1.7274135, -1.0434193, -0.3024307, 0.5668522]),
        (True, True, True, [1.7015356, -1.2315336, -0.3609511, 0.5107344]),
        (False, False, False, [3.3661013, -1.0711841, -0.2579241, 0.5705890]),
        (False, False, True, [3.4982690, -1.2513696, 0.1123832, 0.5316266]),
        (False, True, False, [1.6660764, -1.0610614, -0.4997250, 0.5629426]),
        (False, True, True, [1.7928497, -1.2178842, -0.1404474, 0.5186950]),
    ],
)
def test_the_scale_of_glmnets_gaussian_ridge(intercept, has_offset, is_weighted, expected):
    offset, weights = 2 * X[:, 0] * has_offset, 1 + np.arange(N) % 3 * is_weighted
    residual = NUMBERS - offset
    residual -= intercept * np.average(residual, weights=weights)
    y_sd = np.sqrt(np.average(residual**2, weights=weights))
    lam = cc.convert_lambda(2, source="glmnet", q=2, loss=SQUARED, y_sd=y_sd)
    model = cc.LeastSquares(cc.Ridge(lam), fit_intercept=intercept)
    assert model.fit(X, NUMBERS, weights, offset).coef_ == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("q", [1.5, 2, 3])
def test_textbook(q, standardize):
    strength = cc.convert_lambda(LAM, "textbook", n=N, q=q, standardize=standardize)
    scale = X.std(axis=0, ddof=1) if standardize else 1.0
    columns, centred = (X - X.mean(axis=0)) / scale, NUMBERS - NUMBERS.mean()

    def objective(b):
        return np.sum((centred - columns @ b) ** 2) + strength * np.sum(np.abs(b) ** q)

    fit = optimize.minimize(objective, np.ones(4), jac="3-point", tol=1e-10)
    assert fit.x / scale == ours(SQUARED, q, standardize)


@pytest.mark.parametrize("name", CONVENTIONS)
def test_round_trips(name):
    there = cc.convert_lambda([0, 0.1, 3], name, n=N, q=1)
    assert cc.convert_lambda(there, source=name, n=N, q=1) == pytest.approx([0, 0.1, 3])


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (1, {"to": "stata"}, "no convention 'stata'"),
        (1, {"to": "scikit-learn"}, "needs n="),
        (1, {"to": "textbook", "n": 5}, "needs q="),
        (1, {"to": "glmnet", "loss": SQUARED, "q": 2}, "needs y_sd="),
        (1, {"to": "glmnet", "q": 1.5}, "only the lasso and ridge"),
        (1, {"to": "statsmodels", "q": 2, "n": 5}, "no ridge"),
        (-1, {"to": "glmnet"}, "at least 0"),
    ],
)
def test_refusals(value, options, message):
    with pytest.raises(ValueError, match=message):
        cc.convert_lambda(value, **options)


def test_ridge_df_refuses_a_wide_sparse_column_that_would_swamp_the_rest():
    wide = sparse.random_array((2000, 3000), density=0.01, rng=0, format="csr")
    wide = wide @ sparse.diags_array(np.r_[1e8, np.ones(2999)])
    with pytest.raises(ValueError, match="Beside column 0"):
        cc.ridge_df(wide, 1.0, standardize=False)
