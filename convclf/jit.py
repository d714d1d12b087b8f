"""Loops that start life as plain Python and are compiled once that pays.

Loading numba costs about as much as a million interpreted steps, so a kernel is interpreted until
it has taken that many. Neither route reorders arithmetic, so the switch changes no result.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

INTERPRETED_STEPS = 1_000_000


class Kernel:
    """`function` takes arrays and scalars and may call `helpers`, which share its file."""

    def __init__(self, function: Callable[..., Any], *helpers: Callable[..., Any]) -> None:
        self.function = function
        self.helpers = helpers
        self.steps_taken = 0.0

    def __call__(self, *arguments: Any, steps: float) -> Any:
        self.steps_taken += steps
        if self.steps_taken >= INTERPRETED_STEPS:
            return self.compiled(*arguments)
        with np.errstate(all="ignore"):
            return self.function(*arguments)

    @cached_property
    def compiled(self) -> Callable[..., Any]:
        import numba.extending

        for helper in self.helpers:
            numba.extending.register_jitable(error_model="numpy")(helper)
        try:
            return numba.njit(cache=True, nogil=True, error_model="numpy")(self.function)
        except RuntimeError:  # numba found no folder in which it may write its cache
            return numba.njit(nogil=True, error_model="numpy")(self.function)
