"""Coordinate descent on a quadratic plus a penalty, through its Hessian or through its rows."""

import math

import numpy as np

from ..arrays import Array
from ..jit import Kernel
from ..terms import Terms

MOST_ROW_SWEEPS = 200
# Any factor below 2 still descends, and overshooting speeds up the slowest directions.
OVER_RELAXATION = 1.4


def _shrink(pull: float, l1: float) -> float:
    # The allowance makes a coefficient exactly zero at exactly the largest useful lambda.
    return 0.0 if abs(pull) <= l1 * (1 + 1e-13) else pull - math.copysign(l1, pull)


def _balance_powers(pull: float, stiffness: float, exponents: Array, weights: Array) -> float:
    """The x > 0 with stiffness x + sum of weights x^exponents = pull.

    In log x the left side is convex, so Newton's steps from above fall straight to the root.
    """
    position = math.log(pull) - math.log(stiffness)
    for term in range(len(exponents)):
        if weights[term] > 0:
            position = min(position, (math.log(pull) - math.log(weights[term])) / exponents[term])
    for _ in range(60):
        total = slope = stiffness * math.exp(position)
        for term in range(len(exponents)):
            if weights[term] > 0:
                part = weights[term] * math.exp(exponents[term] * position)
                total += part
                slope += exponents[term] * part
        if total - pull <= 1e-15 * pull:
            break
        position -= (total - pull) / slope
    return math.exp(position)


def _group_norm(members: Array, pulls: Array, stiffness: Array, scale: Array) -> float:
    """The norm t of a group's minimiser, x_j = pull_j t / (stiffness_j t + scale_j^2)."""
    norm = 0.0
    for _ in range(60):
        total = slope = 0.0
        for j in members:
            denominator = stiffness[j] * norm + scale[j] * scale[j]
            ratio = scale[j] * pulls[j] / denominator
            total += ratio * ratio
            slope += ratio * ratio * stiffness[j] / denominator
        if total <= 1 + 1e-13:
            break
        norm += total * (math.sqrt(total) - 1) / slope
    return norm


def _sweep(
    params: Array,
    gradient: Array,
    coupling: Array,
    diagonal: Array,
    l1: Array,
    l2: Array,
    limits: Array,
    exponents: Array,
    weights: Array,
    order: Array,
    starts: Array,
    group_scale: Array,
    n_sweeps: int,
) -> float:
    pulls, stiffness = np.empty(len(params)), np.empty(len(params))
    first_change = 0.0
    for sweep in range(n_sweeps):
        change = 0.0
        for block in range(len(starts) - 1):
            members = order[starts[block] : starts[block + 1]]
            # Members of a group move together, and size times the diagonal bounds their coupling.
            crowding = len(members) if coupling.shape[1] else 1
            for j in members:
                pulls[j] = _shrink(crowding * diagonal[j] * params[j] - gradient[j], l1[j])
                stiffness[j] = crowding * diagonal[j] + l2[j]
            is_group = group_scale[members[0]] > 0
            norm = _group_norm(members, pulls, stiffness, group_scale) if is_group else 0.0
            for j in members:
                if is_group:
                    new = pulls[j] * norm / (stiffness[j] * norm + group_scale[j] * group_scale[j])
                elif len(exponents) and pulls[j] != 0:
                    size = _balance_powers(abs(pulls[j]), stiffness[j], exponents, weights[j])
                    new = math.copysign(size, pulls[j])
                else:
                    new = pulls[j] / stiffness[j]
                new = min(max(new, limits[0, j]), limits[1, j])
                move = new - params[j]
                if move != 0:
                    params[j] = new
                    change += stiffness[j] * move * move
                    for k in range(coupling.shape[1]):
                        gradient[k] += move * coupling[j, k]
        if sweep == 0:
            first_change = change
        if change <= 1e-4 * first_change:
            break
    return first_change


