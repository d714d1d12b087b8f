"""A budget, solved as the penalty whose lambda spends it exactly.

Where Hessians are cheap, lambda is found inside each of Newton's models. Otherwise, or if that is
not certified, each trial lambda takes a fit of its own.
"""

import math
from functools import cache

import numpy as np

from .. import roots
from ..arrays import Array
from ..certificate import Iterate, assess
from ..conditions import BudgetLimit
from ..errors import ConvergenceError
from ..scaled import ScaledProblem
from .barrier import finish
from .base import Progress, Solver
from .budget_model import BudgetModel, as_penalty
from .closed_form import ClosedForm
from .descent import descend
from .newton import Newton
from .prox_newton import LARGEST_DENSE_MODEL, ProxNewton, takes_all_columns

MOST_STEPS, FITS_A_SEARCH = 50, 4
MOST_ITERATIONS = 1000  # over all its fits; a search that succeeds takes about a hundred


def has_lone_budget(problem: ScaledProblem) -> bool:
    """Under a loss with kinks, spending jumps as lambda moves, so there is no root to find."""
    kinds = [type(condition) for condition in problem.conditions]
    return kinds == [BudgetLimit] and problem.loss.smooth


class BudgetSearch(Solver):
    def __init__(self, inner: Solver) -> None:
        self.inner, self.name = inner, inner.name

    def refusal(self, problem: ScaledProblem) -> str | None:
        return self.inner.refusal(as_penalty(problem, 1.0))

    def run(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        is_own = type(self.inner) in (ClosedForm, Newton, ProxNewton)
        is_small = problem.risk.size <= LARGEST_DENSE_MODEL
        if is_own and is_small and takes_all_columns(problem.risk, FITS_A_SEARCH):
            found = _within_models(problem, start, progress)
            if found is not None:
                return found
        # Where the penalty's optimum is not unique, spending jumps and no lambda matches.
        return finish(problem, self._search(problem, start, progress), progress)

    def _search(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        (budget,) = problem.conditions
        assert isinstance(budget, BudgetLimit)
        fits: dict[float, Array] = {}
        last_iteration = progress.n_iter + MOST_ITERATIONS

        @cache
        def overspend(log_lam: float) -> float:
            if fits and progress.n_iter > last_iteration:
                raise ConvergenceError("the fits are too hard for a search")
            nearest = min(fits, key=lambda known: abs(known - log_lam), default=None)
            warm = start if nearest is None else fits[nearest]
            fit = self.inner.run(as_penalty(problem, math.exp(log_lam)), warm, progress)
            fits[log_lam] = fit.params
            # Aiming a hair under the limit keeps the answer inside it.
            return budget.terms.value(fit.params) / budget.limit - (1 - 1e-10)

        def answer(log_lam: float, binds: bool = True) -> Iterate:
            return Iterate(fits[log_lam], multipliers=(np.array([binds * math.exp(log_lam)]),))

        # Spending is a root only if each fit is far more precise than its certificate needs.
        tolerance, progress.tolerance = progress.tolerance, 1e-8 * progress.tolerance
        try:
            null = problem.risk.evaluate(problem.start)
            here = math.log(BudgetModel(budget).guess(null.gradient))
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


def _within_models(
    problem: ScaledProblem, start: Array | None, progress: Progress
) -> Iterate | None:
    (budget,) = problem.conditions
    assert isinstance(budget, BudgetLimit)
    # The line search needs a start within the budget.
    if start is not None and budget.terms.value(start) > budget.limit:
        start = None
    if budget.terms.value(problem.start) > budget.limit:
        return None
    model = BudgetModel(budget)
    try:
        params = descend(problem, start, model, progress, most_steps=MOST_STEPS)
    except ConvergenceError:
        return None
    found = Iterate(params, multipliers=(np.array([model.lam]),))
    is_done = progress.exhausted or assess(problem, found, progress.tolerance).certificate.holds
    return found if is_done else None
