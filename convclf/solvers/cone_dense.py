"""The geometry of a few thousand unit rows held in memory, for `cone`'s working set.

Gordan's alternative does the work. Either the rows' convex hull stays clear of the origin, and its
nearest point is a direction that makes every row positive; or it holds the origin, and the rows
that carry weight are tied: zero on the whole cone, as is everything in their span. Non-negative
least squares proposes which case holds, and plain products check the proposal.

Every row has a tolerance: how far it can move, relative to the tied span, when all rows move by
`RESOLUTION`. Distances are compared with that and nothing else.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lstsq, qr, svd
from scipy.optimize import nnls

from convclf.errors import ConvergenceError

RESOLUTION = 1e-12
EPSILON = float(np.finfo(float).eps)
# A row that is this large a combination of the tied rows pins their span down better than they do.
HIGH_LEVERAGE = 30.0


def lengths(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


class Span:
    """The span of some tied unit rows. `free` is an orthonormal basis of its complement."""

    def __init__(self, rows: np.ndarray) -> None:
        count, dimension = rows.shape
        self.rows = rows
        singular, basis, rank = np.zeros(0), np.eye(dimension), 0
        if count:
            triangle = qr(rows, mode="r")[0][:dimension]
            _, singular, transposed = _svd(triangle)
            basis = transposed.T
            # Judge a direction by its largest row, as a singular value sums the noise of them all.
            rank = int((singular > RESOLUTION * count**0.5).sum())
            seen = abs(rows @ basis[:, rank : len(singular)]).max(axis=0) > RESOLUTION
            rank += len(np.trim_zeros(seen, "b"))
        self.free = basis[:, rank:]
        self.inverse = basis[:, :rank] / singular[:rank]

    def locate(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates of unit rows in `free`, and the tolerance on each row's."""
        if not len(self.rows):
            return rows, np.full(len(rows), RESOLUTION)
        return rows @ self.free, RESOLUTION * (2 + lengths(rows @ self.inverse))

    def including(self, rows: np.ndarray) -> "Span":
        return Span(np.vstack([self.rows, rows]))


def _svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    try:
        return svd(matrix)
    except np.linalg.LinAlgError:  # divide and conquer can fail on repeated singular values
        return svd(matrix, lapack_driver="gesvd")


@dataclass(frozen=True)
class Alternative:
    """Weights on the rows, and a unit direction that clears them all, or None if they cancel."""

    weights: np.ndarray
    direction: np.ndarray | None


def gordan(rows: np.ndarray, tolerance: np.ndarray) -> Alternative:
    """Find the point of the rows' convex hull that is nearest the origin, in units of tolerance."""
    unit = tolerance.min()
    factor = unit / tolerance
    points = rows * factor[:, None]
    target = np.zeros(rows.shape[1] + 1)
    target[-1] = 1
    size = lengths(points).max()
    # A second try, with the sum of the weights counting for less, takes another path through ties.
    for height in size, 1e-3 * size:
        weights = nonnegative_fit(np.column_stack([points, np.full(len(rows), height)]), target)
        if not weights.any():
            continue
        weights /= weights.sum()
        if np.linalg.norm(weights @ points) <= 2 * unit:
            return Alternative(weights * factor, None)
        # The nearest point is a sum that cancels, and points nowhere useful when shorter than
        # 1e-8. The plane through its supporting rows is accurate at any distance.
        support = points[weights > 0]
        direction = lstsq(support, np.ones(len(support)), cond=EPSILON, lapack_driver="gelsy")[0]
        direction /= np.linalg.norm(direction)
        if (points @ direction > unit).all():
            return Alternative(weights * factor, direction)
    raise ConvergenceError("rounding hides whether a direction makes these inequalities positive")


def nonnegative_fit(rows: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The weights u >= 0 that bring u @ rows nearest the target, or zeros if the search cycles."""
    try:
        weights = nnls(rows.T, target, maxiter=30 * rows.shape[1] + 100)[0]
    except RuntimeError:
        return np.zeros(len(rows))
    return weights if np.isfinite(weights).all() else np.zeros(len(rows))


def _proved_tied(rows: np.ndarray, weights: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """On a unit vector of the cone, no row exceeds the residual's length over its own weight."""
    residual = np.linalg.norm(weights @ rows) + EPSILON * np.linalg.norm(weights)
    return residual <= 10 * weights * tolerance


def _stiemke(rows: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Many tied rows at once, from weights of at least 1 that cancel. It may miss some."""
    tied = np.zeros(len(rows), dtype=bool)
    left = np.arange(len(rows))
    for _ in range(20):
        block = rows[left]
        weights = 1 + nonnegative_fit(block, -block.sum(axis=0))
        tied[left] = _proved_tied(block, weights, tolerance[left])
        # What fails to cancel is a vector of the cone, so the rows it makes positive are not tied.
        residual = weights @ block
        level = block @ residual <= 1e-9 * np.linalg.norm(residual)
        if tied.any() or level.all() or not level.any():
            break
        left = left[level]
    return tied


def settle(span: Span, rows: np.ndarray) -> tuple[Span, np.ndarray, np.ndarray]:
    """Partition unit rows, given a span known to be tied.

    Returns the grown span, a unit direction (zeros if no row is strict), and the positions of the
    strict rows, from the least margin to the greatest.
    """
    left = np.arange(len(rows))
    while len(left) and span.free.size:
        coordinates, tolerance = span.locate(rows[left])
        distance = lengths(coordinates)
        inside = distance <= tolerance
        loose = inside & (tolerance > HIGH_LEVERAGE * RESOLUTION)
        if loose.any():
            # A loose tolerance may hide a strict row, so admit the surest and measure again.
            tied = inside & (distance <= 2 * RESOLUTION)
            tied[np.where(loose, distance / tolerance, np.inf).argmin()] = True
        else:
            left, coordinates, tolerance = left[~inside], coordinates[~inside], tolerance[~inside]
            if not len(left):
                break
            found = gordan(coordinates, tolerance)
            if found.direction is not None:
                margin = np.where(found.weights > 0, 0, coordinates @ found.direction / tolerance)
                return span, span.free @ found.direction, left[np.argsort(margin)]
            tied = _proved_tied(coordinates, found.weights, tolerance)
            tied[found.weights.argmax()] = True
            # Discrete data cancels a few rows at a time, which would take a round for each column.
            if tied.sum() < span.free.shape[1] - 4:
                tied |= _stiemke(coordinates, tolerance)
        span, left = span.including(rows[left[tied]]), left[~tied]
    return span, np.zeros(rows.shape[1]), left[:0]
