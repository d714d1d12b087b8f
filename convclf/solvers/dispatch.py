"""Choose a solver, run it, and certify what it returns."""

import time
from collections.abc import Iterator

import numpy as np

from ..aliasing import warn_of_dependencies
from ..arrays import Array
from ..certificate import Assessment, Iterate, assess
from ..errors import ConvergenceError
from ..parameters import check_number
from ..problem import Problem
from ..scaled import ScaledProblem
from ..solution import Solution
from ..threads import serial_blas
from .back_ends import BackEnd
from .barrier import BLURRED, Barrier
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
from .results import package
from .reweighting import Reweighting
from .sequential import Sequential

MARGIN_SOLVERS = Interior(), Multipliers(), DualDescent()
OWN_SOLVERS = ClosedForm(), Newton(), ProxNewton(), *MARGIN_SOLVERS, Sequential(), Barrier()
# "auto" takes the first of these that accepts the problem, and the next if it is not certified.
# A large margin problem moves its `favourite` to the front.
PREFERRED = *OWN_SOLVERS[:-1], BackEnd("CLARABEL"), Barrier(), BackEnd("HIGHS"), BackEnd("SCS")
# Past this size a general-purpose solver is too slow to try unasked after another has failed.
LARGEST_RETRY = 500_000
RESUMED_SHARE = 1e-6  # of the tolerance, for a solver that has stopped too soon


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
    ranked = sorted(PREFERRED, key=lambda solver: type(solver) is not first) if first else PREFERRED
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


def _attempt(
    solver: Solver, problem: ScaledProblem, start: Array | None, progress: Progress
) -> tuple[Iterate, Assessment]:
    iterate, tolerance = solver.run(problem, start, progress), progress.tolerance
    verdict = assess(problem, iterate, tolerance)
    is_lost = not np.isfinite(verdict.objective) or problem.has_run_away(verdict.objective)
    if verdict.certificate.holds or progress.exhausted or is_lost or not solver.can_resume:
        return iterate, verdict
    progress.tolerance = RESUMED_SHARE * tolerance
    iterate = solver.run(problem, iterate.params, progress)
    return iterate, assess(problem, iterate, tolerance)


def solve(
    problem: Problem,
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
            iterate, verdict = _attempt(solver, scaled, start, progress)
            if verdict.certificate.holds:
                existence.confirm(iterate.params, verdict.objective, verdict.residual)
                if (
                    moved := run_to_limits(scaled, iterate, tolerance)
                ).params is not iterate.params:
                    there = assess(scaled, moved, tolerance)
                    iterate, verdict = (
                        (moved, there) if there.certificate.holds else (iterate, verdict)
                    )
                warn_of_dependencies(problem.coordinates)
                return package(problem, solver, iterate, verdict, progress)
            existence.diagnose(iterate.params, verdict.objective, iterate.report)
            failures.append((package(problem, solver, iterate, verdict, progress), iterate.report))
            # Where rounding stopped the barrier, the first-order back ends would only waste time.
            is_blurred = isinstance(solver, Barrier) and iterate.report == BLURRED
            if progress.exhausted or (is_blurred and scaled.loss.smooth):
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
