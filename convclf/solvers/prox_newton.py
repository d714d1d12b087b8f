"""Proximal Newton on a working set of columns, for penalties with kinks and for bounds.

A large lasso is reached down a short path from the largest useful lambda. Other penalties, and warm
starts, grow their working set at the one lambda.
"""

import numpy as np

from ..arrays import Array
from ..certificate import Iterate
from ..risks import Risk
from ..scaled import ScaledProblem
from .base import Progress, Solver, needs_no_conditions, needs_smooth_loss
from .continuation import can_follow, follow
from .descent import descend
from .newton import HESSIANS_A_FIT
from .penalised_model import minimise_penalised_model
from .prices import hessian_price

LARGEST_DENSE_MODEL = 1500
FEW_PARAMETERS = 64
LONG_PASS = 200_000
PASSES_A_FIT = 18  # of a fit by working sets


class ProxNewton(Solver):
    name = "prox-newton"
    can_resume = True

    def refusal(self, problem: ScaledProblem) -> str | None:
        terms = problem.terms
        if terms.group is not None and (terms.bounds is not None or terms.other_powers):
            return "it takes a GroupLasso only with Ridge and Lasso, and without Bounds"
        return needs_smooth_loss(problem) or needs_no_conditions(problem)

    def run(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        risk, terms = problem.risk, problem.terms
        makes_zeros = terms.l1.any() or terms.bounds is not None or terms.group is not None
        if takes_all_columns(risk) or not makes_zeros:
            return Iterate(_descend(problem, start, progress))
        is_large = risk.design.entries * risk.n_scores > LONG_PASS
        is_cold = start is None and progress.max_iter is None
        if is_large and is_cold and terms.l1.any() and can_follow(problem):
            # Coefficients are as accurate as the square root of the objective, so aim well below.
            precision = max(1e-3 * progress.tolerance, 1e-18)
            for answer in follow(problem, np.ones(1), problem.start, precision, progress):
                return Iterate(answer.on_all_columns(risk), slopes=answer.multipliers)
        return Iterate(
            _grow_working_set(problem, problem.start if start is None else start, progress)
        )


def takes_all_columns(risk: Risk, n_fits: int = 1) -> bool:
    """Whether Hessians of every column cost less than the further passes that working sets take."""
    if risk.size <= FEW_PARAMETERS or (risk.n_scores == 1 and risk.sample is not None):
        return True
    n_hessians = 1 if risk.loss.quadratic else HESSIANS_A_FIT
    return _is_hessian_small(risk) and n_hessians * hessian_price(risk) < n_fits * PASSES_A_FIT


def _is_hessian_small(risk: Risk) -> bool:
    return risk.design.entries > 8 * risk.size**2 and risk.size <= LARGEST_DENSE_MODEL


def _descend(
    problem: ScaledProblem, start: Array | None, progress: Progress, precision: float | None = None
) -> Array:
    dense = problem.risk.size <= LARGEST_DENSE_MODEL
    return descend(
        problem, start, minimise_penalised_model, progress, dense=dense, precision=precision
    )


def _grow_working_set(problem: ScaledProblem, params: Array, progress: Progress) -> Array:
    """One score, the KKT residual, both ranks the columns left out and says when to stop."""
    risk, terms = problem.risk, problem.terms
    always = terms.is_smooth_at(np.zeros(risk.size))
    chosen, is_precise, previous = np.zeros(risk.size, dtype=bool), False, np.inf
    for round_number in range(200):
        point = risk.evaluate(params)
        objective = point.value + terms.value(params)
        urgency = np.where(chosen, 0.0, np.abs(terms.residual(params, point.gradient)))
        urgency[urgency <= 1e-11 * terms.l1] = 0.0
        if (
            (is_precise and not urgency.any())
            or progress.exhausted
            or problem.has_run_away(objective)
        ):
            break
        # Idle columns are let go only while the objective falls clearly, so the sets cannot cycle.
        if urgency.any() and objective < previous - 1e-4 * abs(objective):
            chosen[:] = False
        chosen |= always | (params != 0)
        n_waiting = int(np.count_nonzero(urgency))
        count = min(n_waiting, max(int(chosen.sum()), 20))
        # At the null fit, columns are pulled merely for being correlated with those that matter.
        n_likely = chosen.sum() + n_waiting * (round_number > 0)
        if n_likely > 0.6 * risk.size and _is_hessian_small(risk):
            return _descend(problem, params, progress)
        is_precise, previous = n_waiting < 20, objective
        if count:
            chosen[np.argpartition(-urgency, count - 1)[:count]] = True
        if terms.group is not None:
            chosen |= (terms.group > 0) & (terms.group_sums(chosen) > 0)
        columns = risk.columns_of(chosen)
        positions = risk.positions(columns)
        chosen[positions] = True
        if len(positions):
            precision = None if is_precise else 1e-5
            solved = _descend(problem.on_columns(columns), params[positions], progress, precision)
            params = np.zeros(risk.size)
            params[positions] = solved
    return params
