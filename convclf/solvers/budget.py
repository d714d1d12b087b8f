"""A budget, solved as the penalty whose lambda spends it exactly."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from .. import roots
from ..arrays import Array
from ..certificate import Iterate
from ..conditions import BudgetLimit
from ..errors import ConvergenceError
from ..scaled import ScaledProblem
from .barrier import finish
from .base import Progress, Solver

MOST_ITERATIONS = 1000  # over all its fits; a search that succeeds takes about a hundred


def has_lone_budget(problem: ScaledProblem) -> bool:
    """Under a loss with kinks, spending jumps as lambda moves, so there is no root to find."""
    kinds = [type(condition) for condition in problem.conditions]
    return kinds == [BudgetLimit] and problem.loss.smooth


def _as_penalty(problem: ScaledProblem, lam: float) -> ScaledProblem:
    (budget,) = problem.conditions
    assert isinstance(budget, BudgetLimit)
    return replace(problem, terms=problem.terms + budget.terms * lam, conditions=())


class BudgetSearch(Solver):
    def __init__(self, inner: Solver) -> None:
        self.inner, self.name = inner, inner.name

    def refusal(self, problem: ScaledProblem) -> str | None:
        return self.inner.refusal(_as_penalty(problem, 1.0))

    def run(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        # Where the penalty's optimum is not unique, spending jumps and no lambda matches.
        return finish(problem, self._search(problem, start, progress), progress)

    def _search(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        (budget,) = problem.conditions
        assert isinstance(budget, BudgetLimit)
        ((q, weights),) = budget.terms.powers.items()
        fits: dict[float, Array] = {}
        last_iteration = progress.n_iter + MOST_ITERATIONS

        @cache
        def overspend(log_lam: float) -> float:
            if fits and progress.n_iter > last_iteration:
                raise ConvergenceError("the fits are too hard for a search")
            nearest = min(fits, key=lambda known: abs(known - log_lam), default=None)
            warm = start if nearest is None else fits[nearest]
            fit = self.inner.run(_as_penalty(problem, math.exp(log_lam)), warm, progress)
            fits[log_lam] = fit.params
            # Aiming a hair under the limit keeps the answer inside it.
            return budget.terms.value(fit.params) / budget.limit - (1 - 1e-10)

        def answer(log_lam: float, binds: bool = True) -> Iterate:
            return Iterate(fits[log_lam], multipliers=(np.array([binds * math.exp(log_lam)]),))

        # Spending is a root only if each fit is far more precise than its certificate needs.
        tolerance, progress.tolerance = progress.tolerance, 1e-8 * progress.tolerance
        try:
            null = problem.risk.evaluate(problem.start)
            used = weights > 0
            gains = np.abs(null.gradient[used]) * (q * budget.limit / weights[used]) ** (1 / q)
            here = math.log(max(gains.max(initial=0.0), 1e-12) / (q * budget.limit))
            stride = math.copysign(math.log(4), overspend(here))
            for _ in range(60):
                there = here + stride
                if (overspend(there) > 0) != (overspend(here) > 0):
                    bracket = min(here, there), max(here, there)
                    return answer(roots.newton(overspend, there, bracket=bracket, ftol=1e-10).root)
                value = problem.magnitude(problem.risk.evaluate(fits[there]).value)
                if stride < 0 and math.exp(there) * budget.limit < 1e-11 * value:
                    return answer(there, binds=False)
                if progress.exhausted:
                    break
                # Once spending has settled, the budget is slack or cannot be met: hurry.
                settled = abs(overspend(there) - overspend(here)) < 0.02 * (1 + overspend(there))
                here, stride = there, math.copysign(math.log(1000 if settled else 4), stride)
        except ConvergenceError:
            pass
        finally:
            progress.tolerance = tolerance
        spent = {known: budget.terms.value(fit) for known, fit in fits.items()}
        return answer(min(spent, key=lambda known: abs(spent[known] - budget.limit)))
