"""The hard and soft margins, by an interior-point method on the rows that matter.

Most rows end far from the margin. Those on its safe side are left out. Under the hinge, those on
its wrong side are pooled into one average row for each class, whose hinge is at most theirs. The
result solves the whole problem once every such row is on the side that was assumed; rows that are
not join the working set.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..certificate import Iterate
from ..design import Design
from ..risks import ScalarRisk
from ..scaled import ScaledProblem
from ..terms import Terms
from .base import LARGEST_SYSTEM, Progress, Solver, needs_no_conditions
from .hinge_program import ACCURATE, Candidate, HingeProgram, solve_hinge_program
from .sharpen import sharpen


class Interior(Solver):
    name = "interior"

    def refusal(self, problem: ScaledProblem) -> str | None:
        terms, (n_rows, n_columns) = problem.terms, problem.risk.design.shape
        if problem.loss.smooth:
            return "it takes only the Hinge and HardMargin losses"
        if terms.other_powers or terms.group is not None:
            return "the only penalties that it takes are Ridge, Lasso and their sum"
        if min(n_rows, n_columns) > LARGEST_SYSTEM:
            return f"X has more than {LARGEST_SYSTEM:,} rows and columns"
        if not terms.is_smooth and n_columns > 1000:
            return "with a Lasso or Bounds it takes at most 1,000 columns"
        return needs_no_conditions(problem)

    def run(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        risk = problem.risk
        assert isinstance(risk, ScalarRisk)
        # Parameters that are held at zero would leave the program with no interior.
        live = np.flatnonzero(problem.terms.limits.any(axis=0))
        params = np.zeros(risk.size)
        params[live], duals = _screen(
            risk.on_columns(live), problem.terms.take(live), progress, ACCURATE
        )
        iterate = Iterate(params, duals)
        return iterate if problem.terms.is_smooth else sharpen(problem, iterate, progress.tolerance)


def _screen(
    risk: ScalarRisk, terms: Terms, progress: Progress, accuracy: float
) -> tuple[Array, Array]:
    n_rows, n_columns = risk.design.shape
    caps = risk.loss.dual_caps(risk.shares)
    is_hard = np.isinf(caps[0])
    batch = 4 * n_columns + 100 if is_hard else int(1.6 * (n_columns * n_rows**2) ** (1 / 3)) + 200
    working, pooled = np.zeros(n_rows, dtype=bool), np.zeros(n_rows, dtype=bool)
    if n_rows < 3 * batch:
        working[:] = True
    else:
        sample = _sample_of_both_classes(risk.target, batch)
        if is_hard:
            working[sample] = True
        else:
            pilot = _screen(risk.on_rows(sample), terms, Progress(0.0), 1e-3)[0]
            shortfall = 1 - risk.target * risk.scores(pilot)
            distance = np.abs(shortfall)
            working[np.argpartition(distance, batch)[:batch]] = True
            pooled = ~working & (shortfall > 0)

    while True:
        rows = np.flatnonzero(working)
        members = np.stack([pooled & (risk.target == sign) for sign in (-1, 1)], axis=1)
        pools = members[:, members.any(axis=0)] * risk.shares[:, None]
        pools /= pools.sum(axis=0)
        answer = _solve_working_set(risk, terms, rows, pools, progress, accuracy)
        if working.all() or progress.exhausted or (is_hard and not answer.error < 1e-5):
            break
        shortfall = 1 - risk.target * risk.scores(answer.params)
        breach = np.where(working, 0.0, np.where(pooled, -shortfall, shortfall))
        wrong = np.flatnonzero(breach > 1e-12)
        if len(wrong) <= (0 if accuracy == ACCURATE else n_columns):
            break
        if is_hard:
            wrong = wrong[np.argsort(-breach[wrong])[: max(batch, len(rows) // 4)]]
        elif len(wrong) > len(rows) // 2:  # the band was too narrow for the answer to mean much
            wrong = np.argsort(np.where(working, np.inf, distance))[: len(rows)]
        working[wrong], pooled[wrong] = True, False
    duals = pools @ answer.duals[len(rows) : len(rows) + pools.shape[1]]
    duals[rows] = answer.duals[: len(rows)]
    return answer.params, duals


def _sample_of_both_classes(signs: Array, count: int) -> Array:
    rows = np.random.default_rng(0).choice(len(signs), count, replace=False)
    return np.union1d(rows, [signs.argmin(), signs.argmax()])


def _solve_working_set(
    risk: ScalarRisk, terms: Terms, rows: Array, pools: Array, progress: Progress, accuracy: float
) -> Candidate:
    """Each column of `pools` averages some rows. Their duals follow those of `rows`."""
    goals = np.ones(len(risk.target)) if risk.offset is None else 1 - risk.target * risk.offset
    pool_rows = np.zeros((0, risk.size))
    if pools.size:
        pool_rows = risk.design.transpose_dot(pools * risk.target[:, None]).T
    # A lasso term l1 |x| is l1 x + 2 l1 max(0, -x): one more hinge row. A bound is a hard row.
    lower, upper = terms.limits
    lasso, low, high = (
        np.flatnonzero(m) for m in (terms.l1, np.isfinite(lower), np.isfinite(upper))
    )
    positions = np.concatenate([lasso, low, high])
    unit_rows = np.zeros((len(positions), risk.size))
    unit_rows[np.arange(len(positions)), positions] = 1.0
    unit_rows[len(lasso) + len(low) :] *= -1
    caps = risk.loss.dual_caps(risk.shares[rows]), risk.shares @ (pools > 0), 2 * terms.l1[lasso]
    program = HingeProgram(
        risk.design if len(rows) == len(goals) else risk.design.rows(rows),
        risk.target[rows],
        np.vstack([pool_rows, unit_rows]),
        np.concatenate(
            [goals[rows], goals @ pools, np.zeros(len(lasso)), lower[low], -upper[high]]
        ),
        np.concatenate([*caps, np.full(len(low) + len(high), np.inf)]),
        terms.l2,
        terms.l1,
    )

    def record(objective: float) -> bool:
        progress.record(objective)
        return progress.exhausted

    if risk.size <= len(rows) or len(program.extra) or not terms.l2.any():
        return solve_hinge_program(program, record, accuracy)
    narrow, widen = _in_row_space(program)
    answer = solve_hinge_program(narrow, record, accuracy)
    return answer._replace(params=widen(answer.params))


def _in_row_space(program: HingeProgram) -> tuple[HingeProgram, Callable[[Array], Array]]:
    """Ridge keeps the answer in the span of the rows, so a wide program shrinks to a square one."""
    design, ridge = program.design, program.ridge
    free = np.flatnonzero(ridge == 0)
    softness = np.divide(1.0, ridge, out=np.zeros(len(ridge)), where=ridge > 0)
    values, vectors = np.linalg.eigh(design.kernel(softness))
    kept = values > 1e-14 * values[-1]
    values, vectors = values[kept] / len(vectors), vectors[:, kept] * np.sqrt(len(vectors))
    features = np.hstack([design.columns(free).toarray(), vectors])
    narrow = replace(
        program,
        design=Design(features),
        extra=np.zeros((0, features.shape[1])),
        ridge=np.concatenate([np.zeros(len(free)), 1 / values]),
        linear=np.zeros(features.shape[1]),
    )

    def widen(narrow_params: Array) -> Array:
        by_row = vectors @ (narrow_params[len(free) :] / values) / len(vectors)
        params = softness * design.transpose_dot(by_row)
        params[free] = narrow_params[: len(free)]
        return params

    return narrow, widen
