"""A predictor-corrector interior-point method for

    minimise  x' diag(ridge) x / 2 + linear' x + sum_i caps_i max(0, goals_i - a_i' x),

where an infinite cap makes its row a constraint. Each step solves one system as large as x. As soon
as the steps show which rows are on the margin, those are solved as equations, which makes the
answer exact and the other rows' multipliers exactly zero or exactly their caps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..arrays import Array, add_diagonal, cholesky, solve_factored, typical_size
from ..design import Design
from ..design.chosen_rows import DenseRows, StackedRows, signed_rows
from ..duality.multipliers import margin_gap

MOST_STEPS = 150
ACCURATE = 1e-11
NEAR = 1e-2  # the relative gap from which the rows on the margin are worth guessing
CORRECTORS, DEAR_SIDE = 2, 150  # past that size a factorisation costs many solves with it

# From the change wanted in each row's score, and the dual residual, to the changes in x and duals.
System = Callable[[Array, Array], tuple[Array, Array]]


class Candidate(NamedTuple):
    error: float
    objective: float
    params: Array
    duals: Array


@dataclass
class HingeProgram:
    """The rows a_i are `signs` times the design's, followed by the dense rows `extra`."""

    design: Design
    signs: Array
    extra: Array
    goals: Array
    caps: Array
    ridge: Array
    linear: Array

    def __post_init__(self) -> None:
        self.rows = signed_rows(self.design, self.signs, self.extra)
        self.soft = np.isfinite(self.caps)
        self.prices = np.where(self.soft, self.caps, 0.0)

    def margins(self, params: Array) -> Array:
        return self.rows.dot(params)

    def pull(self, duals: Array) -> Array:
        return self.rows.transpose_dot(duals)

    def measure(self, params: Array, duals: Array) -> tuple[float, Array, Array]:
        """The penalty, the rows' shortfalls, and the dual residual."""
        slope = self.ridge * params + self.linear
        residual = slope - self.pull(duals)
        return params @ (slope + self.linear) / 2, self.goals - self.margins(params), residual

    def judge(
        self, params: Array, duals: Array, penalty: float, shortfall: Array, residual: Array
    ) -> Candidate:
        """The pair with its relative duality gap, from its measurements."""
        radius = 1 + np.abs(params).max(initial=0)
        loss, gap, violation = margin_gap(shortfall, duals, self.caps, radius)
        objective = loss + penalty
        # Where there is no ridge, the residual is charged for a move across the radius.
        stiffness = np.maximum(2 * self.ridge, np.abs(residual) / radius + 1e-300)
        gap = min(gap + residual @ (residual / stiffness), abs(objective))
        error = max(gap / (abs(objective) + 1e-300), violation)
        return Candidate(error, objective, params, np.minimum(duals, self.caps))

    def start(self, params: Array) -> tuple[Array, Array]:
        """The state, and the weights to which each row's complementarity is kept in proportion.

        The state's rows are the multipliers, the room under their caps, and the slack of each.
        """
        shortfall, soft = self.goals - self.margins(params), self.soft
        if soft[0]:
            typical, cushion = self.prices.sum() / np.count_nonzero(soft), 1.0
        else:
            # A hard margin's multipliers sum to about twice the objective, over about as many rows
            # as there are parameters. A wrong scale costs a step for each factor of 3.
            objective = params @ (self.ridge * params) + self.linear @ np.abs(params)
            typical = objective / len(params) or typical_size(self.ridge + self.linear)
            cushion = max(0.05, shortfall.max())
        weights = np.where(soft, self.caps / 2, typical)
        scales = self._slack_scales(weights)
        least = cushion * scales
        surplus = np.maximum(-shortfall, 0.0) + least
        excess = (surplus + shortfall) * soft
        duals = weights * np.where(soft, 2 * excess / (excess + surplus), least / surplus)
        room = np.where(soft, 2 * weights * surplus / (excess + surplus), weights)
        return np.array([duals, room, surplus, excess]), weights * scales

    def _slack_scales(self, weights: Array) -> Array | float:
        return 1.0

    def system(self, give: Array) -> System:
        """Newton's equations, in which a row's score may miss by `give` times its dual's move."""
        return by_columns(self.rows, give, self.ridge)

    @property
    def side(self) -> int:
        """Of the matrix that each step factorises."""
        return len(self.ridge)

    def is_worth_holding(self, index: Array) -> bool:
        """Whether these rows may be the margin's, which they are not unless independent."""
        return 0 < len(index) <= self.side

    def hold(
        self, index: Array, duals: Array, shortfall: Array, residual: Array
    ) -> tuple[Array, Array]:
        """The best move that puts the rows at `index` on the margin, and their duals' change."""
        return put_on_margin(self.rows.take(index), self.ridge, shortfall, residual)

    def hold_cost(self, index: Array) -> float:
        return len(index) * len(self.ridge) ** 2


