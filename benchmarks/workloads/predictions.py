"""Predicting with each kind of estimator. Fitting is not timed.

Where a peer would fit other numbers it is handed ours, so that both compute the same thing. Our
error is the largest distance from the peer's answer.
"""

import numpy as np
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from scipy import sparse, special
from sklearn import discriminant_analysis, linear_model, naive_bayes, svm
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.miscmodels.ordinal_model import OrderedModel

import convclf as cc

from ..data import logit_data, multiclass_data, separable_data, shape_of
from ..harness import Peer, Race, workload
from .frames import mixed_frame

N_TRAINING = 2000


def split(simulate, scale, seed, *more):
    """Training rows and labels, and new rows."""
    X, y = simulate(seed, N_TRAINING + 200_000 * scale, 30, *more)
    return X[:N_TRAINING], y[:N_TRAINING], X[N_TRAINING:]


def race_on(new, ours, name, theirs, read=np.asarray):
    expected = theirs(new)
    return Race(
        shape_of(new),
        lambda: ours(new),
        [Peer(name, lambda _: theirs(new))],
        lambda answer: 1 + np.abs(answer - expected).max(),
        read=read,
    )


def twin(peer, model):
    """A scikit-learn linear model that holds our model's numbers."""
    for name in "coef_", "intercept_", "classes_", "n_features_in_":
        if hasattr(model, name):
            setattr(peer, name, np.copy(getattr(model, name))[()])
    return peer


LINEAR = {
    "predict, logit": (cc.Logit(), linear_model.LogisticRegression(), logit_data),
    "predict, soft margin": (cc.SVM(), svm.LinearSVC(), logit_data),
    "predict, hard margin": (cc.MaxMargin(), svm.LinearSVC(), separable_data),
    "predict, perceptron": (cc.Perceptron(), linear_model.Perceptron(), separable_data),
    "predict, least squares": (cc.LeastSquares(), linear_model.LinearRegression(), logit_data),
    "predict, 5 indicators": (cc.LinearProbability(), svm.LinearSVC(), multiclass_data, 5),
    "predict_proba, 5 classes": (cc.Logit(), linear_model.LogisticRegression(), multiclass_data, 5),
    "predict_proba, LDA": (
        cc.LDA(),
        discriminant_analysis.LinearDiscriminantAnalysis(),
        multiclass_data,
        5,
    ),
}

for name in LINEAR:

    @workload(name)
    def linear(scale, seed, name=name):
        (model, peer, simulate, *more), method = LINEAR[name], name.split(",")[0]
        X, y, new = split(simulate, scale, seed, *more)
        peer = twin(peer, model.fit(X, y))
        return race_on(new, getattr(model, method), "scikit-learn", getattr(peer, method))


@workload("predict_proba, sparse")
def sparse_rows(scale, seed):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((int(100_000 * scale), 5000), density=0.004, format="csr", rng=rng)
    model = cc.Logit(cc.Ridge(0.1)).fit(X[:N_TRAINING], rng.integers(2, size=N_TRAINING))
    peer = twin(linear_model.LogisticRegression(), model)
    return race_on(X, model.predict_proba, "scikit-learn", peer.predict_proba)


@workload("predict_proba, mixed DataFrame")
def frame_rows(scale, seed):
    X, y = mixed_frame(seed, 20_000 + 200_000 * scale, (2, 4, 8, 20))
    kinds = dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category")
    model = cc.Logit().fit(X[:20_000], y[:20_000])
    peer = GeneralizedLinearRegressor(
        family="binomial", alpha=0, drop_first=True, gradient_tol=1e-9
    ).fit(X[:20_000].astype(kinds), y[:20_000])

    def theirs(new):
        return peer.predict(new.astype(kinds))

    return race_on(X[20_000:], model.predict_proba, "glum", theirs, lambda both: both[:, 1])


@workload("predict_proba, probit")
def probit(scale, seed):
    X, y, new = split(logit_data, scale, seed)
    peer, with_ones = sm.Probit(y, sm.add_constant(X)).fit(disp=0), sm.add_constant(new)
    ours = cc.Probit().fit(X, y).predict_proba
    return race_on(new, ours, "statsmodels", lambda _: peer.predict(with_ones), lambda p: p[:, 1])


