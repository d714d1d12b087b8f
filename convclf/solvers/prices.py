"""Rough prices of the direct methods, in steps that take only a gradient.

They choose between routes to the same answer, so a factor of two does no harm. Costs are in units
of the time that a gradient spends on one entry of a dense X.
"""

from ..risks import Risk


def hessian_price(risk: Risk, *, every_step_factorises: bool = False) -> float:
    """Of a Hessian and its factor."""
    n_grams = 1 if risk.loss.quadratic else risk.n_scores * (risk.n_scores + 1) // 2
    factor = _factor_cost(risk.design.shape[1] if risk.loss.quadratic else risk.size)
    step = _step_cost(risk) + factor * every_step_factorises
    return (_gram_cost(risk, risk.design.shape[0], n_grams) + factor) / step


def kernel_price(risk: Risk) -> float:
    """Of the rows' kernel and its factor, or its eigenvectors unless the loss is quadratic."""
    n_rows, n_columns = risk.design.shape
    factor = _factor_cost(n_rows) * (1 if risk.loss.quadratic else 20)
    return (_gram_cost(risk, n_columns) + factor) / _step_cost(risk)


def _step_cost(risk: Risk) -> float:
    products = risk.design.entries * (3 + risk.n_scores) / (2 if risk.design.is_sparse else 4)
    return 2e5 + 12 * risk.design.shape[0] * risk.n_scores + 20 * risk.size + products


def _gram_cost(risk: Risk, n_summed: int, count: int = 1) -> float:
    """Loops over scattered entries gain nothing from BLAS."""
    entries, each = risk.design.entries, 1.5 if risk.design.is_sparse else 0.045
    return entries * (2.5 + each * count * entries / n_summed)


def _factor_cost(side: int) -> float:
    return side**2 * (5 + 0.02 * side)
