"""A well-conditioned quadratic under linear rows, which needs no cvxpy.

In the metric of its Hessian this is the nearest point of a polyhedron, which Lawson and Hanson's
least-distance method finds by one non-negative least squares fit.
"""

import numpy as np
from scipy.linalg import solve_triangular

from ..arrays import Array, add_diagonal, cholesky, smallest_eigenvalue
from ..certificate import Iterate
from ..conditions import LinearRows
from ..risks import Point
from ..scaled import ScaledProblem
from .cone_dense import nonnegative_fit

MOST_ROWS = 500


def nearest_feasible(problem: ScaledProblem, point: Point, hessian: Array) -> Iterate | None:
    """The model's minimiser; None if the problem is of another form, or rounding leaves doubt."""
    terms, blocks = problem.terms, [c for c in problem.conditions if isinstance(c, LinearRows)]
    counts = [len(block.lower) for block in blocks]
    is_quadratic = terms.is_smooth and not terms.other_powers
    if not (
        is_quadratic and len(blocks) == len(problem.conditions) and 0 < sum(counts) <= MOST_ROWS
    ):
        return None
    hessian = add_diagonal(hessian, terms.l2)
    if not smallest_eigenvalue(hessian) > 1e-6 * hessian.diagonal().max():
        return None
    factor, matrix = cholesky(hessian), np.vstack([block.matrix.toarray() for block in blocks])
    half = solve_triangular(factor, point.gradient + terms.l2 * point.params, trans="T")
    free = point.params - solve_triangular(factor, half)
    limits = np.concatenate([b.upper for b in blocks] + [-b.lower for b in blocks])
    rows, limits = np.vstack([matrix, -matrix])[finite := np.isfinite(limits)], limits[finite]
    sides = solve_triangular(factor, rows.T, trans="T").T
    if not (len(rows) and (lengths := np.linalg.norm(sides, axis=1)).all()):
        return None
    shortfall = (rows @ free - limits) / lengths
    reach, duals = shortfall.max(), np.zeros(len(finite))
    if reach > 0:
        stacked = np.column_stack([sides / lengths[:, None], shortfall / reach])
        weights = nonnegative_fit(stacked, np.eye(1, stacked.shape[1], len(free))[0])
        if not (rest := 1 - weights @ stacked[:, -1]) > 1e-4:
            return None
        duals[finite] = reach * weights / (rest * lengths)
    params = free - solve_triangular(factor, duals[finite] @ sides)
    if (rows @ params - limits > 1e-11 * (np.abs(rows) @ (np.abs(params) + np.abs(free)))).any():
        return None
    signed = duals[: len(matrix)] - duals[len(matrix) :]
    return Iterate(params, None, tuple(np.split(signed, np.cumsum(counts)[:-1])))
