"""From the variables of a DataFrame to columns of numbers, in the same way for every later row.

A model is a list of terms, each the product of some sources: a column, or a formula's expression.
A frame with no formula is the model in which each column is a term, so both take one route.
An `Encoding` keeps levels and the state of transforms, and never rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Array, Matrix
from ..columns import Columns, counted
from .formulas import Declared, Formula, Source
from .reading import check_frame, numeric_values, read_matrix
from .variables import BOOLEAN, Variable, as_numbers, learn, recode

MOST_DENSE_ENTRIES = 2**29


@dataclass(frozen=True)
class Coding:
    """What decides which levels of a factor get a column.

    `shrinks` says whether the term with a given label is penalised. `sparse` allows a CSR result.
    """

    all_levels: bool = False
    intercept: bool = True
    shrinks: Callable[[Any], bool] | None = None
    sparse: bool = False


class Part(NamedTuple):
    """A source as one term codes it. A factor has `slots`, the column of each level or -1 for none,
    or else `contrasts`, with a row a level."""

    source: Source
    names: tuple[Any, ...]
    slots: Array | None = None
    contrasts: Array | None = None


class Term(NamedTuple):
    label: Any
    parts: tuple[Part, ...]

    @property
    def width(self) -> int:
        return prod(len(part.names) for part in self.parts)

    @property
    def names(self) -> tuple[Any, ...]:
        if len(self.parts) == 1:
            return self.parts[0].names
        factors = [part for part in self.parts if part.slots is not None]
        others = [part for part in self.parts if part.slots is None]
        order = [[p.source for p in factors + others].index(p.source) for p in self.parts]
        combinations = product(*(part.names for part in factors + others))
        return tuple(":".join(str(names[k]) for k in order) for names in combinations)

    def entries(self, data: Mapping[Source, Array]) -> tuple[Array | None, Array | None]:
        """(cell, numbers): each row's combination of levels, or -1 where that has no column, and
        the numbers that go into the cell's columns. Either is None if the term has no such part."""
        cell = numbers = None
        for part in self.parts:
            values = data[part.source]
            if part.slots is not None:
                slot = part.slots.take(values)
                if cell is not None:
                    slot = np.where((cell < 0) | (slot < 0), -1, cell * len(part.names) + slot)
                cell = slot
                continue
            values = values if part.contrasts is None else part.contrasts[values]
            values = values.reshape(len(values), -1)
            if numbers is not None:
                values = np.multiply(numbers[:, :, None], values[:, None, :], dtype=np.float64)
            numbers = values.reshape(len(values), -1)
        return cell, numbers


@dataclass(frozen=True, eq=False)
class Encoding:
    terms: tuple[Term, ...]
    levels: dict[Source, tuple[Any, ...] | None]
    variables: dict[Any, tuple[Any, ...] | None]
    intercept: bool

    def encode(self, frame: pd.DataFrame) -> Array:
        data = {}
        for source, levels in self.levels.items():
            for name in () if source.code is None else source.variables:
                if (known := self.variables[name]) is not None:
                    recode(frame[name], known)
            values = source.evaluate(frame)
            values = values.column if isinstance(values, Declared) else values
            if isinstance(values, pd.DataFrame):
                data[source] = values.to_numpy(np.float64)
            else:
                data[source] = (
                    as_numbers(values, None) if levels is None else recode(values, levels)
                )
        return _dense(self.terms, data, len(frame))


def read_design(
    X: Any, formula: Formula | None, coding: Coding, count: float, rows: Array | None
) -> tuple[Matrix, Columns]:
    """The values and columns of training rows, whose total weight is `count`."""
    if not isinstance(X, pd.DataFrame):
        return read_matrix(X)
    check_frame(X)
    if formula is None:
        if (values := numeric_values(X)) is not None:
            kinds = {name: BOOLEAN if d.kind == "b" else None for name, d in X.dtypes.items()}
            return values, Columns(len(kinds), tuple(kinds), known_variables=kinds)
        formula = Formula.of_columns(X.columns)
    coding = replace(coding, intercept=coding.intercept and formula.intercept)
    sources = dict.fromkeys(source for term in formula.terms for source in term)
    read = {source: _learn(source, X, count, rows) for source in sources}
    variables = _raw_variables(read, X, count, rows)
    terms = _code_terms(formula, read, coding)
    names = pd.Index([name for term in terms for name in term.names], tupleize_cols=False)
    if names.has_duplicates:
        repeated = counted("name", names[names.duplicated()])
        raise ValueError(f"Encoding X makes the column {repeated} twice. Rename a column.")
    data = {source: each.values for source, each in read.items()}
    levels = {source: each.levels for source, each in read.items()}
    encoding = Encoding(terms, levels, variables, formula.intercept)
    labels = tuple(term.label for term in terms for _ in range(term.width))
    columns = Columns(len(names), tuple(names), labels, variables, encoding)
    return _assemble(terms, data, len(X), coding.sparse), columns


