"""Penalties and constraints other than a logit's lasso and ridge, and the gene expression sets."""

import subprocess
import tempfile
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from scipy import optimize, special
from sklearn import linear_model

import convclf as cc

from ..data import correlated, logit_data, public_file, shape_of
from ..external import run_r
from ..harness import Peer, Race, Repeated, workload
from .likelihoods import TOLERANCES, coefficients, glum, race_of
from .paths import adelie_python, glmnet, path_race

GROUPS_SCRIPT = """
import sys, timeit
import adelie, numpy as np

lam, size, tol = float(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
X, y, fits = np.asfortranarray(np.load("X.npy")), np.load("y.npy"), []
run = lambda: fits.append(adelie.grpnet(
    X, adelie.glm.binomial(y), groups=np.arange(0, X.shape[1], size), lmda_path=[lam],
    early_exit=False, progress_bar=False, tol=tol, irls_tol=tol,
))
seconds = min(timeit.repeat(run, number=1, repeat=3))
np.save("answer", np.r_[seconds, fits[0].intercepts[-1], fits[0].betas.toarray()[-1]])
"""


@workload("elastic net logit")
def elastic_net(scale, seed):
    X, y = logit_data(seed, 20_000 * scale, 100)
    model = cc.Logit(cc.ElasticNet(0.01, 0.5), standardize=False)
    return race_of(model, X, y, [glum(X, y, 0.01, l1_ratio=0.5)])


