"""The columns of a term, which is a product of numbers and factors, as a dense or sparse matrix.

A factor stays a vector of codes until the last step, which writes only the entries that it sets.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array, Matrix
from ..threads import map_shares
from .sources import Source

BLOCK_ROWS = 16_384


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
    def filled(self) -> int:
        """How many of the columns one row can have a value in."""
        return prod(len(part.names) for part in self.parts if part.slots is None)

    @property
    def names(self) -> tuple[Any, ...]:
        if len(self.parts) == 1:
            return self.parts[0].names
        # Columns run through the numbers within each combination of levels.
        order = sorted(range(len(self.parts)), key=lambda k: self.parts[k].slots is None)
        combinations = product(*(self.parts[k].names for k in order))
        return tuple(":".join(str(names[k]) for k in np.argsort(order)) for names in combinations)

    def entries(self, data: Mapping[Source, Array], rows: slice) -> tuple[Any, Any]:
        """(cell, numbers): each row's combination of levels, or -1 where that has no column, and
        the numbers that go into the cell's columns. Either is None if the term has no such part."""
        cell = numbers = None
        for part in self.parts:
            values = data[part.source][rows]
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


def _for_blocks(write: Any, n_rows: int) -> None:
    blocks = [slice(k, min(k + BLOCK_ROWS, n_rows)) for k in range(0, n_rows, BLOCK_ROWS)]
    # Infinity times zero is reported afterwards, with its column.
    with np.errstate(invalid="ignore", over="ignore"):
        if len(blocks) == 1:
            write(blocks[0])
        else:
            map_shares(lambda share: [write(rows) for rows in share], blocks)


def dense_matrix(terms: Sequence[Term], data: Mapping[Source, Array], n_rows: int) -> Array:
    values = np.zeros((n_rows, sum(term.width for term in terms)), order="F")

    def write(rows: slice) -> None:
        start = 0
        for term in terms:
            block, start = values[rows, start : start + term.width], start + term.width
            cell, numbers = term.entries(data, rows)
            if cell is None:
                block[:] = numbers
                continue
            used = np.flatnonzero(cell >= 0)
            for k in range(term.filled):
                column = cell[used] * term.filled + k
                block[used, column] = 1.0 if numbers is None else numbers[used, k]

    _for_blocks(write, n_rows)
    return values


def sparse_matrix(terms: Sequence[Term], data: Mapping[Source, Array], n_rows: int) -> Matrix:
    """Every row stores the same number of entries, with a zero for a reference level, so that each
    has a known place."""
    filled = sum(term.filled for term in terms)
    index_type: Any = np.int32 if n_rows * filled < 2**31 else np.int64
    stored, indices = np.empty((n_rows, filled)), np.empty((n_rows, filled), dtype=index_type)

    def write(rows: slice) -> None:
        # Written by columns into a buffer that stays in cache, and transposed once.
        values = np.empty((filled, rows.stop - rows.start))
        columns = np.empty(values.shape, dtype=index_type)
        start = place = 0
        for term in terms:
            places = slice(place, place + term.filled)
            cell, numbers = term.entries(data, rows)
            values[places] = 1.0 if numbers is None else numbers.T
            columns[places] = np.arange(start, start + term.filled)[:, None]
            if cell is not None:
                values[places] *= cell >= 0
                columns[places] += np.maximum(cell, 0) * term.filled
            start, place = start + term.width, places.stop
        stored[rows], indices[rows] = values.T, columns.T

    _for_blocks(write, n_rows)
    starts = np.arange(0, (n_rows + 1) * filled, filled, dtype=index_type)
    shape = n_rows, sum(term.width for term in terms)
    matrix = sparse.csr_array((stored.ravel(), indices.ravel(), starts), shape=shape)
    matrix.has_canonical_format = True
    return matrix
