"""Choose a solver, run it, and certify what it returns."""

import time
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array
from ..certificate import Assessment, Iterate, assess
from ..conditions import BudgetLimit, LinearRows
from ..constraints import Bounds
from ..errors import AliasedColumnsWarning, ConvergenceError
from ..losses import SquaredHinge
from ..parameters import check_number
from ..risks import DiscriminantRisk, ScalarRisk
from ..scaled import ScaledProblem
from ..solution import Solution, Step
from ..threads import serial_blas
from .back_ends import BackEnd
from .base import Progress, Solver
from .budget import BudgetSearch, has_lone_budget
from .closed_form import ClosedForm
from .dual_descent import DualDescent
from .existence import Existence
from .far_limits import run_to_limits
from .interior import Interior
from .margin_choice import favourite
from .multipliers import Multipliers
from .newton import Newton
from .prox_newton import ProxNewton
from .reweighting import Reweighting
from .sequential import Sequential

if TYPE_CHECKING:
    from ..problem import Problem

MARGIN_SOLVERS = Interior(), Multipliers(), DualDescent()
OWN_SOLVERS = ClosedForm(), Newton(), ProxNewton(), *MARGIN_SOLVERS, Sequential()
# "auto" takes the first of these that accepts the problem, and the next if it is not certified.
# A large margin problem moves its `favourite` to the front.
PREFERRED = *OWN_SOLVERS, BackEnd("CLARABEL"), BackEnd("HIGHS"), BackEnd("SCS")
# Past this size a general-purpose solver is too slow to try unasked after another has failed.
LARGEST_RETRY = 500_000


def every_solver() -> list[Solver]:
    import cvxpy as cp

    return [*OWN_SOLVERS, *map(BackEnd, cp.installed_solvers())]


def find_solver(name: str | Solver) -> Solver:
    if isinstance(name, Solver):
        return name
    wanted = "cvxpy:clarabel" if name == "cvxpy" else str(name).lower()
    for solver in OWN_SOLVERS if not wanted.startswith("cvxpy") else every_solver():
        if solver.name.lower() == wanted:
            return solver
    names = ", ".join(repr(solver.name) for solver in every_solver())
    raise ValueError(f"There is no solver {name!r}. Choose from 'auto', {names}.")


def adapt(solver: Solver, problem: ScaledProblem) -> Solver:
    """The solver inside whichever outer loops this problem needs."""
    if has_lone_budget(problem) and solver.refusal(problem) is not None:
        solver = BudgetSearch(solver)
    return solver if problem.terms.is_convex else Reweighting(solver)


def _candidates(problem: ScaledProblem, choice: str | Solver) -> Iterator[Solver]:
    refusals, accepted = [], False
    first = favourite(problem)
    ranked = sorted(PREFERRED, key=lambda solver: type(solver) is not first)
    for solver in ranked if choice == "auto" else [find_solver(choice)]:
        solver = adapt(solver, problem)
        if accepted and "cvxpy:" in solver.name and problem.risk.design.entries > LARGEST_RETRY:
            return
        if (reason := solver.refusal(problem)) is None:
            accepted = True
            yield solver
        else:
            refusals.append(f"Solver {solver.name!r} cannot take this problem: {reason}.")
    if not accepted:
        able = [repr(s.name) for s in every_solver() if adapt(s, problem).refusal(problem) is None]
        advice = (
            f"These can: {', '.join(able)}." if able else "No solver can; simplify the problem."
        )
        raise ValueError("\n".join([*refusals, advice]))


def solve(
    problem: "Problem",
    choice: str | Solver,
    tolerance: float,
    max_iter: int | None,
    start: Array | None = None,
) -> Solution:
    started = time.perf_counter()
    check_number("tol", tolerance, 0, 1, strict=True)
    if max_iter is not None:
        check_number("max_iter", max_iter, 1)
    # Trial steps may overflow. They are then rejected, and the certificate vets what is left.
    with serial_blas(), np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        scaled, existence, failures = problem.scaled, Existence(problem), []
        for solver in _candidates(scaled, choice):
            progress = Progress(tolerance, max_iter, existence.check_separation, started)
            iterate = solver.run(scaled, start, progress)
            verdict = assess(scaled, iterate, tolerance)
            if verdict.certificate.holds:
                existence.confirm(iterate.params, verdict.objective, verdict.residual)
                if (moved := run_to_limits(scaled, iterate)).params is not iterate.params:
                    there = assess(scaled, moved, tolerance)
                    iterate, verdict = (
                        (moved, there) if there.certificate.holds else (iterate, verdict)
                    )
                _warn_of_aliasing(problem)
                return _package(problem, solver, iterate, verdict, progress)
            existence.diagnose(iterate.params, verdict.objective, iterate.report)
            failures.append((_package(problem, solver, iterate, verdict, progress), iterate.report))
            if progress.exhausted:
                break
    last, report = min(failures, key=lambda failure: failure[0].certificate)
    remedy = "Raise max_iter" if progress.exhausted else "Try another solver (see compare_solvers)"
    raise ConvergenceError(
        f"Solver {last.solver!r} stopped after {last.n_iter} iterations with the certificate "
        f"{last.certificate!r}, above tol={tolerance:g}"
        + (f" (its own report: {report})" if report else "")
        + f". {remedy}, standardize=True, a stronger penalty or a looser tol.",
        last,
    )


def _warn_of_aliasing(problem: "Problem") -> None:
    if len(aliased := problem.coordinates.aliased):
        warnings.warn(
            f"Left out as constant or collinear with earlier columns, with coefficient 0: "
            f"{problem.data.columns.describe(aliased)}.",
            AliasedColumnsWarning,
            stacklevel=4,
        )


def _package(
    problem: "Problem", solver: Solver, iterate: Iterate, verdict: Assessment, progress: Progress
) -> Solution:
    coordinates, statement, risk = problem.coordinates, problem.statement, problem.scaled.risk
    params, duals, restate = iterate.params, iterate.duals, coordinates.objective_to_user
    coef, intercept = coordinates.to_user(params)
    if isinstance(risk, DiscriminantRisk):
        # Each class's score crosses its log prior midway between its mean and the overall mean.
        leads = np.sum(params.reshape(risk.leads.shape) * risk.leads, axis=0)
        intercept = intercept + np.log(problem.priors) - leads / 2
    if isinstance(risk, ScalarRisk) and isinstance(risk.loss, SquaredHinge):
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
        history=tuple(Step(seconds, restate(value)) for seconds, value in progress.history),
        params=params.copy(),
    )


def _multipliers(problem: "Problem", iterate: Iterate, verdict: Assessment) -> tuple[Any, ...]:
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
