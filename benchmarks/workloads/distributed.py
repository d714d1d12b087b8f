"""Dask arrays, held in memory by the threaded scheduler, and Parquet files on disk."""

import atexit
import shutil
import tempfile

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask_glm import algorithms

import convclf as cc

from ..data import logit_data
from ..harness import Peer, workload
from .likelihoods import race_of

PARTITION_ROWS = 125_000


def dask_glm(X, y):
    """Its Newton's method, on columns that already include the ones, for the fewest steps that do.

    That method needs no scaling, so it is spared `normalize`, which would be redone at each pass.
    L-BFGS takes twice as long, and ADMM and the gradient methods far longer.
    """

    def run(steps):
        return algorithms.newton(X, y, max_iter=steps - 1, tol=0, normalize=False)

    return [Peer("dask-glm newton", run, range(4, 12), lambda beta: (beta[1:], beta[0]))]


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
    # One array, so that dask-glm too reads each file once a pass.
    both = stored.assign(ones=1.0)[["ones", *frame.columns]].to_dask_array(lengths=True)
    with_ones, labels = both[:, :-1], both[:, -1]
    return race_of(model, X, y, dask_glm(with_ones, labels), lambda: model.fit(stored, "y"))
