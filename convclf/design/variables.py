"""One input variable: numbers, a boolean or a factor, and the ways in which files spoil each.

A factor is hashed once, and every check then looks at its distinct values only. `rows` always gives
the user's row numbers for messages, or is None where they are the positions.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..columns import check_spellings, is_blank, listing, rows_where
from .vetted import is_vetted

BOOLEAN = (False, True)
MOST_LEVELS = 1000  # for a factor that was not declared as one
NUMBER = re.compile(
    r"[-+\u2212(<>~=\s'\"]*(?:[A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF)?[-+\u2212\s]*[.,]?\d[\d\s.,'\u2019_]*"
    r"(?:[eE][-+]?\d+)?\s*(?:[%‰$€£¥₹]|USD|EUR|GBP|CHF)?[-)\s'\"]*"
)
# A few values such as "10 mg" are doses, which make a factor; many are measurements.
MEASURE = re.compile(rf"(?:{NUMBER.pattern})(?:[^\W\d]|[°/]){{0,8}}\s*")
FEWEST_MEASURES = 13
DATE = re.compile(
    r"\s*(?:\d{1,4}[-/. ]+(?:\d{1,2}|[^\W\d]{3,9})[-/., ]+\d{2,4}|[^\W\d]{3,9}\.? \d{1,2},? \d{4})"
    r"(?:[T ]+\d\d?:\d\d.*)?\s*"
)


class Variable(NamedTuple):
    """Numbers, or else codes into `levels`."""

    values: Array
    levels: tuple[Any, ...] | None = None


def is_number_type(dtype: Any) -> bool:
    return dtype.kind in "fiub"


def content_of(column: pd.Series) -> str:
    """What the column holds: "numbers", "boolean", "time" or "levels"."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "levels"
    if column.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported. Split column {column.name!r} into two real columns."
        )
    if column.dtype.kind in "fiubmM":
        return {"b": "boolean", "m": "time", "M": "time"}.get(column.dtype.kind, "numbers")
    inferred = pd.api.types.infer_dtype(column, skipna=True)
    if inferred in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        return "numbers"
    if inferred.startswith(("date", "time", "period")):
        return "time"
    return "boolean" if inferred == "boolean" else "levels"


def is_unnamed(name: Any) -> bool:
    """Whether a reader made this name up, for row labels or a column with no header."""
    return isinstance(name, str) and (
        name.startswith(("Unnamed: ", "__index_level_", "_duplicated_"))
        or name in ("", "rownames", "row.names")
    )


def missing_rows(column: pd.Series) -> Array:
    """A mask of the cells that are NaN, None, NA or blank text."""
    if content_of(column) != "levels":
        return column.isna().to_numpy()
    return _factorize(column)[0] < 0


