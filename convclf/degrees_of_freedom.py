"""Ridge regression's effective degrees of freedom, and the lambda that gives a chosen number."""

import math
from typing import Any

import numpy as np

from . import roots
from .arrays import Array
from .design import Design, Scaling
from .losses import Squared
from .observations import Observations
from .parameters import check_number

LARGEST_SIDE = 15_000


def _variances(X: Any, standardize: bool, sample_weight: Any) -> Array:
    """The positive eigenvalues of the columns' covariance, or correlation if standardised."""
    data = Observations.read(X, np.zeros(np.shape(X)[0]), Squared(), sample_weight)
    mean, deviation = data.moments
    kept = np.flatnonzero(deviation)
    if (side := min(len(kept), len(data.shares))) > LARGEST_SIDE:
        raise ValueError(
            f"The degrees of freedom need the eigenvalues of a {side:,}-square matrix, and the "
            f"limit is {LARGEST_SIDE:,}. Choose lam with CrossValidated instead."
        )
    design = Design(data.values, Scaling(False, kept, mean[kept], deviation[kept]))
    units = np.ones(len(kept)) if standardize else deviation[kept]
    if len(kept) <= design.shape[0]:
        square, sides = design.gram(data.shares), units
    else:
        square, sides = design.kernel(units**2), np.sqrt(data.shares)
    values = np.linalg.eigvalsh(square * np.outer(sides, sides))
    return values[values > 1e-14 * values.max(initial=0.0)]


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
