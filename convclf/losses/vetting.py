"""A user's loss is tried at some scores before any solve, since the certificate rests on it."""

import numpy as np

from ..arrays import Array
from ..conic import solve_precisely
from .base import BinaryLoss, Loss
from .discriminant import Discriminant
from .margins import MarginLoss
from .multinomial import Multinomial
from .ordinal import Ordinal

MATHEMATICS = "derivatives", "interval_derivatives", "value", "mean", "dual_caps", "expression"
TRIAL_ROWS = 12
DISTANCES = np.sinh(np.linspace(-6, 6, 201)) / 10  # from 0.006 apart, out to 20


def vet_loss(loss: Loss, target: Array) -> None:
    """Raise TypeError unless the loss's methods describe one convex function of a row's score."""
    kind = type(loss)
    if not any(kind.overrides(method) for method in MATHEMATICS):
        return
    if isinstance(loss, Multinomial | Ordinal | Discriminant | MarginLoss) or target.ndim > 1:
        raise TypeError(
            f"{kind.__name__} changes the mathematics of a loss that has kinks or several scores "
            "a row, which the solvers would not see. A loss of your own is a smooth function of "
            "one score: subclass convclf.losses.Loss or BinaryLoss, with one column in y."
        )
    target = np.sort(target)[np.linspace(0, len(target) - 1, TRIAL_ROWS).astype(int)]
    null = loss.null_scores(target, np.full(TRIAL_ROWS, 1 / TRIAL_ROWS))
    # A fit's scores start near the first of these, and may end near the second.
    for centres in np.full(TRIAL_ROWS, null), target.astype(float):
        with np.errstate(all="ignore"):
            _check_derivatives(loss, target, centres[:, None] + DISTANCES)
            for spread in (0.5, 3.0) if loss.has_conic_form else ():
                _check_expression(loss, target, centres + spread * np.cos(np.arange(TRIAL_ROWS)))
    if isinstance(loss, BinaryLoss) and loss.is_likelihood:
        _check_keeps_falling(loss)


def _check_derivatives(loss: Loss, target: Array, grid: Array) -> None:
    """A convex f has f'(a) <= (f(b) - f(a)) / (b - a) <= f'(b) for a < b. `grid` has a row of
    rising scores for each target."""
    rows, scores = target.repeat(grid.shape[1]), grid.ravel()
    local = loss.derivatives(rows, scores)
    value, slope, curvature = (
        np.broadcast_to(each, scores.shape).reshape(grid.shape) for each in local[:3]
    )
    name, secants = type(loss).__name__, np.diff(value) / np.diff(grid)
    sizes = 1 + abs(value[:, 1:]) + abs(secants * grid[:, 1:])
    rounding = 1e-9 * abs(secants) + 1e-12 * sizes / np.diff(grid)
    faults = (slope[:, :-1] > secants + rounding) | (slope[:, 1:] < secants - rounding)
    faults |= curvature[:, 1:] < -rounding
    # Beyond these a formula may overflow or underflow in part, and no fit goes there.
    faults &= np.isfinite(slope[:, 1:] + slope[:, :-1]) & (abs(secants) < 1e100)
    if faults.any():
        row, column = np.argwhere(faults)[0]
        raise TypeError(
            f"Near the score {grid[row, column]:g}, for the target {target[row]:g}, the "
            f"derivatives of {name} are not those of a convex function: its value changes at the "
            f"rate {secants[row, column]:.4g}, but its slope is {slope[row, column]:.4g} and its "
            f"curvature {curvature[row, column + 1]:.4g}. Mend `derivatives`."
        )
    used, weights = abs(local.value) < 1e6, np.cos(np.arange(len(rows))) + 2
    if not used.any():
        return
    expected = np.average(local.value[used], weights=weights[used])
    if not np.isclose(loss.mean(rows[used], scores[used], weights[used]), expected, 1e-9, 1e-12):
        raise TypeError(
            f"The `value` or `mean` of {name} disagrees with its `derivatives`, which the solvers "
            "use. Define the loss in `derivatives`."
        )


@np.errstate(all="ignore")
def _check_keeps_falling(loss: Loss) -> None:
    target = np.array([1.0, -1.0]).repeat(4)
    if (target * loss.derivatives(target, target * np.tile([2, 5, 20, 100], 2)).slope > 0).any():
        raise TypeError(
            f"{type(loss).__name__} has is_likelihood = True, but it rises again as a row's margin "
            "grows, so separation would be reported wrongly. Set is_likelihood = False."
        )


def _check_expression(loss: Loss, target: Array, scores: Array) -> None:
    import cvxpy as cp

    name, weights = type(loss).__name__, 2 + np.sin(np.arange(len(target)))
    point = cp.Variable(len(target), value=scores)
    cost, constraints = loss.expression(target, point, weights)
    if not cp.Problem(cp.Minimize(cost), constraints).is_dcp():
        raise TypeError(f"The `expression` of {name} breaks cvxpy's convexity (DCP) rules.")
    derived = loss.mean(target, scores, weights)
    if not abs(derived) < 1e6:  # beyond a conic solver
        return
    if constraints or len(cost.variables()) > 1:
        stated = solve_precisely(cp.Minimize(cost), [*constraints, point == scores])
    else:
        stated = float(cost.value)
    if not np.isclose(stated, derived, 1e-6, 1e-8):
        raise TypeError(
            f"The `expression` of {name} disagrees with its `derivatives`: at the same scores one "
            f"gives the mean loss {stated:.6g}, and the other {derived:.6g}. Define both, for the "
            "same function."
        )
