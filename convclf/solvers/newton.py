"""Damped Newton-Raphson, for a smooth loss with a smooth penalty."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import Array, add_diagonal, cholesky, solve_factored, solve_semidefinite
from ..certificate import Iterate, assess
from ..risks import Curvature, HessianProduct, Point, RowRisk, VectorRisk
from ..scaled import ScaledProblem
from ..terms import Terms
from .base import Progress, Solver, needs_no_conditions, needs_smooth_loss, needs_smooth_terms
from .descent import descend
from .linear_systems import newton_step
from .row_space import RowSpace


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
        is_ridge = set(problem.terms.powers) == {2.0} and isinstance(risk, RowRisk)
        # Factorising the rows' kernel must cost less than the passes that it saves.
        if start is None and is_wide and is_ridge and n_rows**3 < 100 * risk.pass_cost:
            start = _in_row_space(problem, progress)
            if assess(problem, Iterate(start), 1e-5 * progress.tolerance).certificate.holds:
                return Iterate(start)
        dense = risk.size <= (1000 if problem.terms.penalised.any() else 3000) and not is_wide
        return Iterate(descend(problem, start, _minimise_model, progress, dense=dense))


def _minimise_model(
    problem: ScaledProblem, point: Point, curvature: Curvature, accuracy: float
) -> Array:
    if isinstance(curvature, np.ndarray) and not problem.terms.powers:
        return point.params - solve_semidefinite(curvature, point.gradient)
    risk, precondition = problem.risk, None
    is_narrow = risk.design.shape[1] <= min(1000, risk.design.shape[0] // 2)
    if isinstance(curvature, HessianProduct) and isinstance(risk, VectorRisk) and is_narrow:
        precondition = _by_score(risk, curvature.diagonal(), problem.terms.l2)
    step, _ = newton_step(
        curvature, problem.terms, point.params, point.gradient, accuracy, precondition
    )
    return point.params + step


def _by_score(risk: VectorRisk, diagonal: Array, ridge: Array) -> Callable[[Array], Array]:
    """Each score's block of the Hessian, taken for the columns' correlations at its own scale."""
    roots, ridges = (each.reshape(-1, risk.n_scores).T for each in (np.sqrt(diagonal), ridge))
    factors = [
        cholesky(add_diagonal(risk.gram * np.outer(root, root), own))
        for root, own in zip(roots, ridges, strict=True)
    ]

    def solve(vector: Array) -> Array:
        by_score = vector.reshape(-1, risk.n_scores).T
        return np.stack(list(map(solve_factored, factors, by_score)), axis=1).ravel()

    return solve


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
