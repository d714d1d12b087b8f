"""Damped Newton-Raphson, for a smooth loss with a smooth penalty.

A wide ridge is solved in its row space. Where a Hessian costs many gradients, a quasi-Newton method
goes ahead, and often leaves nothing to do.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array, add_diagonal, any_of, solve_semidefinite
from ..certificate import Iterate, assess
from ..risks import Curvature, Point, Risk, RowRisk, VectorRisk
from ..scaled import ScaledProblem
from ..terms import Terms
from .base import Progress, Solver, needs_no_conditions, needs_smooth_loss, needs_smooth_terms
from .closed_form import ClosedForm, closed_form_price
from .descent import descend, fit_sample, precision_for
from .hessians import sample_problem
from .linear_systems import newton_step
from .preconditioners import has_class_blocks
from .prices import hessian_price, kernel_price
from .quasi_newton import approach, can_approach
from .row_space import RowSpace

HESSIANS_A_FIT = 3
LEAST_BUDGET = 36  # secants seldom finish in fewer steps
SHORT_PASS = 500_000


class Newton(Solver):
    name = "newton"
    can_resume = True

    def refusal(self, problem: ScaledProblem) -> str | None:
        return (
            needs_smooth_loss(problem)
            or needs_no_conditions(problem)
            or needs_smooth_terms(problem)
        )

    def run(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        risk, (n_rows, n_columns) = problem.risk, problem.risk.design.shape
        is_wide = n_columns > max(2 * n_rows, 200)
        dense = risk.size <= (1000 if any_of(problem.terms.penalised) else 3000) and not is_wide
        is_ridge = set(problem.terms.powers) == {2.0} and isinstance(risk, RowRisk)
        # Factorising the rows' kernel must cost less than the passes that it may save.
        by_rows = start is None and is_wide and is_ridge and n_rows**3 < 100 * risk.pass_cost
        by_factor = not dense and ClosedForm().refusal(problem) is None
        if by_factor:
            budget = closed_form_price(risk)
        elif dense:
            budget = hessian_price(risk) * (1 if risk.loss.quadratic else HESSIANS_A_FIT)
        else:
            budget = kernel_price(risk) if by_rows else _price_of_products(risk)

        # A limit on iterations is one on Newton's own steps, which go much further.
        if budget > LEAST_BUDGET and progress.max_iter is None and can_approach(problem):
            start, is_finished = _go_ahead(problem, start, progress, budget, dense)
            if is_finished:
                return Iterate(start)
        if by_factor:
            return ClosedForm().run(problem, start, progress)
        if by_rows:
            start = _in_row_space(problem, progress)
            if assess(problem, Iterate(start), 1e-5 * progress.tolerance).certificate.holds:
                return Iterate(start)
        return Iterate(descend(problem, start, _minimise_model, progress, dense=dense))


def _price_of_products(risk: Risk) -> float:
    """Conjugate gradients take more passes than secants, and so win only on short ones."""
    return np.inf if risk.pass_cost > SHORT_PASS or has_class_blocks(risk) else 0.0


def _go_ahead(
    problem: ScaledProblem, start: Array | None, progress: Progress, budget: float, dense: bool
) -> tuple[Any, bool]:
    """A start from gradients alone, and whether it is the answer."""
    if dense and problem.risk.sample is not None:
        if start is not None:
            return start, False
        rough, enough = sample_problem(problem)
        near = approach(rough, problem.start, Progress(0.0), enough, budget)[0]
        # If that was near enough, this costs only the Hessian that all the rows then start with.
        return fit_sample(problem, near, _minimise_model), False
    precision = precision_for(problem, progress.tolerance, dense)
    if problem.loss.quadratic:  # users expect the digits of a closed form
        precision = 1e-8 * progress.tolerance
    elif not dense:  # the secants also stop on a bound of their own, so they need none to spare
        precision *= 1000
    return approach(problem, problem.start if start is None else start, progress, precision, budget)


def _minimise_model(
    problem: ScaledProblem, point: Point, curvature: Curvature, accuracy: float
) -> Array:
    terms, params = problem.terms, point.params
    if isinstance(curvature, np.ndarray) and not terms.other_powers:
        gradient = point.gradient
        if terms.powers:
            curvature, gradient = add_diagonal(curvature, terms.l2), gradient + terms.l2 * params
        return params - solve_semidefinite(curvature, gradient)
    return params + newton_step(curvature, terms, params, point.gradient, accuracy)[0]


def _in_row_space(problem: ScaledProblem, progress: Progress) -> Array:
    risk, cuts = problem.risk, problem.risk.n_cuts
    space = RowSpace(risk.design, problem.terms.l2[cuts :: risk.n_scores])
    narrow, n_added = replace(risk, design=space.design), len(space.ridge) - len(space.free)
    if isinstance(narrow, VectorRisk) and narrow.centred is not None:
        narrow.centred = np.pad(narrow.centred[space.free], (0, n_added))
    ridge = np.pad(space.ridge.repeat(risk.n_scores), (cuts, 0))
    start = np.pad(problem.start[risk.positions(space.free)], (0, n_added * risk.n_scores))
    square = ScaledProblem(narrow, Terms(narrow.size, {2.0: ridge}), (), start)
    params = Newton().run(square, None, progress).params
    return np.concatenate(
        [params[:cuts], space.widen(params[cuts:].reshape(len(space.ridge), -1)).ravel()]
    )
