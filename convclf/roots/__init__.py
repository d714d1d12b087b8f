"""Bisection and Newton-Raphson that return a root or raise.

A short step, a narrow bracket and a small value all occur away from roots: at poles, at jumps, at
flat minima, and where f underflows. So each method searches first and then probes f around its
answer. The probes compare f only with f, so multiplying f by a constant changes nothing.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from .base import Function, Root, read_real
from .bracketed import search_bracket
from .damped import damped_newton

__all__ = ["Root", "bisect", "newton"]


def bisect(
    f: Function, a: float, b: float, *, xtol: float = 0.0, ftol: float = 0.0, max_iter: int = 500
) -> Root:
    """Find a root of f between a and b, where its signs differ, by halving the bracket.

    By default the root is found to the last bit. A positive `xtol` stops once the bracket is that
    narrow, and a positive `ftol` once |f| <= ftol. Raises ValueError on bad input, and
    ConvergenceError on a pole, a jump or a NaN inside the bracket.
    """
    _check_options(xtol, ftol, max_iter)
    with np.errstate(all="ignore"):
        return search_bracket(f, (a, b), None, None, xtol, ftol, max_iter)


def newton(
    f: Function,
    x0: ArrayLike,
    fprime: Function | None = None,
    *,
    bracket: tuple[float, float] | None = None,
    ftol: float = 0.0,
    max_iter: int = 500,
) -> Root:
    """Solve f(x) = 0 from x0, a number or a vector, by damped Newton-Raphson steps.

    `fprime` returns the derivative or Jacobian; without it, secants or finite differences stand in.
    A `bracket` (scalars only) across which f changes sign guarantees convergence, and f is never
    called outside it. By default the root is found to rounding; a positive `ftol` stops once every
    |f| <= ftol. Raises ValueError on bad input, and ConvergenceError if no root is reached.
    """
    _check_options(0.0, ftol, max_iter)
    start = read_real(x0, "x0")
    if start.ndim > 1 or start.size == 0 or not np.isfinite(start).all():
        raise ValueError(f"x0 must be a finite number or vector, not {x0!r}")
    if bracket is not None and start.ndim:
        raise ValueError("a bracket needs a scalar x0")
    with np.errstate(all="ignore"):
        if bracket is None:
            return damped_newton(f, start, fprime, ftol, max_iter)
        return search_bracket(f, bracket, float(start), fprime, 0.0, ftol, max_iter)


def _check_options(xtol: float, ftol: float, max_iter: int) -> None:
    for name, value in ("xtol", xtol), ("ftol", ftol):
        if not 0 <= read_real(value, name) < math.inf:
            raise ValueError(f"{name} must be finite and not negative, not {value!r}")
    if not isinstance(max_iter, int | np.integer) or max_iter < 1:
        raise ValueError(f"max_iter must be a positive integer, not {max_iter!r}")
