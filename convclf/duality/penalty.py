"""The penalty's part of the duality gap, and the conditions that it puts on a dual point.

With v the gradient of a minorant and g the penalty, that part is the most that the two can fall:

    v'x + g(x) - min_y (v'y + g(y))  =  v'x + g(x) + g*(-v).

It is infinite unless v is 0 on free parameters, and within the lasso's weight on others. Without
groups, arrays may have a row for each of several candidates.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array, any_of
from ..terms import Terms


def penalty_gap(
    terms: Terms, params: Array, gradient: Array, rounding: Any, bend: Any = 0.0
) -> Any:
    """A miss of no more than `rounding` is the gradient's own, and is charged for a move of 1 and
    a hundredth of the parameter, which is far more than is left at the optimum.

    `bend` is the expected change in the powers' slopes, and only helps to share v with the groups.
    """
    gap: Any = 0.0
    if terms.group is not None and terms.group_scale is not None:
        pull = _group_pulls(terms, params, gradient + bend)
        # A group whose weight is below the rounding of a column's pull must not be blamed for it.
        pull *= abs(pull) > rounding / 2
        taken = pull / np.maximum(_dual_norms(terms, pull), 1.0)
        grouped = Terms(terms.size, group=terms.group, group_scale=terms.group_scale)
        gap, gradient = max(grouped.value(params) + float(taken @ params), 0.0), gradient - taken
    excess = abs(gradient)
    if not terms.powers and terms.bounds is None:
        excess[excess > rounding] = np.inf
        return gap + np.vecdot(excess, 1 + 0.01 * abs(params))
    if 1.0 in terms.powers:
        excess = np.maximum(excess - terms.l1, 0.0)
    signs = np.sign(gradient)
    gains = _gains(terms, params, gradient, -signs * _balance(terms, excess))
    if any_of(is_rounding := (excess <= rounding) & (excess > 0)):
        without = _gains(terms, params, gradient - signs * excess, 0 * excess)
        without += excess * (1 + 0.01 * abs(params))
        gains = np.where(is_rounding, np.fmin(gains, without), gains)
    return gap + np.where(np.isfinite(gains), np.maximum(gains, 0.0), np.inf).sum(axis=-1)


def _gains(terms: Terms, params: Array, gradient: Array, unbounded: Array) -> Array:
    """In one dimension, the minimiser within bounds is the nearest point to the `unbounded` one."""
    best = terms.clip(unbounded)
    return gradient * (params - best) + terms.costs(params) - terms.costs(best)


def overshoot(terms: Terms, params: Array, gradient: Array, rounding: Any, bend: Any = 0.0) -> Any:
    """The least divisor, from 1 up, that brings v within reach of every lasso and group."""
    needy = ~terms.curved
    if terms.bounds is not None:
        needy = needy & np.isinf(np.where(gradient > 0, *terms.bounds))
    ratios = (abs(gradient) - rounding / 2) / np.where(terms.l1 > 0, terms.l1, np.inf)
    if terms.group is not None:
        pull = _group_pulls(terms, params, gradient + bend)
        norms = _dual_norms(terms, np.maximum(abs(pull) - rounding / 2, 0.0))
        ratios = np.where(terms.group > 0, norms, ratios)
    return (ratios * needy).max(axis=-1, initial=1.0)


def radial_residual(terms: Terms, params: Array, gradient: Array) -> Array:
    """`Terms.residual`, but a group in use need only have a pull of the right length."""
    residual = terms.residual(params, gradient)
    if terms.group is None:
        return residual
    pull = _group_pulls(terms, params, gradient)
    norms = _dual_norms(terms, pull)
    is_used = (terms.group_norms(params) > 0) & (norms > 0)
    return np.where(is_used, pull * (1 - 1 / norms), residual)


def _group_pulls(terms: Terms, params: Array, gradient: Array) -> Array:
    """What the other terms leave for the groups to balance."""
    assert terms.group is not None
    own, others = terms.group_gradient(params), replace(terms, group=None, group_scale=None)
    return (terms.group > 0) * others.residual(params, gradient + own) - own


def _dual_norms(terms: Terms, pull: Array) -> Array:
    assert terms.group_scale is not None
    return np.sqrt(terms.group_sums((pull / np.where(pull != 0, terms.group_scale, 1.0)) ** 2))


def _balance(terms: Terms, pull: Array) -> Array:
    """The size t at which the slopes of the powers above 1, sum_q w_q t^(q - 1), equal `pull`."""
    curved = {q: weights for q, weights in terms.powers.items() if q > 1}
    size = np.where(pull > 0, np.inf, 0.0)
    for q, weights in curved.items():
        size = np.fmin(size, pull / weights if q == 2 else (pull / weights) ** (1 / (q - 1)))
    # In logarithms the sum is convex, so Newton's steps fall to the root from this upper bound.
    for _ in range(30 if len(curved) > 1 else 0):
        slopes = {q: weights * size ** (q - 1) for q, weights in curved.items()}
        total: Any = sum(slopes.values())
        step = np.log(total / pull) * total / sum((q - 1) * slope for q, slope in slopes.items())
        step = np.where(np.isfinite(step), step, 0.0)
        size = size * np.exp(-step)
        if step.max() < 1e-10:
            break
    return size
