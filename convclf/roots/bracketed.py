"""The search inside a bracket.

`bisect` and bracketed `newton` share one loop that keeps a change of sign, and differ in the point
they propose.
"""

import math

import numpy as np

from ..errors import ConvergenceError
from .base import NEARBY, Function, Root, evaluate, read_real, root_of


def _midpoint(a: float, b: float, halvings: int) -> float:
    if halvings < 64:
        return a / 2 + b / 2
    # Halving the count of floats between the ends closes any bracket in 64 more steps.
    rank = sum(int(np.float64(abs(x)).view(np.int64)) * (-1 if x < 0 else 1) for x in (a, b)) // 2
    return math.copysign(np.int64(abs(rank)).view(np.float64), rank)


class _Samples(dict[float, float]):
    """A scalar function on an interval, which is evaluated once at any point."""

    def __init__(self, f: Function, bracket: tuple[float, float]) -> None:
        ends = read_real(bracket, "the bracket")
        if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] == ends[1]:
            raise ValueError(f"the bracket must be two different finite numbers, not {bracket!r}")
        self.f, self.lower, self.upper = f, float(ends.min()), float(ends.max())

    def __missing__(self, x: float) -> float:
        self[x] = value = float(evaluate(self.f, x, ()))
        return value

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
        reach = NEARBY * min(max(abs(x), 1.0), f.upper - f.lower)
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


def _interpolate(f: _Samples, fprime: Function | None, best: float) -> float:
    """The step from `best` to the zero of the tangent, or of x as a polynomial in f."""
    if fprime is not None:
        return float(np.divide(-f[best], evaluate(fprime, best, (), "fprime")))
    others = sorted((x for x in f if f[x] != f[best]), key=lambda x: abs(x - best))[:2]
    ratios = [np.float64(f[best]) / f[x] for x in others]  # ratios neither overflow nor underflow
    steps = [(x - best) * r / (r - 1) for x, r in zip(others, ratios, strict=True)]
    if len(steps) == 2 and ratios[0] != ratios[1]:
        quadratic = (steps[0] * ratios[0] - steps[1] * ratios[1]) / (ratios[0] - ratios[1])
        # A large correction to the secant means a kink or a sharp bend between the points.
        if 0.25 < quadratic / steps[0] < 4:
            return float(quadratic)
    return float(steps[0])


def search_bracket(
    function: Function,
    bracket: tuple[float, float],
    start: float | None,
    fprime: Function | None,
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
        return root_of(history if history[-1:] == [x] else [*history, x], iterations)

    while True:
        if abs(f[other]) < abs(f[best]):
            best, other = other, best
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
        if not (abs(step) < steps[-2] / 2 and min(best, other) < x < max(best, other)):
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
