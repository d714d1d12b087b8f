"""The outer loop of every Newton method: minimise a quadratic model, then search along the step.

The methods differ only in how they minimise the model. Its curvature comes from `hessians`. On tall
data the loop starts from a fit to a sample of the rows.
"""

import math
from collections.abc import Callable

import numpy as np

from ..arrays import Array, all_of, any_of
from ..risks import Curvature, Point
from ..scaled import ScaledProblem
from .base import Progress
from .hessians import FreshHessians, choose_hessians, sample_problem
from .line_search import backtrack

# (problem, point, curvature, relative accuracy) -> the model's minimiser
ModelSolver = Callable[[ScaledProblem, Point, Curvature, float], Array]

SUSPICIOUS_HESSIANS = 10  # a fit that exists rarely needs more


def precision_for(problem: ScaledProblem, tolerance: float, dense: bool) -> float:
    """Coefficients are as accurate as the square root of this. Digits beyond the certificate's are
    nearly free, unless each pass over the rows is long."""
    is_long = problem.risk.pass_cost > (4e6 if dense else 1e6)
    return tolerance * (1e-8 if not is_long else 1e-5 if dense else 1e-3)


def descend(
    problem: ScaledProblem,
    start: Array | None,
    minimise_model: ModelSolver,
    progress: Progress,
    *,
    dense: bool = True,
    precision: float | None = None,
    most_steps: int = 300,
) -> Array:
    """Stop once the squared step, measured by the Hessian, is `precision` times the objective."""
    if precision is None:
        precision = precision_for(problem, progress.tolerance, dense)
    if start is None and dense and problem.risk.sample is not None:
        start = fit_sample(problem, None, minimise_model)
    hessians, terms = choose_hessians(problem, precision, dense), problem.terms
    point = hessians.begin(problem.start if start is None else start)
    objective, previous, n_hessians = point.value + problem.penalty(point.params), np.inf, 1

    for iteration in range(most_steps):
        magnitude, curvature = problem.magnitude(objective), hessians.curvature
        goal = minimise_model(problem, point, curvature, hessians.accuracy(previous))
        step = goal - point.params
        # Among collinear columns rounding can make this negative while much is still to gain.
        bend = curvature @ step + terms.l2 * step if terms.powers else curvature @ step
        measure = abs(step.dot(bend)) / magnitude
        same_zeros = terms.is_smooth or all_of((goal == 0) == (point.params == 0))
        is_rounding = hessians.is_exact and previous / 2 < measure < 1e-11
        if (hessians.is_precise(measure, point, magnitude) and same_zeros) or is_rounding:
            break
        if progress.exhausted or not math.isfinite(measure) or problem.has_run_away(objective):
            break
        if iteration == 0 and start is None and _resembles_lda(problem):
            goal = point.params + step / (1 - min(measure * magnitude, 0.75))
        found = _search(hessians, point, objective, goal, measure, previous)
        if found is None and hessians.is_exact:
            break
        later, objective = found or (problem.risk.evaluate(point.params, hessian=True), objective)
        hessians.move(point, later)
        point, previous = later, measure if found else np.inf
        n_hessians += hessians.is_exact
        if hessians.is_exact and n_hessians == SUSPICIOUS_HESSIANS:
            progress.struggling()
        progress.record(objective)
    return point.params


def fit_sample(problem: ScaledProblem, start: Array | None, minimise_model: ModelSolver) -> Array:
    rough, enough = sample_problem(problem)
    return descend(rough, start, minimise_model, Progress(0.0, max_iter=25), precision=enough)


def _resembles_lda(problem: ScaledProblem) -> bool:
    """From the null fit Newton's step is least squares, and its measure the R-squared. On Gaussian
    classes the optimum is that step divided by 1 - R-squared, as LDA's is."""
    is_plain = problem.terms.is_smooth and not problem.conditions
    return is_plain and problem.loss.is_likelihood and problem.risk.n_scores == 1


def _search(
    hessians: FreshHessians,
    point: Point,
    objective: float,
    goal: Array,
    measure: float,
    previous: float,
) -> tuple[Point, float] | None:
    """A new Hessian shares the gradient's pass, unless the step may well be refused."""
    problem, risk = hessians.problem, hessians.problem.risk
    wants_hessian = hessians.wants_hessian(measure, previous)
    at_once = wants_hessian and (hessians.is_exact or measure < previous / 2)
    found = backtrack(
        lambda params: risk.evaluate(params, hessian=at_once and params is goal),
        problem.penalty,
        point,
        objective,
        goal,
        tries=40 if hessians.is_exact else 1,
        is_quadratic=problem.loss.quadratic,
    )
    if found is None or (wants_hessian and found[0].hessian is not None):
        return found
    # A step that had to be cut shows how quickly a formed Hessian changes.
    was_cut = isinstance(hessians.curvature, np.ndarray) and any_of(found[0].params != goal)
    return risk.evaluate(found[0].params, hessian=wants_hessian or was_cut), found[1]
