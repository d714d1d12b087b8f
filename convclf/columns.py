"""The user's columns: how to name them in messages, and how to read values given per column."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .arrays import Array
from .namespaces import is_dask


def _sized(items: Iterable[Any]) -> Any:
    """Row numbers can be many, or lazy, so an array is not copied."""
    return items if isinstance(items, np.ndarray) or is_dask(items) else list(items)


def listing(items: Iterable[Any], most: int = 6) -> str:
    """The first few items, quoted if they are text, and a count of the rest."""
    everything = _sized(items)
    first = everything[:most]
    first = first.compute() if is_dask(first) else first
    text = ", ".join(repr(item.item() if isinstance(item, np.generic) else item) for item in first)
    return text if len(everything) <= most else f"{text} and {len(everything) - most:,} more"


def counted(noun: str, items: Iterable[Any]) -> str:
    """Such as "row 3" or "rows 3, 4"."""
    everything = _sized(items)
    ending = "" if len(everything) == 1 else "es" if noun.endswith("s") else "s"
    return f"{noun}{ending} {listing(everything)}"


def rows_where(mask: Array, row_numbers: Array | None = None) -> str:
    """Such as "rows 3, 4", in the user's numbering."""
    rows = np.flatnonzero(mask)
    return counted("row", rows if row_numbers is None else np.unique(row_numbers[rows]))


def is_blank(level: Any) -> bool:
    return isinstance(level, str) and not level.strip()


def _spelling(text: str) -> str:
    """Without case, spaces, a final full stop or what cannot be seen."""
    key = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    return "".join(filter(str.isprintable, key)).removesuffix(".")


def spelt_alike(name: Any, known: Iterable[Any]) -> list[Any]:
    """The known names that differ from `name` only by case or spaces. Underscores and dots count
    as spaces, since readers of files put them in their place."""

    def letters(each: Any) -> str:
        return _spelling(str(each)).replace("_", "").replace(".", "")

    wanted = letters(name)
    return [each for each in dict.fromkeys(known) if letters(each) == wanted and each != name]


def suggestion(name: Any, known: Iterable[Any]) -> str:
    """A sentence for a name that the user mistyped, or else nothing."""
    alike = spelt_alike(name, known)
    return f" Did you mean {listing(alike)}?" if alike else ""


def renaming(needed: list[Any], present: Iterable[Any]) -> str:
    """A sentence for columns that new rows spell otherwise than the fit did, or else nothing."""
    pairs = [f"{own!r} to {name!r}" for name in needed[:6] for own in spelt_alike(name, present)]
    return f" Rename {', '.join(pairs)}." if pairs else ""


def check_spellings(what: str, levels: list[Any], codes: Array, rows: Array | None = None) -> None:
    """Refuse levels that differ only by case, spaces, a final full stop or what cannot be seen."""
    first_spelling: dict[str, int] = {}
    for code, level in enumerate(levels):
        if not isinstance(level, str):
            continue
        key = _spelling(level)
        other = first_spelling.setdefault(key, code)
        if other == code or not (codes == code).any():
            continue
        if not (codes == other).any():
            first_spelling[key] = code
            continue
        raise ValueError(
            f"{what} has levels that differ only by case or spaces: {levels[other]!r} "
            f"({rows_where(codes == other, rows)}) and {level!r} ({rows_where(codes == code, rows)}"
            "). Unify them, as with .str.strip().str.lower(); if they are distinct, list them in "
            "pandas.Categorical(values, categories, ordered=True)."
        )


def is_by_name(given: Any) -> bool:
    """Whether it is a dict, or a Series whose index says more than the order of its values."""
    if isinstance(given, pd.Series):
        return not isinstance(given.index, pd.RangeIndex)
    return isinstance(given, Mapping)


@dataclass(frozen=True)
class Columns:
    """The encoded columns. `encoding` makes them from a frame, unless they are its own."""

    count: int
    names: tuple[Any, ...] | None = None
    known_terms: tuple[Any, ...] | None = field(default=None, repr=False)
    known_variables: dict[Any, Any] | None = field(default=None, repr=False, compare=False)
    encoding: Any = field(default=None, repr=False, compare=False)

    @cached_property
    def terms(self) -> tuple[Any, ...]:
        """The label of the term that each column comes from. A factor's dummies share one."""
        return self.known_terms or self.labels(range(self.count))

    @cached_property
    def variables(self) -> dict[Any, tuple[Any, ...] | None]:
        """The levels of each variable that the user gives, or None for numbers."""
        return self.known_variables or dict.fromkeys(self.labels(range(self.count)))

    @cached_property
    def members(self) -> dict[Any, list[int]]:
        """The positions of each term's columns."""
        members: dict[Any, list[int]] = {}
        for position, term in enumerate(self.terms):
            members.setdefault(term, []).append(position)
        return members

    @property
    def allow_intercept(self) -> bool:
        """False if a formula removed it."""
        return self.encoding is None or self.encoding.intercept

    def labels(self, positions: Iterable[int]) -> tuple[Any, ...]:
        """Names where X has them, and positions otherwise."""
        return tuple(int(j) if self.names is None else self.names[j] for j in positions)

    @property
    def titles(self) -> list[Any]:
        """What tables call the columns: their names, or else x0, x1 and so on."""
        return list(self.names or (f"x{j}" for j in range(self.count)))

    def describe(self, positions: Iterable[int]) -> str:
        return counted("column", self.labels(positions))

    def position(self, key: Any) -> int:
        if self.names is not None and key in self.names:
            return self.names.index(key)
        if isinstance(key, int | np.integer) and 0 <= key < self.count:
            return int(key)
        known = listing(self.labels(range(self.count)))
        remedy = " Pass a DataFrame to use names."
        if self.names is not None:
            remedy = suggestion(key, (*self.names, *self.terms))
        raise ValueError(f"X has no column {key!r}. Its columns are {known}.{remedy}")

    def positions(self, key: Any) -> list[int]:
        """The columns of a term, such as a factor, or else the one column that `key` names."""
        is_term = self.known_terms is not None and key in self.members
        return self.members[key] if is_term else [self.position(key)]

    def for_each_column(self, given: Any) -> Any:
        """A sequence with an entry for each term, repeated for each column; any other unchanged."""
        if self.known_terms is None or not len(given) == len(self.members) < self.count:
            return given
        by_term = dict(zip(self.members, given, strict=True))
        return [by_term[term] for term in self.terms]

    def spread(self, given: Any, default: float, what: str) -> Array:
        """One number a column, from None, a number, a sequence, or a dict or Series by name."""
        values = np.full(self.count, default)
        if is_by_name(given):
            # A single dummy's entry overrides its factor's, whichever comes first.
            for key, value in sorted(given.items(), key=lambda item: -len(self.positions(item[0]))):
                values[self.positions(key)] = default if value is None else value
        elif given is not None and np.ndim(given) == 0:
            values[:] = given
        elif given is not None:
            given = self.for_each_column(given)
            if np.shape(given) != (self.count,):
                raise ValueError(
                    f"{what} has shape {np.shape(given)}, but X has {self.count} columns. "
                    "Give one value a column, or a dict by the name of a column or factor."
                )
            values[:] = [default if value is None else value for value in given]
        if given is not None and np.isnan(values).any():
            where = self.describe(np.flatnonzero(np.isnan(values)))
            raise ValueError(f"{what} is NaN for {where}. Give a number.")
        return values
