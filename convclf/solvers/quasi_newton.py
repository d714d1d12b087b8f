"""Limited-memory BFGS, which Newton's method sends ahead where a Hessian costs many gradients.

It takes one pass a step, and unlike conjugate gradients it keeps what it has learnt of the
curvature from one step to the next. It gives up once Newton's own steps would be cheaper.
"""

import numpy as np
from scipy.linalg import lapack

from ..arrays import Array, reciprocal_or_zero
from ..risks import ScalarRisk, VectorRisk
from ..scaled import ScaledProblem
from .base import Progress
from .line_search import backtrack
from .preconditioners import Inverse, Preconditioners, has_class_blocks

MEMORY, MOST_STEPS = 10, 500
CHEAP_HESSIAN = 500
# The preconditioner is renewed once the loss has fallen to this share of what it then was.
STALE = 0.7


class Secants:
    """The latest steps, and the change in the gradient along each."""

    def __init__(self, size: int) -> None:
        self.steps, self.changes = np.empty((2, MEMORY, size))
        self.products = np.zeros((MEMORY, MEMORY))  # of each step with each later change
        self.count = 0

    def add(self, step: Array, change: Array) -> None:
        slot, self.count = self.count % MEMORY, self.count + 1
        self.steps[slot], self.changes[slot] = step, change
        self.products[: self.count, slot] = self.steps[: self.count] @ change

    def solve(self, inverse: Inverse, gradient: Array) -> Array:
        """The usual two loops, each as a triangular solve, around `inverse` at the latest scale."""
        if not self.count:
            return inverse(gradient)
        steps, changes = self.steps[: self.count], self.changes[: self.count]
        order = np.arange(self.count - len(steps), self.count) % MEMORY  # oldest first
        triangle, weights = self.products[order][:, order], np.empty(len(order))
        latest = changes[order[-1]]
        scale = triangle[-1, -1] / (latest @ inverse(latest))
        weights[order] = first = lapack.dtrtrs(triangle, (steps @ gradient)[order])[0]
        move = scale * inverse(gradient - weights @ changes)
        lacking = triangle.diagonal() * first - (changes @ move)[order]
        weights[order] = lapack.dtrtrs(triangle, lacking, trans=1)[0]
        return move + weights @ steps


def can_approach(problem: ScaledProblem) -> bool:
    """Not a squared hinge, whose jumps in curvature mislead the secants."""
    if not problem.risk.design.is_local:  # there passes are dear, and Hessians cheap
        return False
    is_steady = problem.loss.is_likelihood or problem.loss.quadratic
    is_plain = type(problem.risk) in (ScalarRisk, VectorRisk)
    return is_steady and is_plain and not problem.terms.other_powers


def approach(
    problem: ScaledProblem, start: Array, progress: Progress, precision: float, budget: float
) -> tuple[Array, bool]:
    """Parameters nearer the optimum, and whether they seem to be within `precision` of it.

    `budget` is the number of steps that would cost as much as finishing by Newton's method.
    """
    risk, ridge = problem.risk, problem.terms.l2
    preconditioners, secants = Preconditioners(problem), Secants(risk.size)
    inverse, softness = preconditioners.at(start), reciprocal_or_zero(ridge)
    # The classes' blocks differ from the first ones as soon as the classes are told apart.
    review = 5 if has_class_blocks(risk) else 40
    # Any other fit is certified by a Hessian, which Newton's method may as well form.
    can_finish = risk.size > CHEAP_HESSIAN and bool(ridge.any()) and progress.tolerance > 0

    def penalty(params: Array) -> float:
        return float((ridge * params) @ params) / 2

    point = risk.evaluate(start)
    objective, gradient = point.value + penalty(start), point.gradient + ridge * start
    origin, slope, measures, value_then = start, gradient, [], point.value
    for iteration in range(MOST_STEPS):
        if iteration == review:
            review *= 2
            if point.value < STALE * value_then:
                inverse, value_then = preconditioners.at(point.params), point.value
        goal = origin - secants.solve(inverse, slope)
        magnitude = problem.magnitude(objective)
        measures.append(abs(gradient @ (goal - point.params)) / magnitude)
        if measures[-1] <= precision:
            if not can_finish or measures[-1] <= 1e-7 * precision:
                break
            # What a ridge leaves of the duality gap, with room for the other columns' share.
            if gradient @ (gradient * softness) / 2 <= 0.6 * progress.tolerance * magnitude:
                return point.params, True
        if iteration > budget or _steps_to_go(measures, precision) > budget:
            break
        found = backtrack(risk.evaluate, penalty, point, objective, goal, tries=8)
        if found is None:
            break
        if (found[0].params != goal).any():
            origin, slope = point.params, gradient
        point, objective = found
        progress.record(objective)
        gradient = point.gradient + ridge * point.params
        step, change = point.params - origin, gradient - slope
        if (bend := step @ change) > 0:
            secants.add(step, change)
        # The next step starts where this line is least, with a gradient that is interpolated and
        # so takes no pass. On a quadratic that makes the steps those of conjugate gradients.
        further = min(max(-(gradient @ step) / bend, -0.9), 2.0) if bend > 0 else 0.0
        origin, slope = point.params + further * step, gradient + further * change
    return point.params, False


def _steps_to_go(measures: list[float], precision: float) -> float:
    """At the rate of the last few."""
    if len(measures) <= MEMORY + 2:
        return 0.0
    earlier, latest = max(measures[-MEMORY - 2 : -MEMORY]), min(measures[-2:])
    return MEMORY * np.log(latest / precision) / max(np.log(earlier / latest), 1e-3)
