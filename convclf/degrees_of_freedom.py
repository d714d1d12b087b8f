"""Ridge regression's effective degrees of freedom, and the lambda that gives a chosen number."""

import math
from typing import Any

import numpy as np
from scipy import linalg

from . import roots
from .arrays import Array
from .design import Design, Scaling
from .design.reading import refuse_elsewhere
from .losses import Squared
from .observations import Observations
from .parameters import check_number

LARGEST_SIDE = 15_000
UNLIKE_UNITS = 100.0  # a ratio of deviations past which squaring costs the small columns digits
SWAMPING_UNITS = 1e5  # and one past which it leaves them too few


def _variances(X: Any, standardize: bool, sample_weight: Any) -> Array:
    """The positive eigenvalues, rising, of the covariance or correlation that a ridge meets."""
    refuse_elsewhere(X)
    zeros = np.zeros(np.shape(X)[0])
    data = Observations.read(X, zeros, Squared(), sample_weight, shrinks=lambda term: True)
    mean, deviation = data.moments
    kept = np.flatnonzero(deviation)
    if (side := min(len(kept), len(data.shares))) > LARGEST_SIDE:
        raise ValueError(
            f"The degrees of freedom need the eigenvalues of a {side:,}-square matrix, and the "
            f"limit is {LARGEST_SIDE:,}. Choose lam with CrossValidated instead."
        )
    design = Design(data.values, Scaling(False, kept, mean[kept], deviation[kept]))
    units = np.ones(len(kept)) if standardize else deviation[kept]
    is_tall = len(kept) <= side
    is_graded = units.max(initial=0) > UNLIKE_UNITS * units.min(initial=np.inf)
    if is_graded and is_tall:
        values, vectors = np.linalg.eigh(design.gram(data.shares))
        root = (vectors * np.sqrt(np.maximum(values, 0.0)))[:, _is_positive(values)]
        return _graded_squares(root, units)
    sides = units if is_tall else np.sqrt(data.shares)
    if is_graded and not design.is_sparse:
        root = design.toarray().T * sides
        values, vectors = np.linalg.eigh(root.T @ root)
        return _graded_squares(root @ vectors[:, _is_positive(values)], units)
    if is_graded and units.max() > SWAMPING_UNITS * np.median(units):
        raise ValueError(
            f"Beside {data.columns.describe([kept[units.argmax()]])}, whose values are over "
            f"{SWAMPING_UNITS:,.0f} times as spread as most, the other columns of a wide sparse X "
            "would be lost to rounding. Change its units, or pass standardize=True."
        )
    square = design.gram(data.shares) if is_tall else design.kernel(units**2)
    values = np.linalg.eigvalsh(square * np.outer(sides, sides))
    return values[_is_positive(values)]


def _is_positive(values: Array) -> Array:
    return values > 1e-14 * values.max(initial=0.0)


def _graded_squares(root: Array, units: Array) -> Array:
    """The squared singular values of diag(units) @ root, where `root` has full column rank.

    With the long rows first, a pivoted QR factorisation keeps the digits of the short ones.
    """
    graded = (root * units[:, None])[np.argsort(-units)]
    triangle = linalg.qr(graded, mode="r", pivoting=True)[0][: root.shape[1]]
    return linalg.svdvals(triangle)[::-1] ** 2


def ridge_df(X: Any, lam: float, *, standardize: bool = True, sample_weight: Any = None) -> float:
    """The trace of the hat matrix of least squares with `Ridge(lam)`, without the intercept."""
    variances = _variances(X, standardize, sample_weight)
    return float(np.sum(variances / (variances + check_number("lam", lam))))


def ridge_lambda(
    X: Any, df: float, *, standardize: bool = True, sample_weight: Any = None
) -> float:
    """The `lam` at which `ridge_df` is `df`."""
    variances = _variances(X, standardize, sample_weight)
    rank = len(variances)
    if df == rank:
        return 0.0
    check_number(f"df, for X of rank {rank},", df, 0, rank, strict=True)

    def excess(log_lam: float) -> float:
        return np.sum(variances / (variances + math.exp(log_lam))) - df

    def slope(log_lam: float) -> float:
        lam = math.exp(log_lam)
        return -np.sum(variances * lam / (variances + lam) ** 2)

    # If every variance were the smallest, or the largest, these would be the answer.
    low, high = np.log(variances[[0, -1]] * (rank / df - 1)) + np.array([-1, 1])
    return math.exp(roots.newton(excess, (low + high) / 2, slope, bracket=(low, high)).root)
