"""Root finding, ridge's degrees of freedom, and the comparisons of solvers and penalties.

No package makes those comparisons, so their peers are the obvious route written by hand.
"""

import math
import warnings

import numpy as np
from firthmodels import FirthLogisticRegression
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler

import convclf as cc

from ..data import logit_data, shape_of
from ..harness import Peer, Race, workload


def kepler(x):
    return x - 0.9 * math.sin(x) - 0.3


def kepler_slope(x):
    return 1 - 0.9 * math.cos(x)


def root_race(shape, f, ours, name, theirs):
    return Race(
        shape,
        ours,
        [Peer(f"SciPy {name}", lambda _: theirs(), uses_blas=False)],
        lambda root: 1 + 1e6 * np.abs(f(root)).max(),  # so that equal accuracy is |f| < 1e-12
        read=lambda found: found.root,
    )


for name, ours, its_name, theirs in [
    (
        "bisection",
        lambda: cc.roots.bisect(kepler, 0, 3),
        "bisect",
        lambda: optimize.bisect(kepler, 0, 3, xtol=1e-300),
    ),
    (
        "Newton-Raphson",
        lambda: cc.roots.newton(kepler, 2, kepler_slope),
        "newton",
        lambda: optimize.newton(kepler, 2, kepler_slope),
    ),
    (
        "in a bracket, no derivative",
        lambda: cc.roots.newton(kepler, 2, bracket=(0, 3)),
        "brentq",
        lambda: optimize.brentq(kepler, 0, 3, xtol=1e-300),
    ),
]:

    @workload(f"roots, {name}")
    def scalar(scale, seed, contenders=(ours, its_name, theirs)):
        return root_race("1 unknown", kepler, *contenders)


@workload("roots, a logit's score equations")
def system(scale, seed):
    X, y = logit_data(seed, max(2000 * scale, 200), 10)

    def score(coef):
        return X.T @ (special.expit(X @ coef) - y) / len(y)

    def jacobian(coef):
        chances = special.expit(X @ coef)
        return X.T * (chances * (1 - chances)) @ X / len(y)

    return root_race(
        "10 unknowns",
        score,
        lambda: cc.roots.newton(score, np.zeros(10), jacobian),
        "root",
        lambda: optimize.root(score, np.zeros(10), jac=jacobian, tol=1e-11).x,
    )


@workload("ridge_lambda")
def degrees_of_freedom(scale, seed):
    X, _ = logit_data(seed, 100_000 * scale, 50)

    def by_hand(_):
        variances = np.linalg.eigvalsh(np.corrcoef(X.T))
        return optimize.brentq(lambda lam: np.sum(variances / (variances + lam)) - 10, 0, 1e3)

    exact, peer = by_hand(None), Peer("by hand, NumPy", by_hand)
    return Race(
        shape_of(X), lambda: cc.ridge_lambda(X, 10), [peer], lambda lam: 1 + abs(lam / exact - 1)
    )


@workload("compare_solvers")
def solvers(scale, seed):
    X, y = logit_data(seed, max(1000 * scale, 200), 20)
    # A linear program, since on a quadratic one HiGHS with its own settings can cycle for ever.
    problem = cc.Problem(X, y, cc.losses.Hinge(), cc.Lasso(0.01))
    names = "CLARABEL", "HIGHS"

    def by_hand(_):
        program = problem.to_cvxpy()
        return [program.solve(name) for name in names]

    return Race(
        shape_of(X),
        lambda: cc.compare_solvers(problem, [f"cvxpy:{name}" for name in names]),
        [Peer("by hand, cvxpy", by_hand, uses_blas=False)],
        np.asarray,
        read=lambda table: table["objective"].to_numpy(),
    )


@workload("compare_penalties")
def penalties(scale, seed):
    X, y = logit_data(seed, max(2000 * scale, 200), 20)
    folds = list(StratifiedKFold(10, shuffle=True, random_state=seed).split(X, y))
    chosen = [None, cc.Ridge(0.01), cc.Lasso(0.01), cc.Firth()]

    def probabilities(rows, tol):
        """Of every row, under each penalty's fit to some."""
        scaled, C = StandardScaler().fit(X[rows]).transform(X), 1 / (0.01 * len(rows))
        models = [
            LogisticRegression(C=np.inf, solver="newton-cholesky", tol=tol),
            LogisticRegression(C=C, solver="newton-cholesky", tol=tol),
            LogisticRegression(C=C, l1_ratio=1, solver="liblinear", intercept_scaling=1e4, tol=tol),
            FirthLogisticRegression(gtol=1e3 * tol, xtol=1e3 * tol),
        ]
        return [model.fit(scaled[rows], y[rows]).predict_proba(scaled) for model in models]

    def by_hand(tol):
        probabilities(np.arange(len(y)), tol)
        logs = [np.log(probabilities(train, tol))[:, test, y[test]] for train, test in folds]
        return -np.hstack(logs).mean(axis=1)

    with warnings.catch_warnings(action="ignore"):  # liblinear meets its limit on sweeps
        exact = by_hand(1e-8)
    return Race(
        shape_of(X),
        lambda: cc.compare_penalties(X, y, chosen, cv=folds),
        [Peer("by hand, scikit-learn and firthmodels", by_hand, (1e-4, 1e-5, 1e-6, 1e-7))],
        # Held-out losses are only as accurate as the square root of the fits' objectives.
        lambda losses: 1 + np.abs(losses / exact - 1).max() ** 2,
        read=lambda table: table["cv_log_loss"].to_numpy(),
    )
