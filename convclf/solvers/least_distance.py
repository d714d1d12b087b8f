"""A well-conditioned quadratic under linear rows and bounds, which needs no cvxpy.

In the metric of its Hessian this is the nearest point of a polyhedron, which Lawson and Hanson's
least-distance method finds by one non-negative least squares fit. A lasso is linear
while no sign changes, so it takes one such fit for each pattern of signs that is tried.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ..arrays import Array, add_diagonal, cholesky, smallest_eigenvalue
from ..certificate import Iterate
from ..conditions import LinearRows
from ..risks import Point
from ..scaled import ScaledProblem
from ..terms import Terms
from .cone_dense import nonnegative_fit

MOST_ROWS, MOST_PATTERNS = 500, 20


@dataclass
class Polyhedron:
    """rows @ x <= limits: the `finite` ones among the upper limits, and then among the lower.

    Each half holds the conditions, with `counts` rows, and then any bounds.
    """

    rows: Array
    limits: Array
    finite: Array
    counts: list[int]

    @classmethod
    def of(cls, problem: ScaledProblem) -> "Polyhedron | None":
        """None if the problem is of another form."""
        terms, blocks = problem.terms, [c for c in problem.conditions if isinstance(c, LinearRows)]
        counts = [len(block.lower) for block in blocks]
        is_quadratic = terms.group is None and set(terms.powers) <= {1.0, 2.0}
        bounded = np.flatnonzero(np.isfinite(terms.limits).any(axis=0))
        is_linear = len(blocks) == len(problem.conditions)
        n_rows = sum(counts) + len(bounded) + np.count_nonzero(terms.l1)
        if not (is_quadratic and is_linear and blocks and n_rows <= MOST_ROWS):
            return None
        units = 1.0 * (bounded[:, None] == np.arange(terms.size))
        matrix = np.vstack([*(block.matrix.toarray() for block in blocks), units])
        lower, upper = np.hstack([*([b.lower, b.upper] for b in blocks), terms.limits[:, bounded]])
        finite = np.isfinite(limits := np.concatenate([upper, -lower]))
        rows = np.vstack([matrix, -matrix])[finite]
        if not (len(rows) and rows.any(axis=1).all()):
            return None
        return cls(rows, limits[finite], finite, counts)

    def nearest(self, terms: Terms, point: Point, hessian: Array) -> Iterate | None:
        """The model's minimiser; None if rounding leaves doubt."""
        hessian = add_diagonal(hessian, terms.l2)
        if not smallest_eigenvalue(hessian) > 1e-6 * hessian.diagonal().max():
            return None
        inverse = lapack.dtrtri(cholesky(hessian))[0]
        free = point.params - inverse @ ((point.gradient + terms.l2 * point.params) @ inverse)
        if terms.l1.any():
            found = self._search_signs(terms.l1, point.params, free, inverse)
        else:
            found = _project(free, inverse, self.rows, self.limits)
        if found is None:
            return None
        params, duals = found
        for bound in () if terms.bounds is None else terms.bounds:
            params = _snap(params, bound, free)
        both = np.zeros(len(self.finite))
        both[self.finite] = duals
        signed = np.subtract(*both.reshape(2, -1))
        return Iterate(params, None, tuple(np.split(signed, np.cumsum(self.counts))[:-1]))

    def _search_signs(
        self, l1: Array, params: Array, free: Array, inverse: Array
    ) -> tuple[Array, Array] | None:
        """Start from the signs of a feasible point, and turn those that press hard on zero."""
        if (self.rows @ params - self.limits > 1e-11 * np.abs(self.rows) @ np.abs(params)).any():
            if (feasible := _project(free, inverse, self.rows, self.limits)) is None:
                return None
            params = feasible[0]
        kinked, count = np.flatnonzero(l1), len(self.rows)
        signs = np.where(np.where(params == 0, free, params)[kinked] < 0, -1.0, 1.0)
        units, limits = np.eye(len(l1))[kinked], np.append(self.limits, np.zeros(len(kinked)))
        for _ in range(MOST_PATTERNS):
            shrunk = free - inverse @ ((signs * l1[kinked]) @ inverse[kinked])
            rows = np.vstack([self.rows, -signs[:, None] * units])
            if (found := _project(shrunk, inverse, rows, limits)) is None:
                return None
            turning = found[1][count:] > 2 * (1 + 1e-10) * l1[kinked]
            if not turning.any():
                return np.where(l1 > 0, _snap(found[0], 0.0, shrunk), found[0]), found[1][:count]
            signs[turning] *= -1
        return None


def _project(free: Array, inverse: Array, rows: Array, limits: Array) -> tuple[Array, Array] | None:
    """The point nearest `free`, and the rows' multipliers. The metric's factor has `inverse`."""
    lengths = np.linalg.norm(sides := rows @ inverse, axis=1)
    shortfall = (rows @ free - limits) / lengths
    reach, duals = shortfall.max(), np.zeros(len(rows))
    if reach > 0:
        stacked = np.column_stack([sides / lengths[:, None], shortfall / reach])
        weights = nonnegative_fit(stacked, np.eye(1, stacked.shape[1], len(free))[0])
        if not (rest := 1 - weights @ stacked[:, -1]) > 1e-4:
            return None
        duals = reach * weights / (rest * lengths)
    params = free - inverse @ (duals @ sides)
    rounding = 1e-11 * (np.abs(rows) @ (np.abs(params) + np.abs(free)))
    return None if (rows @ params - limits > rounding).any() else (params, duals)


def _snap(params: Array, corner: Array | float, free: Array) -> Array:
    """Parameters that a projection from `free` left within rounding of `corner` belong on it."""
    is_near = np.abs(params - corner) <= 1e-11 * (np.abs(params) + np.abs(free))
    return np.where(is_near, corner, params)
