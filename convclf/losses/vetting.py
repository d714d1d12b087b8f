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
    centre = loss.null_scores(target, np.full(TRIAL_ROWS, 1 / TRIAL_ROWS))
    with np.errstate(all="ignore"):
        _check_derivatives(loss, target, centre + np.linspace(-6, 6, 97))
        if isinstance(loss, BinaryLoss) and loss.is_likelihood:
            _check_keeps_falling(loss)
    if loss.has_conic_form:
        for spread in 0.5, 3.0:
            _check_expression(loss, target, centre + spread * np.cos(np.arange(TRIAL_ROWS)))


def _check_derivatives(loss: Loss, target: Array, grid: Array) -> None:
    """A convex f has f'(a) <= (f(b) - f(a)) / (b - a) <= f'(b) for a < b."""
    rows, scores = target.repeat(len(grid)), np.tile(grid, len(target))
    local = loss.derivatives(rows, scores)
    value, slope, curvature = (
        np.broadcast_to(each, scores.shape).reshape(len(target), -1) for each in local[:3]
    )
    name, secants = type(loss).__name__, np.diff(value) / np.diff(grid)
    rounding = 1e-9 * (np.abs(value[:, 1:]) + np.abs(secants)) + 1e-12
    faults = (slope[:, :-1] > secants + rounding) | (slope[:, 1:] < secants - rounding)
    faults |= curvature[:, 1:] < -rounding
    if faults.any():
        row, column = np.argwhere(faults)[0]
        raise TypeError(
            f"Near the score {grid[column]:g}, for the target {target[row]:g}, the derivatives of "
            f"{name} are not those of a convex function: its value changes at the rate "
            f"{secants[row, column]:.4g}, but its slope is {slope[row, column]:.4g} and its "
            f"curvature {curvature[row, column + 1]:.4g}. Mend `derivatives`."
        )
    used, weights = np.isfinite(local.value), np.cos(np.arange(len(rows))) + 2
    expected = np.average(local.value[used], weights=weights[used])
    if not np.isclose(loss.mean(rows[used], scores[used], weights[used]), expected, 1e-9, 1e-12):
        raise TypeError(
            f"The `value` or `mean` of {name} disagrees with its `derivatives`, which the solvers "
            "use. Define the loss in `derivatives`."
        )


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
    if constraints or len(cost.variables()) > 1:
        stated = solve_precisely(cp.Minimize(cost), [*constraints, point == scores])
    else:
        stated = float(cost.value)
    derived = loss.mean(target, scores, weights)
    if np.isfinite(derived) and not np.isclose(stated, derived, 1e-6, 1e-8):
        raise TypeError(
            f"The `expression` of {name} disagrees with its `derivatives`: at the same scores one "
            f"gives the mean loss {stated:.6g}, and the other {derived:.6g}. Define both, for the "
            "same function."
        )
