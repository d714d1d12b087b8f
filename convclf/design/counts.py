"""Grouped responses: successes out of trials, and proportions.

Each of the user's rows becomes two entries, one of class 1 and one of class 0, which share its
weight in proportion to their counts. The likelihood is then that of the single trials.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ..arrays import Array
from ..columns import rows_where
from ..responses import read_numbers, read_weights


class Entries(NamedTuple):
    """`rows` says whose each entry is. `counts` has its own outcome's count, then the other's."""

    y: Array
    weights: Array
    offset: Array | None
    rows: Array
    counts: Array


def are_proportions(y: Any, weights: Any = None) -> bool:
    """Whether y lies in [0, 1] and not only at the ends. Bad input is left to its reader."""
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        return False
    values = np.asarray(y)
    if values.dtype.kind == "O" and infer_dtype(values) in ("floating", "mixed-integer-float"):
        values = np.where(pd.isna(values), np.nan, values).astype(float)
    if values.dtype.kind != "f" or values.shape[1:] not in ((), (1,)):
        return False
    values = values.ravel()
    if weights is not None and np.size(weights) == len(values):
        values = values[np.ravel(weights) != 0]
    if values.itemsize == 8:  # sum y^2 < sum y for proportions, which is quick to refute for labels
        square = np.vdot(values, values)
        if not (square < len(values) and square < values.sum()):
            return False
    return bool(((values > 0) & (values < 1)).any() and values.min() >= 0 and values.max() <= 1)


def split_rows(
    y: Any, trials: Any, weights: Any, offset: Any, n_rows: int, is_proportion: bool, is_part: bool
) -> Entries:
    """With no `trials`, each proportion is of one trial."""
    trials = np.ones(n_rows) if trials is None else read_numbers(trials, n_rows, "trials")
    y, weights = read_numbers(y, n_rows, "y"), read_weights(weights, n_rows, is_part)
    if is_proportion:
        counts = np.column_stack([y * trials, (1 - y) * trials])
        is_fractional = np.abs(trials - np.round(trials)) > 1e-6
    else:
        exact = np.column_stack([y, trials - y])
        counts = np.round(exact)
        is_fractional = ((np.abs(exact - counts) > 1e-6) | (exact < 0)).any(axis=1)
    if (faults := (is_fractional | (counts < 0).any(axis=1)) & (weights > 0)).any():
        first = np.argmax(faults)
        raise ValueError(
            "With trials, y counts successes, as a whole number from 0 to trials, or else is a "
            "proportion from 0 to 1 in every row. Trials are whole numbers. That fails in "
            f"{rows_where(faults)}, such as {y[first]:g} of {trials[first]:g}. Mend those rows."
        )
    rows = np.arange(n_rows).repeat(2)
    if offset is not None:
        offset = read_numbers(offset, n_rows, "offset", matrix=True)[rows]
    both = np.column_stack([counts.ravel(), counts[:, ::-1].ravel()])
    return Entries(np.tile([1, 0], n_rows), both[:, 0] * weights[rows], offset, rows, both)
