"""Curvature too faint to survive in a formed Hessian.

A formed Hessian is rounded at 1e-16 of its largest entry. Its product with a direction is rounded
at 1e-16 of that direction's own scores, so faint directions are measured again by products.
"""

import numpy as np
from scipy.linalg import lapack

from ..arrays import Array
from ..risks import Risk, VectorRisk


def hessian_root(risk: Risk, params: Array, mask: Array, other_curvature: Array) -> Array:
    """R such that R'R is the Hessian of the parameters in `mask`, faint directions included.

    No effort is spent on those in which the diagonal `other_curvature` will outweigh rounding.
    """
    hessian = risk.hessian_on(params, mask)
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
    return 1e-15 * float(np.abs(params).max() * risk.slope_size(value))
