"""The nearest rows to a query, with every row that ties with the last of them.

A library proposes candidates: SciPy's k-d tree on the principal axes for a few columns, and
scikit-learn's brute force otherwise. Their distances carry rounding that depends on row order, so
the candidates are measured again from the values as given, and the search widens until no row that
it left out can tie.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

from ..arrays import Array, Matrix
from ..threads import serial_blas, worker_count

EPSILON = np.finfo(np.float64).eps
BATCH_ENTRIES = 4_000_000


class Neighbourhoods(NamedTuple):
    """For the queries at `rows`: a column of candidates apiece, nearest first.

    That way round, sums over a query's few candidates run along whole rows of memory.
    """

    rows: Array
    points: Array
    distances: Array
    reached: Array  # the running total of the candidates' weights
    rounding: Array  # the error in a distance that comes from storing the query

    def edge(self, count: float) -> tuple[Array, Array]:
        """The range of distances that tie with that of the `count`-th nearest row."""
        short = (self.reached[:-1] < count * (1 - 1e-12)).sum(axis=0)
        distance = self.distances[short, np.arange(len(short))]
        tolerance = self.rounding + 1e-12 * distance
        return distance - tolerance, distance + tolerance


class NeighbourSearch:
    """Distance is Euclidean after each column is multiplied by its entry of `factors`."""

    def __init__(self, points: Matrix, weights: Array, center: Array, factors: Array) -> None:
        self.points, self.weights, self.center, self.factors = points, weights, center, factors
        self.axes: Array | None = None
        placed = self._place(points)
        n_points, n_columns = points.shape
        # A tree prunes little unless the rows far outnumber the corners of a cell.
        if not sparse.issparse(points) and n_columns <= max(np.log2(n_points) - 1.5, 4):
            with serial_blas():
                self.axes = np.linalg.eigh(placed.T @ placed)[1][:, ::-1].copy()
                placed = placed @ self.axes
            leaf_size = max(6 * n_columns - 8, 12)  # less is pruned with more columns
            # Stored in the tree's own order, the rows of a leaf lie together in memory.
            self.order = KDTree(placed, leaf_size, balanced_tree=False).indices
            self.index = KDTree(placed[self.order], leaf_size, balanced_tree=False)
        else:
            self.index = NearestNeighbors(algorithm="brute").fit(placed)

    def _place(self, rows: Matrix) -> Matrix:
        if sparse.issparse(rows):
            return rows @ sparse.diags_array(self.factors)
        placed = np.subtract(rows, self.center, order="C")
        placed *= self.factors
        if self.axes is None:
            return placed
        with serial_blas():
            return placed @ self.axes

    def _candidates(self, placed: Matrix, count: int) -> Array:
        if self.axes is None:
            return self.index.kneighbors(placed, count, return_distance=False)
        if len(placed) < 256:
            return self.order[self.index.query(placed, count)[1].reshape(-1, count)]
        # Queries that follow their neighbours find the same leaves still in cache.
        turn = KDTree(placed, balanced_tree=False).indices
        found = np.empty((len(placed), count), dtype=np.intp)
        found[turn] = self.index.query(placed[turn], count, workers=worker_count())[1].reshape(
            -1, count
        )
        return self.order[found]

    def _distances(self, queries: Matrix, found: Array) -> Array:
        squares = np.empty(found.shape)
        if sparse.issparse(queries):
            gaps = (
                self.points[found.ravel()] - queries[np.arange(len(found)).repeat(found.shape[1])]
            )
            return np.sqrt(gaps.power(2) @ self.factors**2).reshape(found.shape)
        height = max(50_000 // (found.shape[1] * queries.shape[1]), 1)
        for start in range(0, len(found), height):
            part = slice(start, start + height)
            gaps = self.points.take(found[part], axis=0)
            gaps -= queries[part, None]
            gaps *= self.factors
            np.einsum("ijk,ijk->ij", gaps, gaps, out=squares[part])
        return np.sqrt(squares)

    def around(self, queries: Matrix, count: float) -> Iterator[Neighbourhoods]:
        """Batches that cover each query once, with a total weight of at least `count` apiece."""
        n_points, n_columns = self.points.shape
        if sparse.issparse(self.points):
            queries, row_size = sparse.csr_array(queries), 1 + self.points.nnz // n_points
        else:
            row_size = 1
        pending = np.arange(queries.shape[0])
        size = int(np.ceil(count / min(self.weights.mean(), 1.0))) + 1
        while len(pending):
            size, unsettled = min(size, n_points), []
            widest = max(size * row_size, 1 if sparse.issparse(self.points) else n_columns)
            height = max(BATCH_ENTRIES // widest, 1)
            for start in range(0, len(pending), height):
                rows = pending[start : start + height]
                near, settled = self._search(queries[rows], rows, size, count)
                unsettled.append(rows[~settled])
                yield (
                    near
                    if settled.all()
                    else Neighbourhoods(*(part[..., settled] for part in near))
                )
            pending, size = np.concatenate(unsettled), 3 * size

    def _search(
        self, queries: Matrix, rows: Array, size: int, count: float
    ) -> tuple[Neighbourhoods, Array]:
        if not sparse.issparse(self.points):
            queries = queries.toarray() if sparse.issparse(queries) else queries
        queries = queries.astype(np.float64, copy=False)
        placed = self._place(queries)
        found = self._candidates(placed, size)
        distances = self._distances(queries, found)
        muddled = np.unique(np.nonzero(distances[:, 1:] < distances[:, :-1])[0])
        order = distances[muddled].argsort(axis=1)
        for each in found, distances:
            each[muddled] = np.take_along_axis(each[muddled], order, axis=1)
        found, distances = found.T.copy(), distances.T.copy()
        rounding = 4 * EPSILON * _lengths(queries, self.factors)
        near = Neighbourhoods(rows, found, distances, self.weights[found].cumsum(axis=0), rounding)
        if size == len(self.weights):
            return near, np.ones(len(rows), dtype=bool)
        limit = near.edge(count)[1]
        # The library's error in a squared distance. Brute force expands the square, which costs it.
        extent = _lengths(placed, np.ones(len(self.factors))) + limit
        error = 8 * EPSILON * extent * (extent if self.axes is None else limit)
        return near, distances[-1] ** 2 > limit**2 + error * np.sqrt(len(self.factors))


def _lengths(rows: Matrix, factors: Array) -> Array:
    if sparse.issparse(rows):
        return np.sqrt(rows.power(2) @ factors**2)
    return np.sqrt(np.einsum("ij,ij,j->i", rows, rows, factors**2))
