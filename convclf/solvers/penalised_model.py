"""Minimising a quadratic plus a penalty that has kinks or bounds.

A lasso with a formed Hessian has an exact active-set method. For the rest, coordinate descent is
good at finding which parameters are zero or on a bound, and crawls on correlated columns; Newton's
step is the reverse. So the two take turns. A small model on which both crawl, as they can with more
columns than rows, goes to the barrier method.
"""

import numpy as np

from ..arrays import Array, add_diagonal
from ..risks import Curvature, Point
from ..scaled import ScaledProblem
from ..terms import Terms
from .active_set import ActiveSet
from .barrier_model import improve_by_barrier
from .linear_systems import newton_step
from .sweeps import Sweeper

MOST_ROUNDS, MOST_STOPS = 30, 10
PATIENT_ROUNDS, SMALL_MODEL = 10, 150


def minimise_penalised_model(
    problem: ScaledProblem, point: Point, curvature: Curvature, accuracy: float
) -> Array:
    terms = problem.terms
    if isinstance(curvature, np.ndarray) and terms.group is None and not terms.other_powers:
        solver = ActiveSet(add_diagonal(curvature, terms.l2), terms.limits, point.params)
        slopes = point.gradient + terms.l2 * point.params
        return solver.minimise(point.params, slopes, terms.l1)[1]
    sweeper = Sweeper(terms)
    params, gradient = point.params.copy(), point.gradient.copy()
    is_dense = isinstance(curvature, np.ndarray)
    rounding = 1e-26 * problem.magnitude(point.value)
    total, unclaimed = 0.0, np.inf
    # With no zeros or near-zeros to find, Newton's steps usually do all the work in a few rounds.
    is_mild = terms.bounds is None and terms.group is None and min(terms.powers, default=2) > 1.3
    for round_number in range(MOST_ROUNDS if is_dense else 5):
        if isinstance(curvature, np.ndarray):
            n_sweeps = 1 if is_mild and round_number < 3 else 4
            moved = sweeper.sweep(params, gradient, curvature, n_sweeps)
        else:
            moved = _proximal_step(sweeper, params, gradient, curvature)
        total += moved
        if moved + unclaimed <= 1e-2 * accuracy**2 * total + rounding or problem.has_run_away(
            -total
        ):
            break
        is_crawling = round_number == PATIENT_ROUNDS and moved + unclaimed > 1e14 * rounding
        if is_crawling and isinstance(curvature, np.ndarray) and len(params) <= SMALL_MODEL:
            return improve_by_barrier(problem, point, curvature, params)
        # A sweep would undo each stop at a kink, so Newton goes on until a whole step is taken.
        for _ in range(MOST_STOPS if is_dense else 1):
            step, gain = _cautious_step(curvature, terms, params, gradient, accuracy)
            is_whole = _follow(terms, params, gradient, curvature, step)
            if is_whole or gain <= rounding:
                break
        total, unclaimed = total + gain * is_whole, 0.0 if is_whole else gain
    return params


def _cautious_step(
    curvature: Curvature, terms: Terms, params: Array, gradient: Array, accuracy: float
) -> tuple[Array, float]:
    """A power between 1 and 2 stiffens towards zero, and Newton's step would fly past it. Those
    parameters get the parabola that lies above the power instead, and the step is found again."""
    step, gain = newton_step(curvature, terms, params, gradient, accuracy)
    if not (isinstance(curvature, np.ndarray) and terms.other_powers):
        return step, gain
    sizes, added = np.abs(params) + 1e-100, np.zeros(len(params))
    rest = sum((2 - q) * w * sizes ** (q - 2) for q, w in terms.other_powers.items() if q < 2)
    for _ in range(MOST_STOPS):
        if not (crossing := (params * (params + step) < 0) & (rest > added)).any():
            break
        added = np.where(crossing, rest, added)
        step = newton_step(add_diagonal(curvature, added), terms, params, gradient, accuracy)[0]
    return step, gain


def _proximal_step(sweeper: Sweeper, params: Array, gradient: Array, curvature: Curvature) -> float:
    """A sweep's stand-in where there is no matrix: every parameter moves at once, in place."""
    diagonal = curvature.diagonal()
    for _ in range(20):
        goal = sweeper.prox(params, gradient, diagonal)
        step = goal - params
        change = curvature @ step
        assumed, actual = step @ (diagonal * step), step @ change
        if actual <= 1.5 * assumed:
            break
        diagonal = diagonal * max(2.0, actual / (assumed + 1e-300))
    params[:] = goal
    gradient += change
    return float(assumed)


def _follow(
    terms: Terms, params: Array, gradient: Array, curvature: Curvature, step: Array
) -> bool:
    """Move along `step` in place, stopping each parameter at a kink or bound. True if none did."""
    lower, upper = terms.limits
    lower = np.where((terms.l1 > 0) & (params > 0), np.maximum(lower, 0), lower)
    upper = np.where((terms.l1 > 0) & (params < 0), np.minimum(upper, 0), upper)
    moving = step != 0
    room = (np.where(step > 0, upper, lower) - params)[moving] / step[moving]
    # Up to the first kink the model is smooth, so a step of that length is sure to gain.
    safe = room.min(initial=1.0) * (1 + 1e-12)
    if terms.group is not None and terms.group_scale is not None:
        # A group is at its kink once the step has cancelled its present direction.
        inward = -terms.group_sums(terms.group_scale**2 * step * params)
        reach = terms.group_norms(params)[inward > 0] ** 2 / inward[inward > 0]
        safe = min(safe, reach.min(initial=1.0) * (1 + 1e-9))
    lengths = [length for length in (1.0, 0.5, 0.2, 0.05) if length > safe]
    penalty = terms.value(params)
    for length in lengths + [min(safe, 1.0) * 0.3**power for power in range(8)]:
        goal = np.clip(params + length * step, lower, upper)
        if terms.group is not None and terms.group_scale is not None:
            turned = terms.group_sums(terms.group_scale**2 * goal * params) < 0
            goal[turned] = 0.0
        move = goal - params
        change = curvature @ move
        if move @ (gradient + change / 2) + terms.value(goal) - penalty <= 1e-15 * penalty:
            is_whole = bool((goal == params + step).all())
            params[:] = goal
            gradient += change
            return is_whole
    return False
