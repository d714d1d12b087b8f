"""The nearest rows to a query, with every row that ties with the last of them.

Candidates are proposed by SciPy's k-d tree on the principal axes for a few columns, and otherwise
by brute force: first a single-precision `Screen`, and scikit-learn's for what that leaves in doubt.
Their distances carry rounding that depends on row order, so the candidates are measured again from
the values as given, and the search widens until no row that it left out can tie.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree
from sklearn.neighbors import NearestNeighbors

from ..arrays import Array, Matrix
from ..threads import map_shares, serial_blas
from .screen import Screen

EPSILON = np.finfo(np.float64).eps
BATCH_ENTRIES = 4_000_000
FEWEST_SHARED_QUERIES = 256
CACHED_ENTRIES = 100_000  # a tree that holds fewer stays in cache, in any order of queries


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
        self.screen: Screen | None = None
        placed = self._place(points)
        n_points, n_columns = points.shape
        # A tree prunes little unless the rows far outnumber the corners of a cell.
        if not sparse.issparse(points) and n_columns <= max(np.log2(n_points) - 8, 4):
            with serial_blas():
                self.axes = np.linalg.eigh(placed.T @ placed)[1][:, ::-1].copy()
                placed = placed @ self.axes
            self.index = _tree(placed, max(6 * n_columns - 8, 20))  # more columns prune less
        else:
            self.index = NearestNeighbors(algorithm="brute").fit(placed)
            self.screen = None if sparse.issparse(points) else Screen(placed)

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
            # It sets and restores BLAS's threads itself, which two calls at once would muddle.
            with serial_blas():
                return self.index.kneighbors(placed, count, return_distance=False)
        if len(placed) < 256 or self.points.size < CACHED_ENTRIES:
            return self.index.query(placed, count)[1].reshape(-1, count)
        # Queries that follow their neighbours find the same leaves still in cache.
        turn, found = _tree(placed, 64).indices, np.empty((len(placed), count), dtype=np.intp)
        in_turn = self.index.query(placed.take(turn, axis=0), count)[1]
        found[turn] = in_turn.reshape(-1, count)
        return found

    def _distances(self, queries: Matrix, found: Array) -> Array:
        squares = np.empty(found.shape)
        if sparse.issparse(queries):
            gaps = (
                self.points[found.ravel()] - queries[np.arange(len(found)).repeat(found.shape[1])]
            )
            return np.sqrt(gaps.power(2) @ self.factors**2).reshape(found.shape)
        height = max(50_000 // (found.shape[1] * queries.shape[1]), 1)

        def work(starts: Sequence[int]) -> None:
            for start in starts:
                part = slice(start, start + height)
                gaps = self.points.take(found[part], axis=0)
                gaps -= queries[part, None]
                gaps *= self.factors
                np.einsum("ijk,ijk->ij", gaps, gaps, out=squares[part])

        map_shares(work, range(0, len(found), height))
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
        screen = self.screen if n_points >= max(32 * size, 512) else None
        while len(pending):
            size, unsettled = min(size, n_points), []
            widest = max(size * row_size, 1 if sparse.issparse(self.points) else n_columns)
            height = max(BATCH_ENTRIES // widest, 1)
            search = partial(self._search, queries, size=size, count=count, screen=screen)
            for start in range(0, len(pending), height):
                rows: Any = pending[start : start + height]
                # A tree's answers take nearly as long to check as to find, so threads do both.
                is_shared = self.axes is not None and len(rows) >= FEWEST_SHARED_QUERIES
                for near, settled in map_shares(search, rows) if is_shared else [search(rows)]:
                    unsettled.append(near.rows[~settled])
                    if not settled.all():
                        near = Neighbourhoods(*(part[..., settled] for part in near))
                    yield near
            pending, size, screen = np.concatenate(unsettled), 3 * size, None

    def _search(
        self, queries: Matrix, rows: Any, size: int, count: float, screen: Screen | None
    ) -> tuple[Neighbourhoods, Array]:
        if len(rows) < queries.shape[0]:
            is_run = rows[-1] - rows[0] < len(rows)
            queries = queries[slice(rows[0], rows[-1] + 1) if is_run else rows]
        if not sparse.issparse(self.points):
            queries = queries.toarray() if sparse.issparse(queries) else queries
        queries = queries.astype(np.float64, copy=False)
        placed = self._place(queries)
        if screen is None:
            found = self._candidates(placed, size)
        else:
            found, last = screen.nearest(placed, size)
        found, distances = found.T.copy(), self._distances(queries, found).T.copy()
        muddled = np.flatnonzero((distances[1:] < distances[:-1]).any(axis=0))
        order = distances[:, muddled].argsort(axis=0)
        for each in found, distances:
            each[:, muddled] = np.take_along_axis(each[:, muddled], order, axis=0)
        rounding = 4 * EPSILON * _lengths(queries, self.factors)
        near = Neighbourhoods(rows, found, distances, self.weights[found].cumsum(axis=0), rounding)
        if size == len(self.weights):
            return near, np.ones(len(rows), dtype=bool)
        limit = near.edge(count)[1]
        if screen is not None:
            return near, screen.excludes(placed, last, limit)
        # The library's error in a squared distance. Brute force expands the square, which costs it.
        extent = _lengths(placed, np.ones(len(self.factors))) + limit
        error = 8 * EPSILON * extent * (extent if self.axes is None else limit)
        return near, distances[-1] ** 2 > limit**2 + error * np.sqrt(len(self.factors))


def _tree(points: Array, leaf_size: int) -> cKDTree:
    """Balancing and tightening the cells cost more to build than they save in queries."""
    return cKDTree(points, leaf_size, compact_nodes=False, balanced_tree=False)


def _lengths(rows: Matrix, factors: Array) -> Array:
    if sparse.issparse(rows):
        return np.sqrt(rows.power(2) @ factors**2)
    return np.sqrt(np.einsum("ij,ij,j->i", rows, rows, factors**2))
