"""Damped Newton-Raphson, for a smooth loss with a smooth penalty."""

from ..arrays import Array
from ..certificate import Iterate
from ..risks import Curvature, Point
from ..scaled import ScaledProblem
from .base import Progress, Solver, needs_no_conditions, needs_smooth_loss, needs_smooth_terms
from .descent import descend
from .linear_systems import newton_step


class Newton(Solver):
    name = "newton"

    def refusal(self, problem: ScaledProblem) -> str | None:
        return (
            needs_smooth_loss(problem)
            or needs_no_conditions(problem)
            or needs_smooth_terms(problem)
        )

    def run(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        risk = problem.risk
        is_wide = risk.design.shape[1] > max(risk.design.shape[0], 200)
        dense = risk.size <= (1000 if problem.terms.penalised.any() else 3000) and not is_wide
        return Iterate(descend(problem, start, _minimise_model, progress, dense=dense))


def _minimise_model(
    problem: ScaledProblem, point: Point, curvature: Curvature, accuracy: float
) -> Array:
    return (
        point.params
        + newton_step(curvature, problem.terms, point.params, point.gradient, accuracy)[0]
    )
