"""Separated data whose fit is finite only because a constraint is in the way.

The likelihood is flat to rounding long before a loose limit is reached, so a solver stops short of
it with a certificate that holds. The optimum is on the limit, and that is where we report it.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Array, smallest_eigenvalue
from ..certificate import Iterate, assess
from ..conditions import CvxpyCode
from ..risks import FirthRisk
from ..scaled import ScaledProblem
from .base import LARGEST_SYSTEM
from .cone import partition
from .separation import RowInequalities, free_parameters


def run_to_limits(problem: ScaledProblem, iterate: Iterate, tolerance: float) -> Iterate:
    """The iterate, moved along any separating direction for as far as the constraints allow."""
    risk, terms, params = problem.risk, problem.terms, iterate.params
    is_limited = terms.bounds is not None or problem.conditions
    if not (problem.loss.is_likelihood and is_limited) or isinstance(risk, FirthRisk):
        return iterate
    unlimited = free_parameters(replace(problem, terms=replace(terms, bounds=None), conditions=()))
    for condition in problem.conditions:
        if isinstance(condition, CvxpyCode) and condition.is_penalty:
            unlimited &= ~condition.touched
    for _ in range(risk.size):
        free = unlimited & terms.is_smooth_at(params)
        if not 0 < free.sum() <= LARGEST_SYSTEM // 10:
            break
        if any(smallest_eigenvalue(floor) > 1e-8 for floor in risk.hessian_floors(params, free)):
            break
        direction = np.zeros(risk.size)
        direction[free] = partition(RowInequalities(risk, free)).direction
        length = _room(problem, params, direction) if direction.any() else 0.0
        if not 1e-6 * (1 + np.abs(params).max()) < length < 1e12:
            break
        params = terms.clip(params + length * direction)
    if params is iterate.params:
        return iterate
    # A multiplier that only balanced the last of the likelihood's slope has nothing left to do.
    moved = iterate._replace(params=params)
    for k, own in enumerate(iterate.multipliers):
        others = moved.multipliers
        idle = moved._replace(multipliers=(*others[:k], 0 * own, *others[k + 1 :]))
        moved = min(moved, idle, key=lambda each: assess(problem, each, tolerance).certificate)
    return moved


def _room(problem: ScaledProblem, params: Array, direction: Array) -> float:
    """How far one can go: just past a bound, so that clipping lands on it, but within the rest."""

    def breach(point: Array) -> float:
        stated = (each for each in problem.conditions if not isinstance(each, CvxpyCode))
        return max([0.0, *(each.violation(point) for each in stated)])

    lower, upper = problem.terms.limits
    moving, allowed = direction != 0, max(breach(params), 1e-14)
    to_bounds = (np.where(direction > 0, upper, lower) - params)[moving] / direction[moving]
    inside, outside = 0.0, min(to_bounds.min() * (1 + 1e-14), 1e13)
    for condition in problem.conditions:
        if isinstance(condition, CvxpyCode) and condition.is_constraint:
            outside = min(outside, condition.room(params, direction))
    if breach(params + outside * direction) <= allowed:
        return outside
    for _ in range(100):
        middle = (inside + outside) / 2
        fits = breach(params + middle * direction) <= allowed
        inside, outside = (middle, outside) if fits else (inside, middle)
    return inside
