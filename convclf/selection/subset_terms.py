"""The terms of an encoded X: which need which, and the same inputs with only some of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..columns import Columns
from ..inputs import Inputs
from ..observations import Observations


def term_numbers(columns: Columns) -> Array:
    """For each column, the position of its term."""
    if columns.known_terms is None:
        return np.arange(columns.count)
    numbers = {label: number for number, label in enumerate(columns.members)}
    return np.array([numbers[label] for label in columns.terms])


def margins(columns: Columns) -> Array:
    """A row (interaction, lower term) for each pair of a formula's terms such as a:b and a.

    Without its lower terms an interaction would depend on origins and reference levels.
    """
    terms = () if columns.encoding is None else columns.encoding.terms
    sources = [{part.source for part in term.parts} for term in terms]
    products = [i for i, own in enumerate(sources) if len(own) > 1]
    pairs = [(i, j) for i in products for j, other in enumerate(sources) if other < sources[i]]
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def _chosen_columns(columns: Columns, positions: Array) -> Columns:
    if columns.names is None:
        titles = columns.titles
        return Columns(len(positions), tuple(titles[j] for j in positions))
    names, terms = columns.labels(positions), tuple(columns.terms[j] for j in positions)
    if (encoding := columns.encoding) is None:
        return Columns(len(names), names, None, {name: columns.variables[name] for name in names})
    kept = tuple(term for term in encoding.terms if term.label in terms)
    sources = {part.source for term in kept for part in term.parts}
    used = {name for source in sources for name in source.variables}
    variables = {name: levels for name, levels in columns.variables.items() if name in used}
    levels = {source: own for source, own in encoding.levels.items() if source in sources}
    encoding = replace(encoding, terms=kept, levels=levels, variables=variables)
    return Columns(len(names), names, terms, variables, encoding)


def with_terms(inputs: Inputs, data: Observations, labels: Sequence[Any]) -> tuple[Inputs, Array]:
    """The inputs that gave `data`, with the same rows and coding, and the columns that remain."""
    positions = np.concatenate([data.columns.members[label] for label in labels])
    values = data.values if len(positions) == data.columns.count else data.values[:, positions]
    if data.row_numbers is not None:
        # Rows keep the user's numbers. Those that were left out are filled, and left out again.
        source = np.zeros(data.n_given, dtype=int)
        source[data.row_numbers] = np.arange(len(data.row_numbers))
        values = values[source]
    return replace(inputs, X=values, columns=_chosen_columns(data.columns, positions)), positions
