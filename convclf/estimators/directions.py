"""The directions of principal components and of partial least squares.

Both need only products with the weighted, centred columns A. Tall data are first compressed to a
square matrix. Wide data use the rows' kernel, and large sparse data use products alone.
"""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, svds

from ..arrays import Array, scale_rows
from ..design import Design, Scaling
from ..design.compression import compress, storage_error
from ..design.dependencies import without_single_rounding
from ..design.rank import COLLINEAR
from ..observations import Observations

LARGEST_SQUARE = 1000  # past this, a few directions are found sooner by products alone
MOST_ENTRIES = 500_000_000  # of an array of directions, scores or responses, if X has fewer


class Spread:
    """A = sqrt(shares) * (X - center) / scale over the columns that vary, with centred responses.

    Directions are columns of coefficients on (X - center) / scale.
    """

    def __init__(self, data: Observations, response: Array, standardize: bool, count: int) -> None:
        mean, deviation = data.moments
        kept = np.flatnonzero(deviation)
        if not len(kept):
            raise ValueError(
                f"Every column of X is constant over its {len(data.shares)} sample(s), so there "
                "is nothing to fit."
            )
        self.scaling = Scaling(False, kept, mean[kept], deviation[kept])
        self.negligible = COLLINEAR + 4 * storage_error(data.values, self.scaling).max()
        # The design has unit columns either way, which keeps its products precise.
        self.stretch = np.ones(len(kept)) if standardize else deviation[kept]
        self.design = Design(data.values, self.scaling)
        n_rows, width = self.design.shape
        is_small = width <= (300 if self.design.is_sparse else LARGEST_SQUARE) or 10 * count > width
        self.is_compressed = n_rows > width and is_small
        self.count, self.n_columns = min(count, width, n_rows - 1), len(mean)
        size = width**2 if self.is_compressed else self.count * max(n_rows, width)
        check_entries(size, data, f"{count:,} components", "Ask for fewer, or use a Ridge penalty")
        if self.is_compressed:
            root, self.response, _ = compress(self.design, data.shares, response)
            root = without_single_rounding(root, data.values, self.scaling)
            self.design, self.roots = Design(root), np.ones(width)
        else:
            self.roots = np.sqrt(data.shares)
            self.response = scale_rows(self.roots, response)

    def times(self, directions: Array) -> Array:
        return scale_rows(self.roots, self.design.dot(scale_rows(self.stretch, directions)))

    def transpose_times(self, by_row: Array) -> Array:
        return scale_rows(self.stretch, self.design.transpose_dot(scale_rows(self.roots, by_row)))

    def in_user_units(self, directions: Array) -> Array:
        """A row for each direction, over all the columns of X."""
        rows = np.zeros((directions.shape[1], self.n_columns))
        rows[:, self.scaling.kept] = directions.T * (self.stretch / self.scaling.scale)
        return rows

    def explained(self, scores: Array) -> Array:
        """The share of the variance of X that each column of scores accounts for."""
        loadings = self.transpose_times(scores / np.linalg.norm(scores, axis=0))
        return np.sum(loadings**2, axis=0) / (self.stretch @ self.stretch)

    def _is_rounding(self, directions: Array, scores: Array) -> Array:
        """Whether the scores are only what is left when collinear columns cancel."""
        terms = np.linalg.norm(scale_rows(self.stretch, directions), axis=0)
        return np.linalg.norm(scores, axis=0) <= self.negligible * terms

    def _by_decomposition(self) -> Array:
        # Long columns first, so that the decomposition keeps the digits of the short ones.
        order = np.argsort(-self.stretch, kind="stable")
        graded = scale_rows(self.roots, self.design.toarray() * self.stretch)[:, order]
        return np.linalg.svd(graded.T, full_matrices=False)[0][order.argsort(), : self.count]

    def principal(self) -> Array:
        """Orthonormal directions by falling variance; fewer than asked if the rank is lower."""
        n_rows, width = self.design.shape
        is_wide = n_rows <= width and (n_rows <= LARGEST_SQUARE or 10 * self.count > n_rows)
        if self.is_compressed:
            directions = self._by_decomposition()
        elif is_wide:
            kernel = self.design.kernel(self.stretch**2) * np.outer(self.roots, self.roots)
            values, vectors = linalg.eigh(kernel, subset_by_index=(n_rows - self.count, n_rows - 1))
            directions = self.transpose_times(vectors[:, values > 1e-13 * values[-1]][:, ::-1])
            directions /= np.linalg.norm(directions, axis=0)
            if values[0] < 1e-8 * values[-1] and not self.design.is_sparse:
                directions = self._by_decomposition()  # squares left the weak ones few digits
        else:
            products = LinearOperator(self.design.shape, self.times, self.transpose_times)
            start = np.random.default_rng(0).standard_normal(min(n_rows, width))
            _, lengths, rows = svds(products, self.count, v0=start, return_singular_vectors="vh")
            directions = rows[np.argsort(-lengths)].T
        return _signed(directions[:, ~self._is_rounding(directions, self.times(directions))])

    def partial(self, response: Array) -> Array:
        """The rotations of NIPALS, whose scores are orthogonal. `response` is part of our own.

        Only A'Y is deflated. They end early once nothing more of it can be explained.
        """
        cross, size = self.transpose_times(response), np.linalg.norm(response)
        rotations, loadings = np.zeros((2, self.count, self.design.shape[1]))
        for found in range(self.count):
            if np.abs(cross / self.stretch[:, None]).max() <= 1e-13 * size:
                return _signed(rotations[:found].T)
            leading = cross @ np.linalg.eigh(cross.T @ cross)[1][:, -1]
            rotation = leading / np.linalg.norm(leading)
            for _ in range(2):  # the second pass restores the orthogonality that rounding loses
                rotation -= (loadings[:found] @ rotation) @ rotations[:found]
            scores = self.times(rotation)
            if self._is_rounding(rotation, scores):
                return _signed(rotations[:found].T)
            dual = scores / (scores @ scores)
            rotations[found], loadings[found] = rotation, self.transpose_times(dual)
            cross -= np.outer(loadings[found], rotation @ cross)
        return _signed(rotations.T)


def check_entries(size: int, data: Observations, what: str, remedy: str) -> None:
    if size > max(MOST_ENTRIES, data.values.size):
        n_rows, n_columns = data.values.shape
        raise ValueError(
            f"On {n_rows:,} rows and {n_columns:,} columns, {what} need a dense array of {size:,} "
            f"entries, and the limit is {MOST_ENTRIES:,}. {remedy}."
        )


def _signed(directions: Array) -> Array:
    """Each with its first large entry positive, so that signs do not depend on rounding."""
    sizes = np.abs(directions)
    first = (sizes > 0.9 * sizes.max(axis=0)).argmax(axis=0)
    return directions * np.sign(directions[first, np.arange(len(first))])
