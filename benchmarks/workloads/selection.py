"""Subset selection, PCR and PLS, the Bayesian logit and the Neyman-Pearson classifier.

Where no package does the job, the peer is the obvious route written by hand, and is labelled so.
"""

from functools import partial
from itertools import combinations

import numpy as np
import statsmodels.api as sm
from scipy import optimize, special, stats
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import convclf as cc

from ..data import correlated, logit_data, shape_of
from ..external import run_r
from ..harness import Peer, Race, workload


def half_useful(seed, n_rows, n_columns):
    """Columns of which about half matter, and a latent response with logistic noise."""
    rng = np.random.default_rng(seed)
    X, _ = correlated(rng, n_rows, n_columns)
    coef = rng.standard_normal(n_columns) * (rng.random(n_columns) < 0.5) * 2 / n_columns**0.5
    return X, X @ coef + rng.logistic(size=len(X))


def against_leaps(method, its_method, seed, n_rows, n_columns):
    X, y = half_useful(seed, n_rows, n_columns)
    call = f"regsubsets(X, y, nvmax = ncol(X), method = '{its_method}', really.big = TRUE)"
    peer = Peer(
        "R leaps",
        lambda _: run_r(call, "fit$ress[-1]", setup="library(leaps)", X=X, y=y),
        uses_blas=False,
    )

    def residuals(model):
        return len(y) / (2 * np.pi) * np.exp(-2 * model.subsets_.loglikelihood[1:] / len(y) - 1)

    model = cc.SubsetSelection(cc.LeastSquares(), method)
    return Race(shape_of(X), lambda: model.fit(X, y), [peer], np.asarray, read=residuals)


@workload("subsets, best, least squares")
def best_squares(scale, seed):
    return against_leaps("best", "exhaustive", seed, 1000 * scale, 35)


@workload("subsets, forward, least squares")
def forward_squares(scale, seed):
    return against_leaps("forward", "forward", seed, 20_000 * scale, 100)


@workload("subsets, backward, least squares")
def backward_squares(scale, seed):
    return against_leaps("backward", "backward", seed, 20_000 * scale, 100)


def logit_bic(X, y):
    with_ones = sm.add_constant(X)

    def bic(subset):
        model = sm.Logit(y, with_ones[:, [0, *(j + 1 for j in subset)]], check_rank=False)
        return model.fit(disp=0, tol=1e-3, skip_hessian=True).bic

    return bic


def against_hand(method, X, y, search):
    model = cc.SubsetSelection(cc.Logit(), method)
    peers = [Peer("by hand, statsmodels", lambda _: search(logit_bic(X, y)))]
    return Race(
        shape_of(X), lambda: model.fit(X, y), peers, np.asarray, read=lambda m: m.subsets_.bic
    )


@workload("subsets, best, logit")
def best_logit(scale, seed):
    X, latent = half_useful(seed, 1000 * scale, 10)

    def search(bic):
        return [min(map(bic, combinations(range(10), size))) for size in range(11)]

    return against_hand("best", X, (latent > 0).astype(int), search)


@workload("subsets, forward, logit")
def forward_logit(scale, seed):
    X, latent = half_useful(seed, 2000 * scale, 20)

    def search(bic):
        chosen, values = [], [bic([])]
        while len(chosen) < 20:
            value, best = min((bic([*chosen, j]), j) for j in range(20) if j not in chosen)
            chosen, values = [*chosen, best], [*values, value]
        return values

    return against_hand("forward", X, (latent > 0).astype(int), search)


@workload("subsets, inclusion probabilities, logit")
def inclusion(scale, seed):
    X, latent = half_useful(seed, 1000 * scale, 10)
    y, model = (latent > 0).astype(int), cc.SubsetSelection(cc.Logit())
    members = np.arange(1024)[:, None] >> np.arange(10) & 1

    def by_hand(_):
        bic = logit_bic(X, y)
        return special.softmax([-bic(np.flatnonzero(row)) / 2 for row in members]) @ members

    exact = by_hand(None)
    return Race(
        shape_of(X),
        lambda: model.inclusion_probabilities(X, y),
        [Peer("by hand, statsmodels", by_hand)],
        lambda answer: 1 + np.abs(np.asarray(answer) - exact).max(),
    )


def components_race(model, X, y, peers, exact):
    """The score is the distance of some predictions from those of an exact method."""
    expected = exact.fit(X, y).predict(X[:100])
    return Race(
        shape_of(X),
        lambda: model.fit(X, y),
        peers,
        lambda fit: 1 + np.abs(fit.predict(X[:100]) - expected).max() / y.std(),
        X.nbytes if X.nbytes > 2e7 else 0,
    )