def _factorize(column: pd.Series) -> tuple[Array, list[Any]]:
    """Codes, which are negative where a value is missing, and the values that they index."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, values = column.array.codes, column.dtype.categories.tolist()
    else:
        try:
            codes, distinct = column.factorize()
        except TypeError as error:
            raise TypeError(
                f"Column {column.name!r} holds containers ({error}). Put one value in each cell."
            ) from None
        values = distinct.tolist()
    if blanks := [code for code, value in enumerate(values) if is_blank(value)]:
        codes = np.where(np.isin(codes, blanks), -1, codes)
    return codes, values


def refuse_missing(name: Any, mask: Array, rows: Array | None) -> None:
    if mask.any():
        raise ValueError(
            f"X has a missing value (NaN or blank) in column {name!r}, {rows_where(mask, rows)}. "
            'Fill the values in or drop those rows, which missing="drop" does when fitting.'
        )


def _examples(codes: Array, values: list[Any], chosen: list[int], rows: Array | None) -> str:
    return f"{listing((values[k] for k in chosen), 3)} ({rows_where(np.isin(codes, chosen), rows)})"


def as_numbers(column: pd.Series, rows: Array | None) -> Array:
    """The column as an array, in which a missing value is NaN."""
    if isinstance(column.dtype, np.dtype) and is_number_type(column.dtype):
        return column.to_numpy()
    content = content_of(column)
    if content == "time":
        raise ValueError(
            f"Column {column.name!r} of X holds dates or times. Convert it to numbers, such as "
            '(column - column.min()).dt.days, or to a factor with astype("category").'
        )
    if content == "levels":
        codes, values = _factorize(column)
        if text := [k for k, value in enumerate(values) if not pd.api.types.is_number(value)]:
            raise ValueError(
                f"Column {column.name!r} of X should hold numbers, but has text such as "
                f"{_examples(codes, values, text, rows)}. Convert it with pandas.to_numeric."
            )
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def learn(column: pd.Series, count: float, rows: Array | None, declared: bool = False) -> Variable:
    """Read a training column. `count` is the total weight; `declared` makes it a factor."""
    content = "levels" if declared else content_of(column)
    if content != "levels":
        numbers = as_numbers(column, rows)
        return Variable(numbers, BOOLEAN if content == "boolean" else None)
    name, is_categorical = column.name, isinstance(column.dtype, pd.CategoricalDtype)
    codes, values = _factorize(column)
    if codes.min() < 0:
        refuse_missing(name, codes < 0, rows)
    sizes = np.bincount(codes, minlength=len(values))
    present = np.flatnonzero(sizes).tolist()
    if not is_vetted():
        if not (declared or is_categorical):
            _check_text(name, codes, values, sizes, rows)
        _check_identifier(name, codes, values, present, count, declared or is_categorical, rows)
    if not (is_categorical and column.dtype.ordered):
        check_spellings(f"Column {name!r}", values, codes, rows)
    if not is_categorical:
        try:
            present.sort(key=values.__getitem__)
        except TypeError:
            kinds = {type(values[k]): k for k in reversed(present)}
            raise ValueError(
                f"Column {name!r} mixes values of different types, such as "
                f"{_examples(codes, values, list(kinds.values()), rows)}. Convert them to one."
            ) from None
    ranks = np.zeros(len(values), dtype=np.int32)
    ranks[present] = np.arange(len(present))
    return Variable(ranks.take(codes), tuple(values[k] for k in present))


def _check_text(name: Any, codes: Array, values: list[Any], sizes: Array, rows: Any) -> None:
    """Refuse numbers and dates that were read as text, which would make a level of each value."""
    sample = np.flatnonzero(sizes)[: 5 * MOST_LEVELS].tolist()

    def matching(pattern: re.Pattern[str]) -> list[int]:
        found = [k for k in sample if pattern.fullmatch(str(values[k]))]
        is_most = 2 * len(found) > len(sample) or 2 * sizes[found].sum() > sizes[sample].sum()
        return found if is_most else []

    declare = 'If it is a factor, say so with astype("category").'
    if dates := matching(DATE):
        raise ValueError(
            f"Column {name!r} holds dates stored as text, such as "
            f"{_examples(codes, values, dates, rows)}. Read them with pandas.to_datetime and "
            f"convert them to numbers. {declare}"
        )
    if numbers := matching(NUMBER if len(sample) < FEWEST_MEASURES else MEASURE):
        parsed = pd.to_numeric(pd.Series([str(values[k]) for k in sample]), errors="coerce")
        # The values that stopped the column from being read as numbers are the ones to show.
        culprits = sorted(set(sample) - set(numbers)) or np.array(sample)[parsed.isna()].tolist()
        raise ValueError(
            f"Column {name!r} holds numbers stored as text; see "
            f"{_examples(codes, values, culprits or numbers, rows)}. Convert it with "
            "pandas.to_numeric, or read the file with decimal=, thousands= or na_values=. "
            f"{declare}"
        )


def _check_identifier(
    name: Any,
    codes: Array,
    values: list[Any],
    present: list[int],
    count: float,
    declared: bool,
    rows: Array | None,
) -> None:
    many, mostly_unique = len(present) > MOST_LEVELS, 2 * len(present) > max(count, len(codes))
    if (many and mostly_unique) if declared else (many or (mostly_unique and len(present) > 20)):
        other = "merge rare levels" if declared else 'declare a true factor with astype("category")'
        raise ValueError(
            f"Column {name!r} looks like an identifier: its {len(present):,} distinct values in "
            f"{len(codes):,} rows, such as {_examples(codes, values, present[:3], rows)}, would "
            f"each become a dummy. Drop it or make it the index, or {other}."
        )


def recode(column: pd.Series, levels: tuple[Any, ...], rows: Array | None = None) -> Array:
    """The position of each value among known `levels`."""
    codes, values = _factorize(column)
    refuse_missing(column.name, codes < 0, rows)
    known = {level: position for position, level in enumerate(levels)}
    positions = np.array([known.get(value, -1) for value in values], dtype=np.int32).take(codes)
    if positions.min() < 0:
        unseen = pd.unique(codes[positions < 0]).tolist()
        raise ValueError(
            f"Column {column.name!r} has the unseen level {_examples(codes, values, unseen, rows)}"
            f". The model knows {listing(levels)}. Recode or drop those rows, or fit with them."
        )
    return positions
