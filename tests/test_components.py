"""PCR and PLS against scikit-learn, least squares and the tables of ESL."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import convclf as cc

both = pytest.mark.parametrize("kind", [cc.PCR, cc.PLS])


def sample(n_rows, n_columns):
    rng = np.random.default_rng(n_rows)
    X = rng.standard_normal((n_rows, 4)) @ rng.standard_normal((4, n_columns))
    X = (X + rng.standard_normal(X.shape)) * rng.uniform(0.5, 3, n_columns) + 2
    return X, X[:, :3].sum(axis=1) + rng.standard_normal(n_rows)


def peer(kind, count, standardize=True):
    if kind is cc.PLS:
        return PLSRegression(count, scale=standardize, tol=1e-24, max_iter=5000)
    scaler = StandardScaler(with_std=standardize)
    return make_pipeline(scaler, PCA(count, svd_solver="full"), LinearRegression())


@pytest.mark.parametrize(("kind", "count", "error"), [(cc.PCR, 7, 0.449), (cc.PLS, 2, 0.527)])
def test_prostate(read_csv, kind, count, error):
    frame = read_csv("prostate.csv")
    X, y, train = frame.iloc[:, :8], frame.lpsa, frame.train == 1
    X = (X - X.mean()) / X.std()
    model = kind(count, standardize=False).fit(X[train], y[train])
    assert np.mean((model.predict(X[~train]) - y[~train]) ** 2) == pytest.approx(error, abs=5e-4)


@both
def test_a_constant_column_gives_no_component(kind):
    X = np.column_stack([np.arange(1.0, 9), np.full(8, 3.0)])
    model = kind(2).fit(X, [0, 0, 1, 0, 1, 0, 1, 1])
    assert model.coef_ == pytest.approx([5 / 42, 0]) and model.n_components_ == 1


@both
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("shape", [(200, 8), (30, 400)])
def test_against_scikit_learn(kind, standardize, shape):
    X, y = sample(*shape)
    model = kind(3, standardize=standardize).fit(X[5:], y[5:])
    expected = peer(kind, 3, standardize).fit(X[5:], y[5:]).predict(X)
    assert model.predict(X) == pytest.approx(expected)
    assert X @ model.coef_ + model.intercept_ == pytest.approx(expected)
    assert np.corrcoef(model.transform(X[5:]).T) == pytest.approx(np.eye(3), abs=1e-9)


def test_explained_variance_and_no_response():
    X, _ = sample(100, 6)
    expected = PCA(3).fit(StandardScaler().fit_transform(X)).explained_variance_ratio_
    assert cc.PCR(3).fit(X).explained_variance_ratio_ == pytest.approx(expected)


@both
def test_several_responses(kind):
    X, y = sample(100, 7)
    Y = np.column_stack([y, 1000 * X[:, 5] - y])
    assert kind(3).fit(X, Y).predict(X) == pytest.approx(peer(kind, 3).fit(X, Y).predict(X))


@both
@pytest.mark.parametrize("shape", [(900, 400), (60, 6000)])
def test_sparse_columns(kind, shape):
    X = sparse.random_array(shape, density=0.05, rng=0, format="csr")
    y = X[:, :20].sum(axis=1)
    assert kind(3).fit(X, y).predict(X) == pytest.approx(kind(3).fit(X.toarray(), y).predict(X))


@both
@pytest.mark.parametrize("standardize", [True, False])
def test_all_components_give_least_squares(kind, standardize):
    X, y = sample(100, 5)
    expected = LinearRegression().fit(X, y).predict(X)
    X = np.column_stack([X, X[:, 1] - X[:, 3]]) * [1e-3, 1, 1e3, 1, 1, 1]
    model = kind(6, standardize=standardize).fit(X, y)
    assert model.n_components_ == 5 and model.predict(X) == pytest.approx(expected, abs=1e-6)


@both
def test_units_and_weights(kind):
    X, y = sample(60, 4)
    weights = np.random.default_rng(0).integers(4, size=60)
    expected = kind(2).fit(X.repeat(weights, axis=0), y.repeat(weights))
    changed = X * [1e-6, 1e9, 1e4, 1] + [0, 0, 1.7e9, 0]
    model = kind(2).fit(changed, y, weights)
    assert model.predict(changed) == pytest.approx(expected.predict(X))
    assert model.transform(changed) == pytest.approx(expected.transform(X), abs=1e-8)


@both
def test_truncation_equals_a_new_fit(kind):
    X, y = sample(80, 6)
    whole = kind(5).fit(X, y)
    short, direct = whole.truncated(2), kind(2).fit(X, y)
    assert short.predict(X) == pytest.approx(direct.predict(X))
    assert short.transform(X) == pytest.approx(direct.transform(X))
    assert whole.transform(X).shape == (80, 5)
    with pytest.raises(ValueError, match="from 1 to the 5"):
        whole.truncated(6)


@both
def test_labels_of_any_type_give_the_same_classifier(kind):
    X, y = load_wine(return_X_y=True)
    names = np.array(["z", "a", "m"])[y]
    expected = make_pipeline(kind(2), cc.LDA()).fit(X, names)
    assert expected.score(X, names) > 0.95
    for labels in y, np.array([70, -1, 5.0])[y], pd.Categorical(y), list(names):
        assert kind(2).fit_transform(X, labels) == pytest.approx(expected[0].transform(X))
    with pytest.raises(ValueError, match="only transforms"):
        expected[0].predict(X)


def test_whole_numbers_are_numbers_to_predict():
    X, y = load_wine(return_X_y=True)
    reference = PLSRegression(2).fit(X, y)
    assert cc.PLS(2).fit(X, y).predict(X) == pytest.approx(reference.predict(X))
    scores = cc.PLS(2, response="numeric").fit_transform(X, y)
    assert abs(np.corrcoef(scores[:, 1], reference.transform(X)[:, 1])[0, 1]) == pytest.approx(1)
    indicators = peer(cc.PLS, 2, False).fit(StandardScaler().fit_transform(X), np.eye(3)[y])
    assert abs(cc.PLS(2).fit_transform(X, y)) == pytest.approx(abs(indicators.x_scores_), abs=1e-6)


@both
@pytest.mark.filterwarnings("ignore:Dropped")
def test_factors_and_missing_rows(kind):
    X, y = sample(90, 3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(g=np.tile(list("uvw"), 30))
    expected = peer(kind, 2).fit(pd.get_dummies(frame)[1:], y[1:])
    frame.loc[0, "a"] = np.nan
    model = kind(2, missing="drop").fit(frame, y)
    assert model.predict(frame[1:]) == pytest.approx(expected.predict(pd.get_dummies(frame)[1:]))


def test_a_constant_response_has_no_partial_components():
    X, _ = sample(50, 3)
    assert cc.PLS(2).fit(X, np.full(50, 0.1)).predict(X) == pytest.approx(0.1)


@both
def test_score_takes_the_name_of_the_response(kind):
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 4)), columns=list("abcy"))
    model = kind().fit(frame, "y")
    assert model.score(frame, "y") == model.score(frame[["a", "b", "c"]], frame.y)