def by_columns(rows: DenseRows | StackedRows, give: Array, ridge: Array) -> System:
    stiffness = 1 / give
    factor = cholesky(add_diagonal(rows.gram(stiffness), ridge))

    def solve(demand: Array, residual: Array) -> tuple[Array, Array]:
        move = solve_factored(factor, rows.transpose_dot(stiffness * demand) - residual)
        return move, stiffness * (demand - rows.dot(move))

    return solve


def put_on_margin(
    rows: Array, ridge: Array, shortfall: Array, residual: Array
) -> tuple[Array, Array]:
    if len(rows) == len(ridge):  # as at the vertex of a linear program
        factor, order, failed = lapack.dgetrf(rows)
        if not failed and lapack.dgecon(factor, np.abs(rows).sum(axis=0).max())[0] > 1e-9:
            move = lapack.dgetrs(factor, order, shortfall)[0]
            return move, lapack.dgetrs(factor, order, residual + ridge * move, trans=1)[0]
    left, values, right = np.linalg.svd(rows, full_matrices=len(rows) < len(residual))
    rank = np.count_nonzero(values > 1e-11 * values.max(initial=0.0))
    inverse, null = (right[:rank].T / values[:rank]) @ left[:, :rank].T, right[rank:]
    move = inverse @ shortfall
    if len(null):
        pull = null @ (residual + ridge * move)
        move -= np.linalg.lstsq((null * ridge) @ null.T, pull)[0] @ null
    return move, (residual + ridge * move) @ inverse


@np.errstate(invalid="ignore")
def solve_hinge_program(
    program: HingeProgram,
    record: Callable[[float], bool],
    accuracy: float = ACCURATE,
    guess: Array | None = None,
    inflation: float = 1.0,
) -> Candidate:
    """`record` is told each objective, and returns True to stop. `inflation` widens the slacks."""
    params = np.zeros(len(program.ridge)) if guess is None else guess
    state, weights = program.start(params)
    state[2:] *= inflation
    path, limit = np.array([weights, weights * program.soft]), 1e30 * weights.max()
    path /= path.sum()
    del weights
    best, change, since_best, tried = None, np.zeros_like(state), 0, np.inf
    for steps_left in reversed(range(MOST_STEPS)):
        penalty, shortfall, residual = measured = program.measure(params, state[0])
        objective = penalty + program.prices @ np.maximum(shortfall, 0.0)
        slackness = np.vdot(state[:2], state[2:])
        # Duals run away if the constraints cannot all hold.
        must_stop = record(objective) or not (steps_left and state[0].max() < limit)
        if must_stop or best is not None or slackness <= NEAR * abs(objective) + 1e-15:
            candidate, since_best = program.judge(params, state[0], *measured), since_best + 1
            if best is None or candidate.error < best.error or best.error > 1e-5:
                best, since_best = candidate, 0
                idle, capped = _likely_bounds(program, state, change)
            if must_stop or best.error <= accuracy or since_best == 4:
                break
            if accuracy == ACCURATE and best.error < min(NEAR, tried / 3):
                if (exact := only_vertex(program, best, idle, capped)) is not None:
                    return exact
                tried = best.error
        params = params + _predict_and_correct(program, state, change, path, shortfall, residual)
    assert best is not None
    if accuracy > ACCURATE or not best.error < 1e-5:
        return best
    return _nearest_vertex(program, best, idle, capped)


