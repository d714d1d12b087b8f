"""A predictor-corrector interior-point method for

    minimise  x' diag(ridge) x / 2 + linear' x + sum_i caps_i max(0, goals_i - a_i' x),

where an infinite cap makes its row a constraint. Each step solves one system as large as x. At the
end the rows on the margin are solved as equations, which makes the answer exact and the other rows'
multipliers exactly zero or exactly their caps.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array, add_diagonal, cholesky, solve_factored, typical_size
from ..certificate import diagonal_decrease, margin_gap
from ..design import Design

MOST_STEPS = 150
ACCURATE = 1e-11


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

    def dot(self, params: Array) -> Array:
        return np.concatenate([self.signs * self.design.dot(params), self.extra @ params])

    def transpose_dot(self, duals: Array) -> Array:
        count = len(self.signs)
        return self.design.transpose_dot(self.signs * duals[:count]) + duals[count:] @ self.extra

    def gram(self, weights: Array) -> Array:
        count = len(self.signs)
        return self.design.gram(weights[:count]) + (self.extra.T * weights[count:]) @ self.extra

    def dense_rows(self, mask: Array) -> Array:
        index = np.flatnonzero(mask[: len(self.signs)])
        own = self.signs[index, None] * self.design.rows(index).toarray()
        return np.vstack([own, self.extra[mask[len(self.signs) :]]])

    def judge(self, params: Array, duals: Array) -> tuple[Candidate, Array, Array]:
        """The pair with its relative duality gap, the rows' shortfalls, and the dual residual."""
        shortfall, radius = self.goals - self.dot(params), 1 + np.abs(params).max()
        residual = self.ridge * params + self.linear - self.transpose_dot(duals)
        loss, gap, violation = margin_gap(shortfall, duals, self.caps, radius)
        objective = loss + params @ (self.ridge * params / 2 + self.linear)
        gap = min(gap + diagonal_decrease(residual, self.ridge, radius), abs(objective))
        error = max(gap / (abs(objective) + 1e-300), violation)
        return Candidate(error, objective, params, duals), shortfall, residual


def solve_hinge_program(
    program: HingeProgram,
    record: Callable[[float], bool],
    accuracy: float = ACCURATE,
    guess: Array | None = None,
) -> Candidate:
    """`record` is told each objective, and returns True to stop."""
    soft = np.isfinite(program.caps)
    params = np.zeros(len(program.ridge)) if guess is None else guess
    state, weights = _interior_start(program, params, soft)
    best, ratios, since_best = None, np.ones_like(state), 0
    for _ in range(MOST_STEPS):
        candidate, shortfall, residual = program.judge(params, np.minimum(state[0], program.caps))
        since_best += 1
        if best is None or candidate.error < best.error or best.error > 1e-5:
            best, best_ratios, since_best = candidate, ratios, 0
        runaway = not state[0].max() < 1e30 * weights.max()  # the constraints cannot all hold
        if best.error <= accuracy or since_best == 4 or runaway or record(candidate.objective):
            break
        move, change = _predict_and_correct(program, state, weights, soft, shortfall, residual)
        ratios = 1 + change / (state + 1e-300)
        params, state = params + move, state + change
    assert best is not None
    if accuracy > ACCURATE or not best.error < 1e-5:
        return best
    # Of each complementary pair, the member that is shrinking faster is the one bound for zero.
    idle, capped = best_ratios[0] < best_ratios[2], soft & (best_ratios[1] < best_ratios[3])
    for exact in _vertices(program, best, idle & ~capped, capped):
        if exact.error <= max(best.error, 10 * ACCURATE):
            return exact
    return best


def _interior_start(program: HingeProgram, params: Array, soft: Array) -> tuple[Array, Array]:
    """The state, and the weights to which each row's complementarity is kept in proportion.

    The state's rows are the multipliers, the room under their caps, and the slack paired with each.
    """
    shortfall = program.goals - program.dot(params)
    if soft[0]:
        typical, cushion = program.caps[soft].mean(), 1.0
    else:
        # A hard margin's multipliers sum to about twice the objective, over about as many rows as
        # there are parameters. Starting at the wrong scale costs a step for each factor of 3.
        objective = params @ (program.ridge * params + program.linear)
        typical = objective / len(params) or typical_size(program.ridge + program.linear)
        cushion = max(0.05, shortfall.max())
    weights = np.where(soft, program.caps / 2, typical)
    surplus = np.maximum(-shortfall, 0.0) + cushion
    excess = np.where(soft, surplus + shortfall, 0.0)
    duals = weights * np.where(soft, 2 * excess / (excess + surplus), cushion / surplus)
    room = np.where(soft, 2 * weights * surplus / (excess + surplus), weights)
    return np.stack([duals, room, surplus, excess]), weights


def _predict_and_correct(
    program: HingeProgram,
    state: Array,
    weights: Array,
    soft: Array,
    shortfall: Array,
    residual: Array,
) -> tuple[Array, Array]:
    duals, room, surplus, excess = state
    stiffness = 1 / (excess / room + surplus / duals)
    factor = cholesky(add_diagonal(program.gram(stiffness), program.ridge))
    infeasibility = shortfall + surplus - excess

    def direction(wanted: Array) -> tuple[Array, Array, float]:
        """Newton's step to change each product of a pair by `wanted`, and its longest length."""
        demand = infeasibility + wanted[0] / duals - wanted[1] / room
        move = solve_factored(factor, program.transpose_dot(stiffness * demand) - residual)
        change = np.empty_like(state)
        change[0] = stiffness * (demand - program.dot(move))
        change[1] = -change[0] * soft
        change[2:] = (wanted - state[2:] * change[:2]) / state[:2]
        return move, change, 1 / max(-(change / (state + 1e-300)).min(), 1e-10)

    products = state[:2] * state[2:]
    _, change, length = direction(-products)
    predicted = state + min(length, 1.0) * change
    shrinkage = np.sum(predicted[:2] * predicted[2:]) / products.sum()
    path = np.stack([weights, weights * soft])
    centre = shrinkage**3 * products.sum() / path.sum() * path
    move, change, length = direction(centre - products - change[:2] * change[2:])
    length = min(1.0, 0.99 * length)
    return length * move, length * change


def _vertices(
    program: HingeProgram, near: Candidate, idle: Array, capped: Array
) -> Iterator[Candidate]:
    """Answers with the other rows held on the margin: solved exactly, or else merely rounded."""
    duals = np.where(capped, program.caps, np.where(idle, 0.0, near.duals))
    rounded, shortfall, residual = program.judge(near.params, duals)
    on_margin = ~(idle | capped)
    if 0 < on_margin.sum() * len(residual) ** 2 <= 2e9:
        rows = program.dense_rows(on_margin)
        left, values, right = np.linalg.svd(rows, full_matrices=len(rows) < len(residual))
        rank = np.count_nonzero(values > 1e-11 * values[0])
        inverse, null = (right[:rank].T / values[:rank]) @ left[:, :rank].T, right[rank:]
        move = inverse @ shortfall[on_margin]
        reduced, pull = (null * program.ridge) @ null.T, null @ (residual + program.ridge * move)
        move -= np.linalg.lstsq(reduced, pull)[0] @ null
        duals = duals.copy()
        duals[on_margin] += (residual + program.ridge * move) @ inverse
        duals[duals < 1e-13 * duals[on_margin].max()] = 0.0
        yield program.judge(near.params + move, np.minimum(duals, program.caps))[0]
    yield rounded
