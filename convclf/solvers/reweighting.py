"""Bridges with q < 1, by a sequence of weighted lassos.

Each concave term is replaced by its tangent, so every round lowers the true objective and zeros are
exact. A zero never revives, so the start matters: we try a lasso, a light ridge and no columns,
and then drop the smallest coefficient for as long as that helps.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..certificate import Iterate, assess
from ..scaled import ScaledProblem
from ..terms import Terms
from .base import Progress, Solver

MOST_ROUNDS = 1000


def _tangent(problem: ScaledProblem, point: Array) -> ScaledProblem:
    terms = problem.terms.linearised(point)
    return replace(problem, terms=terms, start=terms.clip(problem.start))


class Reweighting(Solver):
    def __init__(self, inner: Solver) -> None:
        self.inner, self.name = inner, inner.name

    def refusal(self, problem: ScaledProblem) -> str | None:
        return self.inner.refusal(_tangent(problem, np.ones(problem.risk.size)))

    def run(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        terms, size = problem.terms, problem.risk.size
        strengths = sum((w for q, w in terms.powers.items() if q < 1), np.zeros(size))
        lower, upper = terms.limits
        may_vanish = (strengths > 0) & (lower <= 0) & (upper >= 0)

        def settle(point: Array, warm: Array | None, precision: float) -> tuple[float, Iterate]:
            best = np.inf, Iterate(np.full(size, np.nan))
            for round_number in range(MOST_ROUNDS):
                iterate = self.inner.run(_tangent(problem, point), warm, progress)
                objective = _objective(problem, iterate)
                gain = best[0] - objective
                if gain >= 0 or round_number == 0:
                    best = objective, iterate
                if not gain > precision * abs(objective) or progress.exhausted:
                    break
                point = warm = iterate.params
            return best

        convex = replace(terms, powers={q: w for q, w in terms.powers.items() if q >= 1})
        ridged = replace(problem, terms=convex + Terms(size, {2.0: 0.05 * strengths}))
        dense = self.inner.run(ridged, start, progress).params
        points = [np.ones(size), np.where(may_vanish, 0.0, 1.0)]
        tried = [settle(point, None, 1e-5) for point in points]
        if np.isfinite(dense).all():
            tried.append(settle(dense, dense, 1e-5))
        lowest, best = min(tried, key=lambda pair: pair[0])
        if not np.isfinite(lowest):
            return tried[0][1]
        while (droppable := may_vanish & (best.params != 0)).any() and not progress.exhausted:
            point = best.params.copy()
            point[np.where(droppable, np.abs(point), np.inf).argmin()] = 0.0
            objective, iterate = settle(point, point, 1e-5)
            if not objective < lowest:
                break
            lowest, best = objective, iterate
        return settle(best.params, best.params, 1e-15)[1]


def _objective(problem: ScaledProblem, iterate: Iterate) -> float:
    """Infinite where a round failed, as when the empty model breaks a constraint."""
    if problem.loss.smooth and not problem.conditions:
        value = problem.risk.evaluate(iterate.params).value + problem.penalty(iterate.params)
        return value if np.isfinite(value) else np.inf
    assessment = assess(problem, iterate, np.inf)
    return assessment.objective if assessment.violation < 1e-6 else np.inf
