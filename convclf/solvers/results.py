"""From a solver's iterate and its assessment to the `Solution` that the user sees."""

import time
from typing import Any

import numpy as np

from ..certificate import Assessment, Iterate
from ..conditions import BudgetLimit, LinearRows
from ..constraints import Bounds
from ..losses import SquaredHinge
from ..problem import Problem
from ..risks import DiscriminantRisk, ScalarRisk
from ..solution import Solution, Step
from .base import Progress, Solver


def package(
    problem: Problem, solver: Solver, iterate: Iterate, verdict: Assessment, progress: Progress
) -> Solution:
    coordinates, statement, risk = problem.coordinates, problem.statement, problem.scaled.risk
    params, duals, restate = iterate.params, iterate.duals, coordinates.objective_to_user
    coef, intercept = coordinates.to_user(params)
    if isinstance(risk, DiscriminantRisk):
        # Each class's score crosses its log prior midway between its mean and the overall mean.
        leads = np.sum(params.reshape(risk.leads.shape) * risk.leads, axis=0)
        intercept = intercept + np.log(problem.priors) - leads / 2
    if isinstance(risk, ScalarRisk) and risk.loss.is_plain(SquaredHinge):
        duals = risk.shares * np.abs(risk.loss.derivatives(risk.target, risk.scores(params)).slope)
    multipliers = _multipliers(problem, iterate, verdict)
    budgets = [
        value
        for value, position in zip(multipliers, statement.condition_of, strict=True)
        if position is not None and isinstance(statement.conditions[position], BudgetLimit)
    ]
    powers = list(statement.terms.powers)
    is_bridge = len(powers) == 1 and statement.terms.group is None and problem.penalty is not None
    spent = None
    if is_bridge and hasattr(problem.penalty, "lam"):
        spent = powers[0] * statement.terms.value(coef.ravel()) / problem.penalty.lam  # type: ignore[union-attr]
    status = "optimal" if statement.is_convex else "local"
    history = progress.history
    if statement.firth or coordinates.unit != 1:
        history = [Step(seconds, restate(value)) for seconds, value in history]
    return Solution(
        coef=coef,
        intercept=intercept,
        objective=float(restate(verdict.objective)),
        status=status if verdict.certificate.holds else "uncertified",
        certificate=verdict.certificate,
        solver=solver.name,
        n_iter=progress.n_iter,
        seconds=time.perf_counter() - progress.started,
        aliased=problem.data.columns.labels(coordinates.aliased),
        equivalent_lambda=budgets[0] if len(budgets) == 1 else None,
        equivalent_budget=spent,
        duals=None if duals is None else problem.data.on_given_rows(duals),
        multipliers=multipliers,
        history=tuple(history),
        params=params.copy(),
    )


def _multipliers(problem: Problem, iterate: Iterate, verdict: Assessment) -> tuple[Any, ...]:
    """One entry for each of the user's constraints, in the user's units."""
    coordinates, statement = problem.coordinates, problem.statement
    entries: list[Any] = []
    for constraint, position in zip(problem.constraints, statement.condition_of, strict=True):
        condition = (
            statement.conditions[position] if position is not None and iterate.multipliers else None
        )
        if isinstance(condition, BudgetLimit):
            entries.append(max(float(iterate.multipliers[position][0]), 0.0))  # type: ignore[index]
        elif isinstance(condition, LinearRows):
            entries.append(iterate.multipliers[position] * coordinates.unit**2)  # type: ignore[index]
        elif isinstance(constraint, Bounds) and verdict.bound_multipliers is not None:
            scaled = verdict.bound_multipliers * (coordinates.unit / coordinates.factors) ** 2
            pressure = (coordinates.matrix @ scaled).reshape(statement.coef_shape[0], -1)
            limits = constraint.terms(problem.data.columns).limits[:, :, None]
            binding = statement.terms.limits.reshape(2, *pressure.shape) == limits
            own = np.where(pressure > 0, binding[1], binding[0])
            entries.append((pressure * own).reshape(statement.coef_shape) + 0.0)
        else:
            entries.append(None)
    return tuple(entries)
