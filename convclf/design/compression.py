"""Tall least-squares data, replaced by a square matrix with the same inner products.

Methods that compare many regressions on the same rows read X once through this. Cholesky's factor
of the Gram matrix serves where it keeps enough digits, and a QR factorisation by blocks elsewhere.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..arrays import Array, Matrix, smallest_eigenvalue
from .blocks import Block, Scaling
from .design import Design
from .rank import WELL_CONDITIONED


class Compressed(NamedTuple):
    """The weighted mean square of Y - Z B is |response - root B|^2 + unexplained, for every B."""

    root: Array
    response: Array
    unexplained: float


def triangle(matrix: Array) -> Array:
    """R of a QR factorisation."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def compress(design: Design, shares: Array, response: Array) -> Compressed:
    """`design` has unit columns, and `response` has a column for each response, or none."""
    n_rows, width = design.shape

    def weighted(block: Block, part: Array, targets: Array) -> Array:
        return np.hstack([block.toarray(), targets]) * np.sqrt(part)[:, None]

    def products(block: Block, part: Array, targets: Array) -> tuple[Array, Array, float]:
        scaled = part[:, None] * targets
        return block.gram(part), block.transpose_dot(scaled), float(np.vdot(scaled, targets))

    if n_rows <= width:
        both = design.map(weighted, shares, response)
        return Compressed(both[:, :width], both[:, width:], 0.0)
    gram, cross, total = design.reduce(products, shares, response, width=width)
    if smallest_eigenvalue(gram) > WELL_CONDITIONED:
        root = linalg.cholesky(gram, check_finite=False)
        projected = linalg.solve_triangular(root, cross, trans="T", check_finite=False)
        unexplained = total - np.vdot(projected, projected)
        if unexplained >= WELL_CONDITIONED * total:
            return Compressed(root, projected, float(unexplained))
    (triangles,) = design.reduce(
        lambda *block: ([triangle(weighted(*block))],), shares, response, width=4 * width
    )
    both = triangle(np.vstack(triangles))
    return Compressed(both[:width, :width], both[:width, width:], np.sum(both[width:] ** 2))


def storage_error(values: Matrix, scaling: Scaling) -> Array:
    """The absolute error of each unit column, from the rounding of X as it was stored."""
    stored = values.dtype if values.dtype.kind == "f" else np.float64
    return float(np.finfo(stored).eps) * (1.0 + abs(scaling.center) / scaling.scale)
