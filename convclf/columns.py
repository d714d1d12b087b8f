"""The user's columns: how to name them in messages, and how to read values given per column."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from .arrays import Array


def listing(items: Iterable[Any], most: int = 6) -> str:
    """The first few items, quoted if they are text, and a count of the rest."""
    everything = list(items)
    shown = (item.item() if isinstance(item, np.generic) else item for item in everything)
    text = ", ".join(map(repr, islice(shown, most)))
    return text if len(everything) <= most else f"{text} and {len(everything) - most:,} more"


def counted(noun: str, items: Iterable[Any]) -> str:
    """Such as "row 3" or "rows 3, 4"."""
    everything = list(items)
    return f"{noun}{'' if len(everything) == 1 else 's'} {listing(everything)}"


@dataclass(frozen=True)
class Columns:
    count: int
    names: tuple[Any, ...] | None = None

    def labels(self, positions: Iterable[int]) -> tuple[Any, ...]:
        """Names where X has them, and positions otherwise."""
        return tuple(int(j) if self.names is None else self.names[j] for j in positions)

    def describe(self, positions: Iterable[int]) -> str:
        return counted("column", self.labels(positions))

    def position(self, key: Any) -> int:
        if self.names is not None and key in self.names:
            return self.names.index(key)
        if isinstance(key, int | np.integer) and 0 <= key < self.count:
            return int(key)
        known = listing(self.labels(range(self.count)))
        remedy = " Pass a DataFrame to use names." if self.names is None else ""
        raise ValueError(f"X has no column {key!r}. Its columns are {known}.{remedy}")

    def spread(self, given: Any, default: float, what: str) -> Array:
        """One number a column, from None, a number, a sequence, or a dict or Series by name."""
        values = np.full(self.count, default)
        by_name = isinstance(given, pd.Series) and not isinstance(given.index, pd.RangeIndex)
        if by_name or isinstance(given, Mapping):
            for key, value in given.items():
                values[self.position(key)] = default if value is None else value
        elif given is not None and np.ndim(given) == 0:
            values[:] = given
        elif given is not None:
            if np.shape(given) != (self.count,):
                raise ValueError(
                    f"{what} has shape {np.shape(given)}, but X has {self.count} columns. "
                    "Give one value a column, or a dict by column name."
                )
            values[:] = [default if value is None else value for value in given]
        if given is not None and np.isnan(values).any():
            where = self.describe(np.flatnonzero(np.isnan(values)))
            raise ValueError(f"{what} is NaN for {where}. Give a number.")
        return values
