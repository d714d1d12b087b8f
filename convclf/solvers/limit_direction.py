"""Where a separated likelihood's parameters go: the span that tied rows settle, and across it the
direction of widest margin. Each is found on a sample of the inequalities, which those that it fails
to explain then join.
"""

import numpy as np
from scipy import optimize

from ..arrays import Array, largest_above
from ..coordinates import Coordinates
from ..design import Design
from ..errors import ConvergenceError
from .hinge_program import HingeProgram, solve_hinge_program
from .separation import RowInequalities

MOST_ROUNDS = 200


def split_by_ties(system: RowInequalities, tied: Array) -> tuple[Array, Array]:
    """Orthonormal bases of the tied rows' span and of its complement, from a growing sample."""
    size, random = system.shape[1], np.random.default_rng(0)
    batch = 3 * size + 100
    if not len(tied):
        return np.zeros((size, 0)), np.eye(size)
    working = random.choice(tied, min(batch, len(tied)), replace=False)
    for _ in range(MOST_ROUNDS):
        _, values, right = np.linalg.svd(np.linalg.qr(system.rows(working), mode="r"))
        floor = 1e-11 * max(values[0], 1.0)
        rank = np.count_nonzero(values > floor)
        span, null = right[:rank].T, right[rank:].T
        if rank == size:
            break
        distances = np.abs(system.dot(null @ random.standard_normal((size - rank, 2)))[tied])
        outside = np.setdiff1d(
            tied[largest_above(distances.max(axis=1), 10 * floor, batch)], working
        )
        if not len(outside):
            return span, null
        working = np.concatenate([working, outside])
    raise ConvergenceError(
        "The columns are too nearly collinear to tell which coefficients diverge. Drop some, or "
        "add a penalty."
    )


def _tightest(margins: Array, kinds: Array) -> Array:
    """The position of the smallest margin of each kind."""
    least = np.full(kinds.max() + 1, np.inf)
    np.minimum.at(least, kinds, margins)
    found = np.flatnonzero(margins == least[kinds])
    return found[np.unique(kinds[found], return_index=True)[1]]


def _balance(margins: Array, rows: Array) -> Array:
    """The move that makes the least of margins + rows @ move largest, then the next, and so on."""
    rows, floors = np.where(np.abs(rows) > 1e-9, rows, 0.0), np.zeros(len(margins))
    is_open, move = np.asarray(rows.any(axis=1)), np.zeros(rows.shape[1])
    while is_open.any():
        cost, matrix = np.append(np.zeros(len(move)), -1.0), np.column_stack([-rows, is_open])
        answer = optimize.linprog(cost, matrix, margins - floors, bounds=(None, None))
        if not answer.success:
            break
        move, pressures = answer.x[:-1], -answer.ineqlin.marginals * is_open
        binding = pressures >= 1e-6 * pressures.max()
        floors[binding], is_open[binding] = answer.x[-1], False
    return move


def standardised_slopes(coordinates: Coordinates, directions: Array) -> Array:
    """What the ridge penalty measures; across classes it is centred, so none is singled out."""
    statement = coordinates.statement
    slopes = coordinates.direction_to_user(directions)[0][coordinates.scaling.kept]
    if statement.n_scores > 1:
        slopes = slopes - slopes.mean(axis=1, keepdims=True)
    return (slopes.T * coordinates.scaling.scale).T.reshape(-1, directions.shape[1])


def widest_margin(system: RowInequalities, strict: Array, null: Array, slopes: Array) -> Array:
    """The direction in `null` with the shortest `slopes` that gives `strict` rows a margin of 1."""
    _, lengths, right = np.linalg.svd(np.linalg.qr(slopes, mode="r"))
    null, size = null @ right.T, len(right)
    ridge = np.zeros(size)
    ridge[: len(lengths)] = np.where(lengths > 1e-9, lengths**2, 0.0)
    per_row, batch = system.on_scores.shape[1], 3 * size + 100
    kinds = system.codes[strict // per_row] * np.intp(per_row) + strict % per_row
    # A row of every kind keeps the intercepts, which nothing shrinks, from drifting.
    working = np.union1d(
        np.random.default_rng(0).choice(strict, min(batch, len(strict)), replace=False),
        strict[np.unique(kinds, return_index=True)[1]],
    )
    for _ in range(MOST_ROUNDS):
        ones = np.ones(len(working))
        rows, nothing = Design(system.rows(working) @ null), np.zeros((0, size))
        program = HingeProgram(rows, ones, nothing, ones, np.inf * ones, ridge, np.zeros(size))
        direction = null @ solve_hinge_program(program, lambda _: False).params
        margins = system.dot(direction)[strict]
        short = np.setdiff1d(strict[largest_above(1 - margins, 1e-9, batch)], working)
        if not len(short):
            break
        working = np.concatenate([working, short])
    if len(short) or not margins.min() > 0.999:
        raise ConvergenceError(
            "The gap between the classes is too narrow to find the direction of widest margin. "
            "Add a penalty."
        )
    if ridge.all():
        return direction
    # An intercept with room to spare goes midway between the rows on either side of it.
    tightest, loose = _tightest(margins, kinds), null[:, ridge == 0]
    return direction + loose @ _balance(margins[tightest], system.rows(strict[tightest]) @ loose)
