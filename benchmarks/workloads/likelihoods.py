"""Logit, probit, multinomial and ordered fits, and the separation check."""

import cvxpy as cp
import numpy as np
import statsmodels.api as sm
from firthmodels import FirthLogisticRegression
from glum import GeneralizedLinearRegressor
from scipy import optimize
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression

import convclf as cc

from ..data import correlated, logit_data, multiclass_data, public_file, separable_data, shape_of
from ..external import run_r
from ..harness import Peer, Race, workload

TOLERANCES = 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8


def coefficients(model):
    return model.coef_.T.squeeze(), np.squeeze(model.intercept_)


def scikit_learn(X, y, solver, C=np.inf):
    def run(tol):
        return LogisticRegression(C=C, solver=solver, tol=tol, max_iter=300).fit(X, y)

    return Peer(f"scikit-learn {solver}", run, TOLERANCES, coefficients)


def glum(X, y, alpha=0.0, l1_ratio=0):
    def run(tol):
        options = {"family": "binomial", "alpha": alpha, "l1_ratio": l1_ratio, "gradient_tol": tol}
        return GeneralizedLinearRegressor(**options).fit(X, y)

    return Peer("glum", run, TOLERANCES, coefficients)


def statsmodels(model, X, y):
    with_ones = sm.add_constant(X)
    return Peer(
        "statsmodels",
        lambda tol: model(y, with_ones, check_rank=False).fit(disp=0, tol=tol),
        (1e-1, 1e-2, 1e-4, 1e-8),
        lambda fit: (fit.params[1:], fit.params[0]),
    )


def race_of(model, X, y, peers, ours=None, read=coefficients):
    problem = model.problem(X, y)
    return Race(
        shape_of(X),
        ours or (lambda: model.fit(X, y)),
        peers,
        lambda answer: problem.objective(*answer),
        X.nbytes if isinstance(X, np.ndarray) and X.nbytes > 2e7 else 0,
        read,
    )


@workload("logit, tall, raw units", 5)
def tall_logit(scale, seed):
    X, y = logit_data(seed, 1_000_000 * scale, 50, raw_units=True)
    peers = [glum(X, y), scikit_learn(X, y, "newton-cholesky"), statsmodels(sm.Logit, X, y)]
    return race_of(cc.Logit(), X, y, peers)


@workload("logit, many columns", 2)
def broad_logit(scale, seed):
    X, y = logit_data(seed, 100_000 * scale, 300)
    peers = [scikit_learn(X, y, "lbfgs"), scikit_learn(X, y, "newton-cholesky"), glum(X, y)]
    return race_of(cc.Logit(), X, y, peers)


@workload("logit, small, by fit", 1)
def small_logit(scale, seed):
    X, y = logit_data(seed, max(500 * scale, 100), 10)
    peers = [statsmodels(sm.Logit, X, y), scikit_learn(X, y, "newton-cholesky")]
    return race_of(cc.Logit(), X, y, peers)


@workload("logit, small, by Problem", 2)
def small_problem(scale, seed):
    X, y = logit_data(seed, max(500 * scale, 100), 10)
    return race_of(
        cc.Logit(),
        X,
        y,
        [statsmodels(sm.Logit, X, y)],
        lambda: cc.Problem(X, y, cc.losses.Logistic()).solve(),
        lambda solution: (solution.coef, solution.intercept),
    )


for name in "a9a", "w8a":

    @workload(f"ridge logit, sparse {name}", 2)
    def sparse_logit(scale, seed, name=name):
        X, y = load_svmlight_file(public_file(f"{name}.gz"))
        peers = [scikit_learn(X, y, s, C=1) for s in ("newton-cholesky", "newton-cg", "lbfgs")]
        return race_of(cc.Logit(cc.Ridge(1 / len(y)), standardize=False), X, y, peers)


@workload("bridge logit, q = 1.5", 200)
def bridge(scale, seed):
    X, y = logit_data(seed, 10_000 * scale, 50)

    def by_hand(tol):
        coef, intercept = cp.Variable(X.shape[1]), cp.Variable()
        loss = cp.mean(cp.logistic(-cp.multiply(2 * y - 1, X @ coef + intercept)))
        program = cp.Problem(cp.Minimize(loss + 0.01 / 1.5 * cp.sum(cp.abs(coef) ** 1.5)))
        program.solve(
            "CLARABEL", tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol, accept_unknown=True
        )
        return coef.value, intercept.value

    peer = Peer("cvxpy with Clarabel", by_hand, (1e-6, 1e-8), uses_blas=False)
    return race_of(cc.Logit(cc.Bridge(0.01, 1.5), standardize=False), X, y, [peer])


@workload("probit", 10)
def probit(scale, seed):
    X, y = logit_data(seed, 1_000_000 * scale, 50)
    return race_of(cc.Probit(), X, y, [statsmodels(sm.Probit, X, y)])


@workload("multinomial, 10 classes", 2)
def multinomial(scale, seed):
    X, y = multiclass_data(seed, 100_000 * scale, 50, 10)
    return race_of(cc.Logit(), X, y, [scikit_learn(X, y, s) for s in ("lbfgs", "newton-cg")])


for link, model in ("logit", cc.OrderedLogit), ("probit", cc.OrderedProbit):

    @workload(f"ordered {link}, 5 levels", 20)
    def ordered(scale, seed, link=link, model=model):
        rng = np.random.default_rng(seed)
        X, scores = correlated(rng, 100_000 * scale, 20)
        y = np.digitize(scores() + rng.logistic(size=len(X)), [-2, -0.5, 0.5, 2])

        def clm(tol):
            call = f"clm(y ~ X, link = '{link}', control = list(gradTol = {tol}, relTol = {tol}))"
            return run_r(call, "coef(fit)", setup="library(ordinal); y <- ordered(y)", X=X, y=y)

        peer = Peer("R ordinal", clm, (1e-1, 1e-6), lambda b: (b[4:], -b[:4]), uses_blas=False)
        return race_of(model(), X, y, [peer])


for verdict, simulate in ("overlapping", logit_data), ("separated", separable_data):

    @workload(f"separation check, {verdict}", 10)
    def separation(scale, seed, simulate=simulate, expected=verdict == "separated"):
        X, y = simulate(seed, 50_000 * scale, 30)

        def linear_program(method):
            rows = sm.add_constant(X) * (2 * y - 1)[:, None]
            fit = optimize.linprog(
                -rows.sum(0), -rows, np.zeros(len(y)), bounds=(-1, 1), method=method
            )
            return -fit.fun > 1e-6

        return Race(
            shape_of(X),
            lambda: bool(cc.check_separation(X, y)),
            [Peer("one HiGHS LP", linear_program, ["highs"], uses_blas=False)],
            lambda separated: 1.0 + (separated != expected),
        )


@workload("Firth", 2)
def firth(scale, seed):
    X, y = logit_data(seed, 20_000 * scale, 50)

    def run(tol):
        return FirthLogisticRegression(gtol=tol, xtol=tol).fit(X, y)

    peer = Peer("firthmodels", run, (1e2, 1.0, 1e-2, 1e-4), coefficients)
    return race_of(cc.Logit(cc.Firth()), X, y, [peer])
