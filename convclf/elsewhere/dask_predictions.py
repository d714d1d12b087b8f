"""A fitted model's method on each partition, as a lazy Dask array."""

import copy
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from ..arrays import Array
from ..columns import Columns
from ..design.gaps import empty_rows
from ..design.moments import Moments, column_moments, pooled_moments
from ..design.remote import refuse_on_dask
from ..design.row_order import shuffles
from ..design.stacking import take
from ..inputs import per_row
from ..responses import read_numbers, read_weights
from .dask_passes import Job, in_pairs, only_columns, partitions, run_pass, tasks


def map_rows(
    method: Callable[..., Array], model: Any, X: Any, more: tuple[Any, ...], named: dict[str, Any]
) -> Any:
    """The model is copied, so that a later refit does not change a result that is still lazy."""
    model = copy.copy(model)
    if method.__name__ == "transform":
        _refuse_frames(model)
    if shuffles(X):
        raise ValueError(
            "X comes from a shuffle, merge, sort or groupby, whose order Dask does not keep from "
            "one computation to the next, so the results could not be paired with its rows. Use "
            "X.persist(), save X to Parquet first, or add them to each partition that has rows "
            "with X.map_partitions."
        )
    X = _needed_part(model, X, [*more, *named.values()])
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


def _refuse_frames(model: Any) -> None:
    """scikit-learn would gather the lazy result to make a frame of it."""
    own = getattr(model, "_sklearn_output_config", {})
    if (output := own.get("transform", get_config()["transform_output"])) != "default":
        refuse_on_dask(
            f"{type(model).__name__}.transform with {output} output",
            "Use set_output(transform='default').",
        )


def _needed_part(model: Any, X: Any, by_row: list[Any]) -> Any:
    """The columns of X that the model reads. Any that are absent are reported now, not lazily."""
    columns = model._columns
    if X.ndim != 2:
        return X
    if isinstance(X, da.Array) or columns.names is None:
        model._read_unchecked(np.zeros((1, X.shape[1])))
        return X
    if not set(columns.variables) <= set(X.columns):
        model._read_unchecked(pd.DataFrame(columns=X.columns))
    offsets = [name for source in vars(model).get("_offsets", ()) for name in source.variables]
    named = [each for each in by_row if isinstance(each, str)]
    return only_columns(X, [*columns.variables, *offsets, *named])


def score_rows(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """A classifier's accuracy, or else R-squared averaged over the responses, in one pass."""
    check_is_fitted(model)
    X = _needed_part(model, X, [y, sample_weight])
    parts, fixed = partitions(X, {"y": y, "sample_weight": sample_weight})

    def work(partition: Any, _: int) -> Any:
        rows, given = partition[0], fixed | partition[1]
        frame, count = rows if isinstance(rows, pd.DataFrame) else None, rows.shape[0]
        if not count:
            return None
        truth, weights = (per_row(given[name], frame, name) for name in ("y", "sample_weight"))
        if frame is not None and (empty := empty_rows(frame, truth)) is not None:
            kept = np.flatnonzero(~empty)
            rows, truth, weights = (take(each, kept) for each in (rows, truth, weights))
            if not (count := len(kept)):
                return None
        if not (total := (weights := read_weights(weights, count, is_part=True)).sum()):
            return None
        if is_classifier(model):
            return total, Moments(np.array([model.score(rows, truth, weights)]), np.zeros(1))
        truth = read_numbers(truth, count, "y", matrix=True)
        values = np.column_stack([truth, truth - model.predict(rows).reshape(truth.shape)])
        return total, column_moments(values, Columns(values.shape[1]), weights / total)

    if (found := run_pass(parts, Job(work, in_pairs(pooled_moments)), "score")) is None:
        raise ValueError("X has no rows of positive weight, so there is nothing to score.")
    mean, deviation = found[1]
    if is_classifier(model):
        return float(mean[0])
    variance, error = deviation[: len(mean) // 2] ** 2, (mean**2 + deviation**2)[len(mean) // 2 :]
    # As in scikit-learn, a constant response scores 1 if it is met exactly, and else 0.
    unexplained = np.divide(error, variance, out=np.sign(error), where=variance > 0)
    return float(np.mean(1 - unexplained))


def _result_like(method: Callable[..., Array], model: Any) -> Array:
    """A result with no rows, from a made-up row that is already encoded, so nothing is read."""
    trial = copy.copy(model)
    trial._had_offset = False
    if hasattr(model, "tables_"):  # naive Bayes looks its columns up by name
        trial.tables_, trial._kernels = {}, {}
    row = np.zeros((1, model._columns.count))
    trial._read_unchecked = lambda _: row
    return np.asarray(method(trial, row))[:0]