class _Reading(NamedTuple):
    values: Array
    levels: tuple[Any, ...] | None = None  # of a factor
    is_boolean: bool = False
    suffixes: tuple[Any, ...] | None = None  # of a transform that gives several columns
    contrasts: Any = None


def _learn(source: Source, frame: pd.DataFrame, count: float, rows: Array | None) -> _Reading:
    values = source.learn(frame, rows)
    if isinstance(values, pd.DataFrame):
        return _Reading(values.to_numpy(np.float64), suffixes=tuple(values.columns))
    if isinstance(values, Declared):
        return _Reading(*learn(values.column, count, rows, True), contrasts=values.contrasts)
    variable: Variable = learn(values, count, rows)
    if variable.levels is BOOLEAN:
        return _Reading(variable.values, is_boolean=True)
    return _Reading(*variable)


def _raw_variables(
    read: Mapping[Source, _Reading], frame: pd.DataFrame, count: float, rows: Array | None
) -> dict[Any, tuple[Any, ...] | None]:
    variables: dict[Any, tuple[Any, ...] | None] = {}
    for source, each in read.items():
        if source.code is None:
            variables.setdefault(source.label, BOOLEAN if each.is_boolean else each.levels)
        elif (name := source.declares) is not None:
            variables[name] = each.levels
    for source in read:
        for name in source.variables:
            if name not in variables:
                variables[name] = learn(frame[name], count, rows).levels
    return {name: variables[name] for name in frame.columns if name in variables}


def _code_terms(
    formula: Formula, read: Mapping[Source, _Reading], coding: Coding
) -> tuple[Term, ...]:
    """A factor loses a level where the rest of its term is already in the model, as in R."""
    spanned: set[frozenset[Source]] = {frozenset()} if coding.intercept else set()
    terms = []
    for sources in formula.terms:
        label = sources[0].label if len(sources) == 1 else ":".join(str(s.label) for s in sources)
        shrunk = coding.shrinks is not None and coding.shrinks(label)
        parts = []
        for source in sources:
            each, rest = read[source], frozenset(sources) - {source}
            if each.levels is None:
                names = each.suffixes and tuple(f"{source.label}[{k}]" for k in each.suffixes)
                parts.append(Part(source, names or (source.label,)))
                continue
            # Beside a free intercept, one dummy treats two levels alike.
            is_symmetric = len(each.levels) == 2 and not rest and coding.intercept
            keep_all = coding.all_levels or (shrunk and not is_symmetric)
            reduced = rest in spanned and not (keep_all and each.contrasts is None)
            parts.append(_code_factor(source, each, reduced and len(each.levels) > 1))
            if not rest and not shrunk:
                spanned.add(rest)
        terms.append(Term(label, tuple(parts)))
        if not shrunk:
            spanned.add(frozenset(sources))
    return tuple(terms)


def _code_factor(source: Source, each: _Reading, reduced: bool) -> Part:
    levels, stem = each.levels or (), source.label if source.declares is None else source.declares
    if reduced and each.contrasts is not None:
        try:
            table = each.contrasts.get_coding_matrix(list(levels), reduced_rank=True)
        except ValueError as error:
            raise ValueError(f"The contrasts in {source.label} do not fit: {error}") from None
        matrix = table.to_numpy(np.float64)
        return Part(source, tuple(f"{stem}[{k}]" for k in table.columns), contrasts=matrix)
    names = tuple(f"{stem}[{level}]" for level in levels[reduced:])
    return Part(source, names, np.arange(len(levels), dtype=np.int32) - reduced)


def _assemble(
    terms: tuple[Term, ...], data: Mapping[Source, Array], n_rows: int, may_be_sparse: bool
) -> Matrix:
    return _dense(terms, data, n_rows)


def _dense(terms: tuple[Term, ...], data: Mapping[Source, Array], n_rows: int) -> Array:
    values = np.zeros((n_rows, sum(term.width for term in terms)), order="F")
    start = 0
    for term in terms:
        block, start = values[:, start : start + term.width], start + term.width
        cell, numbers = term.entries(data)
        if cell is None:
            block[:] = numbers
            continue
        rows = np.flatnonzero(cell >= 0)
        if numbers is None:
            block[rows, cell[rows]] = 1.0
            continue
        for k in range(numbers.shape[1]):
            block[rows, cell[rows] * numbers.shape[1] + k] = numbers[rows, k]
    return values
