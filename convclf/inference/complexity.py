"""The effective degrees of freedom of a penalised or constrained fit.

They are the trace of H (H + P)^-1 over the parameters that are free to move, where H is the loss's
Hessian and P the penalty's. That is the hat matrix's trace for ridge, and the number of non-zero
coefficients for the lasso, with the intercepts counted in both.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, add_diagonal, any_of, solve_semidefinite, submatrix, typical_size
from ..conditions import BudgetLimit, LinearRows
from ..problem import Problem
from ..risks import RowRisk, ScalarRisk, VectorRisk
from ..solution import Solution
from ..solvers.base import LARGEST_SYSTEM
from ..terms import Terms
from .covariance import plain_risk

# Multiplications that `fit` spends on this unasked: about a millisecond's worth.
CHEAP = 3e7


class Complexity(NamedTuple):
    df: float | None  # None where it is not defined
    is_exact: bool = True  # otherwise the Hessian is that of a sample of the rows


def _terms(problem: Problem, solution: Solution) -> Terms | None:
    """The penalty, with a budget in its Lagrangian form; None if some of it is cvxpy code."""
    terms = problem.scaled.terms
    for condition in problem.scaled.conditions:
        if isinstance(condition, BudgetLimit) and solution.equivalent_lambda is not None:
            terms += condition.terms * solution.equivalent_lambda
        elif not isinstance(condition, LinearRows):
            return None
    return terms.linearised(solution.params)


def _binding_rows(problem: Problem, params: Array) -> Array:
    rows = [np.zeros((0, len(params)))]
    for condition in problem.scaled.conditions:
        if isinstance(condition, LinearRows):
            values, sizes = condition.matrix @ params, abs(condition.matrix) @ (1 + np.abs(params))
            room = np.minimum(values - condition.lower, condition.upper - values)
            rows.append(condition.matrix[room <= 1e-7 * sizes].toarray())
    return np.concatenate(rows)


def _in_row_space(risk: ScalarRisk, params: Array, moving: Array, bend: Array) -> float:
    """The same trace from a rows-by-rows matrix, for a wide design."""
    roots = np.sqrt(risk.shares * risk.loss.derivatives(risk.target, risk.scores(params)).curvature)
    # A column in huge units is as good as free, and would swamp the others in the kernel.
    is_loose = bend < 1e-9 * typical_size(bend)
    if np.count_nonzero(is_loose & moving) < len(roots):
        bend = np.where(is_loose, 0.0, bend)
    softness = np.divide(moving, bend, out=np.zeros(len(bend)), where=bend > 0)
    kernel = risk.design.kernel(softness) * np.outer(roots, roots)
    free = np.flatnonzero(moving & (bend == 0))
    if len(free):
        span = np.linalg.qr(risk.design.columns(free).toarray() * roots[:, None])[0]
        kernel -= span @ (span.T @ kernel)
        kernel -= (kernel @ span) @ span.T
    values = np.maximum(np.linalg.eigvalsh(kernel), 0.0)
    return len(free) + float(np.sum(values / (1 + values)))


def _hessian(risk: RowRisk, params: Array, moving: Array) -> Array:
    columns = risk.columns_of(moving | (params != 0))
    if risk.design.scaling is not None and risk.design.scaling.mixed is not None:
        columns = np.union1d(columns, risk.design.scaling.mixed)
    positions = risk.positions(columns)
    return submatrix(risk.on_columns(columns).hessian(params[positions]), moving[positions])


def effective_df(problem: Problem, solution: Solution, *, cheap: bool) -> Complexity | None:
    """None where the work is too much: for a fit if `cheap`, and otherwise at all."""
    risk, params, terms = plain_risk(problem, None), solution.params, _terms(problem, solution)
    if terms is None:
        return Complexity(None)
    moving, bend = terms.is_smooth_at(params), terms.curvature(params, np.zeros(len(params)))
    size, n_rows = int(np.count_nonzero(moving)), risk.design.shape[0]
    binding = _binding_rows(problem, params)[:, moving]
    # A shift common to all classes changes no probability, so it is no degree of freedom.
    is_symmetric = isinstance(risk, VectorRisk) and risk.centred is not None
    shifts = int(risk.centred.sum()) if is_symmetric else 0  # type: ignore[attr-defined]
    is_diagonal = terms.group is None and not len(binding)
    if is_diagonal and not any_of(bend[moving]):
        if is_symmetric:
            shifts = int(moving.reshape(-1, risk.n_scores).all(axis=1).sum())
        return Complexity(float(size - shifts))
    if not size:
        return Complexity(0.0)
    if size > n_rows and is_diagonal and isinstance(risk, ScalarRisk):
        if n_rows > LARGEST_SYSTEM or (cheap and n_rows * risk.design.entries > 3 * CHEAP):
            return None
        return Complexity(_in_row_space(risk, params, moving, bend))
    if size > (400 if cheap else LARGEST_SYSTEM):
        return None
    is_known = risk.evaluate(params).hessian is not None or risk.loss.quadratic
    is_exact = is_known or not cheap or risk.sample is None or n_rows * size**2 <= CHEAP
    if is_known and risk.size <= LARGEST_SYSTEM:
        hessian = submatrix(risk.hessian(params), moving)
    else:
        hessian = _hessian(risk if is_exact else risk.sample[0], params, moving)  # type: ignore[index]
    total = add_diagonal(hessian, bend[moving])
    if terms.group is not None:
        total += terms.group_hessian(params, moving)(np.eye(size))
    if len(binding):
        free = np.linalg.svd(binding)[2][np.linalg.matrix_rank(binding) :]
        hessian, total = free @ hessian @ free.T, free @ total @ free.T
    return Complexity(float(solve_semidefinite(total, hessian).trace()) - shifts, is_exact)
