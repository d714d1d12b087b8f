"""Newton's method for a hinge whose kink is rounded off: one round of the method of multipliers.

A row's force is its last dual plus stiffness times its shortfall, and its new dual is that force,
clipped. Only the band of rows that are not clipped has curvature. The loss is piecewise quadratic,
so a line search needs no further pass over X.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, add_diagonal, typical_size
from ..design.chosen_rows import chosen_rows
from ..risks import Curvature, Point
from ..risks.base import HessianProduct
from ..scaled import ScaledProblem
from ..terms import Terms
from .base import Progress
from .linear_systems import newton_step
from .penalised_model import minimise_penalised_model
from .rounded_groups import RoundedGroups

MOST_STEPS = 60
FEW_COLUMNS, LARGEST_HESSIAN = 64, 1500


@dataclass
class RoundedHinge:
    """Arrays by row cover the rows at `index`. `held` is the pull of all the others.

    `drag` is a slight ridge towards the starting point, for directions that have no curvature.
    """

    problem: ScaledProblem
    index: Array
    last_duals: Array
    stiffness: Array
    caps: Array
    held: Array
    drag: float
    magnitude: float
    groups: RoundedGroups | None

    def on_rows(self, working: Array, duals: Array) -> "RoundedHinge":
        """From the problem on all rows, the one in which those not `working` keep `duals`."""
        risk, index = self.problem.risk, np.flatnonzero(working)
        held = risk.design.transpose_dot(risk.target * duals * ~working)
        return replace(
            self,
            index=index,
            last_duals=self.last_duals[index],
            stiffness=self.stiffness[index],
            caps=self.caps[index],
            held=held,
        )

    def minimise(
        self, params: Array, force: Array, progress: Progress
    ) -> tuple[Array, Array, bool]:
        """The parameters, the forces there, and whether they settled."""
        risk, anchor = self.problem.risk, params
        rows, signs = chosen_rows(risk.design, self.index), risk.target[self.index]
        duals = clipped(force, self.caps)
        for _ in range(MOST_STEPS):
            gradient = self.drag * (params - anchor) - self.held - rows.transpose_dot(signs * duals)
            goal = self._minimise_model(params, gradient, np.flatnonzero(duals == force))
            step = goal - params
            change = self.stiffness * signs * rows.dot(step)
            derivative = self._derivative(params, goal, gradient, force, duals, change)
            length = _line_search(derivative, slope := derivative(0.0))
            # Forces are updated, since stiffness would magnify the rounding in fresh scores.
            params, force = goal if length == 1 else params + length * step, force - length * change
            duals = clipped(force, self.caps)
            progress.n_iter += 1
            # A round need only be accurate beside the distance that it moves the duals.
            moved = duals - self.last_duals
            if -slope <= 0.3 * moved @ (moved / self.stiffness) + 1e-24 * self.magnitude:
                return params, force, True
            if progress.exhausted:
                break
        return params, force, False

    def _minimise_model(self, params: Array, gradient: Array, band: Array) -> Array:
        design, terms = self.problem.risk.design, self.problem.terms
        columns, goal = _working_columns(terms, params, gradient), params.copy()
        # With no band, one row of weight zero keeps every shape valid.
        index, weights = (
            (self.index[band], self.stiffness[band]) if len(band) else ([0], np.zeros(1))
        )
        if self.groups is not None:
            terms = replace(terms, group=None, group_scale=None)
            gradient = gradient + self.groups.gradient(params)
        if len(columns) == len(params):
            rows = chosen_rows(design, np.asarray(index))
        else:
            rows, terms = design.rows(np.asarray(index)).columns(columns), terms.take(columns)
        curvature: Curvature
        if len(columns) <= LARGEST_HESSIAN:
            curvature = add_diagonal(rows.gram(weights), self.drag)
        else:
            diagonal = rows.squares(weights)
            if terms.is_smooth and terms.l2.any() and len(band) < len(columns):
                # Most directions meet only the ridge, and scaling by the rows would scatter them.
                diagonal *= min(1.0, 0.01 * typical_size(terms.l2) / typical_size(diagonal))
            curvature = HessianProduct(
                lambda vector: self.drag * vector + rows.transpose_dot(weights * rows.dot(vector)),
                diagonal + self.drag,
            )
        if self.groups is not None:
            curvature = self.groups.add_curvature(curvature, params, columns)
        point = Point(params[columns], self.magnitude, gradient[columns])
        if terms.is_smooth:
            goal[columns] += newton_step(curvature, terms, point.params, point.gradient, 0.1)[0]
        else:
            problem = replace(self.problem, terms=terms)
            goal[columns] = minimise_penalised_model(problem, point, curvature, 0.01)
        return goal

    def _derivative(
        self, params: Array, goal: Array, gradient: Array, force: Array, duals: Array, change: Array
    ) -> Callable[[float], float]:
        """Of the objective on the way to `goal`, with the lasso replaced by its chord above it."""
        terms, step = self.problem.terms, goal - params
        live = np.flatnonzero(clipped(force - change, self.caps) != duals)
        force, duals, change, caps = force[live], duals[live], change[live], self.caps[live]
        speed, bend = change / self.stiffness[live], step @ ((terms.l2 + self.drag) * step)
        slope = step @ (gradient + terms.l2 * params) + terms.l1 @ (np.abs(goal) - np.abs(params))

        def derivative(length: float) -> float:
            total = slope + length * bend + speed @ (duals - clipped(force - length * change, caps))
            for q, weights in terms.other_powers.items():
                point = params + length * step
                total += step @ (weights * np.sign(point) * np.abs(point) ** (q - 1))
            if self.groups is not None:
                total += step @ self.groups.gradient(params + length * step)
            return float(total)

        return derivative


def _line_search(derivative: Callable[[float], float], slope: float) -> float:
    """Where the derivative, which starts at `slope`, is near zero; or 1 if that comes first."""
    low, high, at_low, at_high = 0.0, 1.0, slope, derivative(1.0)
    if slope >= 0 or at_high <= -0.01 * slope:  # only a step as small as rounding points uphill
        return 1.0
    for _ in range(80):
        length = low + (high - low) * min(0.8, max(0.2, at_low / (at_low - at_high)))
        if abs(value := derivative(length)) <= -0.1 * slope:
            return length
        if value < 0:
            low, at_low = length, value
        else:
            high, at_high = length, value
    return low


def clipped(force: Array, caps: Array) -> Array:
    return np.minimum(np.maximum(force, 0.0), caps)  # several times faster than np.clip


def _working_columns(terms: Terms, params: Array, gradient: Array) -> Array:
    """Those in use, and the most urgent of those that the penalty or a bound holds at zero."""
    if terms.is_smooth or len(params) <= FEW_COLUMNS:
        return np.arange(len(params))
    chosen = (params != 0) | ~(terms.penalised | np.isfinite(terms.limits).any(axis=0))
    urgency = np.where(chosen, 0.0, np.abs(terms.residual(params, gradient)))
    # A column brings its whole group with it.
    width = 1 if terms.group is None else len(params) // max(int(terms.group.max()), 1)
    count = min(int(np.count_nonzero(urgency)) or 1, max(int(chosen.sum()) // (2 * width), 20))
    chosen[np.argpartition(-urgency, count - 1)[:count]] = True
    if terms.group is not None:
        chosen |= (terms.group > 0) & (terms.group_sums(chosen) > 0)
    return np.flatnonzero(chosen)
