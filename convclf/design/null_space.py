"""The changes of the coefficients that no training row notices.

A linear function of the coefficients is estimable exactly when it is orthogonal to all of them, and
so lies in the span of the rows. Fitted models keep this, to say which of their answers are so.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Array, Matrix
from .blocks import Block
from .design import Design

DOUBLE_PRECISION = 1e-12  # allows for the rounding of sums, and of files with 15 digits
SLOPE_PRECISION = 1e-8  # allows for derivatives by finite differences


@dataclass(frozen=True, eq=False)
class NullSpace:
    """Each training row x has x @ vectors + constants = 0, up to `slack` plus `precision` times the
    sizes of the terms. There is a sparse column, with its `errors`, for each dependency.

    `owners` are the aliased columns that they are solved for. Where those are too many, a few
    random combinations stand for them all, and have the owner -1.
    """

    owners: Array
    vectors: Matrix
    errors: Matrix
    constants: Array
    slack: Array
    precision: Array

    @classmethod
    def of_constants(cls, positions: Array, mean: Array) -> "NullSpace":
        count = len(positions)
        vectors = sparse.csc_array(
            (np.ones(count), (positions, np.arange(count))), (len(mean), count)
        )
        precision = np.full(count, DOUBLE_PRECISION)
        return cls(positions, vectors, 0 * vectors, -mean[positions], np.zeros(count), precision)

    def joined(self, other: "NullSpace | None") -> "NullSpace":
        if other is None:
            return self
        return NullSpace(
            np.append(self.owners, other.owners),
            sparse.hstack([self.vectors, other.vectors], format="csc"),
            sparse.hstack([self.errors, other.errors], format="csc"),
            np.append(self.constants, other.constants),
            np.append(self.slack, other.slack),
            np.append(self.precision, other.precision),
        )

    @property
    def is_complete(self) -> bool:
        return bool((self.owners >= 0).all())

    def members(self, number: int) -> Array:
        """The columns of X in one dependency."""
        return self.vectors.indices[self.vectors.indptr[number] : self.vectors.indptr[number + 1]]

    @property
    def involved(self) -> Array:
        """A mask of the columns of X that are in any dependency."""
        return np.bincount(self.vectors.indices, minlength=self.vectors.shape[0]) > 0

    @property
    def involves_intercept(self) -> bool:
        return bool((np.abs(self.constants) > self.slack).any())

    def departures(self, slopes: Matrix, intercepts: Array) -> Array:
        """How each `slopes @ coef + intercepts * b0` moves along each vector; exactly 0 where
        rounding could explain it."""
        weights = intercepts[:, None]
        moves, rounding = self._of_changes(slopes)
        of_rows = np.abs(weights) * self.slack + self.precision * self._sizes(slopes)
        moves += weights * self.constants
        return np.where(np.abs(moves) > np.where(weights == 0, rounding, of_rows), moves, 0.0)

    def is_outside(self, values: Matrix) -> Array:
        """A mask of the rows that are outside the span of the training rows."""
        space = self._merged

        def work(block: Block) -> Array:
            moves = _dense(block.values @ space.vectors) + space.constants
            rounding = space.slack + space.precision * space._sizes(block.values)
            return (np.abs(moves) > rounding).any(axis=1)

        return Design(values).map(work, width=3 * len(space.owners))

    def is_left_by(self, changes: Matrix) -> bool:
        """Whether these changes, or derivatives, of rows lead out of that span."""
        space = self._merged

        def work(block: Block) -> tuple[Array]:
            moves, rounding = space._of_changes(block.values)
            return (np.sum(np.abs(moves) - rounding, axis=0),)

        return bool((Design(changes).reduce(work, width=3 * len(space.owners))[0] > 0).any())

    def _sizes(self, slopes: Matrix) -> Array:
        return _dense(abs(slopes) @ abs(self.vectors))

    def _of_changes(self, changes: Matrix) -> tuple[Array, Array]:
        """The moves along each vector, and the most that rounding could make them."""
        errors = self.errors + SLOPE_PRECISION * abs(self.vectors)
        return _dense(changes @ self.vectors), _dense(abs(changes) @ errors)

    @property
    def _merged(self) -> "NullSpace":
        """Sparse data may have millions of empty columns. One random combination tests them all."""
        is_empty = (self.slack == 0) & (self.constants == 0)
        if np.count_nonzero(is_empty) < 2:
            return self
        _, kept, places = np.unique(
            np.where(is_empty, -1, np.arange(len(is_empty))), return_index=True, return_inverse=True
        )
        weights = np.where(is_empty, np.random.default_rng(0).uniform(1, 2, len(places)), 1.0)
        merge = sparse.csc_array((weights, (np.arange(len(places)), places)))
        return NullSpace(
            self.owners[kept],
            self.vectors @ merge,
            self.errors @ merge,
            self.constants[kept],
            self.slack[kept],
            self.precision[kept],
        )


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
