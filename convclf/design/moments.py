"""Weighted means and standard deviations of the columns, which also vet X."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Matrix, all_of, positions_of
from ..columns import Columns
from .blocks import Block, Scaling
from .design import Design
from .reading import check_finite
from .remote import Part, is_distributed

RUN = 512  # entries


class Moments(NamedTuple):
    mean: Array
    deviation: Array  # divisor n; exactly 0 for a constant column


def sums_and_squares(block: Block, weights: Array | None) -> tuple[Array, Array]:
    """Of each column. `weights` is None if every row counts once."""
    if weights is None and type(block) is not Block:
        weights = np.ones(getattr(block, "raw", block).values.shape[0])
    if weights is not None:
        return block.transpose_dot(weights), block.squares(weights)
    values, (n_rows, width) = block.values, block.values.shape
    abreast = RUN // width if width else 0
    if abreast < 2 or n_rows < 16 * abreast or not values.flags.c_contiguous:
        return np.ones(n_rows) @ values, np.einsum("ij,ij->j", values, values)
    # NumPy pays for each row that it starts on, so short rows are laid side by side.
    whole = n_rows - n_rows % abreast
    long, rest = values[:whole].reshape(-1, abreast * width), values[whole:]
    squares = np.einsum("ij,ij->j", long, long).reshape(-1, width).sum(axis=0)
    sums = (np.ones(len(long)) @ long).reshape(-1, width).sum(axis=0)
    return sums + rest.sum(axis=0), squares + np.einsum("ij,ij->j", rest, rest)


def _mean_and_square(design: Design, shares: Array | None) -> list[Array]:
    totals = design.reduce(sums_and_squares, shares, portable=True)
    return [total / design.shape[0] for total in totals] if shares is None else totals


def column_moments(
    values: Matrix, columns: Columns, shares: Any, row_numbers: Array | None = None
) -> Moments:
    """`shares` are positive row weights that sum to 1, or None if they are equal. `row_numbers`
    are for error messages."""
    if is_distributed(values):
        return _moments_by_part(values, columns, shares)
    with np.errstate(over="ignore", invalid="ignore"):
        mean, square = _mean_and_square(Design(values), shares)
    if not is_in_range(square):
        _check_range(values, columns, square, row_numbers)
    variance = square - mean**2
    # Far from the origin that subtraction leaves too few digits, so those are centred first.
    far = positions_of(variance < 1e-3 * square)
    if len(far):
        centred = Design(values, Scaling(False, far, mean[far], np.abs(mean[far]) / 64))
        shift, spread = _mean_and_square(centred, shares)
        variance[far] = (spread - shift**2) * (mean[far] / 64) ** 2
        mean[far] += shift * np.abs(mean[far]) / 64
        variance = without_rounding(variance, mean)
    return Moments(mean, np.sqrt(variance))


def _moments_by_part(values: Any, columns: Columns, shares: Any) -> Moments:
    def work(part: Part) -> tuple[float, Moments]:
        total, rows = (own := shares.on(part)).sum(), part.numbers - part.first_number
        return total, column_moments(part.values, columns, own / total, rows)

    return values.home.fold(work, pooled_moments)[1]


def pooled_moments(
    first: tuple[float, Moments], second: tuple[float, Moments]
) -> tuple[float, Moments]:
    """Of two sets of rows together. Each comes with its total weight."""
    (one, own), (other, theirs) = first, second
    share, shift = other / (one + other), theirs.mean - own.mean
    within = (1 - share) * own.deviation**2 + share * theirs.deviation**2
    mean, variance = own.mean + share * shift, within + share * (1 - share) * shift**2
    return one + other, Moments(mean, np.sqrt(without_rounding(variance, mean)))


def without_rounding(variances: Array, means: Array) -> Array:
    """Values that differ only in their last bits, as 0.1 + 0.2 and 0.3 do, have no variance."""
    return np.where(variances > (4e-16 * means) ** 2, variances, 0.0)


def is_in_range(squares: Array) -> bool:
    return all_of((squares < 1e200) & (squares > 1e-200))


def _check_range(values: Matrix, columns: Columns, square: Array, rows: Array | None) -> None:
    suspects = np.flatnonzero(~((square < 1e200) & (square > 1e-200)))
    values = values[:, suspects]
    check_finite(values, Columns(len(suspects), columns.labels(suspects)), rows)
    extreme = suspects[(values != 0).sum(axis=0) > 0]
    if len(extreme):
        raise ValueError(
            f"The values in {columns.describe(extreme)} of X are beyond 1e100 or below 1e-100 in "
            "size, where their squares are unsafe. Change their units."
        )
