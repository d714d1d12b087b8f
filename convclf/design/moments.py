"""Weighted means and standard deviations of the columns, which also vet X."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, Matrix
from ..columns import Columns
from .blocks import Block, Scaling
from .design import Design
from .reading import check_finite


class Moments(NamedTuple):
    mean: Array
    deviation: Array  # divisor n; exactly 0 for a constant column


def _mean_and_square(design: Design, shares: Array) -> list[Array]:
    def work(block: Block, part: Array) -> tuple[Array, Array]:
        return block.transpose_dot(part), block.squares(part)

    return design.reduce(work, shares)


def column_moments(
    values: Matrix, columns: Columns, shares: Array, row_numbers: Array | None = None
) -> Moments:
    """`shares` are positive row weights that sum to 1. `row_numbers` are for error messages."""
    with np.errstate(over="ignore", invalid="ignore"):
        mean, square = _mean_and_square(Design(values), shares)
    if not (square.max() < 1e200 and square.min() > 1e-200):
        _check_range(values, columns, square, row_numbers)
    variance = square - mean**2
    # Far from the origin that subtraction leaves too few digits, so those are centred first.
    far = np.flatnonzero(variance < 1e-3 * square)
    if len(far):
        centred = Design(values, Scaling(False, far, mean[far], np.abs(mean[far]) / 64))
        shift, spread = _mean_and_square(centred, shares)
        variance[far] = (spread - shift**2) * (mean[far] / 64) ** 2
        mean[far] += shift * np.abs(mean[far]) / 64
        # Values that differ only in their last bits, as 0.1 + 0.2 and 0.3 do, are one value.
        variance[variance <= (4e-16 * mean) ** 2] = 0.0
    return Moments(mean, np.sqrt(variance))


def _check_range(values: Matrix, columns: Columns, square: Array, rows: Array | None) -> None:
    suspects = np.flatnonzero(~((square < 1e200) & (square > 1e-200)))
    if not np.isfinite(square).all():
        check_finite(values, columns, rows)
    extreme = suspects[(values[:, suspects] != 0).sum(axis=0) > 0]
    if len(extreme):
        raise ValueError(
            f"The values in {columns.describe(extreme)} of X are beyond 1e100 or below 1e-100 in "
            "size, where their squares are unsafe. Change their units."
        )
