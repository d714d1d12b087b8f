"""What the user passed to `fit`, sorted into X, y, weights and offsets, before X is encoded.

This resolves a formula's response, arguments that name a column, missing values and grouped counts.
An estimator can then look at the real labels to choose its loss. A row that is dropped only gets
weight zero, so messages keep the user's row numbers.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from .arrays import Array
from .columns import Columns, listing, rows_where
from .design.formulas import Declared, Formula, Source
from .design.reading import check_frame, read_matrix
from .design.variables import missing_rows
from .responses import as_rows, check_index, read_numbers, read_weights


@dataclass(frozen=True, eq=False)
class Inputs:
    """`y`, `weights` and `offset` have an entry for each of `rows` of X, or else for each row."""

    X: Any
    y: Any
    weights: Any = None
    offset: Any = None
    rows: Array | None = None
    n_dropped: int = 0
    frame: pd.DataFrame | None = None  # with the columns that are not predictors too
    formula: Formula | None = None
    offsets: tuple[Source, ...] = ()  # where new rows have their offset
    columns: Columns | None = None

    @classmethod
    def gather(
        cls,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        trials: Any = None,
        cluster: Any = None,
        formula: Any = None,
        missing: str = "raise",
    ) -> Self:
        """`cluster` is only kept out of the predictors, and searched for missing values."""
        if isinstance(X, cls):
            return X
        if missing not in ("raise", "drop"):
            raise ValueError(f"missing must be 'raise' or 'drop', but it is {missing!r}.")
        given = {"y": y, "sample_weight": sample_weight, "offset": offset}
        given |= {"trials": trials, "cluster": cluster}
        frame = X.to_frame() if isinstance(X, pd.Series) else X
        frame = frame if isinstance(frame, pd.DataFrame) else None
        named = [value for value in given.values() if isinstance(value, str)]
        given = {name: per_row(value, frame, name) for name, value in given.items()}
        offsets = (Source(offset),) if isinstance(offset, str) else ()
        columns = None
        if frame is None:
            if formula is not None:
                raise TypeError("A formula refers to columns by name, so X must be a DataFrame.")
            X, columns = read_matrix(X)
        elif formula is None:
            X = frame.drop(columns=named) if named else frame
            check_frame(X)
        else:
            check_frame(frame)
            formula = Formula.parse(formula, frame.columns, named)
            X = frame[formula.variables]
            offsets += _apply_formula(formula, frame, given)
        n_dropped = _drop_missing(X, given) if missing == "drop" else 0
        rows = None if given["trials"] is None else _split_counts(given, X.shape[0])
        y, weights, offset = given["y"], given["sample_weight"], given["offset"]
        return cls(X, y, weights, offset, rows, n_dropped, frame, formula, offsets, columns)


def per_row(value: Any, frame: pd.DataFrame | None, name: str) -> Any:
    """The column that `value` names, or else `value` once its index is known to match X's."""
    if not isinstance(value, str):
        if frame is not None:
            check_index(value, frame.index, name)
        return value
    if frame is None:
        raise ValueError(f"{name}={value!r} names a column, so X must be a DataFrame.")
    if value not in frame.columns:
        raise ValueError(
            f"{name}={value!r} is not a column of X. Its columns are {listing(frame.columns, 20)}."
        )
    return frame[value]


def offset_from(sources: tuple[Source, ...], frame: pd.DataFrame) -> Array:
    parts = (source.evaluate(frame) for source in sources)
    return reduce(np.add, (pd.Series(part).to_numpy(float, na_value=np.nan) for part in parts))