def pcr_race(X, y, solvers):
    def pipeline(solver):
        return make_pipeline(StandardScaler(), PCA(10, svd_solver=solver), LinearRegression())

    peers = [Peer(f"scikit-learn {s}", lambda _, s=s: pipeline(s).fit(X, y)) for s in solvers]
    return components_race(cc.PCR(10), X, y, peers, pipeline(solvers[0]))


def pls_race(X, y):
    peers = [Peer("scikit-learn", lambda _: PLSRegression(10).fit(X, y))]
    return components_race(cc.PLS(10), X, y, peers, PLSRegression(10))


@workload("components, PCR, tall")
def tall_pcr(scale, seed):
    return pcr_race(*half_useful(seed, 200_000 * scale, 50), ["covariance_eigh"])


@workload("components, PCR, wide")
def wide_pcr(scale, seed):
    return pcr_race(*half_useful(seed, 200 * scale, 10_000), ["full", "arpack"])


@workload("components, PLS, tall")
def tall_pls(scale, seed):
    return pls_race(*half_useful(seed, 100_000 * scale, 50))


@workload("components, PLS, wide")
def wide_pls(scale, seed):
    return pls_race(*half_useful(seed, 200 * scale, 10_000))


@workload("Bayesian logit, prior by evidence")
def bayesian(scale, seed):
    X, y = logit_data(seed, 20_000 * scale, 50)
    design = sm.add_constant(StandardScaler().fit_transform(X))

    def surprise(log_sd, model):
        variance = np.exp(2 * log_sd)
        chances = model.set_params(C=variance).fit(design[:, 1:], y).predict_proba(design[:, 1:])
        rooted = design * np.sqrt(chances.prod(axis=1))[:, None]
        precision = rooted.T @ rooted + np.diag([0] + [1 / variance] * X.shape[1])
        fit = np.log(chances[np.arange(len(y)), y]).sum()
        prior = stats.norm.logpdf(model.coef_, scale=np.exp(log_sd)).sum()
        return np.linalg.slogdet(precision / (2 * np.pi))[1] / 2 - fit - prior

    def logit(tol):
        return LogisticRegression(solver="newton-cholesky", tol=tol, warm_start=True)

    def by_hand(tol):
        options = {"bounds": (-7, 2.3), "args": (logit(tol),), "options": {"xatol": 1e-2}}
        return optimize.minimize_scalar(surprise, **options).x

    return Race(
        shape_of(X),
        lambda: cc.BayesianLogit().fit(X, y),
        [Peer("by hand, scikit-learn", by_hand, (1e-3, 1e-4, 1e-6))],
        lambda log_sd: surprise(log_sd, logit(1e-10)),
        read=lambda model: np.log(model.prior_sd_),
    )


@workload("Neyman-Pearson logit")
def neyman_pearson(scale, seed):
    X, y = logit_data(seed, 200_000 * scale, 50)

    def split():
        """The same rows as ours, so that the two fits have one objective."""
        shuffled = np.random.RandomState(0).permutation(len(y))
        null, other = shuffled[y[shuffled] == 0], shuffled[y[shuffled] == 1]
        null_held, null_train = np.split(null, [round(len(null) / 2)])
        other_held, other_train = np.split(other, [round(len(other) / 4)])
        return np.sort(np.concatenate([null_train, other_train])), null_held, other_held

    def by_hand(solver, tol):
        train, null_held, other_held = split()
        fit = LogisticRegression(C=np.inf, solver=solver, tol=tol).fit(X[train], y[train])
        scores = np.sort(fit.decision_function(X[null_held]))
        threshold = scores[int(stats.binom.isf(0.05, len(scores), 0.95))]
        return fit, np.mean(fit.decision_function(X[other_held]) > threshold)

    peers = [
        Peer(f"by hand, scikit-learn {name}", partial(by_hand, name), (1e-3, 1e-4, 1e-5, 1e-6))
        for name in ("lbfgs", "newton-cholesky")
    ]
    train = split()[0]
    problem = cc.Logit().problem(X[train], y[train])
    return Race(
        shape_of(X),
        lambda: cc.NeymanPearson(cc.Logit()).fit(X, y),
        peers,
        lambda answer: problem.objective(answer[0].coef_, answer[0].intercept_),
        X.nbytes,
        lambda model: (model.estimator_, model.power_),
    )