def _sweep_rows(
    params: Array,
    gradient: Array,
    l1: Array,
    l2: Array,
    limits: Array,
    starts: Array,
    rows: Array,
    values: Array,
    means: Array,
    diagonal: Array,
    n_rows: int,
    accuracy: float,
    enough: float,
    tolerance: float,
    allowed: float,
) -> float:
    """The Hessian is A'A - outer(means, means) + diag(l2), for A in compressed columns.

    Returns the gain. If that is more than `enough`, the sweeps stop once one gains the share
    `accuracy` of what the first did. Otherwise they go on for the duality gap's sake: a residual r
    adds r / l1 of the objective to that, which must be within `tolerance`, or under a ridge
    r^2 / (2 l2), whose sum must be within `allowed`.
    """
    scores, moved, shift = np.zeros(n_rows), np.zeros(len(params)), 0.0
    gain = first_change = 0.0
    for sweep in range(MOST_ROW_SWEEPS):
        change, gap, n_large = 0.0, 0.0, 0
        for j in range(len(params)):
            product, stride = 0.0, OVER_RELAXATION / diagonal[j]
            for k in range(starts[j], starts[j + 1]):
                product += values[k] * scores[rows[k]]
            slope = product + (gradient[j] + l2[j] * moved[j] - means[j] * shift)
            new = _shrink(params[j] - stride * slope, stride * l1[j])
            new = min(max(new, limits[0, j]), limits[1, j])
            move = new - params[j]
            if move != 0:
                params[j] = new
                moved[j] += move
                shift += means[j] * move
                change += diagonal[j] * move * move
                if l2[j] > 0:
                    gap += (move / stride) ** 2 / (2 * l2[j])
                elif l1[j] > 0:
                    n_large += abs(move) * diagonal[j] > tolerance * l1[j]
                for k in range(starts[j], starts[j + 1]):
                    scores[rows[k]] += move * values[k]
        if sweep == 0:
            first_change = change
        gain += change * (1 / OVER_RELAXATION - 0.5)
        if change <= accuracy * first_change if gain > enough else n_large == 0 and gap <= allowed:
            break
    return gain


_sweeps = Kernel(_sweep, _shrink, _balance_powers, _group_norm)
sweep_rows = Kernel(_sweep_rows, _shrink)


class Sweeper:
    """`Terms` laid out for the kernel."""

    def __init__(self, terms: Terms) -> None:
        size, others = terms.size, terms.other_powers
        order, starts, scale = np.arange(size), np.arange(size + 1), np.zeros(size)
        if terms.group is not None and terms.group_scale is not None:
            order, scale = np.argsort(terms.group, kind="stable"), terms.group_scale
            labels = terms.group[order]
            starts = np.append(
                np.flatnonzero((np.diff(labels, prepend=-1) > 0) | (labels == 0)), size
            )
        exponents = np.array(list(others), dtype=float) - 1
        weights = np.array(list(others.values())).reshape(len(others), size).T.copy()
        limits = np.ascontiguousarray(terms.limits)
        # A bridge's coordinate takes a search, and so does a group.
        self._steps_each = 20 + 150 * (len(others) + (terms.group is not None))
        self._layout = terms.l1, terms.l2, limits, exponents, weights, order, starts, scale

    def sweep(self, params: Array, gradient: Array, hessian: Array, n_sweeps: int) -> float:
        """Update `params` and `gradient` in place; return the first sweep's squared movement."""
        diagonal = hessian.diagonal() + 1e-100
        steps = n_sweeps * len(params) * (self._steps_each + int(np.count_nonzero(params)))
        arguments = params, gradient, np.ascontiguousarray(hessian), diagonal, *self._layout
        return _sweeps(*arguments, n_sweeps, steps=steps)

    def prox(self, params: Array, gradient: Array, diagonal: Array) -> Array:
        """The minimiser when the quadratic's Hessian is `diagonal`."""
        result, uncoupled = params.copy(), np.empty((len(params), 0))
        arguments = result, gradient.copy(), uncoupled, diagonal + 1e-100, *self._layout
        _sweeps(*arguments, 1, steps=self._steps_each * len(params))
        return result
