"""Bisection and Newton-Raphson that return a root or raise.

A short step, a narrow bracket and a small value all occur away from roots: at poles, at jumps, at
flat minima, and where f underflows. So each method searches first and then probes f around its
answer. The probes compare f only with f, so multiplying f by a constant changes nothing.

`bisect` and bracketed `newton` share one loop that keeps a change of sign, and differ in the point
they propose. Without a bracket, `newton` damps its steps, and treats a scalar as a system of one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convclf.errors import ConvergenceError

__all__ = ["Root", "bisect", "newton"]

_EPSILON = float(np.finfo(float).eps)
_NEARBY = 2.0**-10  # relative distance at which f must have left zero around an isolated root

_Function = Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class Root:
    """`root` is a float, or an array for a system. `history` holds the iterates and ends at it."""

    root: Any
    iterations: int
    history: np.ndarray = field(repr=False)


def bisect(
    f: _Function, a: float, b: float, *, xtol: float = 0.0, ftol: float = 0.0, max_iter: int = 500
) -> Root:
    """Find a root of f between a and b, where its signs differ, by halving the bracket.

    By default the root is found to the last bit. A positive `xtol` stops once the bracket is that
    narrow, and a positive `ftol` once |f| <= ftol. Raises ValueError on bad input, and
    ConvergenceError on a pole, a jump or a NaN inside the bracket.
    """
    _check_options(xtol, ftol, max_iter)
    with np.errstate(all="ignore"):
        return _search_bracket(f, (a, b), None, None, xtol, ftol, max_iter)


def newton(
    f: _Function,
    x0: ArrayLike,
    fprime: _Function | None = None,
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
    start = _real(x0, "x0")
    if start.ndim > 1 or start.size == 0 or not np.isfinite(start).all():
        raise ValueError(f"x0 must be a finite number or vector, not {x0!r}")
    if bracket is not None and start.ndim:
        raise ValueError("a bracket needs a scalar x0")
    with np.errstate(all="ignore"):
        if bracket is None:
            return _damped_newton(f, start, fprime, ftol, max_iter)
        return _search_bracket(f, bracket, float(start), fprime, 0.0, ftol, max_iter)


def _check_options(xtol: float, ftol: float, max_iter: int) -> None:
    for name, value in ("xtol", xtol), ("ftol", ftol):
        if not 0 <= _real(value, name) < math.inf:
            raise ValueError(f"{name} must be finite and not negative, not {value!r}")
    if not isinstance(max_iter, int | np.integer) or max_iter < 1:
        raise ValueError(f"max_iter must be a positive integer, not {max_iter!r}")


def _real(value: Any, name: str) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be real, not {value!r}")
    return array.astype(float)


def _call(f: _Function, x: Any, shape: tuple[int, ...], name: str = "f") -> np.ndarray:
    try:
        value = _real(f(x), f"{name}(x)")
    except (ZeroDivisionError, OverflowError):  # Python's floats raise where NumPy's do not
        return np.full(shape, np.nan)
    if value.shape != shape and not value.size == math.prod(shape) == 1:
        raise ValueError(f"{name} must return shape {shape}, not {value.shape}")
    return value.reshape(shape)


def _result(history: list[Any], iterations: int) -> Root:
    iterates = np.array(history)
    iterates.flags.writeable = False
    return Root(
        iterates[-1].copy() if iterates.ndim > 1 else float(iterates[-1]), iterations, iterates
    )


def _midpoint(a: float, b: float, halvings: int) -> float:
    if halvings < 64:
        return a / 2 + b / 2
    # Halving the count of floats between the ends closes any bracket in 64 more steps.
    rank = sum(int(np.float64(abs(x)).view(np.int64)) * (-1 if x < 0 else 1) for x in (a, b)) // 2
    return math.copysign(np.int64(abs(rank)).view(np.float64), rank)


class _Samples(dict[float, float]):
    """A scalar function on an interval, which is evaluated once at any point."""

    def __init__(self, f: _Function, bracket: tuple[float, float]) -> None:
        ends = _real(bracket, "the bracket")
        if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] == ends[1]:
            raise ValueError(f"the bracket must be two different finite numbers, not {bracket!r}")
        self.f, self.lower, self.upper = f, float(ends.min()), float(ends.max())

    def __missing__(self, x: float) -> float:
        self[x] = float(_call(self.f, x, ()))
        return self[x]

    def near(self, x: float, offset: float) -> float:
        return self[min(max(x + offset, self.lower), self.upper)]

    def falls(self, x: float, offset: float, factor: float) -> bool:
        """Whether |f| falls by this factor on the way from x + offset to x."""
        return abs(self[x]) < factor * abs(self.near(x, offset))


def _open_bracket(f: _Samples, start: float | None, ftol: float) -> tuple[float, float]:
    """Two points where f has opposite signs, or one root twice."""
    points = [f.lower, f.upper] if start is None else [start, f.lower, f.upper]
    if not f.lower <= points[0] <= f.upper:
        raise ValueError(f"x0 = {start} lies outside the bracket [{f.lower}, {f.upper}]")
    signed: list[float] = []
    for x in points:
        if math.isnan(f[x]):
            raise ValueError(f"f is NaN or undefined at {x}")
        reach = _NEARBY * min(max(abs(x), 1.0), f.upper - f.lower)
        offsets = [h for h, end in ((-reach, f.lower), (reach, f.upper)) if x != end]
        if abs(f[x]) <= ftol and (ftol > 0 or all(f.near(x, h) != 0 for h in offsets)):
            return x, x
        if f[x] != 0:
            if signed and (f[x] > 0) != (f[signed[0]] > 0):
                return signed[0], x
            signed.append(x)
    # A stretch of zeros may be underflow, so it is no root, but it may hide a change of sign.
    for flat in (x for x in points if signed and f[x] == 0):
        live = signed[0]
        for halvings in range(128):
            x = _midpoint(live, flat, halvings)
            if np.sign(f[x]) == -np.sign(f[live]):
                return live, x
            live, flat = (live, x) if f[x] == 0 else (x, flat)
    raise ValueError(
        f"f does not change sign: f({f.lower}) = {f[f.lower]}, f({f.upper}) = {f[f.upper]}"
    )


def _interpolate(f: _Samples, fprime: _Function | None, best: float) -> float:
    """The step from `best` to the zero of the tangent, or of x as a polynomial in f."""
    if fprime is not None:
        return float(-f[best] / _call(fprime, best, (), "fprime"))
    others = sorted((x for x in f if f[x] != f[best]), key=lambda x: abs(x - best))[:2]
    ratios = [np.float64(f[best]) / f[x] for x in others]  # ratios neither overflow nor underflow
    steps = [(x - best) * r / (r - 1) for x, r in zip(others, ratios, strict=True)]
    if len(steps) == 2 and ratios[0] != ratios[1]:
        quadratic = (steps[0] * ratios[0] - steps[1] * ratios[1]) / (ratios[0] - ratios[1])
        # A large correction to the secant means a kink or a sharp bend between the points.
        if 0.25 < quadratic / steps[0] < 4:
            return float(quadratic)
    return float(steps[0])


def _search_bracket(
    function: _Function,
    bracket: tuple[float, float],
    start: float | None,
    fprime: _Function | None,
    xtol: float,
    ftol: float,
    max_iter: int,
) -> Root:
    f = _Samples(function, bracket)
    best, other = _open_bracket(f, start, ftol)
    history = [] if start is None else [start]
    iterations = halvings = 0
    steps = [math.inf, math.inf]

    def result(x: float) -> Root:
        return _result(history if history[-1:] == [x] else [*history, x], iterations)

    while True:
        best, other = sorted((best, other), key=lambda x: abs(f[x]))
        outward = best - other
        if abs(f[best]) <= ftol or (abs(outward) <= xtol and f.falls(best, 4 * outward, 0.5)):
            return result(best)
        if math.nextafter(best, other) == other:
            break
        if iterations == max_iter:
            raise ConvergenceError(f"no root after {max_iter} iterations", result(best))
        step = math.nan
        # Interpolation crawls at a multiple root, so late on it gets only every other turn.
        if start is not None and (iterations < 40 or iterations % 2):
            step = _interpolate(f, fprime, best)
            if 0 < abs(step) < math.ulp(best):
                step = math.copysign(math.ulp(best), -outward)
        x = best + step
        if not (min(best, other) < x < max(best, other) and abs(step) < steps[-2] / 2):
            x = _midpoint(best, other, halvings)
            halvings += 1
            steps.append(abs(x - best))
        steps.append(abs(x - best))
        history.append(x)
        iterations += 1
        if math.isnan(f[x]):
            raise ConvergenceError(f"f is NaN or undefined at {x}, which may be a pole", result(x))
        best, other = (x, other) if (f[x] > 0) == (f[best] > 0) else (best, x)

    for x, side in (best, outward), (other, -outward):
        # Either f is still falling at the last bit, or it fell to its own rounding error earlier.
        far = math.copysign(max(abs(x), 1.0), side)
        if f.falls(x, 1024 * side, 0.5) or (
            f.falls(x, far, 1e-10) and abs(f[other]) < 1e-10 * abs(f.near(x, -far)) < math.inf
        ):
            return result(x)
    kind = "pole" if abs(f[other]) > 2 * abs(f.near(other, -1024 * outward)) else "jump"
    raise ConvergenceError(f"f changes sign at a {kind} near {best}, not at a root", result(best))


def _damped_newton(
    function: _Function, start: np.ndarray, fprime: _Function | None, ftol: float, max_iter: int
) -> Root:
    def call(g: _Function, x: np.ndarray, rank: int, name: str) -> np.ndarray:
        argument = x.copy() if start.ndim else float(x[0])
        return _call(g, argument, (start.size,) * rank, name)

    def f(x: np.ndarray) -> np.ndarray:
        return call(function, x, 1, "f")

    def result() -> Root:
        return _result([x.reshape(start.shape) for x in history], len(history) - 1)

    x = np.atleast_1d(start)
    value, history = f(x), [x]
    if not np.isfinite(value).all():
        raise ValueError(f"f is not finite at x0 = {start}")
    typical = np.where(x == 0, 1.0, np.minimum(abs(x), 1.0))
    peak, moved = abs(x), np.full(x.size, np.inf)
    while abs(value).max() > ftol:
        if len(history) > max_iter:
            raise ConvergenceError(f"no root after {max_iter} iterations", result())
        if fprime is not None:
            advance = _damped_step(f, x, value, call(fprime, x, 2, "fprime"))
        else:
            scale = np.maximum(abs(x), typical)
            # A difference should be shorter than the way to a multiple root, unless noise hides it.
            for fraction in sorted({min(_EPSILON**0.5, (moved / scale).max() / 64), _EPSILON**0.5}):
                spacing = np.maximum(fraction * scale, 4 * np.spacing(abs(x)))
                if advance := _damped_step(f, x, value, _differences(f, x, value, spacing)):
                    break
        if advance is not None:
            moved = abs(advance[0] - x)
            x, value = advance
            history.append(x)
            peak = np.maximum(peak, abs(x))
        # Steps towards a multiple root at 0 never become small beside x, so try 0 itself.
        snapped = np.where(abs(x) < 1e-12 * peak, 0.0, x)
        if (snapped != x).any() and _is_root(f, snapped, f(snapped)):
            history.append(snapped)
            return result()
        if advance is None or (moved <= 2 * np.spacing(abs(x))).all():
            break
    if (ftol > 0 and abs(value).max() <= ftol) or _is_root(f, x, value):
        return result()
    raise ConvergenceError(
        f"Newton's method stopped at {result().root}, with |f| = {abs(value).max():.3g}, which is "
        "not an isolated root: f levels off or jumps there. Try another x0, or a bracket",
        result(),
    )


def _differences(f: _Function, x: np.ndarray, value: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    jacobian = np.zeros((x.size, x.size))
    for j, axis in enumerate(np.diag(spacing)):
        for stretch in 1, -1e3, 1e6, -1e9, 1e12:  # widen until f is defined and visibly changes
            probe = x + stretch * axis
            change = f(probe) - value
            if np.isfinite(change).all() and (abs(change) > 1e3 * _EPSILON * abs(value)).any():
                jacobian[:, j] = change / (probe[j] - x[j])
                break
    return jacobian


def _equilibrate(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The matrix with the units of equations and unknowns divided out, and those units."""
    rows = abs(matrix).max(axis=1)
    rows[rows == 0] = 1
    columns = abs(matrix / rows[:, None]).max(axis=0)
    columns[columns == 0] = 1
    return matrix / rows[:, None] / columns, rows, columns


