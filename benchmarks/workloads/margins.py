"""The hard and soft margins."""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_svmlight_file
from sklearn.svm import SVC, LinearSVC

import convclf as cc

from ..data import logit_data, public_file, separable_data, shape_of
from ..harness import Peer, Race, workload
from .likelihoods import coefficients, race_of


@workload("hard margin", 200)
def hard_margin(scale, seed):
    X, y = separable_data(seed, 100_000 * scale, 50)
    signs = 2 * y - 1

    def by_hand(tol):
        coef, intercept = cp.Variable(X.shape[1]), cp.Variable()
        margins = cp.multiply(signs, X @ coef + intercept)
        program = cp.Problem(cp.Minimize(cp.sum_squares(coef) / 2), [margins >= 1])
        program.solve("CLARABEL", tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol)
        return coef.value, intercept.value

    def objective(answer):
        """Of the plane, rescaled until it is feasible."""
        nearest = np.min(signs * (X @ answer[0] + answer[1]))
        return answer[0] @ answer[0] / nearest**2 / 2 if nearest > 0 else np.inf

    peers = [
        Peer("cvxpy with Clarabel", by_hand, (1e-6, 1e-8), uses_blas=False),
        Peer("liblinear", lambda C: LinearSVC(C=C, tol=1e-9).fit(X, y), [1e9], coefficients, False),
    ]
    return Race(
        shape_of(X), lambda: cc.MaxMargin().fit(X, y), peers, objective, X.nbytes, coefficients
    )


def liblinear(X, y, tolerances):
    """liblinear penalises the intercept, so it never reaches this objective's optimum exactly."""

    def run(tol):
        return LinearSVC(loss="hinge", tol=tol, max_iter=100_000, random_state=0).fit(X, y)

    return Peer("liblinear", run, tolerances, coefficients, uses_blas=False)


@workload("soft margin, C = 1", 20)
def soft_margin(scale, seed):
    X, y = logit_data(seed, 100_000 * scale, 50)
    peers = [liblinear(X, y, (1e-2, 1e-3))]
    if len(y) <= 10_000:  # beyond that libsvm takes many minutes
        peers.append(
            Peer(
                "libsvm",
                lambda tol: SVC(kernel="linear", tol=tol).fit(X, y),
                (1e-3, 1e-5),
                coefficients,
                False,
            )
        )
    return race_of(cc.SVM(), X, y, peers)


for name in "a9a", "w8a":

    @workload(f"soft margin, sparse {name}", 2)
    def sparse_margin(scale, seed, name=name):
        X, y = load_svmlight_file(public_file(f"{name}.gz"))
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        return race_of(cc.SVM(), X, y, [liblinear(X, y, [1e-2])])
