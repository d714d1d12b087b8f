"""The estimators that state a problem, against peers and under changes that should not matter."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from samples import simulate
from scipy import linalg, sparse
from sklearn import datasets, linear_model, svm
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from statsmodels.miscmodels.ordinal_model import OrderedModel
from threadpoolctl import threadpool_info

import convclf as cc

X, SCORE, NOISY = simulate(7, 150)
TWO, THREE = (NOISY > 0).astype(int), np.digitize(NOISY, [-1, 1])
MODELS = [
    (cc.Logit(), TWO),
    (cc.Logit(), THREE),
    (cc.Logit(cc.ElasticNet(0.02)), THREE),
    (cc.Logit(cc.Firth()), TWO),
    (cc.Probit(cc.Bridge(0.02, 1.5)), TWO),
    (cc.OrderedProbit(), THREE),
    (cc.LinearProbability(), THREE),
    (cc.LDA(), THREE),
    (cc.LDA(cc.Lasso(0.05)), THREE),
    (cc.LDA(n_components=1), THREE),
    (cc.SVM(standardize=True), THREE),
    (cc.SVM(loss="squared_hinge", standardize=True), TWO),
    (cc.MaxMargin(standardize=True), SCORE > 0),
]


@pytest.mark.parametrize(("model", "y"), MODELS, ids=[repr(model) for model, _ in MODELS])
def test_invariances(model, y):
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 4, len(y))
    expected = clone(model).fit(X, y, sample_weight=counts).decision_function(X)
    rows = rng.permutation(np.repeat(np.arange(len(y)), counts))
    moved = (X * np.logspace(-8, 8, 6) + [0, 0, 0, 1e7, 0, 0])[:, ::-1]
    for values in X, moved, sparse.csr_array(X), pd.DataFrame(X):
        given = (
            values.iloc[rows].reset_index(drop=True)
            if isinstance(values, pd.DataFrame)
            else values[rows]
        )
        assert_allclose(
            clone(model).fit(given, y[rows]).decision_function(values), expected, atol=1e-6
        )


def test_multinomial_reference_class():
    labels = np.array(["b", "c", "a"])[THREE]
    expected = sm.MNLogit(labels, sm.add_constant(X)).fit(disp=0)
    model = cc.Logit().fit(X, labels)
    assert_allclose(np.vstack([model.intercept_, model.coef_.T])[:, 1:], expected.params, atol=1e-7)
    other = cc.Logit(reference="c").fit(X, labels)
    assert_allclose(other.coef_, model.coef_ - model.coef_[2], atol=1e-7)


def test_penalised_multinomial_is_symmetric():
    model = cc.Logit(cc.Ridge(0.05), standardize=False).fit(X, THREE)
    peer = linear_model.LogisticRegression(C=1 / (150 * 0.05), solver="newton-cg", tol=1e-12).fit(
        X, THREE
    )
    assert_allclose(model.coef_, peer.coef_, atol=1e-7)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-7)
    grouped = cc.Logit(cc.GroupLasso(0.06)).fit(X, THREE).coef_ != 0
    assert (grouped.all(axis=0) == grouped.any(axis=0)).all() and 0 < grouped.mean() < 1


@pytest.mark.parametrize(
    ("model", "link"), [(cc.OrderedLogit, "logit"), (cc.OrderedProbit, "probit")]
)
def test_ordered_models(model, link):
    peer = OrderedModel(THREE, X, distr=link).fit(method="newton", disp=0)
    labels = pd.Categorical.from_codes(THREE, ["low", "medium", "high"], ordered=True)
    fitted = model().fit(X, labels)
    assert fitted.levels_.tolist() == ["low", "medium", "high"]
    assert_allclose(
        fitted.cutpoints_, peer.model.transform_threshold_params(peer.params)[1:-1], atol=1e-6
    )
    assert_allclose(fitted.predict_proba(X), peer.predict(X)[:, [2, 0, 1]], atol=1e-6)


def test_svm_against_libsvm():
    values, y = datasets.load_iris(return_X_y=True)
    model, peer = cc.SVM().fit(values, y), svm.SVC(kernel="linear", tol=1e-10).fit(values, y)
    assert_allclose(model.coef_, -peer.coef_, atol=1e-4)
    assert (model.predict(values) == peer.predict(values)).all()
    assert model.pairs_ == [(0, 1), (0, 2), (1, 2)]
    assert set(model.support_) == set(peer.support_)


def test_max_margin_names_the_pair_that_overlaps():
    data = datasets.load_iris()
    with pytest.raises(cc.NotSeparableError, match="'versicolor', 'virginica'"):
        cc.MaxMargin().fit(data.data, data.target_names[data.target])
    values, y = datasets.load_wine(return_X_y=True)
    assert cc.MaxMargin().fit(values, y).score(values, y) == 1


def pooled(values, y):
    means = np.stack([values[y == k].mean(axis=0) for k in range(y.max() + 1)])
    return means, (values - means[y]).T @ (values - means[y]) / (len(y) - len(means))


@pytest.mark.parametrize(("n_columns", "lam"), [(6, 0.0), (6, 0.5), (400, 0.5)])
def test_lda_is_bayes_rule_with_the_shrunken_covariance(n_columns, lam):
    values, priors = simulate(7, 150, n_columns)[0], np.array([0.2, 0.5, 0.3])
    means, covariance = pooled(values, THREE)
    precision = np.linalg.inv(covariance + lam * np.eye(n_columns))
    distances = np.stack(
        [np.sum((values - m) @ precision * (values - m), axis=1) for m in means], 1
    )
    odds = priors * np.exp(-(distances - distances.min(axis=1, keepdims=True)) / 2)
    model = cc.LDA(cc.Ridge(lam), priors, standardize=False).fit(values, THREE)
    assert_allclose(model.predict_proba(values), odds / odds.sum(axis=1, keepdims=True), atol=1e-9)
    assert_allclose(model.means_, means, atol=1e-12)


def test_discriminant_coordinates():
    values, y = datasets.load_wine(return_X_y=True)
    model, peer = cc.LDA().fit(values, y), LinearDiscriminantAnalysis().fit(values, y)
    coordinates = model.transform(values)
    assert_allclose(pooled(coordinates, y)[1], np.eye(2), atol=1e-9)
    assert_allclose(model.explained_variance_ratio_, peer.explained_variance_ratio_)
    assert linalg.subspace_angles(coordinates[:, :1], peer.transform(values)[:, :1])[0] < 1e-7
    on_first_axis = cc.LDA().fit(coordinates[:, :1], y).predict_proba(coordinates[:, :1])
    assert_allclose(
        cc.LDA(n_components=1).fit(values, y).predict_proba(values), on_first_axis, atol=1e-9
    )


def test_lda_on_genes_builds_no_square_matrix(read_csv):
    import tracemalloc

    frame = read_csv("golub.csv.gz")
    values, train = frame.drop(columns=["y", "train"]).to_numpy(float), frame.train.astype(bool)
    tracemalloc.start()
    model = cc.LDA(cc.Ridge(1.0)).fit(values[train], frame.y[train])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 8 * values.shape[1] ** 2
    assert model.score(values[~train], frame.y[~train]) > 0.75


def test_concurrent_fits_leave_blas_as_it_was():
    values, _, noisy = simulate(0, 80_000)
    expected = cc.Logit().fit(values, noisy > 0).coef_
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for coef in pool.map(lambda _: cc.Logit().fit(values, noisy > 0).coef_, range(8)):
            assert_allclose(coef, expected, rtol=1e-9)
    assert threadpool_info() == before


def test_a_small_lasso_loads_nothing_heavy():
    script = (
        "import sys, convclf as cc\n"
        "assert 'numpy' not in sys.modules\n"
        "X, y = [[1], [2], [3], [4]], [0, 1, 0, 1]\n"
        "cc.Problem(X, y, cc.losses.Logistic(), cc.Lasso(0.1)).solve()\n"
        "assert not {'cvxpy', 'numba', 'sklearn', 'matplotlib'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
