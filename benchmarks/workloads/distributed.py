"""Dask arrays, held in memory by the threaded scheduler, and Parquet files on disk."""

import atexit
import shutil
import tempfile

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask_glm import algorithms
from dask_glm.families import Logistic

import convclf as cc

from ..data import logit_data
from ..harness import Peer, workload
from .likelihoods import race_of

PARTITION_ROWS = 125_000


def dask_glm(X, y, lam=0.0, regularizer="l2"):
    """Its solvers, called directly on columns that include the ones. Newton's has no penalty."""
    options = {"family": Logistic}
    penalised = options | {"regularizer": regularizer, "lamduh": lam}
    solvers = {
        "newton": lambda tol: algorithms.newton(X, y, tol=tol, **options),
        "lbfgs": lambda tol: algorithms.lbfgs(X, y, tol=tol, max_iter=500, **options),
        "admm": lambda tol: algorithms.admm(X, y, abstol=tol, reltol=tol, **penalised),
        "gradient_descent": lambda tol: algorithms.gradient_descent(X, y, tol=tol, **options),
    }
    tolerances = 100, 10, 1, 1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-9
    return [
        Peer(f"dask-glm {name}", run, tolerances, lambda beta: (np.array(beta)[1:], beta[0]))
        for name, run in solvers.items()
    ]


@workload("logit, Dask array", target=5)
def on_arrays(scale, seed):
    X, y = logit_data(seed, 2_000_000 * scale, 50, raw_units=True)
    lazy_X, lazy_y, with_ones = (
        da.from_array(each, (PARTITION_ROWS, *each.shape[1:]), name=False).persist()
        for each in (X, y, np.column_stack([np.ones(len(X)), X]))
    )
    model = cc.Logit()
    return race_of(model, X, y, dask_glm(with_ones, lazy_y), lambda: model.fit(lazy_X, lazy_y))


@workload("logit, Dask on Parquet", target=5)
def on_parquet(scale, seed):
    X, y = logit_data(seed, 1_000_000 * scale, 50, raw_units=True)
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp())
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    dd.from_pandas(frame, chunksize=PARTITION_ROWS).to_parquet(folder, write_index=False)
    stored, model = dd.read_parquet(folder), cc.Logit()
    with_ones = stored.assign(ones=1.0)[["ones", *frame.columns[:-1]]].to_dask_array(lengths=True)
    labels = stored.y.to_dask_array(lengths=True).rechunk(with_ones.chunks[:1])
    return race_of(model, X, y, dask_glm(with_ones, labels), lambda: model.fit(stored, "y"))
