"""The exact minimiser of a quadratic plus a lasso within bounds, by an active-set method.

Parameters off their kinks and bounds take Newton's step, which stops at the first kink or bound
that one of them meets. That one leaves the set, and after a whole step those that are pulled off
their kinks join it. The Cholesky factor is updated at each change and kept between calls, so
nearby problems on one Hessian cost a few triangular solves each, however correlated the columns.
"""

import math

import numpy as np

from ..arrays import Array, cholesky
from ..jit import Kernel

# Relative to the diagonal. Along a direction with no curvature the step then runs to a kink.
DAMPING = 1e-13


def _forward(factor: Array, vector: Array, count: int) -> None:
    for i in range(count):
        vector[i] /= factor[i, i]
        row, rest, size = factor[i, i + 1 : count], vector[i + 1 : count], vector[i]
        for k in range(len(row)):
            rest[k] -= size * row[k]


def _join(factor: Array, order: Array, count: int, hessian: Array, j: int, work: Array) -> None:
    for i in range(count):
        work[i] = hessian[j, order[i]]
    _forward(factor, work, count)
    pivot = hessian[j, j]
    for i in range(count):
        factor[i, count] = work[i]
        pivot -= work[i] * work[i]
    factor[count, count] = math.sqrt(max(pivot, 0.0) + DAMPING * hessian[j, j] + 1e-100)
    order[count] = j


def _leave(factor: Array, order: Array, count: int, place: int, half: Array) -> None:
    """Givens rotations close the gap, and carry the forward-solved `half` along."""
    for i in range(count):
        row = factor[i, max(i - 1, place) : count]
        for k in range(len(row) - 1):
            row[k] = row[k + 1]
    for i in range(place, count - 1):
        order[i] = order[i + 1]
        upper, lower = factor[i, i : count - 1], factor[i + 1, i : count - 1]
        length = math.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        cos, sin = upper[0] / length, lower[0] / length
        for k in range(len(upper)):
            upper[k], lower[k] = cos * upper[k] + sin * lower[k], cos * lower[k] - sin * upper[k]
        half[i], half[i + 1] = cos * half[i] + sin * half[i + 1], cos * half[i + 1] - sin * half[i]


def _side(value: float, slope: float, l1: float, lower: float, upper: float) -> float:
    """The side of zero on which a parameter is free to move, or 0 if it is held."""
    sign = 1.0 if value > 0 or (value == 0 and slope < 0) else -1.0
    # The allowance makes a coefficient exactly zero at exactly the largest useful lambda.
    if value == 0 and l1 > 0 and abs(slope) <= l1 * (1 + 1e-13):
        return 0.0
    pull = -(slope + sign * l1)
    return 0.0 if (value <= lower and pull <= 0) or (value >= upper and pull >= 0) else sign


def _minimise(
    params: Array,
    gradient: Array,
    hessian: Array,
    l1: Array,
    limits: Array,
    factor: Array,
    order: Array,
    count: int,
) -> tuple[float, int]:
    size = len(params)
    sides, inside, moved = np.zeros(size), np.zeros(size), np.zeros(size)
    half, step, slopes = np.zeros(size), np.zeros(size), np.zeros(size)
    for j in range(size):
        slopes[j] = gradient[j]
        sides[j] = _side(params[j], slopes[j], l1[j], limits[0, j], limits[1, j])
    for place in range(count - 1, -1, -1):
        inside[order[place]] = abs(sides[order[place]])
        if sides[order[place]] == 0:
            _leave(factor, order, count, place, half)
            count -= 1
    promised = 0.0
    for attempt in range(50 + size):
        for j in range(size):
            if sides[j] != 0 and inside[j] == 0:
                _join(factor, order, count, hessian, j, step)
                inside[j] = 1.0
                count += 1
        for i in range(count):
            half[i] = -(slopes[order[i]] + sides[order[i]] * l1[order[i]])
        _forward(factor, half, count)
        gain = np.dot(half[:count], half[:count]) / 2
        if attempt == 0:
            promised = gain
        if not gain > 0:
            break
        while True:
            for i in range(count - 1, -1, -1):
                known = np.dot(factor[i, i + 1 : count], step[i + 1 : count])
                step[i] = (half[i] - known) / factor[i, i]
            length, blocker, wall = 1.0, -1, 0.0
            for i in range(count):
                j = order[i]
                end = limits[1, j] if step[i] > 0 else limits[0, j]
                if l1[j] > 0 and sides[j] * step[i] < 0 and sides[j] * end < 0:
                    end = 0.0
                if abs(end - params[j]) < length * abs(step[i]):
                    length, blocker, wall = abs((end - params[j]) / step[i]), i, end
            for i in range(count):
                params[order[i]] += length * step[i]
                moved[order[i]] += length * step[i]
                half[i] *= 1 - length
            if blocker < 0:
                break
            params[order[blocker]], inside[order[blocker]] = wall, 0.0
            _leave(factor, order, count, blocker, half)
            count -= 1
        n_waiting = 0
        for j in range(size):
            params[j] = min(max(params[j], limits[0, j]), limits[1, j])
            if inside[j] == 0:
                slopes[j] = gradient[j] + np.dot(hessian[j], moved)
                sides[j] = _side(params[j], slopes[j], l1[j], limits[0, j], limits[1, j])
                n_waiting += sides[j] != 0
            else:
                slopes[j] = -sides[j] * l1[j]
        if n_waiting == 0:
            break
    return promised, count


_kernel = Kernel(_minimise, _forward, _join, _leave, _side)


class ActiveSet:
    """`hessian` includes any ridge. The factor starts on the parameters that are non-zero."""

    def __init__(self, hessian: Array, limits: Array, params: Array) -> None:
        self.hessian, self.limits = np.ascontiguousarray(hessian), np.ascontiguousarray(limits)
        # Small parameters are the likeliest to leave, which costs least at the factor's end.
        self.order = np.argsort(-np.abs(params))
        self.count = int(np.count_nonzero(params))
        first = self.order[: self.count]
        # In this order at most two squares exist beside the Hessian, and one of them is smaller.
        corner = cholesky(hessian.take(first, 0).take(first, 1)) if self.count else 0.0
        self.factor = np.zeros(hessian.shape)
        self.factor[: self.count, : self.count] = corner

    def minimise(self, params: Array, gradient: Array, l1: Array) -> tuple[float, Array]:
        """r' H^-1 r / 2 for the KKT residual r at `params`, and the minimiser."""
        goal = params.copy()
        model = goal, gradient, self.hessian, l1, self.limits
        promised, self.count = _kernel(
            *model,
            self.factor,
            self.order,
            self.count,
            steps=len(goal) ** 2 * (10 + len(goal) / 4),
        )
        return promised, goal