@workload("group lasso logit")
def group_lasso(scale, seed):
    X, y = logit_data(seed, 10_000 * scale, 100)
    python = adelie_python()

    def adelie(tol):
        with tempfile.TemporaryDirectory() as name:
            np.save(Path(name) / "X", X)
            np.save(Path(name) / "y", 1.0 * y)
            command = [python, "-c", GROUPS_SCRIPT, "0.01", "5", str(tol)]
            subprocess.run(command, cwd=name, check=True)
            seconds, intercept, *coef = np.load(Path(name) / "answer.npy")
        return Repeated((coef, intercept), seconds)

    model = cc.Logit(cc.GroupLasso(0.01, np.arange(100) // 5), standardize=False)
    return race_of(model, X, y, [Peer("adelie", adelie, (1e-7, 1e-8, 1e-9), uses_blas=False)])


def regression_data(seed, n_rows, n_columns):
    rng = np.random.default_rng(seed)
    X, _ = correlated(rng, n_rows, n_columns)
    return X, X[:, :20] @ rng.standard_normal(20) + 2 * rng.standard_normal(len(X))


@workload("lasso, least squares")
def lasso_squares(scale, seed):
    X, y = regression_data(seed, 50_000 * scale, 100)

    def run(tol):
        return linear_model.Lasso(0.02, precompute=True, tol=tol).fit(X, y)

    peer = Peer("scikit-learn", run, TOLERANCES, coefficients)
    return race_of(cc.LeastSquares(cc.Lasso(0.02), standardize=False), X, y, [peer])


def logistic_objective(X, y):
    """The mean loss and its gradient for SciPy, with the intercept first."""

    def objective(params):
        scores = X @ params[1:] + params[0]
        residuals = (special.expit(scores) - y) / len(y)
        value = np.mean(np.logaddexp(0, scores) - y * scores)
        return value, np.r_[residuals.sum(), residuals @ X]

    return objective


def by_scipy(X, y, method, **limits):
    def run(tol):
        start = np.zeros(X.shape[1] + 1)
        objective = logistic_objective(X, y)
        return optimize.minimize(objective, start, jac=True, method=method, tol=tol, **limits).x

    return Peer(f"SciPy {method}", run, (1e-5, 1e-6, 1e-7, 1e-8, 1e-10), lambda b: (b[1:], b[0]))


def by_parts(X, y, constraint, lam=0.0):
    """SLSQP over the intercept, and each coefficient's positive and negative parts."""
    objective, units = logistic_objective(X, y), np.eye(X.shape[1] + 1)
    join = np.column_stack([units, -units[:, 1:]])
    prices = np.r_[0, np.full(2 * X.shape[1], lam)]

    def split_objective(parts):
        value, gradient = objective(join @ parts)
        return value + prices @ parts, gradient @ join + prices

    def run(tol):
        limits = {"bounds": [(None, None)] + [(0, None)] * len(prices[1:])}
        options = {"jac": True, "method": "SLSQP", "tol": tol, "constraints": constraint}
        return join @ optimize.minimize(split_objective, 0 * prices, **options, **limits).x

    return Peer("SciPy SLSQP", run, (1e-6, 1e-7, 1e-8, 1e-10), lambda b: (b[1:], b[0]))


@workload("logit within bounds")
def bounded(scale, seed):
    X, y = logit_data(seed, 30_000 * scale, 40)
    # Three quarters of the columns are turned to have positive effects, so that few bounds bind.
    X[:, :30] *= np.sign(cc.Logit().fit(X, y).coef_[0, :30])

    def run(tol):
        options = {"family": "binomial", "alpha": 0, "gradient_tol": tol}
        return GeneralizedLinearRegressor(lower_bounds=np.zeros(40), **options).fit(X, y)

    peers = [
        by_scipy(X, y, "L-BFGS-B", bounds=[(None, None)] + [(0, None)] * 40),
        Peer("glum", run, TOLERANCES, coefficients),
    ]
    return race_of(cc.Logit(constraints=[cc.Bounds(lower=0)]), X, y, peers)


@workload("logit under linear constraints")
def monotone(scale, seed):
    X, y = logit_data(seed, 30_000 * scale, 20)
    steps = np.diff(np.eye(20), axis=0)[:10]
    rising = optimize.LinearConstraint(np.pad(steps, [(0, 0), (1, 0)]), 0)
    peer = by_scipy(X, y, "SLSQP", constraints=rising)
    return race_of(cc.Logit(constraints=[cc.Linear(steps, lower=0)]), X, y, [peer])


@workload("lasso logit, coefficients that sum to zero")
def compositional(scale, seed):
    X, y = logit_data(seed, max(2000 * scale, 200), 50)
    model = cc.Logit(cc.Lasso(0.01), [cc.Linear(np.ones(50), 0, 0)], standardize=False)
    total = optimize.LinearConstraint([0] + [1] * 50 + [-1] * 50, 0, 0)
    return race_of(model, X, y, [by_parts(X, y, total, 0.01)])


@workload("logit within a budget")
def budget(scale, seed):
    X, y = logit_data(seed, 20_000 * scale, 20)
    peer = by_parts(X, y, optimize.LinearConstraint([0] + [1] * 40, ub=3))
    return race_of(cc.Logit(constraints=[cc.Budget(3)], standardize=False), X, y, [peer])


@workload("logit under a constraint in cvxpy")
def coded(scale, seed):
    X, y = logit_data(seed, max(2000 * scale, 200), 20)

    def smooth(coef):
        return [cp.norm2(cp.diff(coef)) <= 1]

    def by_hand(tol):
        coef, intercept = cp.Variable(20), cp.Variable()
        loss = cp.mean(cp.logistic(-cp.multiply(2 * y - 1, X @ coef + intercept)))
        program = cp.Problem(cp.Minimize(loss), smooth(coef))
        program.solve("CLARABEL", tol_gap_abs=tol, tol_gap_rel=tol, accept_unknown=True)
        return coef.value, intercept.value

    peer = Peer("cvxpy with Clarabel", by_hand, (1e-6, 1e-8), uses_blas=False)
    return race_of(cc.Logit(constraints=[smooth]), X, y, [peer])


def fixed_grid_race(X, y, loss, penalty, lams, peers):
    def state():
        return cc.Problem(X, y, loss, penalty())

    def objectives(answer):
        fits = zip(lams, *answer, strict=True)
        return [problem.with_penalty(penalty(lam)).objective(*fit) for lam, *fit in fits]

    problem = state()
    return Race(
        shape_of(X),
        lambda: state().path(lams),
        peers,
        objectives,
        read=lambda path: (path.coefs, path.intercepts),
    )


@workload("ridge path, logit")
def ridge_path(scale, seed):
    X, y = logit_data(seed, 5000 * scale, 50)
    lams = np.geomspace(10, 1e-4, 50)

    def warm_starts(tol):
        model = linear_model.LogisticRegression(solver="newton-cholesky", tol=tol, warm_start=True)
        fits = (model.set_params(C=1 / (len(y) * lam)).fit(X, y) for lam in lams)
        return list(zip(*((fit.coef_.copy(), fit.intercept_[0]) for fit in fits), strict=True))

    def by_glmnet(thresh):
        options = f"alpha = 0, lambda = lams, standardize = FALSE, thresh = {thresh}"
        setup = "library(glmnet); glmnet.control(fdev = 0, devmax = 1)"
        call = f"glmnet(X, y, 'binomial', {options})"
        return run_r(call, "as.matrix(coef(fit))", setup=setup, X=X, y=y, lams=lams)

    def read(flat):
        table = flat.reshape(len(lams), -1)
        return table[:, 1:], table[:, 0]

    peers = [
        Peer("scikit-learn, warm starts", warm_starts, TOLERANCES[1:]),
        Peer("glmnet", by_glmnet, (3e-9, 1e-9, 1e-10), read, uses_blas=False),
    ]
    return fixed_grid_race(X, y, cc.losses.Logistic(), cc.Ridge, lams, peers)


@workload("lasso path, least squares")
def squares_path(scale, seed):
    X, y = regression_data(seed, 10_000 * scale, 100)
    lams = np.geomspace(2, 2e-3, 100)

    def run(tol):
        mean = X.mean(axis=0)
        coefs = linear_model.lasso_path(X - mean, y - y.mean(), alphas=lams, tol=tol)[1].T
        return coefs, y.mean() - coefs @ mean

    peer = Peer("scikit-learn", run, TOLERANCES)
    return fixed_grid_race(X, y, cc.losses.Squared(), cc.Lasso, lams, [peer])


for name in "golub", "khan":

    @workload(f"lasso path, {name}")
    def genes(scale, seed, name=name):
        frame = pd.read_csv(public_file(f"{name}.csv.gz"))
        X, y = frame.drop(columns=["y", "train"]).to_numpy(float), frame["y"].to_numpy()
        return path_race(X, y, lambda lams: [glmnet(X, y, lams, [1e-9, 1e-10, 1e-11])])
