"""The cone of inequalities whose rows are on Dask's workers.

The search is `cone`'s own. In each of its passes a worker scans its partition as if that were all
the data, and sends back counts and its worst rows. Which rows are strict stays a lazy array.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..design.remote import Part, add_lists
from .cone import Scan, check_resolution, search
from .cone_dense import Span


class Scanned(NamedTuple):
    """Each of the first three has an entry for each partition."""

    n_strict: list[int]
    n_rows: list[int]  # that have a strict inequality
    is_barely: list[bool]
    numbers: Array  # of the unexplained inequalities, which are `rows`
    rows: Array


class StrictRows(NamedTuple):
    """`mask` says which inequalities of each row are strict, and `rows` numbers those with any."""

    n_strict: int
    mask: Any
    rows: Any


class _PartsScan(Scan):
    """Inequalities are numbered across partitions. Those of the sample and of the constraints have
    negative numbers, which no partition claims."""

    def __init__(self, home: Any, system_of: Callable[[Part], Any]) -> None:
        super().__init__(system := system_of(home.sample))
        self.home, self.system_of = home, system_of
        self.per_row = system.count // len(home.sample.weights)
        chosen = np.union1d(self.sample, np.arange(system.count, system.shape[0]))
        self.sample = chosen - system.shape[0]
        self.known = dict(zip(self.sample.tolist(), super().unit_rows(chosen), strict=True))

    def unit_rows(self, index: Array) -> Array:
        return np.reshape([self.known[k] for k in index.tolist()], (-1, self.system.shape[1]))

    def check(self, span: Span, direction: Array, working: Array) -> tuple[Any, Array]:
        system_of, per_row = self.system_of, self.per_row

        def scan_part(part: Part) -> tuple[Array, bool, Array, Array]:
            system = system_of(part)
            n_extra, first = len(system.extra), part.start * per_row
            numbers = np.append(first + np.arange(system.count), np.arange(-n_extra, 0))
            scan = Scan(system)
            strict, index = scan.check(span, direction, np.flatnonzero(np.isin(numbers, working)))
            mask = strict[: system.count].reshape(-1, per_row)
            return mask, scan.is_barely(strict), numbers[index], scan.unit_rows(index)

        def work(part: Part) -> Scanned:
            mask, is_barely, *unexplained = scan_part(part)
            return Scanned([mask.sum()], [mask.any(axis=1).sum()], [is_barely], *unexplained)

        def combine(one: Scanned, other: Scanned) -> Scanned:
            numbers, index = np.unique(np.append(one.numbers, other.numbers), return_index=True)
            rows = np.vstack([one.rows, other.rows])[index]
            jitter = 1e-9 * np.random.default_rng(0).random(len(rows))
            worst = np.argsort(rows @ direction + jitter)[: 4 * len(direction) + 200]
            n_strict, n_rows, is_barely = add_lists(one[:3], other[:3])
            return Scanned(n_strict, n_rows, is_barely, numbers[worst], rows[worst])

        found = self.home.fold(work, combine)
        self.known |= zip(found.numbers.tolist(), found.rows, strict=True)
        return (found, lambda part: scan_part(part)[0]), found.numbers


def partition_parts(home: Any, system_of: Callable[[Part], Any]) -> tuple[StrictRows, Array]:
    """As `cone.partition`, for the inequalities that `system_of` makes of each part."""
    scan = _PartsScan(home, system_of)
    span, direction, outcome = search(scan)
    per_row, lengths = scan.per_row, home.lengths[home.lengths > 0]
    like = np.zeros((0, per_row), dtype=bool)
    if outcome is None or not sum(outcome[0].n_strict):
        nothing = np.broadcast_to(False, (lengths.sum(), per_row))
        return StrictRows(0, nothing, np.arange(0)), np.zeros(scan.system.shape[1])
    found, mask_of = outcome
    check_resolution(span, any(found.is_barely))
    rows = home.lazy(
        lambda part: part.numbers[mask_of(part).any(axis=1)], found.n_rows, np.arange(0)
    )
    return StrictRows(sum(found.n_strict), home.lazy(mask_of, lengths, like), rows), direction
