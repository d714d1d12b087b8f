"""Coordinate descent on the rows' multipliers, which reads X in place, a row at a time.

Raising a row's multiplier moves the parameters by `softness` times that row of Z. Centring would
make every such move dense, so a sweep keeps the part along the centre in two scalars instead.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..jit import Kernel
from .blocks import Scaling, SparseBlock
from .design import Design


class DualRows(NamedTuple):
    """Row i is content when sign * score + give * dual = goal, or its dual is at 0 or its cap."""

    signs: Array
    goals: Array
    caps: Array
    give: Array


def _sweep(
    starts: Array,
    columns: Array,
    data: Array,
    coef: Array,
    softness: Array,
    level: float,
    constant: float,
    table: Array,
    order: Array,
    duals: Array,
    slopes: Array,
) -> float:
    """A dense X has no `columns`. A `softness` of one entry serves every column."""
    total, is_dense, is_even = 0.0, len(columns) == 0, len(softness) == 1
    one, two = np.uint64(1), np.uint64(2)  # unsigned indices spare a test for negative ones
    for row in order:
        sign, goal, cap, give, length, cross = table[row]
        first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
        # With two running sums, neither waits for the other's addition.
        score, other, k = level - total * cross, 0.0, first
        while k + one < last:
            score += data[k] * coef[k - first if is_dense else np.uint64(columns[k])]
            other += (
                data[k + one] * coef[k + one - first if is_dense else np.uint64(columns[k + one])]
            )
            k += two
        if k < last:
            score += data[k] * coef[k - first if is_dense else np.uint64(columns[k])]
        slope = slopes[row] = goal - sign * (score + other) - give * duals[row]
        dual = min(max(duals[row] + slope / length, 0.0), cap)
        step = sign * (dual - duals[row])
        if step != 0.0:
            duals[row] = dual
            total += step
            level += step * (constant - cross)
            shared = step * softness[0]
            for j in range(first, last):
                column = np.uint64(j - first if is_dense else np.uint64(columns[j]))
                coef[column] += data[j] * (shared if is_even else step * softness[column])
    return total


_sweep_rows = Kernel(_sweep)


class RowSweeper:
    """`design` must have no mixed columns."""

    def __init__(self, design: Design, softness: Array, rows: DualRows) -> None:
        values, (n_rows, width) = design.values, design.values.shape
        scaling = design.scaling or Scaling(
            False, np.arange(width), np.zeros(width), np.ones(width)
        )
        self.scaling, self.kept = (
            scaling,
            scaling.kept if len(scaling.kept) < width else slice(None),
        )
        self.ones_softness = softness[: scaling.ones]
        raw_softness = softness[scaling.ones :] / scaling.scale**2
        self.drift = raw_softness * scaling.center
        self.constant = self.ones_softness.sum() + self.drift @ scaling.center
        self.coef, self.softness, drift = np.zeros((3, width))
        self.softness[self.kept], drift[self.kept] = raw_softness, self.drift
        if design.is_sparse:
            self.storage = values.indptr, values.indices, values.data
            squares = SparseBlock(values).transposed.power(2).T @ self.softness
        else:
            self.storage = width * np.arange(n_rows + 1), np.zeros(0, np.int32), values.ravel()
            squares = np.einsum("ij,ij,j->i", values, values, self.softness)
        # Plain ridge is alike on all raw columns, and any that are left out are usually empty.
        is_even = design.is_sparse and np.allclose(raw_softness, raw_softness[0], 1e-14, 0)
        if is_even and (len(scaling.kept) == width or (self.softness > 0)[values.indices].all()):
            self.softness = raw_softness[:1]
        cross = values @ drift
        lengths = np.maximum(squares - 2 * cross + self.constant, 1e-14 * squares + 1e-100)
        self.table = np.column_stack([*rows, lengths + rows.give, cross])
        self.steps_a_row = 10 * design.entries / n_rows  # each entry is read, cast and written

    def sweep(self, params: Array, duals: Array, order: Array) -> tuple[Array, Array]:
        """Update `duals` in place. Returns the new parameters, and the slope that each row met."""
        scaling, slopes = self.scaling, np.zeros(len(duals))
        raw = self.coef[self.kept] = params[scaling.ones :] / scaling.scale
        level = params[: scaling.ones].sum() - scaling.center @ raw
        state = self.coef, self.softness, level, self.constant, self.table, order, duals, slopes
        total = _sweep_rows(*self.storage, *state, steps=self.steps_a_row * len(order))
        body = (self.coef[self.kept] - total * self.drift) * scaling.scale
        return np.concatenate([params[: scaling.ones] + total * self.ones_softness, body]), slopes
