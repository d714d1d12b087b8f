"""Damped Newton-Raphson, for a smooth loss with a smooth penalty.

A wide ridge is solved in its row space. Where a Hessian costs many gradients, a quasi-Newton method
goes ahead, and often leaves nothing to do.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array, add_diagonal, solve_semidefinite
from ..certificate import Iterate, assess
from ..risks import Curvature, Point, RowRisk, VectorRisk
from ..scaled import ScaledProblem
from ..terms import Terms
from .base import Progress, Solver, needs_no_conditions, needs_smooth_loss, needs_smooth_terms
from .descent import descend, precision_for
from .hessians import hessian_price, sample_problem
from .linear_systems import newton_step
from .quasi_newton import approach, can_approach
from .row_space import RowSpace

# In steps on gradients alone; and the number that Newton's method would form.
DEAR_HESSIAN, HESSIANS_A_FIT = 12, 3


class Newton(Solver):
    name = "newton"

    def refusal(self, problem: ScaledProblem) -> str | None:
        return (
            needs_smooth_loss(problem)
            or needs_no_conditions(problem)
            or needs_smooth_terms(problem)
        )

    def run(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        risk, (n_rows, n_columns) = problem.risk, problem.risk.design.shape
        is_wide = n_columns > max(2 * n_rows, 200)
        dense = risk.size <= (1000 if problem.terms.penalised.any() else 3000) and not is_wide
        is_ridge = set(problem.terms.powers) == {2.0} and isinstance(risk, RowRisk)
        # Factorising the rows' kernel must cost less than the passes that it saves.
        if start is None and is_wide and is_ridge and n_rows**3 < 100 * risk.pass_cost:
            start = _in_row_space(problem, progress)
            if assess(problem, Iterate(start), 1e-5 * progress.tolerance).certificate.holds:
                return Iterate(start)
        # A limit on iterations is one on Newton's own steps, which go much further.
        if progress.max_iter is None and can_approach(problem):
            start, is_finished = _go_ahead(problem, start, progress, dense)
            if is_finished:
                return Iterate(start)
        return Iterate(descend(problem, start, _minimise_model, progress, dense=dense))


def _go_ahead(
    problem: ScaledProblem, start: Array | None, progress: Progress, dense: bool
) -> tuple[Any, bool]:
    """A start from gradients alone where Hessians are dear, and whether it is the answer."""
    risk, first = problem.risk, problem.start if start is None else start
    precision = precision_for(problem, progress.tolerance, dense=dense)
    if not dense:
        return approach(problem, first, progress, precision, np.inf)
    if risk.loss.quadratic or (price := hessian_price(risk)) < DEAR_HESSIAN:
        return start, False
    if risk.sample is None:
        return approach(problem, first, progress, precision, HESSIANS_A_FIT * price)
    if start is not None:
        return start, False
    rough, enough = sample_problem(problem)
    return approach(rough, first, Progress(0.0), enough, HESSIANS_A_FIT * price)[0], False


def _minimise_model(
    problem: ScaledProblem, point: Point, curvature: Curvature, accuracy: float
) -> Array:
    terms, params = problem.terms, point.params
    if isinstance(curvature, np.ndarray) and not terms.other_powers:
        matrix = add_diagonal(curvature, terms.l2) if terms.powers else curvature
        return params - solve_semidefinite(matrix, point.gradient + terms.l2 * params)
    return params + newton_step(curvature, terms, params, point.gradient, accuracy)[0]


def _in_row_space(problem: ScaledProblem, progress: Progress) -> Array:
    risk, cuts = problem.risk, problem.risk.n_cuts
    space = RowSpace(risk.design, problem.terms.l2[cuts :: risk.n_scores])
    narrow, n_added = replace(risk, design=space.design), len(space.ridge) - len(space.free)
    if isinstance(narrow, VectorRisk) and narrow.centred is not None:
        narrow.centred = np.pad(narrow.centred[space.free], (0, n_added))
    ridge = np.pad(space.ridge.repeat(risk.n_scores), (cuts, 0))
    start = np.pad(problem.start[risk.positions(space.free)], (0, n_added * risk.n_scores))
    params = (
        Newton()
        .run(ScaledProblem(narrow, Terms(narrow.size, {2.0: ridge}), (), start), None, progress)
        .params
    )
    return np.concatenate(
        [params[:cuts], space.widen(params[cuts:].reshape(len(space.ridge), -1)).ravel()]
    )
