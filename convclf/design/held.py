"""A few columns of a design, laid out for the many products that a working set takes."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..jit import Kernel
from .blocks import Block
from .design import Design

# Below this many entries a pass is over before a second thread could help.
SERIAL_ENTRIES = 1_000_000
CACHED_ENTRIES = 40_000
FEW_COLUMNS, COPIED_SHARE = 64, 0.3


class WeightedColumns(NamedTuple):
    """sqrt(weights) * X / scale in compressed columns, uncentred, and its weighted moments."""

    starts: Array
    rows: Array
    values: Array
    sums: Array
    squares: Array
    shifts: Array  # center / scale
    order: Array  # the design's columns: the ones, which are not stored, and then those stored


def _weigh(
    starts: Array,
    columns: Array,
    data: Array,
    slots: Array,
    roots: Array,
    inverse_scale: Array,
    cursors: Array,
    rows: Array,
    values: Array,
    moments: Array,
) -> None:
    """Deal the rows' entries out to the columns that have a slot."""
    picked = np.empty(len(slots) + 1, dtype=np.uint64)
    for row in range(len(roots)):
        count = 0
        # Whether an entry is wanted cannot be foreseen, so that is settled without a branch.
        for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            picked[count] = k
            count += int(slots[np.uint64(columns[k])] >= 0)
        for k in picked[:count]:
            slot = np.uint64(slots[np.uint64(columns[k])])
            place = cursors[slot]
            cursors[slot] += np.uint64(1)
            rows[place], values[place] = row, roots[row] * data[k] * inverse_scale[slot]
            moments[slot, 0] += roots[row] * values[place]
            moments[slot, 1] += np.float64(values[place]) ** 2


_weigh_columns = Kernel(_weigh)


def _share_of_entries(whole: Design, index: Array) -> float:
    if not whole.is_sparse or whole.scaling is None:
        return len(index) / whole.shape[1]
    wanted = np.zeros(whole.values.shape[1], dtype=bool)
    wanted[whole.scaling.select(index).kept] = True
    return wanted[whole.values.indices[::17]].mean()


class HeldColumns:
    """A copy of the columns `index` of `whole`, which reuses an `earlier` one where it can.

    Where a copy would not pay, all the columns are held instead, and `index` says so.
    """

    def __init__(self, whole: Design, index: Array, earlier: "HeldColumns | None" = None) -> None:
        if whole.shape[1] <= FEW_COLUMNS or _share_of_entries(whole, index) > COPIED_SHARE:
            index = np.arange(whole.shape[1])
        self.index = index
        if whole.is_sparse or len(index) == whole.shape[1]:
            self.design = whole.columns(index)
            return
        columns, fresh = np.empty((len(index), whole.shape[0])), np.ones(len(index), dtype=bool)
        if earlier is not None and earlier.design.scaling is None:
            _, here, there = np.intersect1d(index, earlier.index, True, return_indices=True)
            columns[here], fresh[here] = earlier.design.values.T[there], False
        if fresh.any():
            columns[fresh] = whole.columns(index[fresh]).toarray().T
        self.design = Design(columns.T)

    @cached_property
    def _block(self) -> Block | None:
        return self.design.block() if self.design.entries <= SERIAL_ENTRIES else None

    def reduce(self, work: Callable[..., Sequence[Any]], *by_row: Any) -> Sequence[Any]:
        """As `Design.reduce`."""
        if self._block is None:
            return self.design.reduce(work, *by_row)
        return work(self._block, *by_row)

    def gram(self, chosen: Array, weights: Array) -> Array:
        """Of the sorted columns `chosen`."""
        if self.design.scaling is not None or self._block is None:
            return self.design.columns(chosen).gram(weights)
        columns, roots = self.design.values.T, np.sqrt(weights)
        gram, count = (
            np.zeros((len(chosen),) * 2),
            max(CACHED_ENTRIES // len(chosen), 4 * len(chosen)),
        )
        for first in range(0, len(weights), count):
            rooted = columns[chosen, first : first + count]
            rooted *= roots[first : first + count]
            gram += rooted @ rooted.T
        return gram

    def rows(self, rows: Array, chosen: Array) -> Array:
        """A few rows of the sorted columns `chosen`, dense and stored by row."""
        values, scaling = self.design.values[rows], self.design.scaling
        part = values[:, chosen] if scaling is None else scaling.select(chosen).apply(values)
        return np.ascontiguousarray(part)

    @cached_property
    def _lengths(self) -> Array:
        lengths = np.zeros(self.design.values.shape[1], dtype=np.int32)
        np.add.at(lengths, self.design.values.indices, np.int32(1))
        return lengths

    def weighted(self, chosen: Array, weights: Array) -> WeightedColumns:
        """Sorted columns of a sparse design. Single precision is enough for curvature."""
        matrix, scaling = self.design.values, self.design.scaling
        assert scaling is not None
        first = int(scaling.ones and chosen[0] == 0)
        body = chosen[first:] - scaling.ones
        lengths = self._lengths[scaling.kept[body]]
        # Columns of one length follow each other, so that the processor foresees each loop's end.
        by_length = np.argsort(np.minimum(lengths, 255).astype(np.uint8), kind="stable")
        body, size = body[by_length], int(lengths.sum())
        slots = np.full(matrix.shape[1], -1, dtype=np.int32)
        slots[scaling.kept[body]] = np.arange(len(body))
        # Unsigned indices spare the compiled loops a test for negative ones.
        starts = np.append(0, np.cumsum(lengths[by_length])).astype(np.uint64)
        stored = np.empty(size, np.uint32), np.empty(size, np.float32)
        scale, moments = scaling.scale[body], np.zeros((len(body), 2))
        given = matrix.indptr, matrix.indices, matrix.data, slots, np.sqrt(weights), 1 / scale
        _weigh_columns(*given, starts.copy(), *stored, moments, steps=20 * matrix.nnz)
        order, shifts = np.append(chosen[:first], body + scaling.ones), scaling.center[body] / scale
        return WeightedColumns(starts, *stored, moments[:, 0], moments[:, 1], shifts, order)
