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
from ..errors import DroppedRowsWarning, warn_of_left_out
from ..inputs import Inputs
from ..observations import Observations


def _unknown_values(frame: pd.DataFrame, columns: Columns) -> Iterator[tuple[Any, pd.Series]]:
    """Each factor's name, with its values that are none of its levels, indexed by position."""
    frame = frame.reset_index(drop=True)
    for name, levels in columns.variables.items():
        if levels is not None and name in frame.columns:
            yield name, frame[name][~frame[name].isin(levels)].dropna()
    for source, levels in columns.encoding.levels.items():
        is_computed = source.code is not None and source.declares is None
        if levels is not None and is_computed and set(source.variables) <= set(frame.columns):
            complete = frame[list(source.variables)].dropna()
            values = source.evaluate(complete)
            values = values.column if isinstance(values, Declared) else values
            yield source.name, values.set_axis(complete.index)[lambda v, k=levels: ~v.isin(k)]


def lost_levels(inputs: Inputs, data: Observations) -> dict[Any, list[Any]] | None:
    """By factor. None if they are not known, as for rows that are not in memory."""
    if not data.n_dropped or data.columns.encoding is None:
        return {}
    if inputs.whole is not None:
        return None
    left_out = np.ones(len(inputs.X), dtype=bool)
    left_out[data.row_numbers] = False
    unknown = _unknown_values(inputs.X[left_out], data.columns)
    return {name: values.unique().tolist() for name, values in unknown if len(values)}


def has_lost_level(
    frame: pd.DataFrame, is_used: Array, columns: Columns, lost: Mapping[Any, list[Any]] | None
) -> Array:
    """A mask over the rows, with a warning. If `lost` is None, any unknown level counts."""
    is_lost, used, found = np.zeros(len(frame), dtype=bool), np.flatnonzero(is_used), []
    if lost is not None and not lost:
        return is_lost
    for name, values in _unknown_values(frame.take(used), columns):
        values = values if lost is None else values[values.isin(lost.get(name, []))]
        if len(values):
            is_lost[used[values.index]] = True
            found.append(f"{counted('level', values.unique().tolist())} of {name!r}")
    if is_lost[used].all():
        raise ValueError(f"The fit had no complete row with {' or '.join(found)}, so none is left.")
    if found:
        warn_of_left_out(
            f"Dropped {is_lost.sum():,} of {len(frame):,} rows, because the fit had no complete "
            f"row with {' or '.join(found)}.",
            DroppedRowsWarning,
        )
    return is_lost