def _apply_formula(formula: Formula, frame: pd.DataFrame, given: dict[str, Any]) -> Any:
    """Put the formula's response, counts and offsets in `given`, and return the offsets' sources."""
    if formula.offsets:
        if given["offset"] is not None:
            raise ValueError("The formula has an offset(), and offset= is given too. Choose one.")
        given["offset"] = offset_from(formula.offsets, frame)
    if (response := formula.response) is None:
        return formula.offsets
    values = response.evaluate(frame)
    values = values.column if isinstance(values, Declared) else values
    if isinstance(values, pd.DataFrame):
        if values.shape[1] != 2 or given["trials"] is not None:
            raise ValueError(
                "Give counts either as cbind(successes, failures) in the formula, or with trials=."
            )
        counts = values.to_numpy(float, na_value=np.nan)
        values, given["trials"] = counts[:, 0], counts.sum(axis=1)
    # Tools such as cross_val_score pass y beside a frame that has it too.
    elif given["y"] is not None and not _same(as_rows(given["y"], len(frame), "y"), values):
        raise ValueError(
            f"y differs from the formula's response, {response.label}. Pass the frame alone, or "
            "leave the formula's left side empty."
        )
    given["y"] = values
    return formula.offsets


def _same(first: Any, second: Any) -> bool:
    first, second = np.asarray(first), np.asarray(second)
    known = ~pd.isna(first)
    return bool((known == ~pd.isna(second)).all() and (first[known] == second[known]).all())


def _incomplete(values: Any) -> Array:
    """A mask of the rows that have a missing value."""
    if sparse.issparse(values):
        mask = np.zeros(values.shape[0], dtype=bool)
        mask[np.searchsorted(values.indptr, np.flatnonzero(np.isnan(values.data)), "right") - 1] = 1
        return mask
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        return np.isnan(values).reshape(len(values), -1).any(axis=1)
    return reduce(np.logical_or, (missing_rows(c) for _, c in pd.DataFrame(values).items()))


def _drop_missing(X: Any, given: dict[str, Any]) -> int:
    """Give incomplete rows weight zero, and count those that would otherwise have been used."""
    n_rows = X.shape[0]
    present = {
        name: as_rows(values, n_rows, name, matrix=True)
        for name, values in given.items()
        if values is not None
    }
    masks = {name: _incomplete(values) for name, values in present.items()}
    dropped = reduce(np.logical_or, masks.values(), _incomplete(X))
    if not dropped.any():
        return 0
    if dropped.all():
        shares = pd.Series({name: mask.mean() for name, mask in masks.items()}, dtype=float)
        if isinstance(X, pd.DataFrame):
            shares = pd.concat([shares, X.apply(missing_rows).mean()])
        raise ValueError(
            f"Every row has a missing value, so none is left. The emptiest column is "
            f"{shares.idxmax()!r}: leave it out, or fill it in."
        )
    # A complete row stands in for each missing entry, so that later checks need not skip them.
    for name, values in present.items():
        given[name] = values[np.where(masks[name], np.argmin(dropped), np.arange(n_rows))]
    weights = read_weights(given["sample_weight"], n_rows)
    given["sample_weight"] = np.where(dropped, 0.0, weights)
    unweighted = masks.get("sample_weight", False)
    return int(np.count_nonzero(dropped & (unweighted | (weights > 0))))


def _split_counts(given: dict[str, Any], n_rows: int) -> Array:
    """Make each row a row of 1s and a row of 0s, weighted by their counts."""
    trials = given["trials"]
    trials = read_numbers(
        np.full(n_rows, trials) if np.ndim(trials) == 0 else trials, n_rows, "trials"
    )
    successes = read_numbers(given["y"], n_rows, "y")
    weights = read_weights(given["sample_weight"], n_rows)
    counts = np.column_stack([successes, trials - successes])
    whole = np.round(counts)
    faults = ((counts < 0) | (np.abs(counts - whole) > 1e-6)).any(axis=1) & (weights > 0)
    if faults.any():
        first = np.argmax(faults)
        raise ValueError(
            f"With trials, y counts successes: a whole number from 0 to trials. It is not in "
            f"{rows_where(faults)}, such as {successes[first]:g} of {trials[first]:g}. Multiply a "
            "proportion by its trials."
        )
    rows = np.arange(n_rows).repeat(2)
    given["y"], given["sample_weight"] = np.tile([1, 0], n_rows), (whole * weights[:, None]).ravel()
    if given["offset"] is not None:
        given["offset"] = read_numbers(given["offset"], n_rows, "offset", matrix=True)[rows]
    return rows
