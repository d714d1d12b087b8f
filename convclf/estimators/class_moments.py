"""Each class's mean and scatter, from one pass over row blocks.

Rows are measured from the first row of their own class. So no digits are lost far from the origin
or between distant classes, and a column that is constant in a class has a scatter of exactly 0.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..design import Block, Design
from ..observations import Observations


class ClassMoments(NamedTuple):
    means: Array  # a row a class
    scatter: Array  # weighted sums of squared deviations: a row a class, or a matrix a class


def labels_of(data: Observations) -> tuple[Array, Array]:
    """(codes, classes) of observations whose response was read as labels."""
    codes, classes = data.response.codes, data.response.classes
    assert codes is not None and classes is not None
    return codes, classes


def class_moments(design: Design, data: Observations, counts: Array, *, full: bool) -> ClassMoments:
    """`counts` are the classes' total weights. `full` asks for cross-products too."""
    codes, width = labels_of(data)[0], design.shape[1]
    origins = design.rows(_first_rows(codes, len(counts))).toarray()

    def work(block: Block, part: Array, weights: Array) -> tuple[Array, Array]:
        values = np.ascontiguousarray(block.toarray())
        sums = np.zeros(origins.shape)
        squares = np.zeros((*origins.shape, width) if full else origins.shape)
        for code in np.flatnonzero(np.bincount(part)):
            rows = np.flatnonzero(part == code)
            own, own_weights = Block(values.take(rows, axis=0)), weights.take(rows)
            own.values -= origins[code]
            sums[code] = own.transpose_dot(own_weights)
            squares[code] = own.gram(own_weights) if full else own.squares(own_weights)
        return sums, squares

    sums, squares = design.reduce(work, codes, data.weights, width=width)
    shifts = sums / counts[:, None]
    squares -= shifts[:, :, None] * sums[:, None] if full else shifts * sums
    return ClassMoments(origins + shifts, squares)


def _first_rows(codes: Array, n_classes: int) -> Array:
    for head in codes[: 100 * n_classes], codes:
        present, first = np.unique(head, return_index=True)
        if len(present) == n_classes:
            break
    return first


def without_rounding(variances: Array, means: Array) -> Array:
    """Values that differ only in their last bits, as 0.1 + 0.2 and 0.3 do, have no variance."""
    return np.where(variances > (4e-16 * means) ** 2, variances, 0.0)
