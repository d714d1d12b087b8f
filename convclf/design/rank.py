"""Which columns repeat earlier ones, and a well-conditioned basis for the rest.

Most designs are cleared by the Gram matrix of a few rows. Otherwise a triangular factor is taken to
full precision, columns are admitted from left to right as R does, and if the survivors are nearly
collinear they are replaced by orthonormal mixtures, so that no solver meets their conditioning.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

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


def independent_columns(design: Design, shares: Array, rounding: Array, centred: bool) -> Basis:
    """`design` has unit columns, each stored with the absolute error `rounding`. A column of ones
    may come before them, and is passed over, so that a fit can go on to use the same design."""
    n_rows, n_columns = design.shape[0], len(rounding)
    ones = design.shape[1] - n_columns
    if min(n_rows, n_columns) > MOST_FREE_COLUMNS:
        raise ValueError(
            f"{n_columns:,} columns have no penalty, and the limit is {MOST_FREE_COLUMNS:,}, "
            "because checking that such a fit exists takes a dense square matrix of that size. "
            "Add a penalty such as Ridge."
        )
    everything = Basis(np.ones(n_columns, dtype=bool), None)
    if n_columns > n_rows:
        chunks = _weighted_chunks(design, shares, ones)
        return _admit_in_order(chunks, n_rows, n_rows - centred, rounding)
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
            return everything
    gram = design.gram(shares)[ones:, ones:]
    if smallest_eigenvalue(gram) > safe:
        return everything
    root = _precise_root(design, shares, gram)
    chunks = (root[:, start : start + CHUNK] for start in range(0, n_columns, CHUNK))
    return _admit_in_order(chunks, n_columns, n_columns, rounding)


def _weighted_chunks(design: Design, shares: Array, first: int) -> Iterator[Array]:
    for start in range(first, design.shape[1], CHUNK):
        index = np.arange(start, min(start + CHUNK, design.shape[1]))
        yield design.columns(index).toarray() * np.sqrt(shares)[:, None]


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


def _admit_in_order(chunks: Iterator[Array], height: int, most: int, rounding: Array) -> Basis:
    """Gram-Schmidt, with each projection done twice to keep the basis orthogonal."""
    basis, triangle = np.zeros((height, height)), np.zeros((height, height))
    admitted: list[int] = []
    for number, chunk in enumerate(chunks):
        earlier = len(admitted)
        if earlier == most:
            break
        loadings = basis[:earlier] @ chunk
        chunk = chunk - basis[:earlier].T @ loadings
        chunk -= basis[:earlier].T @ (basis[:earlier] @ chunk)
        for offset in np.flatnonzero(np.linalg.norm(chunk, axis=0) > COLLINEAR):
            rank, position = len(admitted), number * CHUNK + int(offset)
            recent = basis[earlier:rank]
            loading = np.concatenate([loadings[:, offset], recent @ chunk[:, offset]])
            rest = chunk[:, offset] - loading[earlier:] @ recent
            rest -= (recent @ rest) @ recent
            length = np.linalg.norm(rest)
            if length < 1e-2 and rank:
                # A dependence that holds up to the rounding of the stored values is exact.
                coef = solve_triangular(triangle[:rank, :rank], loading)
                if length < COLLINEAR + rounding[position] + np.abs(coef) @ rounding[admitted]:
                    continue
            if rank < most:
                basis[rank] = rest / length
                triangle[:rank, rank], triangle[rank, rank] = loading, length
                admitted.append(position)
    independent = np.zeros(len(rounding), dtype=bool)
    independent[admitted] = True
    triangle = triangle[: len(admitted), : len(admitted)]
    if not admitted or smallest_eigenvalue(triangle.T @ triangle) > WELL_CONDITIONED:
        return Basis(independent, None)
    return Basis(independent, solve_triangular(triangle, np.eye(len(admitted))))
