"""The hard and soft margins, by an interior-point method on the rows that matter.

Most rows end far from the margin. Those on its safe side are left out. Under the hinge, those on
its wrong side are pooled into one average row for each class, whose hinge is at most theirs. The
result solves the whole problem once every such row is on the side that was assumed; rows that are
not join the working set.
"""

import itertools

import numpy as np

from ..arrays import Array
from ..certificate import Iterate
from ..losses import HardMargin
from ..risks import ScalarRisk
from ..scaled import ScaledProblem
from ..terms import Terms
from .base import LARGEST_SYSTEM, Progress, Solver, needs_no_conditions
from .hinge_program import ACCURATE, Candidate, HingeProgram, solve_hinge_program
from .kernel_program import FEW_COLUMNS, solve_by_kernel
from .lasso_program import LassoProgram, UnitRows
from .sharpen import sharpen

ROUGH = 1e-3  # enough to tell which rows matter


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
        return needs_no_conditions(problem)

    def run(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        risk = problem.risk
        assert isinstance(risk, ScalarRisk)
        # Parameters that are held at zero would leave the program with no interior.
        live = np.flatnonzero(problem.terms.limits.any(axis=0))
        params = np.zeros(risk.size)
        screen = _hard_margin if isinstance(risk.loss, HardMargin) else _soft_margin
        params[live], duals = screen(risk.on_columns(live), problem.terms.take(live), progress)
        iterate = Iterate(params, duals)
        return iterate if problem.terms.is_smooth else sharpen(problem, iterate, progress.tolerance)


def _hard_margin(risk: ScalarRisk, terms: Terms, progress: Progress) -> tuple[Array, Array]:
    """Solve on a few hundred rows, add those nearest the plane, and repeat."""
    n_rows, n_columns = risk.design.shape
    batch = 4 * n_columns + 100
    rows, accuracy, guess = np.arange(n_rows), ACCURATE, None
    if n_rows >= 3 * batch:
        rows, accuracy = _sample_of_both_classes(risk.target, batch), ROUGH
    for round_number in itertools.count():
        answer = _solve_working_set(risk, terms, rows, [], progress, accuracy, guess)
        if len(rows) == n_rows or progress.exhausted or not answer.error <= ROUGH:
            break
        margins = risk.target * risk.scores(answer.params)
        own, margins[rows] = margins[rows], np.inf
        n_wrong = np.count_nonzero(margins < 1 - 1e-12)
        if accuracy == ACCURATE and not n_wrong:
            break
        # Rows come and go while answers are rough. After that they only come, so the loop ends.
        if accuracy == ROUGH:
            rows = rows[np.argsort(own)[: batch // 2]]
        if n_wrong <= n_columns // 8 or round_number > 20:
            accuracy = ACCURATE
        rows, guess = np.union1d(rows, np.argpartition(margins, batch)[:batch]), answer.params
    return answer.params, np.bincount(rows, answer.duals[: len(rows)], n_rows)


def _soft_margin(
    risk: ScalarRisk, terms: Terms, progress: Progress, accuracy: float = ACCURATE
) -> tuple[Array, Array]:
    """Solve on a sample, and then on the band of rows that it puts nearest the margin."""
    n_rows, n_columns = risk.design.shape
    # At this size the sample's error and the band's width balance.
    batch = int(1.6 * (n_columns * n_rows**2) ** (1 / 3)) + 200
    working, pooled, guess = np.ones(n_rows, dtype=bool), np.zeros(n_rows, dtype=bool), None
    if n_rows >= 3 * batch:
        sample = _sample_of_both_classes(risk.target, batch)
        guess = rough = _soft_margin(risk.on_rows(sample), terms, Progress(0.0), ROUGH)[0]
        shortfall = _shortfall(risk, rough)
        working[np.argpartition(np.abs(shortfall), batch)[batch:]] = False
        pooled = ~working & (shortfall > 0)
        del sample, shortfall  # the working set is the fit's peak in memory
    while True:
        rows = np.flatnonzero(working)
        pools = [mask for sign in (-1, 1) if (mask := pooled & (risk.target == sign)).any()]
        answer = _solve_working_set(risk, terms, rows, pools, progress, accuracy, guess)
        if working.all() or progress.exhausted:
            break
        is_wrong = _shortfall(risk, answer.params) * np.where(pooled, -1.0, 1.0) > 1e-12
        wrong = np.flatnonzero(is_wrong & ~working)
        if len(wrong) <= (0 if accuracy == ACCURATE else n_columns):
            break
        if len(wrong) > len(rows) // 2:  # too narrow a band for the answer to mean much
            wrong = np.argsort(np.where(working, np.inf, np.abs(_shortfall(risk, rough))))[
                : len(rows)
            ]
        else:
            guess = answer.params
        working[wrong], pooled[wrong] = True, False
    duals = np.zeros(n_rows)
    for members, dual in zip(pools, answer.duals[len(rows) :], strict=False):
        duals += dual * _averaging(risk, members)
    duals[rows] = answer.duals[: len(rows)]
    return answer.params, duals


def _shortfall(risk: ScalarRisk, params: Array) -> Array:
    return 1 - risk.target * risk.scores(params)


def _averaging(risk: ScalarRisk, members: Array) -> Array:
    return risk.shares * members / (risk.shares @ members)


def _sample_of_both_classes(signs: Array, count: int) -> Array:
    rows = np.random.default_rng(0).choice(len(signs), count, replace=False)
    return np.union1d(rows, [signs.argmin(), signs.argmax()])


def _solve_working_set(
    risk: ScalarRisk,
    terms: Terms,
    rows: Array,
    pools: list[Array],
    progress: Progress,
    accuracy: float,
    guess: Array | None,
) -> Candidate:
    """Each of `pools` marks rows to average. Their duals follow those of `rows`."""

    def record(objective: float) -> bool:
        progress.record(objective)
        return progress.exhausted

    extras = [_pool_row(risk, members) for members in pools]
    design = risk.design if len(rows) == len(risk.target) else risk.design.rows(rows)
    signs, caps = risk.target[rows], risk.loss.dual_caps(risk.shares[rows])
    goals = np.ones(len(rows)) if risk.offset is None else 1 - signs * risk.offset[rows]
    is_ridge = terms.is_smooth and terms.l2.any()
    if is_ridge and not extras and risk.size > max(len(rows) / 1.5, FEW_COLUMNS):
        return solve_by_kernel(design, signs, goals, caps, terms.l2, record, accuracy)
    stacked = map(
        np.concatenate, zip((np.zeros((0, risk.size)), goals, caps), *extras, strict=True)
    )
    extra, goals, caps = stacked
    parts = design, signs, extra, goals, caps, terms.l2, terms.l1
    if terms.is_smooth:
        return solve_hinge_program(HingeProgram(*parts), record, accuracy, guess)
    program = LassoProgram(*parts, UnitRows.of(terms))
    answer = solve_hinge_program(program, record, accuracy, guess)
    if answer.error <= ROUGH or progress.exhausted or not isinstance(risk.loss, HardMargin):
        return answer
    # A thin margin needs huge coefficients, and steps jam if they start far inside the answer.
    again = solve_hinge_program(program, record, accuracy, guess, inflation=1e8)
    return again if again.error <= ROUGH else answer


def _pool_row(risk: ScalarRisk, members: Array) -> tuple[Array, Array, Array]:
    """The row, goal and cap of the members' average."""
    signed = risk.target * _averaging(risk, members)
    goal = 1.0 if risk.offset is None else 1 - signed @ risk.offset
    return risk.design.transpose_dot(signed)[None], np.array([goal]), (risk.shares @ members)[None]
