"""Coordinate ascent on the rows' duals, for a margin loss with a ridge penalty on a large X.

Ridge makes the parameters a linear function of the duals, so one row's best dual has a closed form.
The intercept has no ridge, and a column in large units has next to none. Those are tied instead to
an anchor that follows them, which is the method of multipliers. Rows that rest at a bound sit
out until the others have made progress, and momentum builds up over the sweeps.
"""

import numpy as np

from ..arrays import Array
from ..certificate import Iterate, assess
from ..design.row_sweeps import DualRows, RowSweeper
from ..losses import SquaredHinge
from ..risks import ScalarRisk
from ..scaled import ScaledProblem
from .base import Progress, Solver, needs_no_conditions, needs_smooth_terms

MOST_SWEEPS = 20_000
RUN = 16  # rows are shuffled in runs, since a sweep that jumps at every row waits on memory
HALF_MOMENTUM = 40  # the number of sweeps after which half of each move is repeated


class DualDescent(Solver):
    name = "dual-descent"

    def refusal(self, problem: ScaledProblem) -> str | None:
        terms, scaling = problem.terms, problem.risk.design.scaling
        if not problem.risk.design.is_local:
            return "it visits one row at a time, so X must be in memory"
        if problem.loss.smooth and not problem.loss.is_plain(SquaredHinge):
            return "it takes only the Hinge, HardMargin and SquaredHinge losses"
        if problem.loss.smooth and np.greater(*problem.risk.design.shape):
            return "under SquaredHinge it stalls unless X has more columns than rows"
        if terms.other_powers or terms.kinked.any() or not terms.l2.any():
            return "it needs a Ridge penalty, and takes no other"
        if scaling is not None and scaling.mixed is not None:
            return "the columns without a penalty are nearly collinear"
        return needs_smooth_terms(problem) or needs_no_conditions(problem)

    def run(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        risk, ridge = problem.risk, problem.terms.l2
        assert isinstance(risk, ScalarRisk)
        rows, softness, rng = _dual_rows(risk), _softness(ridge), np.random.default_rng(0)
        sweeper = RowSweeper(risk.design, softness, rows)
        # `pull` is the signed rows' sum, weighted by the duals. At the optimum ridge balances it.
        params, pull, duals = np.zeros(risk.size), np.zeros(risk.size), np.zeros(len(rows.caps))
        anchor, last_pull, last_duals, awake = params, pull, duals, np.ones(len(duals), dtype=bool)
        streak, checked, wanted, errors = 0, 5, 0.1, [np.inf] * 4
        is_smooth, ripe = problem.loss.smooth, progress.tolerance / 20
        for count in range(1, MOST_SWEEPS):
            momentum, streak = streak / (streak + HALF_MOMENTUM), streak + 1
            pull, last_pull = pull + momentum * (pull - last_pull), pull
            leap, last_duals = duals + momentum * (duals - last_duals), duals
            # An anchor that kept pace with the momentum would set the two swinging.
            anchor = params + momentum * (anchor - params)
            tied, duals = anchor + softness * (pull - ridge * anchor), leap.copy()
            params, slopes = sweeper.sweep(tied, duals, _shuffled(np.flatnonzero(awake), rng))
            pull += (params - tied) / softness
            progress.n_iter += 1
            if (duals - leap) @ (duals - last_duals) < 0:  # the sweep turned back
                streak //= 2
            resting = np.where(slopes > 0, duals == rows.caps, duals == 0) & (duals == last_duals)
            violation = np.max(np.abs(slopes) * ~resting)
            awake &= ~resting | (np.abs(slopes) <= violation)
            # A smooth loss's gap goes as the violation's square, and its objective as the duals.
            is_ripe = is_smooth and violation**2 <= ripe * duals.sum()
            if violation > wanted and count < 2 * checked and not (progress.exhausted or is_ripe):
                continue
            error = violation
            if not is_smooth or is_ripe or violation <= 10 * progress.tolerance:
                ripe /= 100
                verdict = assess(problem, Iterate(params, duals), progress.tolerance)
                progress.record(verdict.objective, 0)
                if (error := verdict.certificate).holds:
                    break
            awake[:] = True
            if count >= 2 * checked:
                errors.append(error)
            # Sixteen times the sweeps have not halved the gap, or there is no optimum.
            if progress.exhausted or (count > 500 and not error < errors[-4] / 2):
                break
            checked = count
            wanted = violation * np.clip(progress.tolerance / error / 2, 1e-3, 0.3)
        return Iterate(params, duals)


def _dual_rows(risk: ScalarRisk) -> DualRows:
    zeros = np.zeros(len(risk.target))
    goals = 1 - risk.target * (zeros if risk.offset is None else risk.offset)
    if isinstance(risk.loss, SquaredHinge):
        return DualRows(risk.target, goals, zeros + np.inf, 0.5 / risk.shares)
    return DualRows(risk.target, goals, risk.loss.dual_caps(risk.shares), zeros)


def _softness(ridge: Array) -> Array:
    """1 / ridge, but a column that made up much of the rows' length would make them all alike."""
    plain = 1 / ridge[ridge > 0]
    usual = np.minimum(plain, np.quantile(plain, 0.99, method="lower"))
    return 1 / np.maximum(ridge, 1 / max(0.01 * usual.sum(), np.median(plain)))


def _shuffled(rows: Array, rng: np.random.Generator) -> Array:
    places = (RUN * rng.permutation(len(rows) // RUN + 2)[:, None] + np.arange(RUN)).ravel()
    places -= rng.integers(RUN)
    return rows[places[(places >= 0) & (places < len(rows))]]
