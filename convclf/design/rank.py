"""Which columns repeat earlier ones, and a well-conditioned basis for the rest.

Most designs are cleared by the Gram matrix of a few rows. Otherwise a triangular factor is taken to
full precision, columns are admitted one at a time as R does, and if the survivors are nearly
collinear they are replaced by orthonormal mixtures, so that no solver meets their conditioning.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular

from ..arrays import Array, add_diagonal, cholesky, largest_size, smallest_eigenvalue
from .blocks import Block
from .design import COPIED_ENTRIES, Design
from .remote import Remote

MOST_FREE_COLUMNS = 5000
WELL_CONDITIONED = 1e-6  # the smallest eigenvalue of a correlation matrix that is used as it is
COLLINEAR = 1e-11  # the unexplained part of a unit column below which it is aliased
CHUNK = 64


class Basis(NamedTuple):
    independent: Array  # a mask over the design's columns
    mixing: Array | None  # makes the independent columns orthonormal, where that is needed


class Admitted(NamedTuple):
    """The root's columns at `positions` are `axes.T @ triangle`; the axes are orthonormal."""

    positions: Array
    axes: Array
    triangle: Array

    def basis(self, n_columns: int) -> Basis:
        independent, triangle = np.zeros(n_columns, dtype=bool), self.triangle
        independent[self.positions] = True
        if not len(triangle) or smallest_eigenvalue(triangle.T @ triangle) > WELL_CONDITIONED:
            return Basis(independent, None)
        if (np.diff(self.positions) < 0).any():  # a mixing is triangular in the design's order
            triangle = qr(triangle[:, self.positions.argsort()], mode="r")[0]
            triangle *= np.sign(triangle.diagonal())[:, None]
        return Basis(independent, solve_triangular(triangle, np.eye(len(triangle))))


class Root(NamedTuple):
    """A matrix R with R'R the Gram matrix, whose rank is at most `most`."""

    columns: Callable[[Array], Array]
    dot: Callable[[Array], Array]
    height: int
    most: int


def independent_columns(design: Design, shares: Array, rounding: Array, centred: bool) -> Basis:
    """`design` has unit columns, each stored with the absolute error `rounding`. A column of ones
    may come before them, and is passed over, so that a fit can go on to use the same design."""
    count = len(rounding)
    if (root := root_if_collinear(design, shares, rounding, centred)) is None:
        return Basis(np.ones(count, dtype=bool), None)
    return admit_in_order(root, np.arange(count), rounding).basis(count)


def root_if_collinear(design: Design, shares: Array, rounding: Array, centred: bool) -> Root | None:
    """None if the columns are well conditioned. Arguments are as for `independent_columns`."""
    n_rows, n_columns = design.shape[0], len(rounding)
    ones = design.shape[1] - n_columns
    if min(n_rows, n_columns) > MOST_FREE_COLUMNS:
        raise ValueError(
            f"{n_columns:,} columns have no penalty, and the limit is {MOST_FREE_COLUMNS:,}, "
            "because checking that such a fit exists takes a dense square matrix of that size. "
            "Add a penalty such as Ridge."
        )
    if n_columns > n_rows:
        return _weighted_rows(design, shares, ones, centred)
    safe = max(WELL_CONDITIONED, (10 * largest_size(rounding)) ** 2)
    stride = n_rows // (8 * n_columns + 500)
    # A small design keeps its Gram matrix, which is also a likelihood's first Hessian.
    if stride >= (4 if design.entries > COPIED_ENTRIES else 16):
        # The other rows can only add to the Gram matrix.
        near, own = design, shares
        if isinstance(shares, Remote):
            near, own = design.sampled(shares), shares.sampled()
        sample = np.arange(0, len(own), max(1, len(own) * stride // n_rows))
        sample_gram = near.rows(sample).gram(own[sample])[ones:, ones:]
        if smallest_eigenvalue(sample_gram) > safe * max(1.0, 100 / stride):
            return None
    gram = design.gram(shares)[ones:, ones:]
    if smallest_eigenvalue(gram) > safe:
        return None
    root = _precise_root(design, shares, gram)
    return Root(lambda index: root[:, index], root.dot, n_columns, n_columns)


def _weighted_rows(design: Design, shares: Array, ones: int, centred: bool) -> Root:
    def columns(index: Array) -> Array:
        ordered, places = np.unique(index, return_inverse=True)
        return design.columns(ones + ordered).toarray()[:, places] * np.sqrt(shares)[:, None]

    def dot(coef: Array) -> Array:
        return design.dot(np.pad(coef, ((ones, 0), (0, 0)))) * np.sqrt(shares)[:, None]

    return Root(columns, dot, design.shape[0], design.shape[0] - centred)


def _precise_root(design: Design, shares: Array, gram: Array) -> Array:
    """R with R'R = gram, as precise as a QR factorisation's: Cholesky QR, shifted and repeated."""
    rough = cholesky(add_diagonal(gram, 1e-11 * len(gram)))
    inverse = np.zeros((design.shape[1], len(gram)))
    inverse[-len(gram) :] = solve_triangular(rough, np.eye(len(gram)))

    def work(block: Block, part: Array) -> tuple[Array]:
        return (Block(block.dot(inverse)).gram(part),)

    values, vectors = np.linalg.eigh(design.reduce(work, shares, width=len(gram))[0])
    # The root of an eigenvalue that is only rounding would pass for a real difference.
    return (vectors * np.sqrt(np.where(values > 2e-14, values, 0.0))).T @ rough


def admit_in_order(
    root: Root,
    order: Array,
    rounding: Array,
    is_rounding: Callable[[Array, Array, Array], bool] | None = None,
) -> Admitted:
    """Gram-Schmidt, with each projection done twice to keep the axes orthogonal.

    `is_rounding(positions, combination, triangle)` may reject a column that `rounding` would admit.
    That column comes last in each, and `triangle @ combination` is what is left of it.
    """
    axes, triangle = np.zeros((2, root.height, root.height))
    admitted: list[int] = []
    for start in range(0, len(order), CHUNK):
        earlier = len(admitted)
        if earlier == root.most:
            break
        chunk = root.columns(order[start : start + CHUNK])
        loadings = axes[:earlier] @ chunk
        chunk = chunk - axes[:earlier].T @ loadings
        chunk -= axes[:earlier].T @ (axes[:earlier] @ chunk)
        for offset in np.flatnonzero(np.linalg.norm(chunk, axis=0) > COLLINEAR):
            rank, position = len(admitted), int(order[start + offset])
            if rank == root.most:
                break
            recent = axes[earlier:rank]
            loading = np.concatenate([loadings[:, offset], recent @ chunk[:, offset]])
            rest = chunk[:, offset] - loading[earlier:] @ recent
            rest -= (recent @ rest) @ recent
            length = np.linalg.norm(rest)
            triangle[:rank, rank], triangle[rank, rank] = loading, length
            if length < 1e-2 and rank:
                # A dependence that holds up to the rounding of the stored values is exact.
                combination = np.append(-solve_triangular(triangle[:rank, :rank], loading), 1.0)
                positions, square = np.append(admitted, position), triangle[: rank + 1, : rank + 1]
                if length < COLLINEAR + np.abs(combination) @ rounding[positions]:
                    continue
                if is_rounding is not None and is_rounding(positions, combination, square):
                    continue
            axes[rank] = rest / length
            admitted.append(position)
    rank = len(admitted)
    return Admitted(np.array(admitted, dtype=int), axes[:rank], triangle[:rank, :rank])
