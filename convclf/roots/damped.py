"""Newton-Raphson without a bracket. It damps its steps, and treats a scalar as a system of one."""

import math

import numpy as np

from ..errors import ConvergenceError
from .base import NEARBY, Function, Root, evaluate, root_of

EPSILON = float(np.finfo(float).eps)


def damped_newton(
    function: Function, start: np.ndarray, fprime: Function | None, ftol: float, max_iter: int
) -> Root:
    def call(g: Function, x: np.ndarray, rank: int, name: str) -> np.ndarray:
        argument = x.copy() if start.ndim else float(x[0])
        return evaluate(g, argument, (start.size,) * rank, name)

    def f(x: np.ndarray) -> np.ndarray:
        return call(function, x, 1, "f")

    def result() -> Root:
        return root_of([x.reshape(start.shape) for x in history], len(history) - 1)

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
            for fraction in sorted({min(EPSILON**0.5, (moved / scale).max() / 64), EPSILON**0.5}):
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


def _differences(f: Function, x: np.ndarray, value: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    jacobian = np.zeros((x.size, x.size))
    for j, axis in enumerate(np.diag(spacing)):
        for stretch in 1, -1e3, 1e6, -1e9, 1e12:  # widen until f is defined and visibly changes
            probe = x + stretch * axis
            change = f(probe) - value
            if np.isfinite(change).all() and (abs(change) > 1e3 * EPSILON * abs(value)).any():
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
    f: Function, x: np.ndarray, value: np.ndarray, jacobian: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    if not np.isfinite(jacobian).all():
        return None
    matrix, rows, columns = _equilibrate(jacobian)
    # An equilibrated number is 1, -1 or 0, and so its own pseudo-inverse.
    inverse = matrix if x.size == 1 else np.linalg.pinv(matrix)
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


def _is_root(f: Function, x: np.ndarray, value: np.ndarray) -> bool:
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
            noise[noise <= 64 * EPSILON * abs(line).max(axis=0)] = 0
            if not (abs(value) <= floor + 2 * noise).all():
                return False
    return any(_is_isolated(f, x, value, NEARBY * size) for size in (scale, abs(x)))


def _is_isolated(f: Function, x: np.ndarray, value: np.ndarray, reach: np.ndarray) -> bool:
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
