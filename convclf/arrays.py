"""Type names, and the small dense operations that every layer shares.

A small fit's time goes on calls and not on arithmetic. On a short vector NumPy's `any`, `all`,
`max` and `flatnonzero` cost several times what the forms here do, and `@` twice what `dot` does.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

Array = NDArray[Any]
Matrix = Any  # a dense array or a SciPy sparse array
Expression = Any  # cvxpy's types are not imported until they are needed


def any_of(values: Array) -> bool:
    return bool(np.count_nonzero(values))


def all_of(values: Array) -> bool:
    return bool(np.count_nonzero(values) == values.size)


def positions_of(mask: Any) -> Array:
    return mask.nonzero()[0]


def largest_size(values: Array) -> float:
    """max |values|, or NaN if there is one."""
    sizes = abs(values)
    return sizes.item(sizes.argmax())


def with_zero_column(values: Array, position: int) -> Array:
    """`np.insert` along the second axis."""
    zeros = np.zeros((len(values), 1, *values.shape[2:]))
    return np.concatenate([values[:, :position], zeros, values[:, position:]], axis=1)


def cholesky(matrix: Array) -> Array:
    """The upper factor of a positive semidefinite matrix, with as little damping as it needs.

    The damping is relative to each diagonal entry, so it does not depend on units.
    """
    for damping in (1e-14, 1e-12, 1e-9, 1e-6, 1e-3, 1.0):
        damped = matrix.copy()
        diagonal = damped.ravel()[:: len(damped) + 1]
        diagonal *= 1 + damping
        diagonal += 1e-100 * damping
        factor, failed = lapack.dpotrf(damped.T, overwrite_a=True)
        if not failed:
            return factor
    return np.diag(np.sqrt(abs(matrix.diagonal()) + 1e-100))


def solve_factored(factor: Array, right_side: Array) -> Array:
    return lapack.dpotrs(factor, right_side)[0] if len(factor) else right_side


def solve_semidefinite(matrix: Array, right_side: Array) -> Array:
    return solve_factored(cholesky(matrix), right_side)


def add_diagonal(matrix: Array, diagonal: Array | float) -> Array:
    total = matrix.copy()
    entries = total.ravel()[:: len(total) + 1]
    entries += diagonal
    return total


def submatrix(matrix: Array, mask: Array) -> Array:
    return matrix if all_of(mask) else matrix[mask][:, mask]


def smallest_eigenvalue(matrix: Array) -> float:
    """LAPACK's estimate of 1 / |inverse|_1, which errs low; 0 unless positive definite."""
    factor, failed = lapack.dpotrf(matrix)
    return 0.0 if failed else float(lapack.dpocon(factor, 1.0)[0])


def scale_rows(factors: Array, values: Array) -> Array:
    """diag(factors) @ values, for a vector or a matrix."""
    return factors * values if values.ndim == 1 else factors[:, None] * values


def typical_size(weights: Array) -> float:
    """The median of the positive weights, or 1 if there are none."""
    return float(np.median(weights[weights > 0])) if weights.any() else 1.0


def reciprocal_or_zero(weights: Array) -> Array:
    """1 / weights, with 0 for a weight of 0, which marks a parameter that has no penalty."""
    return np.divide(1.0, weights, out=np.zeros(len(weights)), where=weights > 0)


def largest_above(values: Array, floor: float, most: int) -> Array:
    """The positions of the largest values that exceed `floor`, in no order."""
    found = np.flatnonzero(values > floor)
    return found if len(found) <= most else found[np.argpartition(-values[found], most)[:most]]