for link, estimator in ("logit", cc.OrderedLogit), ("probit", cc.OrderedProbit):

    @workload(f"predict_proba, ordered {link}")
    def ordered(scale, seed, link=link, estimator=estimator):
        X, y, new = split(multiclass_data, scale, seed, 5)
        model, peer = estimator().fit(X, y), OrderedModel(y, X, distr=link)
        params = np.r_[model.coef_.ravel(), model.cutpoints_[0], np.log(np.diff(model.cutpoints_))]
        return race_on(new, model.predict_proba, "statsmodels", lambda X: peer.predict(params, X))


@workload("predict_proba, QDA")
def quadratic(scale, seed):
    X, y, new = split(logit_data, scale, seed)
    peer = discriminant_analysis.QuadraticDiscriminantAnalysis(solver="eigen").fit(X, y)
    peer.scalings_ = [s * n / (n - 1) for s, n in zip(peer.scalings_, np.bincount(y), strict=True)]
    return race_on(new, cc.QDA().fit(X, y).predict_proba, "scikit-learn", peer.predict_proba)


@workload("predict_proba, naive Bayes")
def naive(scale, seed):
    X, y, new = split(logit_data, scale, seed)
    peer = naive_bayes.GaussianNB(var_smoothing=0).fit(X, y)
    peer.var_ *= (peer.class_count_ / (peer.class_count_ - 1))[:, None]
    return race_on(new, cc.NaiveBayes().fit(X, y).predict_proba, "scikit-learn", peer.predict_proba)


for name, model, peer in [
    ("PLS", cc.PLS(5), PLSRegression(5)),
    ("PCR", cc.PCR(5), make_pipeline(StandardScaler(), PCA(5), linear_model.LinearRegression())),
]:

    @workload(f"predict, {name}")
    def components(scale, seed, model=model, peer=peer):
        X, y, new = split(logit_data, scale, seed)
        y = y + X[:, 0]
        return race_on(new, model.fit(X, y).predict, "scikit-learn", peer.fit(X, y).predict)


@workload("predict_proba, Bayesian logit")
def bayesian(scale, seed):
    X, y, new = split(logit_data, scale, seed)
    model, with_ones = cc.BayesianLogit(1.0, standardize=False).fit(X, y), sm.add_constant(X)
    mode = np.r_[model.intercept_, model.coef_[0]]
    curvature = special.expit(with_ones @ mode) * special.expit(-with_ones @ mode)
    covariance = np.linalg.inv(with_ones.T * curvature @ with_ones + np.diag([0] + [1] * 30))
    nodes, weights = special.roots_hermitenorm(8)

    def by_hand(new):
        rows = np.column_stack([np.ones(len(new)), new])
        deviations = np.sqrt(np.einsum("ij,ij->i", rows @ covariance, rows))
        chances = special.expit((rows @ mode)[:, None] + np.outer(deviations, nodes))
        return chances @ weights / weights.sum()

    return race_on(new, model.predict_proba, "by hand, NumPy", by_hand, lambda both: both[:, 1])


@workload("predict, Neyman-Pearson")
def neyman_pearson(scale, seed):
    X, y, new = split(logit_data, scale, seed)
    model = cc.NeymanPearson(cc.Logit()).fit(X, y)
    peer = twin(linear_model.LogisticRegression(), model.estimator_)

    def by_hand(new):
        return model.classes_[(peer.decision_function(new) > model.threshold_) * 1]

    return race_on(new, model.predict, "by hand, scikit-learn", by_hand)


@workload("transform, LDA")
def coordinates(scale, seed):
    X, y, new = split(multiclass_data, scale, seed, 5)
    model = cc.LDA().fit(X, y)
    peer = discriminant_analysis.LinearDiscriminantAnalysis().fit(X, y)
    # Each coordinate's sign is arbitrary, and the packages' divisors may differ.
    peer.scalings_ = peer.scalings_ * model.transform(X[:1]) / peer.transform(X[:1])
    return race_on(new, model.transform, "scikit-learn", peer.transform)
