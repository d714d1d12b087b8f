"""The loss's curvature by row, frozen at one point so that its Hessian can be used at others.

The Hessian is a sum of weights times fixed positive semidefinite matrices: one for each row, or in
the multinomial for each row and pair of classes. The lightest terms, at most the share `neglect`
of the total, are left out. `drift` says how stale the rest have become, and `change` how the rows'
slopes follow their scores under these weights.
"""

from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from ..arrays import Array
from ..design.held import HeldColumns
from ..threads import map_shares

CHUNK_ENTRIES = 800_000


class RowWeights:
    """One score a row. `curvature` is the loss's second derivative in it."""

    def __init__(self, shares: Array, curvature: Array, neglect: float) -> None:
        weights = shares * curvature
        # Rows that are fitted almost perfectly add nothing, yet would drag the floor down.
        used = weights > 1e-2 * neglect * weights.sum() / len(weights)
        self.weights = weights * used
        self.shares = shares * used / self.weights.sum()
        self.inverse = np.divide(1.0, curvature, out=np.full(len(used), np.nan), where=used)

    def drift(self, curvature: Array) -> tuple[float, float]:
        """The least and the mean ratio of the weights at another point to these."""
        return np.fmin.reduce(curvature * self.inverse, initial=1.0), curvature @ self.shares

    def change(self, moves: Array) -> Array:
        return self.weights * moves

    def hessian(self, held: HeldColumns, entries: Array) -> tuple[Array, Array, float]:
        """`entries` in the order used, their Hessian, and the multiplications that it took."""
        design = held.design
        per_row = len(entries) * design.entries / np.prod(design.shape)
        # A compiled loop over scattered entries is many times slower than BLAS.
        cost = design.shape[0] * per_row * (per_row * (30 if design.is_sparse else 1) + 80)
        return entries, held.gram(entries, self.weights), cost


class PairWeights:
    """diag(p) - pp' is the sum over pairs of classes of p_k p_l (e_k - e_l)(e_k - e_l)'.

    Most rows are in doubt between few classes, so small probabilities are set to zero.
    """

    def __init__(
        self, shares: Array, curvature: Array, neglect: float, centred: Array, n_entries: int
    ) -> None:
        by_class, self.shares, self.centred = np.ascontiguousarray(curvature.T), shares, centred
        exponents = np.maximum(np.frexp(by_class + 1e-300)[1].ravel() + 60, 0)
        mass = np.bincount(exponents, (shares * by_class * (1 - by_class)).ravel())
        n_rivals = by_class.size - len(shares) - np.cumsum(np.bincount(exponents))
        spare = (np.cumsum(mass) <= neglect * mass.sum()) & (n_rivals > 5 * n_entries + 500)
        kept = exponents.reshape(by_class.shape) >= np.count_nonzero(spare)
        self.rows = np.flatnonzero(kept.sum(axis=0) > 1)
        self.probabilities = (by_class * kept)[:, self.rows]
        self.total = self._total(by_class)

    def change(self, moves: Array) -> Array:
        """`moves` has a row for each class."""
        change, own, chances = np.zeros(moves.shape), moves[:, self.rows], self.probabilities
        own = own * chances.sum(axis=0) - np.einsum("ki,ki->i", chances, own)
        change[:, self.rows] = self.shares[self.rows] * chances * own
        return change

    def _total(self, by_class: Array) -> float:
        return float((by_class * (1 - by_class)).sum(axis=0) @ self.shares) + 1e-300

    def drift(self, curvature: Array) -> tuple[float, float]:
        least = second = np.full(len(self.rows), np.inf)
        now = curvature.T.take(self.rows, axis=1)
        for ratios in np.where(self.probabilities > 0, now / (self.probabilities + 1e-300), np.inf):
            least, second = np.minimum(least, ratios), np.minimum(second, np.maximum(least, ratios))
        return (least * second).min(initial=1.0), self._total(curvature.T) / self.total

    def hessian(self, held: HeldColumns, entries: Array) -> tuple[Array, Array, float]:
        n_classes = len(self.probabilities)
        entries = entries[np.argsort(entries % n_classes, kind="stable")]
        columns, classes = np.divmod(entries, n_classes)
        spans = [slice(*ends) for ends in pairwise(np.searchsorted(classes, range(n_classes + 1)))]
        union, places = np.unique(columns, return_inverse=True)
        hessian, filled = np.zeros((len(entries),) * 2), (self.probabilities > 0).mean()
        count = max(int(CHUNK_ENTRIES / (len(union) + filled * len(entries))), 100)
        for first in range(0, len(self.rows), count):
            rows = self.rows[first : first + count]
            rooted = held.rows(rows, union) * np.sqrt(self.shares[rows])[:, None]
            _add_pairs(hessian, rooted, self.probabilities[:, first : first + count], places, spans)
        for one, other in combinations(spans, 2):
            hessian[other, one] = hessian[one, other].T
        # The likelihood ignores a shift common to all classes, and this keeps steps off it.
        for column in np.flatnonzero(self.centred):
            hessian[np.ix_(columns == column, columns == column)] += 1 / n_classes
        per_row = (filled * len(entries)) ** 2 + 200 * (filled * len(entries) + len(union))
        return entries, hessian, len(self.rows) * per_row + 1e6 * n_classes**2


def _add_pairs(
    hessian: Array, rooted: Array, probabilities: Array, places: Array, spans: Sequence[slice]
) -> None:
    """Add some rows to the upper blocks. Class k has the columns `places[spans[k]]` of `rooted`."""
    kept = probabilities > 0
    ranks, parts = np.cumsum(kept, axis=1) - 1, {}

    def add_own(classes: Sequence[int]) -> None:
        for k in classes:
            rows = np.flatnonzero(kept[k])
            # The rivals are summed alone, since 1 - p cancels when the fit is good.
            own, rivals = probabilities[k, rows], np.delete(probabilities, k, 0).sum(axis=0)[rows]
            part = rooted.take(rows, 0).take(places[spans[k]], 1)
            parts[k] = part * own[:, None]
            part *= np.sqrt(own * rivals)[:, None]
            hessian[spans[k], spans[k]] += part.T @ part

    def add_cross(pairs: Sequence[tuple[int, int]]) -> None:
        for pair in pairs:
            rows = np.flatnonzero(kept[pair[0]] & kept[pair[1]])
            left, right = (parts[k].take(ranks[k, rows], 0) for k in pair)
            hessian[spans[pair[0]], spans[pair[1]]] -= left.T @ right

    classes = [k for k, span in enumerate(spans) if span.stop > span.start]
    spread: Any = map_shares if rooted.size > 200_000 else lambda work, items: work(items)
    spread(add_own, classes)
    spread(add_cross, list(combinations(classes, 2)))
