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
SERIAL_ENTRIES = 1_500_000


class WeightedColumns(NamedTuple):
    """sqrt(weights) * X / scale in compressed columns, uncentred, and its weighted moments."""

    starts: Array
    rows: Array
    values: Array
    sums: Array
    squares: Array


def _weigh(
    starts: Array, rows: Array, data: Array, scale: Array, roots: Array, values: Array, sums: Array
) -> None:
    for j in range(len(scale)):
        total, square, factor = 0.0, 0.0, 1 / scale[j]
        for k in range(starts[j], starts[j + 1]):
            values[k] = roots[rows[k]] * data[k] * factor
            total += roots[rows[k]] * values[k]
            square += float(values[k]) * float(values[k])
        sums[0, j], sums[1, j] = total, square


_weigh_columns = Kernel(_weigh)


class HeldColumns:
    """The columns `index` of `whole`. Dense ones are copied, reusing an `earlier` copy."""

    def __init__(self, whole: Design, index: Array, earlier: "HeldColumns | None" = None) -> None:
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

    def gram(self, chosen: Array, weights: Array, rows: Array | None = None) -> Array:
        """Of the sorted columns `chosen`, on all the rows or on `rows`."""
        design = self.design if rows is None else self.design.rows(rows)
        if design.scaling is not None or design.entries > SERIAL_ENTRIES:
            return design.columns(chosen).gram(weights)
        rooted = design.values.T[chosen]
        rooted *= np.sqrt(weights)
        return rooted @ rooted.T

    @cached_property
    def _compressed(self) -> tuple[Array, Array, Array]:
        assert self.design.scaling is not None
        matrix, kept = self.design.values, self.design.scaling.kept
        matrix = (matrix if len(kept) == matrix.shape[1] else matrix[:, kept]).tocsc()
        # Unsigned indices spare the compiled loops a test for negative ones.
        return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data

    def weighted(self, weights: Array) -> WeightedColumns:
        """For a sparse design. Single precision is enough for curvature."""
        assert self.design.scaling is not None
        (starts, rows, data), scale = self._compressed, self.design.scaling.scale
        values, sums = np.empty(len(data), dtype=np.float32), np.empty((2, len(scale)))
        _weigh_columns(starts, rows, data, scale, np.sqrt(weights), values, sums, steps=len(data))
        return WeightedColumns(starts, rows, values, *sums)
