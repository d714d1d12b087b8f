"""Candidate neighbours from a single-precision matrix product, with a bound on its error.

A point p scores |p|^2 / 2 - p'q for the query q, which is (|p - q|^2 - |q|^2) / 2. Points are dealt
into groups, and the k lowest scores lie in the k groups with the lowest minima. So each score is
read once, by a vectorised minimum, and only a few are ranked.
"""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..threads import map_shares

LARGEST_GROUP = 128
SCORES_IN_A_BLOCK = 1_500_000
FARTHEST = 1e15  # a query's length, in units of the largest entry; past it a score may overflow


class Screen:
    """`points` are centred, which keeps the error small."""

    def __init__(self, points: Array) -> None:
        self.n_points, width = points.shape
        self.unit = max(points.max(), -points.min()) or 1.0
        n_slots = self.n_points + -self.n_points % LARGEST_GROUP
        self.table = np.zeros((width + 1, n_slots), dtype=np.float32)
        body = self.table[:-1, : self.n_points]
        np.divide(points.T, -self.unit, out=body)
        self.table[-1] = 1e30  # an empty slot is never near
        self.table[-1, : self.n_points] = np.einsum("ij,ij->i", points, points) / self.unit**2 / 2

    def nearest(self, queries: Array, count: int) -> tuple[Array, Array]:
        """The `count` points that score lowest for each query, and the highest of those scores."""
        n_slots = self.table.shape[1]
        depth = min(2 ** int(np.log2(n_slots / count) / 2), LARGEST_GROUP)
        n_groups, height = n_slots // depth, max(SCORES_IN_A_BLOCK // n_slots, 16)
        members = np.arange(0, n_slots, n_groups)
        rows = np.ones((len(queries), len(self.table)), dtype=np.float32)
        rows[:, :-1] = np.clip(queries / self.unit, -FARTHEST, FARTHEST)
        found, last = np.empty((len(rows), count), dtype=np.intp), np.empty(len(rows))

        def work(starts: Sequence[int]) -> None:
            space = np.empty((min(height, len(rows)), n_slots), dtype=np.float32)
            for start in starts:
                part = slice(start, start + height)
                scores = np.matmul(rows[part], self.table, out=space[: len(rows[part])])
                each = np.arange(len(scores))[:, None]
                groups = _lowest(scores.reshape(-1, depth, n_groups).min(axis=1), count)
                slots = (groups[:, :, None] + members).reshape(len(each), -1)
                best = slots[each, _lowest(scores.take(slots + n_slots * each), count)]
                found[part], last[part] = best, scores[each, best].max(axis=1)

        map_shares(work, range(0, len(rows), height))
        return found, last

    def excludes(self, queries: Array, last: Array, limit: Array) -> Array:
        """Whether every point that scored at least `last` is farther from its query than `limit`.

        A point within `limit` has |p| <= |q| + limit, so the sizes of its score's terms sum to at
        most 1.5 (|q| + limit)^2. Each is rounded, by eps / 2, at most once for each row of the
        table and twice on the way in, whatever the order of summation. 1e-30 covers underflow.
        """
        length, limit = np.linalg.norm(queries / self.unit, axis=1), limit / self.unit
        error = (len(self.table) + 2) * float(np.finfo(np.float32).eps) * (length + limit) ** 2
        return (last > (limit**2 - length**2) / 2 + error + 1e-30) & (length < FARTHEST)


def _lowest(scores: Array, count: int) -> Array:
    """The positions of each row's `count` lowest entries. `scores` may be overwritten."""
    if count > 30:
        return scores.argpartition(count - 1, axis=1)[:, :count]
    # argmin is vectorised so well that a few dozen cost less than one partition.
    found, each = np.empty((count, len(scores)), dtype=np.intp), np.arange(len(scores))
    for positions in found:
        scores[each, scores.argmin(axis=1, out=positions)] = np.inf
    return found.T
