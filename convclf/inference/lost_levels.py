"""The levels of factors that a fit never saw, because it dropped all their rows as incomplete.

The training frame still has those rows, and nothing marks them if the missing value was in a y that
came apart from it. An average over that frame must leave them out, as the fit did.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..columns import Columns, counted
from ..design.sources import Declared
from ..errors import DroppedRowsWarning, warn_at_caller
from ..inputs import Inputs
from ..observations import Observations


def _unknown(values: pd.Series, levels: Any) -> pd.Series:
    return values[~values.isin(levels)].dropna()


def lost_levels(inputs: Inputs, data: Observations) -> dict[Any, list[Any]]:
    """For each factor, where the rows are at hand to tell."""
    if not data.n_dropped or inputs.whole is not None or not isinstance(inputs.X, pd.DataFrame):
        return {}
    return {
        name: _unknown(inputs.X[name], levels).unique().tolist()
        for name, levels in data.columns.variables.items()
        if levels is not None
    }


def _factors(frame: pd.DataFrame, columns: Columns) -> Iterator[tuple[Any, pd.Series, Any]]:
    """The name, values and levels of each factor, whether a column or a formula's expression."""
    for name, levels in columns.variables.items():
        if levels is not None:
            yield name, frame[name], levels
    for source, levels in columns.encoding.levels.items():
        if levels is not None and source.code is not None and source.declares is None:
            values = source.evaluate(frame)
            yield source.name, values.column if isinstance(values, Declared) else values, levels


def has_lost_level(
    frame: pd.DataFrame, is_used: Array, columns: Columns, lost: Mapping[Any, list[Any]]
) -> Array:
    """A mask over the rows, with a warning. Of a factor not in `lost`, any unknown level counts."""
    is_lost, used, found = np.zeros(len(frame), dtype=bool), np.flatnonzero(is_used), []
    if not set(columns.variables) <= set(frame.columns):  # which reading the rows will report
        return is_lost
    is_known = np.ones(len(used), dtype=bool)
    for name, values, levels in _factors(frame.take(used).reset_index(drop=True), columns):
        values = _unknown(values[is_known], levels)  # an expression inherits its columns' verdict
        is_known[values.index] = False
        if len(values := values[values.isin(lost[name])] if name in lost else values):
            is_lost[used[values.index]] = True
            found.append(f"{counted('level', values.unique().tolist())} of {name!r}")
    if is_lost[used].all():
        raise ValueError(f"The fit had no complete row with {' or '.join(found)}, so none is left.")
    if found:
        warn_at_caller(
            f"Dropped {is_lost.sum():,} of {len(frame):,} rows, because the fit had no complete "
            f"row with {' or '.join(found)}.",
            DroppedRowsWarning,
        )
    return is_lost
