"""Which of many homogeneous inequalities A v >= 0 can hold strictly.

This is the geometry under the separation check and the hard margin's witness. A is never held
whole. A working set of O(d) rows, at first a seeded sample, is solved in memory by `cone_dense`;
one pass over A finds the rows that its answer does not explain, and the worst of them join it.
Ties proved on a subset hold for the whole, so an overlapping sample of full rank needs no pass.

A pass cannot afford each row's length or its distance from the tied span, so it estimates them from
a few random directions. Estimates settle only the clear cases; other rows are fetched and measured.

Resolution: rows are scaled to length 1, and a gap or overlap that vanishes when they move by about
1e-12 is a tie. So 0.1 + 0.2 ties with 0.3, and a gap of 1e-10 is a gap. Columns are taken as given,
and should have comparable scales.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..errors import ConvergenceError
from .cone_dense import (
    EPSILON,
    HIGH_LEVERAGE,
    RESOLUTION,
    Span,
    gordan,
    lengths,
    settle,
)

_PROBES = 4  # an estimate from four is 1000 times too small about once in 1e12 rows


class Inequalities(Protocol):
    """The rows of an m x d matrix A."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def dot(self, directions: np.ndarray, /) -> np.ndarray:
        """A times a (d,) or (d, k) array, in one pass over the data."""

    def rows(self, index: np.ndarray, /) -> np.ndarray:
        """The chosen rows as a dense (len(index), d) array."""


@dataclass(frozen=True, eq=False)
class Partition:
    """`direction`, of length 1, is positive on the `strict` rows and zero on the rest."""

    strict: np.ndarray
    direction: np.ndarray


def partition(system: Inequalities) -> Partition:
    """The Goldman-Tucker partition of the cone {v : A v >= 0}.

    `strict` marks the rows that some v in the cone makes positive. The direction is all zeros if
    there are none. It has no component in A's null space, and its entries that are only rounding
    noise are exactly 0. Gaps and overlaps below about 1e-12 of a row's length count as ties.
    Raises ConvergenceError if rounding leaves the answer in doubt, as it can when A's condition
    number exceeds 1e12.
    """
    count, dimension = system.shape
    span, direction, strict = search(scan := Scan(system))
    if strict is None or not strict.any():
        return Partition(np.zeros(count, dtype=bool), np.zeros(dimension))
    check_resolution(span, scan.is_barely(strict))
    return Partition(strict, scan.without_noise(span, direction, strict))


def search(scan: "Scan") -> tuple[Span, np.ndarray, Any]:
    """The tied rows' span, the direction, and the scan's account of the strict rows, if any."""
    span, working = Span(np.zeros((0, scan.system.shape[1]))), scan.sample
    for _ in scan.rounds():
        span, direction, order = settle(span, scan.unit_rows(working))
        if not span.free.size:
            return span, direction, None
        working = working[order]
        strict, unexplained = scan.check(span, direction, working)
        if not len(unexplained):
            break
        working = np.concatenate([working[: _batch(span)], unexplained])
    return span, direction, strict


def check_resolution(span: Span, is_barely_strict: bool) -> None:
    """High powers of a skewed column fade through the resolution with no break, and the rows just
    above it look strict only because those just below it were rounded to ties."""
    if is_barely_strict and np.linalg.norm(span.inverse) > 1e8:
        raise ConvergenceError("the columns are too nearly collinear to tell ties from gaps")


def positive_dependence(system: Inequalities) -> np.ndarray | None:
    """Weights u >= 0 that sum to 1 with A'u = 0, or None if some v makes every row positive.

    The resolution is that of `partition`: |A'u| is at most 2e-12 times the weighted mean length of
    the rows. At most d + 1 weights are positive.
    """
    count, dimension = system.shape
    if not count:
        return None
    scan = Scan(system)
    span, working = Span(np.zeros((0, dimension))), scan.sample
    for _ in scan.rounds():
        rows, length = _unit_rows(system, working)
        if length.all():
            found = gordan(*span.locate(rows))
            weights, direction = found.weights, found.direction
        else:
            weights, direction = np.arange(len(rows)) == length.argmin(), None
        if direction is None:
            result = np.zeros(count)
            result[working] = weights / np.where(length > 0, length, 1)
            return result / result.sum()
        working = working[np.argsort(np.where(weights > 0, 0, rows @ direction))]
        strict, unexplained = scan.check(span, direction, working)
        if strict.all():
            break
        if not len(unexplained):  # only a row of zeros is neither strict nor in the way
            unexplained = np.flatnonzero(~strict)[:1]
        working = np.concatenate([working[: _batch(span)], unexplained])
    return None


def _batch(span: Span) -> int:
    """How many rows a round keeps, and how many it adds: more than a nearest point can rest on."""
    return 3 * span.free.shape[1] // 2 + 50


