"""Rows that lack a value, and rows that have none at all.

A row that is left out only gets weight zero, so messages keep the user's row numbers. `given` holds
what comes with each row, by the names that `fit` gives them, and is changed in place.
"""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Array, any_of
from ..columns import is_blank
from ..errors import DroppedRowsWarning, warn_at_caller
from ..responses import as_rows, read_weights
from .elsewhere import DeviceMatrix
from .variables import missing_rows


def incomplete_rows(values: Any) -> Array:
    """A mask of the rows that have a missing value."""
    if isinstance(values, DeviceMatrix):
        return values.incomplete_rows()
    if sparse.issparse(values):
        mask = np.zeros(values.shape[0], dtype=bool)
        mask[np.searchsorted(values.indptr, np.flatnonzero(np.isnan(values.data)), "right") - 1] = 1
        return mask
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        absent = np.isnan(values)
        return absent if absent.ndim == 1 else np.asarray(absent.any(axis=1))
    if np.ndim(values) == 1:
        return missing_rows(pd.Series(values, copy=False))
    return reduce(np.logical_or, (missing_rows(c) for _, c in pd.DataFrame(values).items()))


def empty_rows(X: Any, y: Any = None) -> Array | None:
    """A mask of the rows with no value in X or y, as spreadsheets save them; None if there is none.

    Every fit asks, so X is read only where one column, the quickest to search, has a gap.
    """
    if sparse.issparse(X) or (type(y) is np.ndarray and y.dtype.kind in "iub"):
        return None
    is_frame = isinstance(X, pd.DataFrame)
    if isinstance(X, np.ndarray) and not (isinstance(y, np.ndarray) and y.dtype.kind == "f"):
        if not any_of(mask := np.isnan(X[:, 0])):
            return None
    elif y is None:
        mask = _is_empty(X.iloc[:, 0]) if is_frame else incomplete_rows(X)
    if y is not None:
        mask = incomplete_rows(as_rows(y, X.shape[0], "y", matrix=True))
    if not any_of(mask):
        return None
    mask, rows = mask.copy(), np.flatnonzero(mask)
    if is_frame:
        mask[rows] = np.all([_is_empty(column) for _, column in X.take(rows).items()], axis=0)
    else:
        mask[rows] = np.isnan(X[rows]).all(axis=1)
    return mask if any_of(mask) else None


def _is_empty(column: pd.Series) -> Array:
    """As `missing_rows`, for a column that no model need be able to read."""
    absent = column.isna().to_numpy()
    if column.dtype.kind != "O":
        return absent
    return absent | np.fromiter(map(is_blank, column.to_numpy()), bool, len(column))


def leave_out_empty(X: Any, given: dict[str, Any], is_part: bool = False) -> None:
    """Such rows are no data, so they go unreported. X has the columns that no model uses too."""
    if (empty := empty_rows(X, given.get("y"))) is None:
        return
    if empty.all() and not is_part:
        raise ValueError("Every row is empty. Check how the data were read.")
    present = _by_row(given, len(empty))
    masks = {name: incomplete_rows(values) & empty for name, values in present.items()}
    _leave_out(empty, masks, present, given, is_part)


def drop_missing(X: Any, given: dict[str, Any], is_part: bool = False) -> int:
    """Give incomplete rows weight zero, and count those that would otherwise have been used."""
    n_rows = X.shape[0]
    present = _by_row(given, n_rows)
    masks = {name: incomplete_rows(values) for name, values in present.items()}
    if isinstance(X, pd.DataFrame):
        every = [*masks.items(), *((name, missing_rows(column)) for name, column in X.items())]
    else:
        every = [*masks.items(), ("X", incomplete_rows(X))]
    dropped = reduce(np.logical_or, (mask for _, mask in every), np.zeros(n_rows, dtype=bool))
    if not dropped.any():
        return 0
    every.sort(key=lambda item: -np.count_nonzero(item[1]))
    where = ", ".join(f"{mask.sum():,} in {name!r}" for name, mask in every[:6] if mask.any())
    if dropped.all() and not is_part:
        raise ValueError(
            f"Every row has a missing value ({where}), so none is left. Leave out the emptiest "
            "columns, or fill them in."
        )
    weights = _leave_out(dropped, masks, present, given, is_part)
    count = int(np.count_nonzero(dropped & ((weights > 0) | masks.get("sample_weight", False))))
    if count and not is_part:
        message = f"Dropped {count:,} of {n_rows:,} rows for missing values: {where}."
        warn_at_caller(message, DroppedRowsWarning)
    return count


def _by_row(given: dict[str, Any], n_rows: int) -> dict[str, Any]:
    return {
        name: as_rows(values, n_rows, name, matrix=True)
        for name, values in given.items()
        if values is not None
    }


def _leave_out(
    dropped: Array,
    masks: dict[str, Array],
    present: dict[str, Any],
    given: dict[str, Any],
    is_part: bool,
) -> Array:
    """Give the `dropped` rows weight zero, and return the weights that they had."""
    n_rows = len(dropped)
    if dropped.all():
        given.update(sample_weight=np.zeros(n_rows), trials=None)
        return np.ones(n_rows)
    # A row in use stands in for each missing entry, so that later checks need not skip them.
    for name, values in present.items():
        source = np.where(masks[name], np.argmin(dropped), np.arange(n_rows))
        is_series = isinstance(given[name], pd.Series)  # which keeps a nullable type
        given[name] = given[name].take(source) if is_series else values[source]
    weights = read_weights(given["sample_weight"], n_rows, is_part)
    given["sample_weight"] = np.where(dropped, 0.0, weights)
    return weights
