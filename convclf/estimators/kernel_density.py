"""Gaussian kernel densities on the log scale, accurate however far a row lies in the tails.

The sum over all pairs runs in blocks that stay in cache. On a line it need not visit every pair:
nearby points are gathered into boxes, and a box's kernels are summed by one Taylor series.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from ..arrays import Array
from ..design.weighting import tidy
from ..threads import map_shares

PAIRS_IN_A_BLOCK = 100_000
FEWEST_BOXED_POINTS = 1000
# Lengths are in bandwidths. With a point within NEAR of a row, all beyond REACH add under
# exp(-54) each to its sum, and for the rest the series has converged to rounding.
BOX, NEAR, REACH, TERMS = 0.5, 6.0, 12.0, 18


class KernelSum:
    """An average of Gaussians, centred on the rows of `points`, with deviation `bandwidth`."""

    def __init__(self, points: Array, weights: Array, bandwidth: float) -> None:
        self.bandwidth = bandwidth
        if points.shape[1] == 1:
            line, position = np.unique(points[:, 0], return_inverse=True)
            points, weights = line[:, None], np.bincount(position, weights)
        self.points = np.ascontiguousarray(points, dtype=np.float64)
        self.shares = weights / weights.sum()

    def score_samples(self, rows: Array) -> Array:
        """The log density at each row."""
        n_points, n_columns = self.points.shape
        logs, direct = np.empty(len(rows)), np.ones(len(rows), dtype=bool)
        if n_columns == 1 and n_points >= FEWEST_BOXED_POINTS and len(rows) >= 4 * TERMS:
            line, places = self.points[:, 0], rows[:, 0]
            after = np.searchsorted(line, places).clip(1, n_points - 1)
            gaps = np.minimum(np.abs(places - line[after - 1]), np.abs(line[after] - places))
            direct = gaps > NEAR * self.bandwidth
            logs[~direct] = self._by_boxes(places[~direct])
        logs[direct] = self._by_pairs(rows[direct])
        return logs - n_columns * np.log(self.bandwidth * np.sqrt(2 * np.pi))

    def _by_pairs(self, rows: Array) -> Array:
        logs, height = np.empty(len(rows)), max(PAIRS_IN_A_BLOCK // len(self.points), 4)
        factor = -0.5 / self.bandwidth**2

        def work(starts: Sequence[int]) -> None:
            for start in starts:
                part = slice(start, start + height)
                terms = cdist(rows[part], self.points, "sqeuclidean")
                nearest = terms.min(axis=1)
                terms -= nearest[:, None]
                terms *= factor
                np.maximum(terms, -600.0, out=terms)  # underflow is slow
                logs[part] = np.log(np.exp(terms, out=terms) @ self.shares) + factor * nearest

        map_shares(work, range(0, len(rows), height))
        return logs

    def _by_boxes(self, places: Array) -> Array:
        """exp(-(t - d)^2 / 2) = exp(-t^2 / 2) * sum_k t^k * exp(-d^2 / 2) d^k / k!."""
        line, bandwidth = self.points[:, 0], self.bandwidth
        cells = np.floor((line - line[0]) / (BOX * bandwidth))
        first = np.flatnonzero(np.diff(cells, prepend=-1))
        sizes = np.diff(first, append=len(line))
        centres = (line[first] + line[first + sizes - 1]) / 2
        offsets = (line - centres.repeat(sizes)) / bandwidth
        terms, series = self.shares * np.exp(-(offsets**2) / 2), np.empty((len(first), TERMS))
        for power in range(TERMS):
            series[:, power] = np.add.reduceat(terms, first)
            terms *= offsets / (power + 1)

        order = np.argsort(places)
        ordered, sums = places[order], np.zeros(len(places))
        starts = np.searchsorted(ordered, centres - REACH * bandwidth)
        stops = np.searchsorted(ordered, centres + REACH * bandwidth, side="right")
        for box in np.flatnonzero(stops > starts):
            within = slice(starts[box], stops[box])
            distances = (ordered[within] - centres[box]) / bandwidth
            sums[within] += np.polyval(series[box, ::-1], distances) * np.exp(-(distances**2) / 2)
        logs = np.empty(len(places))
        logs[order] = np.log(sums)
        return logs


def silverman_bandwidth(values: Array, weights: Array, deviation: float) -> float:
    """0.9 min(deviation, IQR / 1.34) N^(-1/5), as R's `bw.nrd0`, with weights counting rows."""
    order = np.argsort(values)
    ordered, reached = values[order], tidy(np.cumsum(weights[order]))
    count = max(reached[-1], 1.0)
    # Each quartile lies between two neighbours in the list that has every copy of every row.
    ranks = np.array([0.25, 0.75]) * (count - 1)
    below, above = (
        ordered.take(np.searchsorted(reached, np.floor(ranks) + step, side="right"), mode="clip")
        for step in (0, 1)
    )
    lower, upper = below - ordered[0] + ranks % 1 * (above - below)
    return float(0.9 * (min(deviation, (upper - lower) / 1.34) or deviation) * count**-0.2)
