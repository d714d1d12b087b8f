"""Newton's method with each quadratic model, and every constraint, handed to cvxpy.

cvxpy never sees the rows, so this is how a smooth loss takes general constraints on tall data, and
how a loss with no conic form takes them at all. Where the problem is too badly conditioned for
Clarabel's precision, and small enough, the barrier method takes over.
"""

import numpy as np

from ..arrays import Array
from ..certificate import Iterate, assess
from ..conic import run_back_end
from ..risks import Curvature, Point
from ..scaled import ScaledProblem
from .back_ends import pose_rest, scaled_variable
from .barrier import Barrier, finish
from .base import Progress, Solver, needs_smooth_loss
from .descent import descend, fit_sample
from .hessians import sample_problem
from .least_distance import Polyhedron
from .sharpen import sharpen

MOST_PARAMETERS = 1500
DEARER_THAN_CVXPY = 5e6  # multiplications in a pass
MOST_STEPS, STEPS_BEFORE_BARRIER = 50, 12


class Sequential(Solver):
    name = "newton-cvxpy"

    def refusal(self, problem: ScaledProblem) -> str | None:
        if problem.risk.size > MOST_PARAMETERS:
            return f"it takes at most {MOST_PARAMETERS:,} coefficients"
        return needs_smooth_loss(problem)

    def run(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        risk, polyhedron = problem.risk, Polyhedron.of(problem)
        latest, is_exact = Iterate(problem.start), False

        def minimise_model(
            posed: ScaledProblem, point: Point, curvature: Curvature, _: float
        ) -> Array:
            nonlocal latest, is_exact
            hessian = np.asarray(curvature)
            exact = polyhedron and polyhedron.nearest(posed.terms, point, hessian)
            found = exact or _solve_model(posed, point, hessian)
            # If a model fails, the one before it still has the best multipliers.
            if np.isfinite(found.params).all() or not latest.multipliers:
                latest, is_exact = found, exact is not None
            return found.params

        # The line search needs a feasible point to start from, and any model's minimiser is one.
        rough = problem if start is not None or risk.sample is None else sample_problem(problem)[0]
        origin = rough.risk.evaluate(problem.start if start is None else start, hessian=True)
        feasible = minimise_model(rough, origin, np.asarray(origin.hessian), 0.0)
        if not np.isfinite(feasible).all():
            return finish(problem, latest, progress)
        if not np.isfinite(rough.risk.evaluate(feasible).value):  # its cut-points have crossed
            feasible = np.concatenate([origin.params[: risk.n_cuts], feasible[risk.n_cuts :]])
        if rough is not problem and (is_exact or risk.pass_cost > DEARER_THAN_CVXPY):
            feasible = fit_sample(problem, feasible, minimise_model)
        progress.record(risk.evaluate(feasible).value + problem.penalty(feasible))
        params = descend(
            problem,
            feasible,
            minimise_model,
            progress,
            precision=1e-6 * progress.tolerance,
            most_steps=MOST_STEPS if Barrier().refusal(problem) else STEPS_BEFORE_BARRIER,
        )
        if is_exact and rough is not problem:  # its passes are long, and these are all done
            found = latest._replace(params=params)
            if assess(problem, found, 1e-5 * progress.tolerance).certificate.holds:
                return found
        # The last model's minimiser is one step better than `params`, and matches the multipliers.
        if not np.abs(latest.params - params).max() <= 1e-3 * (1 + np.abs(params).max()):
            latest = latest._replace(params=params)
        return finish(problem, sharpen(problem, latest, progress.tolerance), progress)


def _solve_model(problem: ScaledProblem, point: Point, hessian: Array) -> Iterate:
    import cvxpy as cp

    unit = max(abs(point.value + problem.penalty(point.params)), 1e-6)
    if problem.loss.quadratic:
        unit = max(unit, 1e-2)
    params = scaled_variable(problem, unit)
    step = cp.Variable(len(point.params))
    model = point.gradient @ step + cp.quad_form(step, (hessian + hessian.T) / 4, assume_PSD=True)
    penalty, constraints, multipliers = pose_rest(problem, params)
    constraints.append(params == point.params + step)
    program = cp.Problem(cp.Minimize((model + penalty) / unit), constraints)
    status = run_back_end(program)
    if params.value is None:  # Clarabel can lose its way near a cone's surface
        status = run_back_end(program, max_step_fraction=0.8)
    if params.value is None:
        return Iterate(np.full(len(point.params), np.nan), report=status)
    return Iterate(problem.terms.clip(params.value), None, multipliers(unit), status)
