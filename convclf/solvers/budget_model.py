"""A quadratic model within a budget, so that one run of Newton's method finds fit and lambda.

The search for lambda then never reads the rows. It takes Newton's steps on the model's spending,
which under a lasso's budget is piecewise linear.
"""

import math
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..conditions import BudgetLimit
from ..errors import ConvergenceError
from ..risks import Curvature, Point
from ..scaled import ScaledProblem
from .linear_systems import newton_step
from .penalised_model import minimise_penalised_model

MOST_TRIES = 40
# Aiming a hair under the limit keeps the answer inside it.
AIM = 1 - 1e-11


def as_penalty(problem: ScaledProblem, lam: float) -> ScaledProblem:
    (budget,) = problem.conditions
    assert isinstance(budget, BudgetLimit)
    return replace(problem, terms=problem.terms + budget.terms * lam, conditions=())


class BudgetModel:
    """A `ModelSolver`. `lam` is the last model's multiplier, and the next one's first guess."""

    def __init__(self, budget: BudgetLimit) -> None:
        self.terms, self.limit = budget.terms, AIM * budget.limit
        ((self.q, self.weights),) = budget.terms.powers.items()
        self.lam: float | None = None

    def guess(self, gradient: Array) -> float:
        """The lambda at which the whole budget would go to the best column, if nothing curved."""
        used, total = self.weights > 0, self.q * self.limit
        gains = np.abs(gradient[used]) * (total / self.weights[used]) ** (1 / self.q)
        return float(max(gains.max(initial=0.0), 1e-12) / total)

    def __call__(self, problem: ScaledProblem, point: Point, hessian: Curvature, _: float) -> Array:
        lam = self.guess(point.gradient) / 4 if self.lam is None else self.lam
        low, high, may_be_slack = 0.0, math.inf, True
        for _ in range(MOST_TRIES):
            posed = as_penalty(problem, lam)
            goal = minimise_penalised_model(posed, point, hessian, 1e-6)
            gradient = point.gradient + hessian @ (goal - point.params)
            point, spent = Point(goal, point.value, gradient), self.terms.value(goal)
            if abs(spent - self.limit) <= 3e-14 * self.limit or (lam == 0 and spent < self.limit):
                self.lam = lam
                return goal
            low, high = (lam, high) if spent > self.limit else (low, lam)
            may_be_slack = may_be_slack and spent < self.limit
            wanted = self._next(posed, point, hessian, lam, spent)
            if may_be_slack and not wanted > lam / 1000:
                lam = 0.0
            elif low < wanted < high:
                lam = wanted
            elif high < math.inf:
                lam = math.sqrt(low * high) if low else high / 10
            else:
                lam = 10 * lam or self.guess(gradient)
        raise ConvergenceError("no lambda spends the budget")

    def _next(
        self, posed: ScaledProblem, point: Point, hessian: Curvature, lam: float, spent: float
    ) -> float:
        """Newton's step, in lambda for a lasso and in logarithms for other powers. NaN if none."""
        params, terms = point.params, posed.terms
        slopes = self.weights * np.sign(params) * np.abs(params) ** (self.q - 1)
        # A unit more of lambda leaves `slopes` as the residual, and so saves this much.
        saving = newton_step(hessian, terms, params, point.gradient, 1e-6, residual=slopes)[1]
        if not saving > 0:
            return math.nan
        if self.q == 1 or lam == 0:
            return lam + (spent - self.limit) / saving
        return lam * math.exp(min(math.log(spent / self.limit) * spent / (lam * saving), 10.0))
