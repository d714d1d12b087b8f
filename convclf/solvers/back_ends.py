"""The whole problem handed to one of cvxpy's back ends, in well-scaled form."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import Array, Expression, typical_size
from ..certificate import Iterate, assess
from ..conditions import BudgetLimit
from ..conic import run_back_end
from ..losses import HardMargin
from ..risks import DiscriminantRisk, FirthRisk, Risk, ScalarRisk, VectorRisk
from ..scaled import ScaledProblem
from .base import Progress, Solver
from .sharpen import sharpen

MOST_ENTRIES = 20_000_000
QUADRATIC_ONLY, LINEAR_ONLY = {"OSQP", "HIGHS", "PIQP", "PROXQP", "DAQP"}, {"SCIPY", "GLPK", "GLOP"}
ITERATION_OPTION = {"CLARABEL": "max_iter", "OSQP": "max_iter", "SCS": "max_iters"}


class BackEnd(Solver):
    def __init__(self, back_end: str) -> None:
        self.back_end, self.name = back_end, f"cvxpy:{back_end}"

    def refusal(self, problem: ScaledProblem) -> str | None:
        loss, terms = problem.loss, problem.terms
        if not problem.risk.design.is_local:
            return "cvxpy needs all of X in memory, so it takes neither Dask data nor a device's"
        if not loss.has_conic_form:
            return f"the loss {loss!r} has no exact conic form"
        if isinstance(problem.risk, FirthRisk):
            return "Firth's penalty has no conic form"
        if problem.risk.design.entries * problem.risk.n_scores > MOST_ENTRIES:
            return f"X has more than {MOST_ENTRIES:,} entries"
        budgets = [c.terms for c in problem.conditions if isinstance(c, BudgetLimit)]
        curved = loss.is_likelihood or terms.other_powers or terms.group is not None
        curved = curved or any(set(budget.powers) != {1.0} for budget in budgets)
        if self.back_end in LINEAR_ONLY and (curved or loss.smooth or terms.l2.any()):
            return "it solves only linear programs"
        if self.back_end in QUADRATIC_ONLY and curved:
            return "it solves only linear and quadratic programs"
        return None

    def run(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        strengths = sum(problem.terms.powers.values(), np.zeros(problem.risk.size))
        unit = typical_size(strengths) if isinstance(problem.loss, HardMargin) else 1.0
        best, lowest = Iterate(problem.start), np.inf
        # Back ends' tolerances are absolute, so a second try rescales by the first one's objective.
        for attempt in range(2):
            iterate, iterations = self._attempt(problem, unit, progress)
            objective, certificate, *_ = assess(problem, iterate, progress.tolerance)
            progress.record(objective, iterations)
            if attempt == 0 or certificate < lowest:
                best, lowest = iterate, certificate
            if certificate.holds or progress.exhausted or not abs(objective) > 0:
                break
            unit = max(problem.magnitude(objective), 1e-6 * unit)
        return best

    def _attempt(
        self, problem: ScaledProblem, unit: float, progress: Progress
    ) -> tuple[Iterate, int]:
        import cvxpy as cp

        risk = problem.risk
        params = scaled_variable(problem, unit)
        scores, links = _scores(risk, params)
        weights = risk.shares
        if isinstance(risk, DiscriminantRisk):  # its divisor, N - K, needs the row count back
            weights = weights * risk.n_scores * risk.inflation / (risk.inflation - 1)
        cost, margins = risk.loss.expression(risk.target, scores, weights)
        if isinstance(risk, VectorRisk) and risk.centred is not None and risk.centred.any():
            by_column = params.reshape((-1, risk.n_scores), order="C")
            links.append(cp.sum(by_column[np.flatnonzero(risk.centred)], axis=1) == 0)
        penalty, constraints, multipliers = pose_rest(problem, params)
        program = cp.Problem(cp.Minimize((cost + penalty) / unit), margins + links + constraints)
        option = ITERATION_OPTION.get(self.back_end)
        limit = {option: progress.max_iter} if option and progress.max_iter else {}
        status = run_back_end(program, self.back_end, **limit)
        if params.value is None or not np.isfinite(params.value).all():
            return Iterate(np.full(risk.size, np.nan), report=status), 0
        duals = None if risk.loss.smooth else unit * np.atleast_1d(margins[0].dual_value)
        iterate = Iterate(params.value, duals, multipliers(unit), status)
        iterate = _idle_rows_zeroed(
            problem, sharpen(problem, iterate, progress.tolerance), progress
        )
        return iterate, program.solver_stats.num_iters or 0


def scaled_variable(problem: ScaledProblem, unit: float) -> Expression:
    """The parameters, as a variable in which a heavy ridge weight is about 1."""
    import cvxpy as cp

    return cp.multiply((1 + problem.terms.l2 / unit) ** -0.5, cp.Variable(problem.risk.size))


def pose_rest(
    problem: ScaledProblem, params: Expression
) -> tuple[Expression, list[Any], Callable[[float], tuple[Array, ...]]]:
    """All but the loss: a cost, constraints, and a reader of the multipliers after the solve."""
    cost, constraints = problem.terms.expression(params)
    posed = [condition.pose(params) for condition in problem.conditions]
    for each in posed:
        cost, constraints = cost + each.cost, constraints + each.constraints
    return cost, constraints, lambda unit: tuple(unit * each.multiplier() for each in posed)


def _scores(risk: Risk, params: Expression) -> tuple[Expression, list[Any]]:
    coef, n_rows = params[risk.n_cuts :], risk.design.shape[0]
    if isinstance(risk, VectorRisk | DiscriminantRisk):
        coef = coef.reshape((-1, risk.n_scores), order="C")
    if isinstance(risk, VectorRisk) and risk.reference is not None:
        coef = coef @ np.delete(np.eye(risk.n_scores + 1), risk.reference, axis=0)
    scores, links = risk.design.expression(coef)
    if risk.offset is not None:
        scores = scores + risk.offset
    if risk.n_cuts:
        intercepts = np.ones((n_rows, 1)) @ params[None, : risk.n_cuts]
        scores = scores[:, None] @ np.ones((1, risk.n_cuts)) + intercepts
    return scores, links


def _idle_rows_zeroed(problem: ScaledProblem, iterate: Iterate, progress: Progress) -> Iterate:
    """Rows clear of the margin get a dual of exactly zero, so that the support can be read off."""
    risk = problem.risk
    if iterate.duals is None or not isinstance(risk, ScalarRisk):
        return iterate
    clearance = risk.target * risk.scores(iterate.params) - 1
    for threshold in 1e-7, 1e-5, 1e-3:
        duals = np.where(clearance > threshold, 0.0, np.maximum(iterate.duals, 0.0))
        if assess(problem, iterate._replace(duals=duals), progress.tolerance).certificate.holds:
            return iterate._replace(duals=duals)
    return iterate