def _damped_step(
    f: _Function, x: np.ndarray, value: np.ndarray, jacobian: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    if not np.isfinite(jacobian).all():
        return None
    matrix, rows, columns = _equilibrate(jacobian)
    inverse = np.linalg.pinv(matrix)
    correction = inverse @ (value / rows)
    step = -correction / columns
    while np.isfinite(step).all() and ((trial := x + step) != x).any():
        # Residuals are compared through the Jacobian, so that no equation's units dominate.
        if np.isfinite(trial).all():
            found = f(trial)
            if math.hypot(*inverse @ (found / rows)) < math.hypot(*correction):
                return trial, found
        step = step / 2
    return None


def _is_root(f: _Function, x: np.ndarray, value: np.ndarray) -> bool:
    """Whether f(x) is zero to rounding, and f leaves zero in every direction."""
    scale = np.maximum(abs(x), 1.0)
    if value.any():
        # Rounding x explains this much. The smaller side is taken so that a jump explains nothing.
        floor = sum(
            np.fmin(abs(f(x + axis) - value), abs(f(x - axis) - value))
            for axis in np.diag(4 * np.spacing(abs(x)))
        )
        if not (abs(value) <= floor).all():
            # Fourth differences leave only the noise of cancellation; their median ignores a kink.
            spacing = np.spacing(scale) * np.round(1e9 * np.sqrt(np.arange(x.size) + 2))
            line = np.array([f(x + k * spacing) for k in range(-8, 9)])
            noise = np.median(abs(np.diff(line, 4, axis=0)), axis=0)
            noise[noise <= 64 * _EPSILON * abs(line).max(axis=0)] = 0
            if not (abs(value) <= floor + 2 * noise).all():
                return False
    return any(_is_isolated(f, x, value, _NEARBY * size) for size in (scale, abs(x)))


def _is_isolated(f: _Function, x: np.ndarray, value: np.ndarray, reach: np.ndarray) -> bool:
    ahead, behind = (np.array([f(x + h) for h in np.diag(side * reach)]).T for side in (1, -1))
    # NaN passes, because a root may lie on the edge of f's domain.
    grows = ~(np.fmin(abs(ahead), abs(behind)) <= 16 * abs(value)[:, None])
    if not (grows.any(axis=0).all() and grows.any(axis=1).all()):
        return False
    if x.size == 1 or not np.isfinite(ahead - behind).all():
        return True
    # A system can level off along an oblique line, as the score of a separated logit does.
    matrix, rows, columns = _equilibrate(np.where(grows, ahead - (ahead * behind < 0) * behind, 0))
    left, singular, right = np.linalg.svd(matrix)
    weakest = reach * right[-1] / columns / abs(right[-1] / columns).max()
    return singular[-1] > 1e-4 or all(
        abs(left[:, -1] @ (f(x + h) / rows)) > 1e-12 for h in (weakest, -weakest)
    )
