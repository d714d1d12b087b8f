"""Array code that runs on NumPy and on a device, through the array API.

The standard has no way home from a device, no indexed assignment and no special functions, so those
are here. Parameters always stay in NumPy; only what has an entry for each row is on the device.
"""

from functools import cache
from typing import Any

import numpy as np
from scipy import special

from .arrays import Array

ERFCX_PIVOT, ERFCX_DEGREE = 3.75, 24


def is_dask(values: Any) -> bool:
    return hasattr(type(values), "__dask_graph__")


def is_on_device(values: Any) -> bool:
    """Whether this is an array of CuPy, PyTorch or another library that follows the array API."""
    kind = type(values)
    if issubclass(kind, np.ndarray) or not hasattr(kind, "__dlpack__"):
        return False
    from array_api_compat import is_array_api_obj

    return bool(is_array_api_obj(values))


def is_host_memory(values: Any) -> bool:
    try:
        np.asarray(values[:0, ...])
    except (TypeError, RuntimeError, ValueError):  # each library refuses in its own way
        return False
    return True


def namespace(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(values)


def to_host(values: Any) -> Any:
    """A device's array as NumPy's, and anything else as it is."""
    if not is_on_device(values):
        return values
    from array_api_compat import is_cupy_array, is_torch_array, to_device

    if is_torch_array(values) and values.dtype == namespace(values).bfloat16:
        values = values.float()  # NumPy has no such type
    if is_cupy_array(values) or is_torch_array(values):
        return np.asarray(to_device(values, "cpu"))
    return np.from_dlpack(values).copy()  # which older NumPy makes read-only


def beside(reference: Any, values: Any) -> Any:
    """NumPy's `values` on the device that holds `reference`."""
    if isinstance(reference, np.ndarray) or not isinstance(values, np.ndarray | np.generic):
        return values
    # PyTorch takes neither read-only nor reversed memory.
    return namespace(reference).asarray(np.array(values, order="C"), device=reference.device)


def at_least(values: Any, floor: float) -> Any:
    """Not by `clip`, which for CuPy is assignment through a mask, and so waits for the device."""
    xp = namespace(values)
    return np.maximum(values, floor) if xp is np else xp.where(values < floor, floor, values)


def at_most(values: Any, ceiling: float) -> Any:
    xp = namespace(values)
    return np.minimum(values, ceiling) if xp is np else xp.where(values > ceiling, ceiling, values)


def look_up(table: Array, codes: Any) -> Any:
    """table[codes], for a small table in NumPy."""
    return namespace(codes).take(beside(codes, table), codes, axis=0)


def indicators(codes: Any, values: Any, count: int) -> Any:
    """A row for each code, with that row's value in the code's column and 0 in the others."""
    if (xp := namespace(codes)) is not np:
        return xp.where(codes[:, None] == beside(codes, np.arange(count)), values[:, None], 0.0)
    matrix = np.zeros((len(codes), count))
    matrix[np.arange(len(codes)), codes] = values
    return matrix


def sums_by(codes: Any, values: Any, count: int) -> Array:
    if (xp := namespace(codes)) is np:
        return np.bincount(codes, values, count)
    return to_host(xp.sum(indicators(codes, values, count), axis=0))


class OwnEntries:
    """In a matrix with a row for each class, the entry of each column's own class."""

    def __init__(self, codes: Any, n_classes: int) -> None:
        self.xp = namespace(codes)
        if self.xp is np:
            self.index = codes * np.intp(len(codes)) + np.arange(len(codes))
        else:
            self.index = beside(codes, np.arange(n_classes))[:, None] == codes

    def get(self, matrix: Any) -> Any:
        if self.xp is np:
            return matrix.ravel()[self.index]
        return self.xp.sum(self.xp.where(self.index, matrix, 0.0), axis=0)

    def set(self, matrix: Any, values: Any) -> Any:
        """NumPy's matrix is changed in place."""
        if self.xp is not np:
            return self.xp.where(self.index, values, matrix)
        matrix.ravel()[self.index] = values
        return matrix


@cache
def _erfcx_polynomial() -> list[float]:
    def smooth(place: Array) -> Array:
        values = ERFCX_PIVOT * (1 + place) / (1 - place)
        return (1 + 2 * values) * special.erfcx(values)

    series = np.polynomial.Chebyshev.interpolate(smooth, ERFCX_DEGREE)
    return list(series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())


def erfcx(values: Any) -> Any:
    """exp(x^2) erfc(x) for x >= 0. Times 1 + 2 x, it is nearly constant in (x - 3.75) / (x + 3.75),
    so a device takes it from a polynomial in that."""
    if isinstance(values, np.ndarray):
        return special.erfcx(values)
    place, total = (values - ERFCX_PIVOT) / (values + ERFCX_PIVOT), 0.0
    for coefficient in _erfcx_polynomial():
        total = total * place + coefficient
    return total / (1 + 2 * values)
