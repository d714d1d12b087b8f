"""A fitted model's method on each partition, as a lazy Dask array."""

import copy
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from ..arrays import Array
from ..columns import Columns
from ..design.moments import column_moments, pooled_moments
from ..inputs import per_row
from ..responses import as_rows, read_numbers, read_weights
from .dask_passes import Job, partitions, run_pass, tasks


def map_rows(
    method: Callable[..., Array], model: Any, X: Any, more: tuple[Any, ...], named: dict[str, Any]
) -> Any:
    """The model is copied, so that a later refit does not change a result that is still lazy."""
    model = copy.copy(model)
    parts, fixed = partitions(X, dict(enumerate(more)) | named)
    like = _result_like(method, model)

    def work(partition: Any, _: int) -> Array:
        rows, given = partition[0], fixed | partition[1]
        if not rows.shape[0]:
            return like
        return np.asarray(method(model, rows, *map(given.pop, range(len(more))), **given))

    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    blocks = zip(tasks(parts, Job(work))[1], lengths, strict=True)
    arrays = [da.from_delayed(block, (n, *like.shape[1:]), meta=like) for block, n in blocks]
    return da.concatenate(arrays)


def score_rows(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """A classifier's accuracy, or else R-squared averaged over the responses, in one pass."""
    parts, fixed = partitions(X, {"y": y, "sample_weight": sample_weight})

    def work(partition: Any, _: int) -> Any:
        rows, given = partition[0], fixed | partition[1]
        frame, count = rows if isinstance(rows, pd.DataFrame) else None, rows.shape[0]
        if not count:
            return None
        truth, weights = (per_row(given[name], frame, name) for name in ("y", "sample_weight"))
        if not (total := (weights := read_weights(weights, count, is_part=True)).sum()):
            return None
        if is_classifier(model):
            values = np.asarray(as_rows(truth, count, "y")) == model.predict(rows)
        else:
            truth = read_numbers(truth, count, "y", matrix=True)
            values = np.column_stack([truth, truth - model.predict(rows)])
        values = values.reshape(count, -1)
        return total, column_moments(values, Columns(values.shape[1]), weights / total)

    mean, deviation = run_pass(parts, Job(work, pooled_moments), "score")[1]
    if is_classifier(model):
        return float(mean[0])
    variance, error = deviation[: len(mean) // 2] ** 2, (mean**2 + deviation**2)[len(mean) // 2 :]
    return float(np.mean(1 - error / variance))


def _result_like(method: Callable[..., Array], model: Any) -> Array:
    """A result with no rows, from a made-up row that is already encoded, so nothing is read."""
    trial = copy.copy(model)
    trial._columns, trial._had_offset = Columns(model._columns.count), False
    trial.n_features_in_ = trial._columns.count
    if hasattr(model, "tables_"):  # naive Bayes looks its columns up by name
        trial.tables_, trial._kernels = {}, {}
    return np.asarray(method(trial, np.zeros((1, trial.n_features_in_))))[:0]
