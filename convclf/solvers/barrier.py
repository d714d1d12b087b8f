"""A primal-dual barrier method: slow, and sure on small problems that are badly conditioned.

It follows the central path of the `Lifted` problem. Newton's equations are solved through a QR
factorisation of the Hessian's square root, so it keeps the digits that a formed Hessian loses to
collinear columns, extreme weights or a negligible penalty. Nothing in it has an absolute tolerance.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..arrays import Array
from ..certificate import Iterate, assess
from ..code_rows import is_piecewise_linear
from ..conditions import CvxpyCode
from ..faint_curvature import value_rounding
from ..risks import FirthRisk
from ..scaled import ScaledProblem
from .base import Progress, Solver
from .lifted import Lifted, kinked

MOST_VARIABLES, MOST_MARGINS = 600, 300
MOST_STAGES, SUSPICIOUS_STAGES = 120, 15
MOST_STEPS, MOST_STEPS_A_STAGE, MOST_ENTERING_STEPS = 800, 60, 15
BLURRED = (
    "the coefficients are so large that rounding blurs the scores. Look for nearly collinear "
    "columns, such as powers of a column that was not centred first, and for far outliers"
)


class Barrier(Solver):
    name = "barrier"

    def refusal(self, problem: ScaledProblem) -> str | None:
        if isinstance(problem.risk, FirthRisk):
            return "Firth's penalty is not convex"
        if problem.risk.size + kinked(problem).sum() > MOST_VARIABLES:
            return (
                f"it takes at most {MOST_VARIABLES} coefficients, and one with a kink counts twice"
            )
        if not problem.loss.smooth and problem.risk.design.shape[0] > MOST_MARGINS:
            return f"it takes a margin loss on at most {MOST_MARGINS} rows"
        coded = (c for c in problem.conditions if isinstance(c, CvxpyCode))
        if not all(is_piecewise_linear(each.on, problem.risk.size) for each in coded):
            return "it takes cvxpy code only if that is piecewise linear"
        return None

    def run(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        path, tolerance = _Path(Lifted(problem)), progress.tolerance
        best, lowest, n_lost = Iterate(np.full(problem.risk.size, np.nan)), np.inf, 0
        if not path.enter():
            return best
        for stage in range(1, MOST_STAGES + 1):
            earlier, n_steps = path.params, path.n_steps
            n_lost = 0 if path.centre() else n_lost + 1
            progress.record(objective := path.objective, path.n_steps - n_steps)
            if stage == SUSPICIOUS_STAGES:
                progress.struggling()
            gap = path.count * path.weight / problem.magnitude(objective)
            is_over = progress.exhausted or n_lost > 1 or problem.has_run_away(objective)
            is_over = is_over or gap < 1e-7 * tolerance or path.n_steps > MOST_STEPS
            # An optimum of zero is never close in proportion, so long runs are checked as well.
            if gap < tolerance or is_over or (stage >= SUSPICIOUS_STAGES and stage % 2 == 0):
                before = lowest
                for params in _roundings(problem, path.params, earlier):
                    iterate = path.lifted.iterate(params, path.state.ties, path.state.duals)
                    certificate = assess(problem, iterate, tolerance).certificate
                    if certificate <= lowest or (is_over and lowest > 1e-3):
                        best, lowest = iterate, certificate
                    if certificate.holds:
                        break
                if is_over or lowest < 1e-3 * tolerance or before <= tolerance:
                    break
            path.weight *= 0.05
        is_blurred = lowest > tolerance and np.abs(path.params).max() > 1e6
        return best._replace(report=BLURRED) if is_blurred else best


def finish(problem: ScaledProblem, first: Iterate, progress: Progress) -> Iterate:
    """Another solver's attempt if that is certified, or else the barrier's if that is better."""
    if progress.exhausted:
        return first
    objective, certificate, *_ = assess(problem, first, progress.tolerance)
    if certificate.holds or problem.has_run_away(objective) or Barrier().refusal(problem):
        return first
    second = Barrier().run(problem, None, progress)
    # Far from the optimum a certificate only says so, and the barrier's point is the better.
    rival = assess(problem, second, progress.tolerance).certificate
    if certificate < min(rival, 1e-3) or not np.isfinite(second.params).all():
        return first._replace(report=second.report or first.report)
    return second


def _roundings(problem: ScaledProblem, params: Array, earlier: Array) -> list[Array]:
    """A parameter that closes on a zero or a bound as the barrier falls belongs exactly on it."""
    terms, rounding = problem.terms, 1e-15 * (1 + np.abs(params).max())
    zeros = terms.clip(np.where(kinked(problem) | terms.penalised, 0.0, np.inf))
    found = {}
    for rate in 0.5, 0.1, 0.0:
        rounded = terms.clip(params)
        for corner in zeros, *terms.limits:
            is_closing = np.abs(params - corner) <= rate * np.abs(earlier - corner) + rounding
            rounded = np.where(is_closing & np.isfinite(corner), corner, rounded)
        found[rounded.tobytes()] = rounded
    return list(found.values())


class _State(NamedTuple):
    """A point, or a step from one. Slacks are carried, as they fall below the point's rounding."""

    vector: Array
    slacks: Array
    duals: Array
    ties: Array  # the equalities' multipliers


class _Path:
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
        for reach in 1.0, 1e3, 1e6, 1e9:
            self.reach, slacks = reach, np.maximum(np.abs(self._inequalities(start)[0]), reach)
            self.state = _State(start, slacks, 1 / slacks, np.zeros(len(self.lifted.targets)))
            if any(self._step()[0] == 1 for _ in range(MOST_ENTERING_STEPS)):
                break
        else:
            return False
        self.reach = 1.0
        vector, slacks, _, ties = self.state
        gradient = self.lifted.cost(vector, 1e-300)[1]
        self.weight = self.blur = np.abs(gradient).max() * (1 + np.abs(vector).max()) + 1e-200
        self.state, self.counts_cost = _State(vector, slacks, self.weight / slacks, 0 * ties), True
        return bool(np.isfinite(self.weight))

    def centre(self) -> bool:
        level = self.objective
        for count in range(MOST_STEPS_A_STAGE):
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
        noise += (
            value_rounding(lifted.problem.risk, self.params, value) * lifted.problem.loss.smooth
        )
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
