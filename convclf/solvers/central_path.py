"""Primal-dual Newton steps along the central path of a `Lifted` problem.

Newton's equations are solved through a QR factorisation of the Hessian's square root, which keeps
the digits that a formed Hessian loses to collinear columns, extreme weights or a negligible
penalty. Every threshold is relative to the barrier's weight or to rounding.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..arrays import Array
from .faint_curvature import value_rounding
from .lifted import Lifted

MOST_STEPS_A_STAGE = 60


class _State(NamedTuple):
    """A point, or a step from one. Slacks are carried, as they fall below the point's rounding."""

    vector: Array
    slacks: Array
    duals: Array
    ties: Array  # the equalities' multipliers


class CentralPath:
    state: _State

    def __init__(self, lifted: Lifted) -> None:
        self.lifted, groups = lifted, lifted.problem.terms.group
        self.count = 1 + len(lifted.rows) + len(lifted.budgets)  # of the barrier's terms
        self.count += 0 if groups is None else int(groups.max())
        self.weight = self.blur = 1.0  # the barrier's weight, now and at the last step
        self.reach, self.counts_cost, self.n_steps = 1.0, False, 0

    @property
    def params(self) -> Array:
        return self.state.vector[: self.lifted.problem.risk.size]

    @property
    def objective(self) -> float:
        return self.lifted.cost(self.state.vector, 1e-300)[0]

    def enter(self) -> bool:
        """Reach the inside of the constraints with no cost, which then sets the first weight."""
        start = self.lifted.start
        # From outside, slacks that start far below their final size jam against zero.
        for reach in 1.0, 1e4, 1e8:
            self.reach, slacks = reach, np.maximum(np.abs(self._inequalities(start)[0]), reach)
            self.state = _State(start, slacks, 1 / slacks, np.zeros(len(self.lifted.targets)))
            if any(self._step()[0] == 1 for _ in range(MOST_STEPS_A_STAGE)):
                break
        else:
            return False
        self.reach = 1.0
        vector, slacks, _, ties = self.state
        gradient = self.lifted.cost(vector, 1e-300)[1]
        self.weight = self.blur = np.abs(gradient).max() * (1 + np.abs(vector).max()) + 1e-200
        self.state, self.counts_cost = _State(vector, slacks, self.weight / slacks, 0 * ties), True
        return bool(np.isfinite(self.weight))

    def centre(self, most_steps: int) -> bool:
        """Whether the path's point for the present weight was reached."""
        level = self.objective
        for count in range(min(most_steps, MOST_STEPS_A_STAGE)):
            length, decrement = self._step()
            lower = self.objective if count > 1 else level
            if self.lifted.problem.has_run_away(lower):
                break
            # Far from its optimum, a barrier that is too light would hold the point to its walls.
            if count > 5 and level - lower > 100 * self.count * self.weight:
                self.weight, level = (level - lower) / (10 * self.count), lower
            if not length or (length == 1 and decrement < 0.1 * self.count * self.weight):
                return length == 1
        return False

    def _inequalities(self, vector: Array) -> tuple[Array, Array, Array]:
        """Values, which are at most 0 inside, their gradients, and the budgets' curvatures."""
        lifted = self.lifted
        values, gradients = [lifted.rows @ vector - lifted.limits], [lifted.rows]
        curvatures = np.zeros((len(lifted.budgets), len(vector)))
        for budget, own in zip(lifted.budgets, curvatures, strict=True):
            spent, gradient, curvature = lifted.powers(budget.terms, vector)
            values.append([spent / budget.limit - 1])
            gradients.append(gradient / budget.limit)
            own[:] = curvature / budget.limit
        return np.concatenate(values), np.vstack(gradients), curvatures

    def _cost(self, vector: Array, ridge: float) -> tuple[float, Array]:
        value, gradient = self.lifted.cost(vector, self.weight) if self.counts_cost else (0.0, 0.0)
        away = vector - self.lifted.start
        return value + ridge * (away @ away) / 2, gradient + ridge * away

    def _step(self) -> tuple[float, float]:
        """One damped Newton step. Returns its length, and twice the gain that it promised."""
        lifted, weight, (vector, slacks, duals, ties) = self.lifted, self.weight, self.state
        self.n_steps += 1
        # The barrier alone would run off along a flat direction. This outweighs it, and no more.
        ridge = 2 * self.count * weight / (self.reach**2 + np.sum((vector - lifted.start) ** 2))
        value, gradient = self._cost(vector, ridge)
        values, rows, curvatures = self._inequalities(vector)
        breach, rounding = values + slacks, 1e-15 * (np.abs(rows) @ np.abs(vector))
        is_budget = np.arange(len(slacks)) >= len(lifted.rows)
        miss = lifted.targets - lifted.equalities @ vector
        # Linear rows stay met but for rounding, which their stiffness would magnify.
        size = 1 + np.abs(vector).max()
        breach[np.abs(breach) <= np.where(is_budget, rounding, 1e-13 * size)] = 0.0
        miss[np.abs(miss) <= 1e-14 * (np.abs(lifted.equalities) @ np.abs(vector))] = 0.0
        diagonal = ridge + duals[is_budget] @ curvatures
        roots = [np.sqrt(duals / slacks)[:, None] * rows]
        if self.counts_cost:
            diagonal = diagonal + lifted.powers(lifted.problem.terms, vector)[2]
            # The last weight's curvature makes a stage's first step the tangent of the path.
            root = lifted.root(self.params, self.blur, diagonal[: len(self.params)])
            self.blur = weight
            roots.append(np.pad(root, ((0, 0), (0, len(vector) - root.shape[1]))))
        root = np.vstack([*roots, np.diag(np.sqrt(diagonal))])
        if not (np.isfinite(root).all() and np.isfinite(gradient).all()):
            return 0.0, np.inf
        goal = (weight + duals * breach) / slacks
        pull = gradient + goal @ rows + ties @ lifted.equalities
        move, image, more_ties = _solve(root, pull, lifted.equalities, miss)
        # Multiplying the move by stiff rows would lose the duals' digits. Its image has them.
        rise, soft = image[: len(slacks)] * np.sqrt(slacks / duals), image[len(slacks) :]
        slack_move, goal, ties = -breach - rise, goal + duals / slacks * rise, ties + more_ties
        decrement = soft @ soft + (duals / slacks) @ slack_move**2

        # The Lagrangian at the new multipliers falls along the step, even from outside.
        length = _room(slacks, slack_move)
        noise = 1e-13 * (abs(value) + np.abs(gradient) @ np.abs(vector))
        if lifted.problem.loss.smooth:
            noise += value_rounding(lifted.problem.risk, self.params, value)
        for _ in range(40):
            trial = vector + length * move
            change = self._cost(trial, ridge)[0] - value - length * (gradient @ move)
            change -= weight * np.sum(np.log1p(shares := length * slack_move / slacks) - shares)
            if lifted.budgets:
                bends = self._inequalities(trial)[0] - values - length * (rows @ move)
                change += np.maximum(goal, duals)[is_budget] @ (bends - 10 * rounding)[is_budget]
            # `change` is the part beyond the first order, and the slope is -decrement.
            if change <= 0.9 * length * decrement + noise:
                duals = duals + _room(duals, goal - duals) * (goal - duals)
                self.state = _State(trial, slacks + length * slack_move, duals, ties)
                return length, decrement
            length *= 0.4
        return 0.0, decrement


def _room(positives: Array, step: Array) -> float:
    return 1 / max(1.0, 1.01 * (-step / positives).max(initial=0.0))


def _solve(root: Array, pull: Array, equalities: Array, miss: Array) -> tuple[Array, Array, Array]:
    """Minimise |root @ x|^2 / 2 + pull @ x with equalities @ x = miss: x, root @ x, multipliers."""
    # Householder's QR keeps the light rows' digits if the heavy rows come first.
    order = np.argsort(-np.abs(root).max(axis=1))
    basis, triangle = np.linalg.qr(root[order])
    half, ties = lapack.dtrtrs(triangle, -pull, trans=1)[0], np.zeros(0)
    if len(equalities):
        sides = np.nan_to_num(lapack.dtrtrs(triangle, equalities.T, trans=1)[0].T)
        lengths = np.linalg.norm(sides, axis=1, keepdims=True) + 1e-300
        inverse = np.linalg.pinv(sides / lengths, 1e-14).T / lengths
        shift = (sides @ half - miss) @ inverse
        half, ties = half - shift, inverse @ shift
    return lapack.dtrtrs(triangle, half)[0], (basis @ half)[np.argsort(order)], ties
