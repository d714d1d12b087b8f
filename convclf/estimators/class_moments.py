"""Each class's mean and scatter, from one pass over row blocks.

Rows are measured from the first row of their own class. So no digits are lost far from the origin
or between distant classes, and a column that is constant in a class has a scatter of exactly 0.
"""

import operator
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..design import Block, Design, Moments
from ..design.moments import is_in_range, sums_and_squares, without_rounding
from ..design.remote import Remote, piece
from ..design.weighting import tidy
from ..observations import Observations


class ClassMoments(NamedTuple):
    means: Array  # a row a class
    scatter: Array  # weighted sums of squared deviations: a row a class, or a matrix a class


def labels_of(data: Observations) -> tuple[Array, Array]:
    """(codes, classes) of observations whose response was read as labels."""
    codes, classes = data.response.codes, data.response.classes
    assert codes is not None and classes is not None
    return codes, classes


def class_moments(design: Design, data: Observations, *, full: bool) -> ClassMoments:
    """`full` asks for cross-products too."""
    codes, counts, width = labels_of(data)[0], data.class_weights, design.shape[1]
    near, seen = design, codes
    if isinstance(codes, Remote):
        near, seen = design.sampled(codes), codes.sampled()
    origins = near.rows(_first_rows(seen, len(counts))).toarray()

    def work(block: Block, part: Array, weights: Array | None) -> tuple[Array, Array]:
        values = np.ascontiguousarray(block.toarray())
        sums = np.zeros(origins.shape)
        squares = np.zeros((*origins.shape, width) if full else origins.shape)
        for code in np.flatnonzero(np.bincount(part)):
            rows = np.flatnonzero(part == code)
            own = Block(values.take(rows, axis=0))
            own.values -= origins[code]
            own_weights = None if weights is None else weights.take(rows)
            if full:
                own_weights = np.ones(len(rows)) if own_weights is None else own_weights
                sums[code], squares[code] = own.transpose_dot(own_weights), own.gram(own_weights)
            else:
                sums[code], squares[code] = sums_and_squares(own, own_weights)
        return sums, squares

    weights = data.weights if data.is_weighted else None
    with np.errstate(over="ignore", invalid="ignore"):  # X may not have been vetted yet
        sums, squares = design.reduce(work, codes, weights, width=(2 if full else 1) * width)
        shifts = sums / counts[:, None]
        squares -= shifts[:, :, None] * sums[:, None] if full else shifts * sums
        return ClassMoments(origins + shifts, squares)


def class_counts(data: Observations) -> Array:
    """The observations in each class. Uneven weights set the priors, and not what a class's own
    density is estimated from."""
    if not data.is_uneven:
        return data.class_weights
    (codes, classes), copies = labels_of(data), data.copies

    def work(part: Any) -> Array:
        return np.bincount(piece(codes, part), piece(copies, part), len(classes))

    return tidy(codes.home.fold(work, operator.add) if isinstance(codes, Remote) else work(None))


def weights_within_classes(data: Observations, counts: Array) -> Array:
    """The weights, scaled so that those of each class sum to its entry in `counts`."""
    if not data.is_uneven:
        return data.weights
    return tidy(data.weights * (counts / data.class_weights)[labels_of(data)[0]])


def class_size(data: Observations, code: int) -> int:
    """Its rows, whatever their weights."""
    if not data.is_weighted:
        return round(data.class_weights[code])
    codes = labels_of(data)[0]
    if not isinstance(codes, Remote):
        return int(np.count_nonzero(codes == code))
    return int(codes.home.fold(lambda part: np.count_nonzero(part.codes == code), operator.add))


def _first_rows(codes: Array, n_classes: int) -> Array:
    for head in codes[: 100 * n_classes], codes:
        present, first = np.unique(head, return_index=True)
        if len(present) == n_classes:
            break
    return first


def overall_moments(data: Observations, means: Array, squares: Array) -> Moments:
    """`data.moments`, from the class means and diagonal scatters of all the columns. It vets X."""
    counts = data.class_weights
    with np.errstate(over="ignore", invalid="ignore"):
        mean = means[0] + counts @ (means - means[0]) / counts.sum()
        variance = (squares.sum(axis=0) + counts @ (means - mean) ** 2) / counts.sum()
        if not is_in_range(variance + mean**2):
            return data.moments
    return Moments(mean, np.sqrt(without_rounding(variance, mean)))
