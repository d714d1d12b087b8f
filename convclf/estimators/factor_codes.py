"""Reading a DataFrame with one column for each variable: a factor becomes its codes, not dummies.

This suits a model that only counts levels, whose cost then does not grow with their number.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..columns import Columns
from ..design.reading import numeric_values
from ..design.variables import as_numbers, learn, recode
from ..inputs import Inputs


@dataclass(frozen=True, eq=False)
class CodeEncoding:
    """Stands in for an `Encoding`, so that new rows are read as the training rows were."""

    variables: dict[Any, tuple[Any, ...] | None]

    def evaluate(self, frame: pd.DataFrame, names: Iterable[Any]) -> list[Array]:
        return [
            as_numbers(frame[name], None)
            if (levels := self.variables[name]) is None
            else recode(frame[name], levels)
            for name in names
        ]

    def assemble(self, parts: list[Array], n_rows: int) -> Array:
        return np.stack(parts).T


def with_factor_codes(inputs: Inputs) -> Inputs:
    """`inputs` with X as a matrix, and columns whose `variables` give the meaning of each code."""
    frame = inputs.X
    if not isinstance(frame, pd.DataFrame) or numeric_values(frame) is not None:
        return inputs
    weights = inputs.scaled_weights()[0]
    rows = None if weights.all() else np.flatnonzero(weights)
    used, count = frame if rows is None else frame.take(rows), weights.sum()
    read = {name: learn(column, count, rows) for name, column in used.items()}
    values = np.stack([variable.values for variable in read.values()]).T
    if rows is not None:  # rows of weight zero keep their places, for the sake of row numbers
        values = values[np.searchsorted(rows, np.arange(len(frame))).clip(max=len(rows) - 1)]
    variables = {name: variable.levels for name, variable in read.items()}
    columns = Columns(len(read), tuple(read), None, variables, CodeEncoding(variables))
    return replace(inputs, X=values, columns=columns)
