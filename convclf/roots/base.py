"""What both searches share: calling the user's function, and the result."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

NEARBY = 2.0**-10  # relative distance at which f must have left zero around an isolated root

Function = Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class Root:
    """`root` is a float, or an array for a system. `history` holds the iterates and ends at it."""

    root: Any
    iterations: int
    history: np.ndarray = field(repr=False)


def read_real(value: Any, name: str) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be real, not {value!r}")
    return array.astype(float)


def evaluate(f: Function, x: Any, shape: tuple[int, ...], name: str = "f") -> Any:
    try:
        value = f(x)
    except (ZeroDivisionError, OverflowError):  # Python's floats raise where NumPy's do not
        return np.full(shape, np.nan)
    if isinstance(value, float) and not shape:  # making an array would cost more than a simple f
        return value
    value = read_real(value, f"{name}(x)")
    if value.shape != shape and not value.size == math.prod(shape) == 1:
        raise ValueError(f"{name} must return shape {shape}, not {value.shape}")
    return value.reshape(shape)


def root_of(history: list[Any], iterations: int) -> Root:
    iterates = np.array(history)
    iterates.flags.writeable = False
    return Root(
        iterates[-1].copy() if iterates.ndim > 1 else float(iterates[-1]), iterations, iterates
    )
