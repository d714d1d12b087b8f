"""The hard and soft margins."""

from dataclasses import replace
from itertools import combinations

import cvxpy as cp
import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import SVC, LinearSVC

import convclf as cc

from ..data import logit_data, multiclass_data, public_file, separable_data, shape_of
from ..dispatch import simulate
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


def liblinear(X, y, settings, loss="hinge", dual=True):
    """liblinear penalises the intercept, less so as `intercept_scaling` grows, which slows it.

    A setting is a tolerance, that scaling, and a limit on sweeps. Where none comes within 1e-6 of
    the optimum in reasonable time, it runs at tol 0.01 and its default limit, as less accurate.
    """

    def run(setting):
        options = dict(zip(("tol", "intercept_scaling", "max_iter"), setting, strict=True))
        return LinearSVC(loss=loss, dual=dual, random_state=0, **options).fit(X, y)

    return Peer("liblinear" if dual else "liblinear, primal", run, settings, coefficients, False)


def libsvm(X, y):
    def run(tol):
        return SVC(kernel="linear", tol=tol).fit(X, y)

    return Peer("libsvm", run, (1e-3, 1e-4, 1e-5), coefficients, uses_blas=False)


ROUGH = [(1e-2, 1, 1000)]
TIGHTENING = [(tol, 1, 100_000) for tol in (1e-2, 1e-3, 1e-4, 1e-5)]
TIGHTENING += [(1e-3, 3, 100_000), (1e-4, 3, 100_000), (1e-5, 3, 100_000), (1e-5, 10, 100_000)]


@workload("soft margin, C = 1", 20)
def soft_margin(scale, seed):
    X, y = logit_data(seed, 100_000 * scale, 50)
    # Within its default limit on sweeps, liblinear is nowhere near the optimum.
    peers = [liblinear(X, y, [(1e-2, 1, 100_000)])]
    if len(y) <= 10_000:  # beyond that libsvm takes many minutes
        peers.append(libsvm(X, y))
    return race_of(cc.SVM(), X, y, peers)


def read_sparse(name):
    X, y = load_svmlight_file(public_file(f"{name}.gz"))
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, y


for name in "a9a", "w8a":

    @workload(f"soft margin, sparse {name}", 2)
    def sparse_margin(scale, seed, name=name):
        X, y = read_sparse(name)
        return race_of(cc.SVM(), X, y, [liblinear(X, y, ROUGH)])


def documents(seed, n_rows, n_words=50_000):
    """Tf-idf of simulated documents: uneven lengths, Zipf's word frequencies and 20 topics."""
    rng, n_rows = np.random.default_rng(seed), int(n_rows)
    rows = np.arange(n_rows, dtype=np.int32).repeat(3 + rng.lognormal(4.1, 0.7, n_rows).astype(int))
    frequencies = 1 / (np.arange(n_words) + 10)
    words = rng.choice(n_words, len(rows), p=frequencies / frequencies.sum())
    words += (rng.random(len(rows)) < 0.3) * rng.integers(1, 21, n_rows)[rows] * 997
    entries = np.ones(len(rows)), (rows, (words % n_words).astype(np.int32))
    X = TfidfTransformer().fit_transform(sparse.csr_array(entries, shape=(n_rows, n_words)))
    scores = X @ rng.standard_normal(n_words)
    return X, (3 * (scores - scores.mean()) / scores.std() + rng.logistic(size=n_rows) > 1) * 1


@workload("soft margin, sparse text")
def text_margin(scale, seed):
    X, y = documents(seed, 20_000 * scale)
    return race_of(cc.SVM(), X, y, [liblinear(X, y, TIGHTENING)])


@workload("soft margin, wide")
def wide_margin(scale, seed):
    X, y = logit_data(seed, 500 * scale, 20_000)

    def on_products(tol):
        model = SVC(kernel="precomputed", tol=tol).fit(products := X @ X.T, y)
        duals = np.bincount(model.support_, model.dual_coef_[0], len(y))
        # libsvm keeps X X' in single precision, so support vectors fall just short of the margin,
        # at a cost of 1e-3. Stretching the plane until they reach it mends that.
        nearest = np.min((2 * y - 1) * (products @ duals + model.intercept_[0]))
        stretch = 1 / nearest if nearest > 0.999 else 1.0
        return stretch * duals @ X, stretch * model.intercept_[0]

    by_hand = Peer("libsvm, given X X'", on_products, (1e-6, 1e-7, 1e-9))
    return race_of(cc.SVM(), X, y, [by_hand, liblinear(X, y, ROUGH)])


@workload("soft margin under a lasso, sparse")
def lasso_margin(scale, seed):
    X, y = simulate(seed, 1000 * scale, 2500, 0.01)
    model = cc.SVM(cc.Lasso(0.002))

    def by_hand(tol):
        coef, intercept = cp.Variable(X.shape[1]), cp.Variable()
        loss = cp.mean(cp.pos(1 - cp.multiply(2 * y - 1, X @ coef + intercept)))
        program = cp.Problem(cp.Minimize(loss + 0.002 * cp.norm1(coef)))
        program.solve("CLARABEL", tol_gap_abs=tol, tol_gap_rel=tol)
        return coef.value, intercept.value

    return race_of(
        model, X, y, [Peer("cvxpy with Clarabel", by_hand, (1e-6, 1e-8), uses_blas=False)]
    )


@workload("soft margin, small", 1)
def small_margin(scale, seed):
    X, y = logit_data(seed, max(200 * scale, 50), 5)
    return race_of(cc.SVM(), X, y, [libsvm(X, y), liblinear(X, y, TIGHTENING)])


for name, make in {
    "tall": lambda scale, seed: logit_data(seed, 100_000 * scale, 50),
    "sparse text": lambda scale, seed: documents(seed, 20_000 * scale),
}.items():

    @workload(f"squared-hinge margin, {name}")
    def squared_hinge(scale, seed, make=make):
        X, y = make(scale, seed)
        forms = [True, False] if sparse.issparse(X) else [False]
        peers = [liblinear(X, y, TIGHTENING, "squared_hinge", dual) for dual in forms]
        return race_of(cc.SVM(loss="squared_hinge"), X, y, peers)


@workload("soft margin, 5 classes")
def several_classes(scale, seed):
    X, y = multiclass_data(seed, 3000 * scale, 20, 5)

    def objective(model):
        """Summed over the pairs. libsvm puts the first class of a pair on the positive side."""
        total, side = 0.0, -1 if isinstance(model, SVC) else 1
        for (first, second), coef, intercept in zip(
            combinations(range(5), 2), model.coef_, model.intercept_, strict=True
        ):
            rows = np.isin(y, (first, second))
            margins = np.where(y[rows] == second, side, -side) * (X[rows] @ coef + intercept)
            total += np.maximum(1 - margins, 0).sum() + coef @ coef / 2
        return total

    peer = replace(libsvm(X, y), read=lambda model: model)
    return Race(shape_of(X), lambda: cc.SVM().fit(X, y), [peer], objective)
