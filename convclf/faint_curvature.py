"""Curvature too faint to survive in a formed Hessian, and the gains that can hide there.

A formed Hessian is rounded at 1e-16 of its largest entry. Its product with a direction is rounded
at 1e-16 of that direction's own scores, so faint directions are measured again by products.
"""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from .arrays import Array
from .design import independent_columns
from .risks import Risk, VectorRisk
from .terms import Terms

MOST_PROBED = 300


def hessian_root(risk: Risk, params: Array, mask: Array, other_curvature: Array) -> Array:
    """R such that R'R is the Hessian of the parameters in `mask`, faint directions included.

    No effort is spent on those in which the diagonal `other_curvature` will outweigh rounding.
    """
    *_, hessian = risk.hessian_floors(params, mask)
    values, vectors = np.linalg.eigh(np.nan_to_num(hessian))
    graded, strength = np.diag(values), values + other_curvature @ vectors**2
    if len(faint := np.flatnonzero(strength < 1e-12 * values[-1])):
        product, direction = risk.hessian_product(params), np.zeros(len(params))
        for k in faint:
            direction[mask] = vectors[:, k]
            graded[k:, k] = graded[k, k:] = (product @ _unshifted(risk, direction))[mask] @ vectors[
                :, k:
            ]
    # Pivoting stops where only rounding is left, so a flat direction stays exactly flat.
    factor, order, rank, _ = lapack.dpstrf(graded, tol=1e-29 * values[-1])
    return np.triu(factor)[:rank] @ vectors.T[order - 1]


def _unshifted(risk: Risk, direction: Array) -> Array:
    """Less the shift of all classes that a multinomial ignores, whose rounding would swamp it."""
    if not isinstance(risk, VectorRisk) or risk.centred is None:
        return direction
    by_column = direction.reshape(-1, risk.n_scores)
    return (by_column - ((risk.centred == 0) * by_column.mean(axis=1))[:, None]).ravel()


def value_rounding(risk: Risk, params: Array, value: float) -> float:
    """How far the risk is blurred by the rounding of scores that are sums of huge terms."""
    slope = min(abs(value), 1.0) if risk.loss.is_likelihood else np.sqrt(abs(value))
    return 1e-15 * float(np.abs(params).max()) * slope


def gain_past_outliers(
    risk: Risk, terms: Terms, params: Array, gradient: Array, step: Array
) -> float:
    """A fall in a likelihood's objective that is found by looking, and so is never a false alarm.

    A far outlier that is already fitted well lends the Hessian a curvature that vanishes a little
    further on, and hides the other rows' pull until then. So go well past Newton's `step`.
    """
    moving, here = step != 0, risk.evaluate(params)
    if not 0 < moving.sum() <= MOST_PROBED:
        return 0.0
    tilt, beyond = gradient - here.gradient, terms.clip(params + 60 * step)
    if not np.isfinite(risk.evaluate(beyond).value):
        return 0.0
    gradient = risk.evaluate(beyond).gradient + tilt
    curvature = terms.curvature(beyond, gradient)[moving]
    root = hessian_root(risk, beyond, moving, curvature)
    # Along a flat direction a lasso's slope would carry the step without end.
    floor = 1e-28 * np.sum(root**2) + 100 * terms.l1[moving] ** 2 / (here.value + 1e-100) + 1e-300
    triangle = np.linalg.qr(np.vstack([root, np.diag(np.sqrt(curvature + floor))]), mode="r")
    onward = np.zeros(len(params))
    onward[moving] = lapack.dpotrs(triangle, -terms.residual(beyond, gradient)[moving])[0]
    gains = [0.0]
    for length in 1.0, 1e-1, 1e-2, 1e-4, 1e-6:
        if not np.isfinite(trial := terms.clip(beyond + length * onward)).all():
            break
        there = risk.evaluate(trial)
        gain = here.value - there.value + terms.value(params) - terms.value(trial)
        # The multipliers may charge for a move, but their rounding must not pay for one.
        charge = max(tilt @ (trial - params), 0.0)
        gains.append(gain - charge - value_rounding(risk, trial, here.value))
    return float(np.nanmax(gains))


def gain_along_collinear(
    risk: Risk,
    terms: Terms,
    params: Array,
    moving: Array,
    residual: Array,
    curvature: Array,
    typical: float,
) -> float:
    """The gain along nearly collinear columns, whose curvature a formed Hessian rounds away.

    It takes the Hessian for `typical` times the Gram matrix, whose root is known to full precision.
    """
    columns = risk.columns_of(moving)
    if not 1 < len(columns) <= 1000:
        return 0.0
    rounding = np.full(len(columns), 1e-14)
    kept, mixing = independent_columns(risk.design.columns(columns), risk.shares, rounding, False)
    if mixing is None:
        return 0.0
    root, total = np.sqrt(typical) * solve_triangular(mixing, np.eye(len(mixing))), 0.0
    blocks = risk.positions(columns[kept])[risk.n_cuts :].reshape(len(root), -1).T
    if terms.group is not None:  # a group ties the scores together
        root, blocks = np.kron(np.eye(len(blocks)), root), blocks.reshape(1, -1)
    for positions in blocks:
        if len(live := positions[moving[positions]]):
            stacked = [root[:, moving[positions]], np.diag(np.sqrt(curvature[live]))]
            if terms.group is not None:
                where = np.flatnonzero(moving)
                own = terms.take(where).group_root(params[where])
                own *= terms.group_norms(params)[where] > 0
                stacked.append(own[:, np.searchsorted(where, live)])
            triangle = np.linalg.qr(np.vstack(stacked), mode="r")
            half = solve_triangular(triangle, residual[live], trans="T")
            total += half @ half / 2
    return total
