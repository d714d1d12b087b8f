"""Spline bases that go on beyond their training range, as those of R's `splines` package do.

Each keeps its knots in `_state`, which formulaic passes to a stateful transform.
"""

from typing import Any

import numpy as np

from ..arrays import Array


def b_spline(x: Any, *settings: Any, _state: dict[str, Any], **named: Any) -> Any:
    """formulaic's `bs`, whose end pieces go on unless `extrapolation` says otherwise."""
    from formulaic.transforms import basis_spline

    if "extrapolation" in named or len(settings) > 6:
        return basis_spline(x, *settings, _state=_state, **named)
    if not _state:  # so that only the values within the bounds place the knots
        basis_spline(x, *settings, _state=_state, **named, extrapolation="clip")
    knots, degree = _state["knots"], settings[2] if len(settings) > 2 else named.get("degree", 3)
    # Heavy ties put a knot on a bound. The end piece then has no width, and so no slope.
    lowest = knots[0] if knots[degree + 1] == knots[0] else -np.inf
    highest = knots[-1] if knots[-degree - 2] == knots[-1] else np.inf
    x = np.clip(np.asarray(x, dtype=float), lowest, highest)
    return basis_spline(x, *settings, _state=_state, **named, extrapolation="extend")


def natural_spline(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    *,
    _state: dict[str, Any],
) -> Array:
    """Cubic splines that are linear beyond the bounds, in the basis of R's `ns`.

    They are the cubic B-splines times an orthonormal basis of the coefficients that leave no second
    derivative at either bound.
    """
    from scipy.interpolate import BSpline

    x = np.asarray(x, dtype=float)
    if not _state:
        finite = x[np.isfinite(x)]
        low = finite.min() if lower_bound is None else lower_bound
        high = finite.max() if upper_bound is None else upper_bound
        if df is not None and knots is not None:
            raise ValueError("give df or knots, and not both")
        if knots is None:
            knots = _quantile_knots(finite, low, high, df, 1 + bool(include_intercept))
        inner = np.sort(np.ravel(knots))
        if not (low < high and ((low < inner) & (inner < high)).all()):
            raise ValueError(
                f"its knots must lie strictly between its bounds, {low:g} and {high:g}. With few "
                "distinct values, lower df or give knots="
            )
        _state["knots"] = np.concatenate([[low] * 4, inner, [high] * 4]).tolist()
    every, bounds = _state["knots"], [_state["knots"][0], _state["knots"][-1]]
    used = np.eye(len(every) - 4)[:, 0 if include_intercept else 1 :]
    curvatures = BSpline(every, used, 3)(bounds, nu=2)
    basis = BSpline(every, used @ np.linalg.qr(curvatures.T, "complete")[0][:, 2:], 3)
    nearest = x.clip(*bounds)
    values, beyond = basis(nearest), x != nearest
    values[beyond] += (x - nearest)[beyond, None] * basis(nearest[beyond], nu=1)
    return values


def _quantile_knots(x: Array, low: float, high: float, df: int | None, fewest: int) -> Array:
    """One for each degree of freedom past the `fewest`, which a straight line has."""
    if df is None:
        df = fewest
    if df < fewest or df % 1:
        raise ValueError(f"df must be a whole number from {fewest}, but it is {df!r}")
    shares = np.linspace(0, 1, int(df) - fewest + 2)[1:-1]
    knots = np.quantile(x[(low <= x) & (x <= high)], shares)
    # As in R, a knot that ties put on a bound moves an eighth of the way to the nearest other.
    for bound in low, high:
        if len(others := knots[knots != bound]):
            knots[knots == bound] += (others[np.abs(others - bound).argmin()] - bound) / 8
    return knots
