"""The outer loop of every Newton method: minimise a quadratic model, then search along the step.

The methods differ only in how they minimise the model. Where a Hessian costs many gradients, it is
kept and mended by BFGS for as long as it gives fast progress. On tall data the first one, and the
starting point, come from a sample of the rows.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import Array, add_diagonal
from ..risks import Curvature, Point, Risk
from ..scaled import ScaledProblem
from ..terms import Terms
from .base import Progress, first_length

# (problem, point, curvature, relative accuracy) -> the model's minimiser
ModelSolver = Callable[[ScaledProblem, Point, Curvature, float], Array]

SUSPICIOUS_HESSIANS = 10  # a fit that exists rarely needs more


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
    risk = problem.risk
    if precision is None:
        # Coefficients are as accurate as the square root of this. Digits beyond the certificate's
        # are nearly free, unless each pass over the rows is long.
        is_long = risk.pass_cost > (4e6 if dense else 1e6)
        precision = progress.tolerance * (1e-8 if not is_long else 1e-5 if dense else 1e-3)
    is_tall = dense and risk.sample is not None
    is_null_fit = start is None and not is_tall and risk.loss.is_likelihood and risk.n_scores == 1
    if start is None:
        start = _fit_sample(problem, minimise_model) if is_tall else problem.start
    point = risk.evaluate(start, hessian=dense and not is_tall)
    is_exact = point.hessian is not None or not is_tall
    curvature = _curvature(problem, point) if is_exact else _sample_hessian(problem, start)
    objective = point.value + problem.penalty(start)
    keeps_hessians = dense and risk.pass_cost * risk.size > 1e7
    # An unpenalised fit needs its last Hessian for standard errors, and it is cheaper in that pass.
    ends_on_hessian = is_tall and not problem.terms.penalised.any()
    patience = 0.1 if risk.size < 100 else 0.3
    previous, accuracy, n_hessians = np.inf, 1.0, 1

    for _ in range(most_steps):
        magnitude = problem.magnitude(objective)
        # The model is solved as exactly as Newton's own error warrants, and no more than we need.
        expected = previous / magnitude * max(accuracy**2, previous / magnitude)
        needed = 0.0 if dense else 0.3 * np.sqrt(precision / (expected + 1e-300))
        accuracy = min(0.1 if dense else 0.3, max((previous / magnitude) ** 0.25, needed))
        goal = minimise_model(problem, point, curvature, accuracy)
        step = goal - point.params
        measure = step @ (curvature @ step + problem.terms.l2 * step)
        same_zeros = problem.terms.is_smooth or ((goal == 0) == (point.params == 0)).all()
        is_rounding = is_exact and previous / 2 < measure < 1e-11 * magnitude
        allowance = 10 if ends_on_hessian and is_exact else 1
        if (measure <= allowance * precision * magnitude and same_zeros) or is_rounding:
            break
        if progress.exhausted or not np.isfinite(measure) or problem.has_run_away(objective):
            break
        is_slow = measure > (1e-2 * magnitude if is_exact else patience * previous)
        is_last = ends_on_hessian and measure**2 <= 5 * precision * magnitude * previous < np.inf
        refresh = dense and (is_slow or is_last or not keeps_hessians or risk.loss.quadratic)
        if is_null_fit and problem.terms.is_smooth and not problem.conditions:
            # From the null fit Newton's step is least squares, and `measure` its R-squared. On
            # Gaussian classes the optimum is that step divided by 1 - R-squared, as LDA's is.
            goal = point.params + step / (1 - min(measure, 0.75))
        is_null_fit = False
        found = _line_search(problem, point, objective, goal, refresh, persist=is_exact)
        if found is None and is_exact:
            break
        earlier = point
        point, objective = found or (risk.evaluate(point.params, hessian=True), objective)
        is_exact = point.hessian is not None or not dense
        if is_exact:
            curvature, n_hessians = _curvature(problem, point), n_hessians + 1
            if n_hessians == SUSPICIOUS_HESSIANS:
                progress.struggling()
        else:
            curvature = _secant_update(np.asarray(curvature), earlier, point)
        previous = measure if found else np.inf
        progress.record(objective)
    return point.params


def _curvature(problem: ScaledProblem, point: Point) -> Curvature:
    return problem.risk.hessian_product(point.params) if point.hessian is None else point.hessian


def _ridged_sample(problem: ScaledProblem) -> tuple[Risk, Array]:
    """A fraction of one row's weight keeps its fit finite if it misses a rare dummy or class."""
    assert problem.risk.sample is not None
    sample = problem.risk.sample[0]
    return sample, np.full(sample.size, 0.01 / sample.design.shape[0])


def _fit_sample(problem: ScaledProblem, minimise_model: ModelSolver) -> Array:
    sample, ridge = _ridged_sample(problem)
    rough = replace(problem, risk=sample, terms=problem.terms + Terms(sample.size, {2.0: ridge}))
    # Its sampling error is about size / rows, and there is no use in going far below that.
    return descend(rough, None, minimise_model, Progress(0.0, max_iter=15), precision=ridge.sum())


def _sample_hessian(problem: ScaledProblem, params: Array) -> Array:
    sample, ridge = _ridged_sample(problem)
    return add_diagonal(sample.hessian(params), ridge)


def _line_search(
    problem: ScaledProblem,
    point: Point,
    objective: float,
    goal: Array,
    hessian: bool,
    persist: bool,
) -> tuple[Point, float] | None:
    """Backtrack to a sufficient decrease. Without `persist`, only the whole step is tried."""
    step = goal - point.params
    slope = min(point.gradient @ step + problem.penalty(goal) - (objective - point.value), 0.0)
    rounding = 1e-13 * (abs(point.value) + problem.magnitude(objective))
    length = 1.0 if problem.loss.quadratic else first_length(point.params, step)
    for _ in range(40 if persist else 1):
        params = goal if length == 1 else point.params + length * step
        trial = problem.risk.evaluate(params, hessian=hessian and length == 1)
        value = trial.value + problem.penalty(params)
        if value <= objective + 1e-4 * length * slope + rounding:
            if length < 1 and (hessian or point.hessian is not None):
                trial = problem.risk.evaluate(params, hessian=True)
            return trial, value
        length *= 0.3
    return None


def _secant_update(hessian: Array, earlier: Point, later: Point) -> Array:
    step, change = later.params - earlier.params, later.gradient - earlier.gradient
    predicted = hessian @ step
    if not step @ change > 1e-6 * (step @ predicted) > 0:
        return hessian
    both = np.stack([change, predicted], axis=1)
    return hessian + (both / [step @ change, -(step @ predicted)]) @ both.T
