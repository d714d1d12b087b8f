"""Least squares, ridge and LDA by one factorisation.

The normal equations are solved and then refined against the true gradient, which restores the
digits that squaring loses. A wide problem is solved in its row space, by Woodbury's identity.
"""

from collections.abc import Callable

import numpy as np

from ..arrays import Array, add_diagonal, cholesky, reciprocal_or_zero, scale_rows, solve_factored
from ..certificate import Iterate
from ..risks import DiscriminantRisk, Risk
from ..scaled import ScaledProblem
from .base import LARGEST_SYSTEM, Progress, Solver, needs_no_conditions, needs_smooth_terms
from .prices import hessian_price, kernel_price


class ClosedForm(Solver):
    name = "closed-form"

    def refusal(self, problem: ScaledProblem) -> str | None:
        if not problem.loss.quadratic:
            return f"the {type(problem.loss).__name__} loss is not quadratic"
        if problem.terms.other_powers:
            return "the only penalty that it takes is Ridge"
        if min(problem.risk.design.shape) > LARGEST_SYSTEM:
            return f"X has more than {LARGEST_SYSTEM:,} rows and columns"
        return needs_no_conditions(problem) or needs_smooth_terms(problem)

    def run(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        risk, terms = problem.risk, problem.terms
        ridge = terms.l2[:: risk.n_scores]
        if _is_narrow(risk):
            risk.evaluate(problem.start, hessian=risk.n_scores == 1)  # both in one pass
            factor = cholesky(add_diagonal(risk.gram, ridge))
            solve: Callable[[Array], Array] = lambda right: solve_factored(factor, right)  # noqa: E731
        else:
            solve = _in_row_space(risk, ridge)
        params, previous = problem.start, np.inf
        for refinement in range(10):
            point = risk.evaluate(params)
            residual = point.gradient + terms.l2 * params
            step = solve(residual.reshape(len(ridge), -1)).ravel()
            objective, measure = point.value + terms.value(params), abs(residual @ step)
            if refinement:
                progress.record(objective)
            if not 1e-25 * problem.magnitude(objective) < measure < previous / 4:
                break
            params, previous = params - step, measure
        return Iterate(params)


def _is_narrow(risk: Risk) -> bool:
    return risk.design.shape[1] <= max(risk.design.shape[0], 100)


def closed_form_price(risk: Risk) -> float:
    return hessian_price(risk) if _is_narrow(risk) else kernel_price(risk)


def _in_row_space(risk: Risk, ridge: Array) -> Callable[[Array], Array]:
    """Solves (A'A + diag(ridge)) x = g, where A is the design with its rows weighted."""
    design, free = risk.design, np.flatnonzero(ridge == 0)
    softness = reciprocal_or_zero(ridge)
    kernel = design.kernel(softness)  # first, because it refuses Dask data
    roots = np.sqrt(risk.shares * (risk.inflation if isinstance(risk, DiscriminantRisk) else 1.0))

    def weigh(by_row: Array) -> Array:
        centred = risk.within_classes(by_row) if isinstance(risk, DiscriminantRisk) else by_row
        return scale_rows(roots, centred)

    kernel = add_diagonal(weigh(weigh(kernel).T), 1.0)
    factor = cholesky(kernel)
    free_rows = weigh(design.columns(free).toarray()) if len(free) else np.zeros((len(roots), 0))
    free_images = solve_factored(factor, free_rows) if len(free) else free_rows
    free_factor = cholesky(free_rows.T @ free_images)

    def solve(right: Array) -> Array:
        fitted = solve_factored(factor, weigh(design.dot(scale_rows(softness, right))))
        free_part = solve_factored(free_factor, right[free] - free_rows.T @ fitted)
        # Weighing again removes rounding in the class means, which a weak ridge would magnify.
        fitted = weigh(scale_rows(1 / roots, fitted + free_images @ free_part))
        result = scale_rows(softness, right - design.transpose_dot(scale_rows(roots, fitted)))
        result[free] = free_part
        return result

    return solve