def _unit_rows(system: Inequalities, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if not len(index):
        return np.zeros((0, system.shape[1])), np.zeros(0)
    rows = np.asarray(system.rows(index), dtype=float)
    peak = _finite(abs(rows).max(axis=1, initial=0))
    rows = rows / np.where(peak > 0, peak, 1)[:, None]  # so that squares stay in range
    length = lengths(rows)
    return rows / np.maximum(length, 1)[:, None], length * peak


def _finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise ValueError("the inequalities contain NaN or infinity")
    return values


class Scan:
    """Passes over all the rows, with the estimates that carry over from one to the next."""

    def __init__(self, system: Inequalities) -> None:
        count, dimension = system.shape
        self.system = system
        self.random = np.random.default_rng(0)
        # Random labels are separable on up to 2d rows, so a smaller sample would show no overlap.
        size = min(count, 3 * dimension + 150)
        self.sample = np.sort(self.random.choice(count, size, replace=False))
        self.span: Span | None = None

    def rounds(self) -> Iterator[int]:
        limit = 200 + 2 * self.system.shape[1]
        yield from range(limit)
        raise ConvergenceError(f"the inequalities were still undecided after {limit} passes")

    def unit_rows(self, index: np.ndarray) -> np.ndarray:
        return _unit_rows(self.system, index)[0]

    def is_barely(self, strict: np.ndarray) -> bool:
        return bool((self.values < 100 * self.tolerance)[strict].any())

    def _probes(self, basis: np.ndarray) -> np.ndarray:
        return basis @ self.random.standard_normal((basis.shape[1], _PROBES))

    def _sizes(self, values: np.ndarray) -> np.ndarray:
        return _finite(abs(values) @ np.full(_PROBES, 1 / _PROBES))

    def _measure(self, span: Span) -> None:
        """Estimate each row's tolerance, and mark those that surely lie in the span."""
        if self.span is None:
            probes = self._probes(np.eye(self.system.shape[1]))
            values = self.system.dot(probes)
            self.length = self._sizes(values)
            # A product that centres columns implicitly can be much noisier than the rows are.
            rows, length = _unit_rows(self.system, self.sample)
            error = self._sizes(values[self.sample] - length[:, None] * (rows @ probes))
            self.noise = 10 * error[error > 100 * EPSILON * length].max(initial=0)
        self.span = span
        self.tolerance, distance = RESOLUTION * self.length, self.length
        if len(span.rows):
            values = self.system.dot(
                np.hstack([self._probes(span.free), self._probes(span.inverse)])
            )
            distance = self._sizes(values[:, :_PROBES])
            self.tolerance = RESOLUTION * (2 * self.length + self._sizes(values[:, _PROBES:]))
        self.inside = (distance + self.noise <= RESOLUTION / 4 * self.length) & (
            self.tolerance <= HIGH_LEVERAGE * RESOLUTION * self.length
        )

    def check(
        self, span: Span, direction: np.ndarray, working: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The strict rows, and a batch of those that are neither strict nor tied, worst first.

        The `working` rows are known to be strict. The mask is complete only if the batch is empty.
        """
        if span is not self.span:
            self._measure(span)
        self.values = self.system.dot(direction) if direction.any() else np.zeros_like(self.length)
        strict = self.values > 30 * self.tolerance + self.noise
        strict[working] = True
        doubtful = np.flatnonzero(~(strict | self.inside))
        margin = self.values[doubtful] / np.maximum(self.length[doubtful], np.finfo(float).tiny)
        # Jitter spreads a batch over equally bad rows, which often sit together as near copies.
        doubtful = doubtful[np.argsort(margin + 1e-9 * self.random.random(len(margin)))]
        batch = _batch(span)
        unexplained, start, step = doubtful[:0], 0, batch
        while start < len(doubtful) and len(unexplained) < batch:
            index = doubtful[start : start + step]
            rows = self.unit_rows(index)
            coordinates, tolerance = span.locate(rows)
            strict[index] = rows @ direction > tolerance
            tied = lengths(coordinates) <= tolerance
            tied &= tolerance <= HIGH_LEVERAGE * RESOLUTION
            unexplained = np.concatenate([unexplained, index[~(strict[index] | tied)]])
            start, step = start + step, max(batch, 2**18 // len(direction))
        return strict, unexplained[:batch]

    def without_noise(self, span: Span, direction: np.ndarray, strict: np.ndarray) -> np.ndarray:
        """Zero the entries that rounding could explain, provided that no row's verdict changes."""
        least = abs(self.values[strict] / self.length[strict]).min()
        condition = max(1 / max(least, RESOLUTION), np.linalg.norm(span.inverse))
        for threshold in min(1e-6, RESOLUTION * condition), RESOLUTION, 100 * EPSILON:
            cleaned = np.where(abs(direction) > threshold, direction, 0.0)
            if (cleaned == direction).all():
                break
            change = abs(self.system.dot(cleaned - direction))
            if (change <= np.where(strict, abs(self.values) / 2, 10 * self.tolerance)).all():
                return cleaned
        return direction
