"""From the variables of a DataFrame to columns of numbers, in the same way for every later row.

A model is a list of terms, each the product of some sources: a column, or a formula's expression.
A frame with no formula is the model in which each column is a term, so both take one route.
An `Encoding` keeps levels and the state of transforms, and never rows.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array, Matrix
from ..columns import Columns, counted, renaming, rows_where
from .formulas import Formula
from .products import Part, Term, dense_matrix, sparse_matrix
from .reading import check_frame, numeric_values, read_matrix
from .sources import Declared, Source
from .variables import (
    BOOLEAN,
    as_numbers,
    content_of,
    is_number_type,
    learn,
    missing_rows,
    recode,
    refuse_missing,
)
from .vetted import KnownLevels, levels_of_whole

Levels = tuple[Any, ...] | None

MOST_COLUMNS = 1_000_000
MOST_DENSE_ENTRIES = 2**30
# A large matrix is kept sparse if it has this many columns for each entry that a row can fill.
SPARSE_RATIO = 3
FEWEST_SPARSE_ENTRIES = 2_000_000


@dataclass(frozen=True)
class Coding:
    """What decides which levels of a factor get a column.

    `shrinks` says whether the term with a given label is penalised. `sparse` allows a CSR result.
    """

    all_levels: bool = False
    intercept: bool = True
    shrinks: Callable[[Any], bool] | None = None
    sparse: bool = False


@dataclass(frozen=True, eq=False)
class Encoding:
    terms: tuple[Term, ...]
    levels: dict[Source, Levels]
    variables: dict[Any, Levels]
    intercept: bool
    may_be_sparse: bool

    def evaluate(self, frame: pd.DataFrame, names: Iterable[Any]) -> dict[Source, Array]:
        """The numbers or codes of each source that uses any of these variables."""
        chosen = set(names)
        sources = {
            source: levels
            for source, levels in self.levels.items()
            if chosen.intersection(source.variables) or not source.variables
        }
        for name in _operands(sources):
            if (known := self.variables[name]) is not None:
                recode(frame[name], known)
            elif content_of(frame[name]) == "time":
                refuse_missing(name, missing_rows(frame[name]), None)
            else:
                refuse_missing(name, np.isnan(as_numbers(frame[name], None)), None)
        data = {}
        for source, levels in sources.items():
            values = source.evaluate(frame)
            values = values.column if isinstance(values, Declared) else values
            if isinstance(values, pd.DataFrame):
                data[source] = values.to_numpy(np.float64)
            elif levels is None:
                data[source] = as_numbers(values, None)
            else:
                data[source] = recode(values, levels)
        return data

    def assemble(self, data: Mapping[Source, Array], n_rows: int) -> Matrix:
        width, filled = sum(t.width for t in self.terms), sum(t.filled for t in self.terms)
        pays = n_rows * width >= FEWEST_SPARSE_ENTRIES and width >= SPARSE_RATIO * filled
        if self.may_be_sparse and pays:
            return sparse_matrix(self.terms, data, n_rows)
        if width > filled and n_rows * width > MOST_DENSE_ENTRIES:
            raise _too_wide(self.terms, f"{n_rows * width / 2**27:,.0f} GiB of dense columns")
        return dense_matrix(self.terms, data, n_rows)


def _too_wide(terms: tuple[Term, ...], size: str) -> ValueError:
    widest = max(terms, key=lambda term: term.width)
    return ValueError(
        f"Encoding X would make {size}, with {widest.width:,} columns for {widest.label!r}. "
        "Merge its rare levels, or leave it out."
    )


def check_columns(frame: pd.DataFrame, names: Iterable[Any]) -> None:
    """New rows must have these columns of the fit."""
    if absent := [name for name in names if name not in frame.columns]:
        raise ValueError(
            f"X lacks the {counted('column', absent)} that the fit used."
            + renaming(absent, frame.columns)
        )


def encode_frame(frame: pd.DataFrame, columns: Columns) -> Matrix:
    """New rows as the `columns` of a fit. Variables are found by name, and others are ignored."""
    if tuple(frame.columns.tolist()) != (names := tuple(columns.variables)):
        check_columns(frame, names)
        frame = frame.loc[:, list(names)]
    if columns.encoding is None:
        return read_matrix(frame)[0]
    check_frame(frame, needs_columns=False)
    return columns.encoding.assemble(columns.encoding.evaluate(frame, names), len(frame))


def read_design(
    frame: pd.DataFrame, formula: Formula | None, coding: Coding, weights: Array, rows: Array | None
) -> tuple[Matrix, Columns]:
    """The values and columns of training rows. `rows` are their numbers for messages."""
    if formula is None:
        if (values := numeric_values(frame)) is not None:
            types = zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
            kinds = {name: BOOLEAN if dtype.kind == "b" else None for name, dtype in types}
            return values, Columns(len(kinds), tuple(kinds), known_variables=kinds)
        formula = Formula.of_columns(frame.columns)
    read, variables = _read_sources(frame, formula, weights, rows)
    if whole := {source.label: own for source, own in (levels_of_whole.get() or {}).items()}:
        read = {source: each.among(whole.get(source.label)) for source, each in read.items()}
    terms = _code_terms(
        formula, read, replace(coding, intercept=coding.intercept and formula.intercept)
    )
    if (width := sum(term.width for term in terms)) > MOST_COLUMNS:
        raise _too_wide(terms, f"{width:,} columns")
    names = pd.Index([name for term in terms for name in term.names], object, tupleize_cols=False)
    if names.has_duplicates:
        repeated = counted("name", names[names.duplicated()])
        raise ValueError(f"Encoding X makes the column {repeated} twice. Rename a column.")
    levels = {source: each.levels for source, each in read.items()}
    encoding = Encoding(terms, levels, variables, formula.intercept, coding.sparse)
    labels = tuple(term.label for term in terms for _ in range(term.width))
    values = encoding.assemble({source: each.values for source, each in read.items()}, len(frame))
    return values, Columns(width, tuple(names), labels, variables, encoding)


def factor_levels(
    frame: pd.DataFrame, formula: Formula | None, weights: Array, rows: Array
) -> KnownLevels:
    """Those of each factor among these training `rows`, which are vetted as a fit would."""
    if formula is None and all(map(is_number_type, set(frame.dtypes))):
        return {}
    formula = formula or Formula.of_columns(frame.columns)
    read = _read_sources(frame.take(rows), formula, weights, rows)[0]
    return {source: each.levels for source, each in read.items() if each.levels}


def _read_sources(
    frame: pd.DataFrame, formula: Formula, weights: Array, rows: Array | None
) -> tuple[dict[Source, "_Reading"], dict[Any, Levels]]:
    """What each source gives on training rows, and the levels of each variable."""
    sources = dict.fromkeys(source for term in formula.terms for source in term)
    count = weights.sum()
    # Operands are vetted first, since their faults would otherwise surface as an expression's.
    declared = {source.declares for source in sources}
    found = {
        name: _learn_operand(frame[name], count, rows, name in declared)
        for name in _operands(sources)
    }
    read = {source: _learn(source.learn(frame, weights), count, rows) for source in sources}
    for source, each in read.items():
        if source.code is not None and (undefined := np.isnan(each.values)).any():
            where = rows_where(undefined.reshape(len(frame), -1).sum(axis=1), rows)
            raise ValueError(
                f"The formula's {source.label} is undefined (NaN) in {where}, though no value is "
                "missing there. Change the expression, or leave those rows out."
            )
        if source.declares is not None:
            found[source.declares] = each.levels
        elif source.code is None:
            found.setdefault(source.label, BOOLEAN if each.is_boolean else each.levels)
    return read, {name: found[name] for name in formula.variables}


def _operands(sources: Mapping[Source, Any]) -> list[Any]:
    """The columns that expressions compute with. A comparison would hide a missing value in one."""
    coded = (source for source in sources if source.code is not None and source.declares is None)
    return list(dict.fromkeys(name for source in coded for name in source.variables))


def _learn_operand(column: pd.Series, count: float, rows: Array | None, declared: bool) -> Levels:
    refuse_missing(column.name, missing_rows(column), rows)
    return None if content_of(column) == "time" else learn(column, count, rows, declared).levels


class _Reading(NamedTuple):
    values: Array
    levels: Levels = None  # of a factor
    is_boolean: bool = False
    suffixes: tuple[Any, ...] | None = None  # of a transform that gives several columns
    contrasts: Any = None

    def among(self, levels: Levels) -> "_Reading":
        """The same factor with `levels`, if they include its own."""
        if not (levels and self.levels and set(self.levels) < set(levels)):
            return self
        places = {level: place for place, level in enumerate(levels)}
        codes = np.array([places[level] for level in self.levels], dtype=np.int32)
        return self._replace(values=codes.take(self.values), levels=levels)


def _learn(values: Any, count: float, rows: Array | None) -> _Reading:
    if isinstance(values, pd.DataFrame):
        return _Reading(values.to_numpy(np.float64), suffixes=tuple(values.columns))
    if isinstance(values, Declared):
        return _Reading(*learn(values.column, count, rows, True), contrasts=values.contrasts)
    numbers, levels = learn(values, count, rows)
    return _Reading(numbers, is_boolean=True) if levels is BOOLEAN else _Reading(numbers, levels)


def _code_terms(
    formula: Formula, read: Mapping[Source, _Reading], coding: Coding
) -> tuple[Term, ...]:
    """A factor loses a level where the rest of its term is already in the model, as in R.

    A penalty would then favour that level, so a shrunk term keeps them all, unless the user chose
    contrasts. And a shrunk term is no stand-in for a lost level of a free one.
    """
    present: set[frozenset[Source]] = {frozenset()} if coding.intercept else set()
    free = present.copy()
    terms = []
    for sources in formula.terms:
        label = sources[0].name if len(sources) == 1 else ":".join(str(s.name) for s in sources)
        shrunk = coding.shrinks is not None and coding.shrinks(label)
        parts = []
        for source in sources:
            each, rest = read[source], frozenset(sources) - {source}
            if each.levels is None:
                names = each.suffixes and tuple(f"{source.label}[{k}]" for k in each.suffixes)
                parts.append(Part(source, names or (source.label,)))
                continue
            if each.contrasts is not None:
                reduced = rest in present
            elif shrunk:  # beside a free intercept, one dummy treats two levels alike
                reduced = len(each.levels) == 2 and not rest and coding.intercept
            else:
                reduced = rest in free and not coding.all_levels
            parts.append(_code_factor(source, each, reduced and len(each.levels) > 1))
        terms.append(Term(label, tuple(parts)))
        # The model now spans this term with any of its factors left out.
        factors = [source for source in sources if read[source].levels is not None]
        omitted = (c for size in range(len(factors) + 1) for c in combinations(factors, size))
        margins = {frozenset(sources).difference(some) for some in omitted}
        present |= margins
        free |= set() if shrunk else margins
    return tuple(terms)


def _code_factor(source: Source, each: _Reading, reduced: bool) -> Part:
    levels = each.levels or ()
    if reduced and each.contrasts is not None:
        try:
            table = each.contrasts.get_coding_matrix(list(levels), reduced_rank=True)
        except ValueError as error:
            raise ValueError(f"The contrasts in {source.label} do not fit: {error}") from None
        matrix = table.to_numpy(np.float64)
        if not (np.isin(matrix, (0, 1)).all() and (matrix.sum(axis=0) == 1).all()):
            names = tuple(f"{source.name}[contrast {k}]" for k in table.columns)
            return Part(source, names, contrasts=matrix)
        kept = matrix.argmax(axis=0)  # dummies, with another reference
    else:
        kept = np.arange(reduced, len(levels))
    slots = np.full(len(levels), -1, dtype=np.int32)
    slots[kept] = np.arange(len(kept))
    return Part(source, tuple(f"{source.name}[{levels[k]}]" for k in kept), slots)
