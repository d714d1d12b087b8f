"""A barrier method: slow, and sure on small problems that are badly conditioned.

The barrier's weight falls in stages. Once it is negligible, the point is rounded to its zeros and
bounds, and the certificate says when to stop.
"""

import numpy as np

from ..arrays import Array
from ..certificate import Iterate, assess
from ..conditions import CvxpyCode, LinearRows
from ..risks import FirthRisk
from ..scaled import ScaledProblem
from .base import Progress, Solver
from .central_path import CentralPath
from .lifted import Lifted, kinked

MOST_VARIABLES, MOST_ROWS, MOST_MARGINS = 600, 2000, 300
MOST_STAGES, SUSPICIOUS_STAGES = 120, 15
MOST_STEPS = 800
BLURRED = (
    "rounding blurs the last steps. Look for nearly collinear columns, such as powers of a column "
    "that was not centred first, and for far outliers"
)


class Barrier(Solver):
    name = "barrier"

    def refusal(self, problem: ScaledProblem) -> str | None:
        if isinstance(problem.risk, FirthRisk):
            return "Firth's penalty is not convex"
        if not problem.loss.smooth and problem.risk.design.shape[0] > MOST_MARGINS:
            return f"it takes a margin loss on at most {MOST_MARGINS} rows"
        n_variables, n_rows = problem.risk.size + kinked(problem).sum(), 0
        for condition in problem.conditions:
            if isinstance(condition, LinearRows):
                n_rows += len(condition.lower)
            elif isinstance(condition, CvxpyCode) and n_variables <= MOST_VARIABLES:
                if not (form := condition.form).is_polyhedral:
                    return "it takes cvxpy code only if that is piecewise linear"
                n_rows, n_variables = n_rows + len(form.limits), n_variables + form.n_own
        if n_variables > MOST_VARIABLES or n_rows > MOST_ROWS:
            return (
                f"it takes at most {MOST_VARIABLES} coefficients, where a kink counts as another, "
                f"and {MOST_ROWS:,} linear constraints"
            )
        return None

    def run(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        path, tolerance = CentralPath(Lifted(problem)), progress.tolerance
        best, lowest, n_lost = Iterate(np.full(problem.risk.size, np.nan)), np.inf, 0
        if not path.enter():
            return best
        for stage in range(1, MOST_STAGES + 1):
            earlier, n_steps = path.params, path.n_steps
            steps_left = progress.max_iter - progress.n_iter if progress.max_iter else MOST_STEPS
            n_lost = 0 if path.centre(steps_left) else n_lost + 1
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
        is_blurred = lowest > tolerance and not progress.exhausted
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
