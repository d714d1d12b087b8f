"""Lasso paths against glmnet and adelie, on one grid and with every lambda equally accurate.

A peer's path takes seconds, so its ladder of tolerances starts near the loosest that is accurate
enough on that data. Its error is roughly proportional to the tolerance.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import convclf as cc
from convclf.solvers.path import lambda_grid

from ..data import MissingInput, correlated, logit_data, public_file, shape_of
from ..external import run_r
from ..harness import Peer, Race, Timed, workload

SPAM_THRESHOLDS = 1e-9, 3e-10, 1e-10
# adelie needs NumPy 1, so it has an environment of its own.
ADELIE = Path(__file__).parents[2] / ".venv-adelie"
ADELIE_SCRIPT = """
import sys, time
import adelie, numpy as np

tol, threads = float(sys.argv[1]), int(sys.argv[2])
X, y, lams = np.asfortranarray(np.load("X.npy")), np.load("y.npy"), np.load("lams.npy")
started = time.perf_counter()
fit = adelie.grpnet(
    X, adelie.glm.binomial(y), lmda_path=lams, early_exit=False, progress_bar=False,
    tol=tol, irls_tol=tol, n_threads=threads,
)
seconds = time.perf_counter() - started
np.savez("answer", seconds=seconds, coefs=fit.betas.toarray(), intercepts=fit.intercepts)
"""


def adelie_python() -> Path:
    python = ADELIE / "bin" / "python"
    if not any(ADELIE.glob("lib/*/site-packages/adelie")):
        subprocess.run([sys.executable, "-m", "venv", ADELIE], check=True)
        if subprocess.run([python, "-m", "pip", "install", "-q", "adelie", "numpy<2"]).returncode:
            raise MissingInput("adelie did not install")
    return python


def adelie(X, y, lams, tolerances, threads):
    """It is handed standardised columns in its own memory order, untimed."""
    python, mean, deviation = adelie_python(), X.mean(axis=0), X.std(axis=0)

    def run(tol):
        with tempfile.TemporaryDirectory() as name:
            for label, values in ("X", (X - mean) / deviation), ("y", 1.0 * y), ("lams", lams):
                np.save(Path(name) / label, values)
            command = [python, "-c", ADELIE_SCRIPT, str(tol), str(threads)]
            subprocess.run(command, cwd=name, check=True)
            with np.load(Path(name) / "answer.npz") as saved:
                coefs = saved["coefs"] / deviation
                return Timed((coefs, saved["intercepts"] - coefs @ mean), float(saved["seconds"]))

    return Peer(f"adelie, n_threads={threads}", run, tolerances, uses_blas=False)


def glmnet(X, y, lams, thresholds):
    n_classes = len(np.unique(y))
    setup, arrays = "library(glmnet); glmnet.control(fdev = 0, devmax = 1)", {"X": X}
    if sparse.issparse(X):
        entries = X.tocoo()
        arrays = {"i": entries.row, "j": entries.col, "x": entries.data}
        setup += f"; X <- Matrix::sparseMatrix(i + 1, j + 1, x = x, dims = c{X.shape})"
    family, answer = "binomial", "as.matrix(coef(fit))"
    if n_classes > 2:
        family, answer = "multinomial", "sapply(coef(fit), as.matrix)"

    def run(thresh):
        call = f"glmnet(X, y, '{family}', lambda = lams, thresh = {thresh}, maxit = 1e7)"
        return run_r(call, answer, setup=setup, y=y, lams=lams, **arrays)

    def read(flat):
        table = flat.reshape(-1, X.shape[1] + 1)
        if n_classes > 2:
            table = table.reshape(n_classes, -1, X.shape[1] + 1).transpose(1, 2, 0)
        return table[:, 1:], table[:, 0]

    return Peer("glmnet", run, thresholds, read, uses_blas=False)


def path_race(X, y, peers, n_lams=100):
    loss = cc.losses.Logistic() if len(np.unique(y)) == 2 else cc.losses.Multinomial()

    def state():
        return cc.Problem(X, y, loss, cc.Lasso(), standardize=True)

    problem = state()
    lams = lambda_grid(problem, n_lams)

    def objectives(answer):
        """Infinite at the lambdas that a peer did not reach."""
        values = np.full(n_lams, np.inf)
        for k, fit in enumerate(zip(*answer, strict=True)):
            values[k] = problem.with_penalty(cc.Lasso(lams[k])).objective(*fit)
        return values

    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    return Race(
        shape_of(X),
        lambda: state().path(n_lams=n_lams),
        peers(lams),
        objectives,
        size,
        lambda path: (path.coefs, path.intercepts),
    )


def dense_race(X, y, tolerances, thresholds):
    def peers(lams):
        return [
            *(adelie(X, y, lams, tolerances, n) for n in (2, 1)),
            glmnet(X, y, lams, thresholds),
        ]

    return path_race(X, y, peers)


def wide_data(seed, n_rows, n_columns):
    rng = np.random.default_rng(seed)
    X, _ = correlated(rng, n_rows, n_columns)
    scores = X[:, :20] @ np.resize([1.0, -1.0], 20)
    return X, (scores + rng.logistic(size=len(X)) > 0).astype(int)


def sparse_data(seed, n_rows, n_columns):
    rng = np.random.default_rng(seed)
    shape = int(n_rows), n_columns
    X = sparse.random_array(shape, density=75 / n_columns, format="csr", rng=rng)
    coef = 4 * rng.standard_normal(n_columns) * (rng.random(n_columns) < 0.02)
    return X, (X @ coef + rng.logistic(size=shape[0]) > 0).astype(int)


@workload("lasso path, tall", 3)
def tall(scale, seed):
    return dense_race(*logit_data(seed, 50_000 * scale, 200), [1e-8, 3e-9], [1e-8, 3e-9])


@workload("lasso path, wide", 3)
def wide(scale, seed):
    return dense_race(*wide_data(seed, 500 * scale, 20_000), [1e-10, 3e-11], [3e-10, 1e-10])


@workload("lasso path, sparse", 2)
def large_sparse(scale, seed):
    X, y = sparse_data(seed, 20_000 * scale, 50_000)
    return path_race(X, y, lambda lams: [glmnet(X, y, lams, [1e-9, 3e-10, 1e-10])])


@workload("lasso path, spam", 2)
def spam(scale, seed):
    frame = pd.read_csv(public_file("spam.csv"))
    X, y = frame.drop(columns=["spam", "test"]).to_numpy(), frame["spam"].to_numpy()
    return dense_race(X, y, [1e-7, 1e-8], SPAM_THRESHOLDS)


@workload("lasso path, multinomial zip", 2)
def digits(scale, seed):
    frame = pd.read_csv(public_file("zip_train.csv.gz"))
    X, y = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()
    # At its default, glmnet is already the slower by far, and short of the optimum.
    return path_race(X, y, lambda lams: [glmnet(X, y, lams, [1e-7])], n_lams=50)
