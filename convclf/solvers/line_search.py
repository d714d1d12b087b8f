"""Backtracking along a step towards a model's minimiser, for every Newton-like method."""

from collections.abc import Callable
from typing import Any, TypeVar

from ..arrays import Array
from .base import first_length

Trial = TypeVar("Trial", bound=Any)  # has `params`, and the loss's `value` and `gradient` there


def backtrack(
    evaluate: Callable[[Array], Trial],
    penalty: Callable[[Array], float],
    point: Trial,
    objective: float,
    goal: Array,
    *,
    tries: int = 40,
    is_quadratic: bool = False,
) -> tuple[Trial, float] | None:
    """A point with a sufficient decrease, and its objective.

    The whole step is tried as `goal` itself, so that `evaluate` can tell it from a shorter one.
    """
    step, at_goal = goal - point.params, penalty(goal)
    slope = min(point.gradient.dot(step) + at_goal - (objective - point.value), 0.0)
    rounding = 1e-13 * (abs(point.value) + abs(objective))
    length = 1.0 if is_quadratic else first_length(point.params, step)
    for _ in range(tries):
        params = goal if length == 1 else point.params + length * step
        trial = evaluate(params)
        value = trial.value + (at_goal if params is goal else penalty(params))
        if value <= objective + 1e-4 * length * slope + rounding:
            return trial, value
        # Where a parabola is least. Along a likelihood's straight tail that is too short.
        least = -length * slope / (2 * (value - objective - length * slope))
        length *= min(least, 0.5) if least > 0.3 else 0.3
    return None