def _predict_and_correct(
    program: HingeProgram,
    state: Array,
    change: Array,
    path: Array,
    shortfall: Array,
    residual: Array,
) -> Array:
    """Advance `state` in place, leave its step in `change`, and return the move in x."""
    multipliers, slacks = state[:2], state[2:]
    ratios, slackness = slacks / multipliers, np.vdot(multipliers, slacks)
    solve = program.system(ratios[0] + ratios[1])

    def direction(demand: Array, wanted: Array) -> tuple[Array, float]:
        """Fill `change` with Newton's step for the slacks `wanted`, and give its longest length."""
        move, change[0] = solve(demand, residual)
        change[1] = -change[0] * program.soft
        change[2:] = wanted - ratios * change[:2]
        # A hard row has no excess, and fmin passes over its 0 / 0.
        return move, 1 / max(-np.fmin.reduce(change / state, axis=None), 1e-10)

    length = min(1.0, direction(shortfall, -slacks)[1])
    aim = change[:2] * change[2:]
    shrinkage = max(1 - length + length**2 * aim.sum() / slackness, 0.0)
    centre = shrinkage**3 * slackness * path
    aim = (centre - aim) / multipliers
    move, length = direction(shortfall + aim[0] - aim[1], aim - slacks)
    # Gondzio's correctors lengthen the step, by recentring the pairs that would block a longer one.
    for _ in range(CORRECTORS if program.side > DEAR_SIDE else 0):
        if length > 0.9:
            break
        earlier, trial = change.copy(), state + min(1.1 * length + 0.2, 1.0) * change
        products = trial[:2] * trial[2:]
        mended = np.clip(products, 0.1 * centre, 10 * centre)
        aim += np.maximum(mended - products, -10 * centre) / multipliers
        better = direction(shortfall + aim[0] - aim[1], aim - slacks)
        if not better[1] > 1.01 * length:
            change[:] = earlier
            break
        move, length = better
    length = min(1.0, 0.99 * length)
    change *= length
    state += change
    return length * move


def _likely_bounds(program: HingeProgram, state: Array, change: Array) -> tuple[Array, Array]:
    """The rows whose duals are bound for zero, and for their caps.

    Of each complementary pair, the member that shrank faster in the last step is bound for zero.
    """
    growth = change / (state + 1e-300)
    capped = program.soft & (growth[1] < growth[3])
    return (growth[0] < growth[2]) & ~capped, capped


def _vertex(
    program: HingeProgram, near: Candidate, idle: Array, capped: Array
) -> tuple[Array, Array]:
    """The parameters and duals that put all the other rows on the margin."""
    duals = np.where(capped, program.caps, near.duals * ~idle)
    index = np.flatnonzero(~(idle | capped))
    _, shortfall, residual = program.measure(near.params, duals)
    move, change = program.hold(index, duals, shortfall[index], residual)
    duals[index] += change
    return near.params + move, duals


def only_vertex(
    program: HingeProgram, near: Candidate, idle: Array, capped: Array
) -> Candidate | None:
    """The optimum, if it is found by moving misplaced rows between the bounds and the margin.

    A dual that only just reaches its bound may mean that there are many optima. Those are left to
    the interior-point method, which finds their centre whatever the order of the rows.
    """
    counts = [np.inf, np.inf]
    while program.is_worth_holding(np.flatnonzero(free := ~(idle | capped))):
        params, duals = _vertex(program, near, idle, capped)
        measured = program.measure(params, duals)
        low, high = duals < 1e-9 * duals.max(), duals > (1 - 1e-9) * program.caps
        idle, was_idle = low & (free | (measured[1] < 1e-12)), idle
        capped, was_capped = high & (free | (measured[1] > -1e-12)), capped
        counts.append(int(np.count_nonzero((idle ^ was_idle) | (capped ^ was_capped))))
        if not counts[-1]:
            exact = program.judge(params, duals, *measured)
            return exact if exact.error <= 10 * ACCURATE else None
        if counts[-1] > counts[-2] or counts[-1] == counts[-3]:
            break
    return None


def _nearest_vertex(
    program: HingeProgram, near: Candidate, idle: Array, capped: Array
) -> Candidate:
    """An answer as good as `near` with its duals at their bounds: solved, or else rounded."""
    pairs = [(near.params, np.where(capped, program.caps, near.duals * ~idle))]
    on_margin = ~(idle | capped)
    if on_margin.any() and program.hold_cost(np.flatnonzero(on_margin)) <= 2e9:
        params, duals = _vertex(program, near, idle, capped)
        duals[duals < 1e-13 * duals[on_margin].max()] = 0.0
        pairs.insert(0, (params, np.minimum(duals, program.caps)))
    for params, duals in pairs:
        exact = program.judge(params, duals, *program.measure(params, duals))
        if exact.error <= max(near.error, 10 * ACCURATE):
            return exact
    return near
