"""The margins under any built-in penalty, by the method of multipliers.

Each round minimises a hinge that is rounded off around the last duals. The duals that result start
the next round, whose bend is sharper. Rows far from the bend keep their duals for the round, and
are read again only to check that they may.
"""

import numpy as np

from ..arrays import Array
from ..certificate import Iterate, assess
from ..duality.multipliers import margin_gap
from ..risks import ScalarRisk
from ..scaled import ScaledProblem
from .base import Progress, Solver, needs_no_conditions
from .rounded_groups import RoundedGroups
from .rounded_hinge import RoundedHinge, clipped
from .sharpen import sharpen

MOST_ROUNDS = 80
GROWTH = 3


class Multipliers(Solver):
    name = "multipliers"

    def refusal(self, problem: ScaledProblem) -> str | None:
        if problem.loss.smooth:
            return "it takes only the Hinge and HardMargin losses"
        return needs_no_conditions(problem)

    def run(self, problem: ScaledProblem, start: Array | None, progress: Progress) -> Iterate:
        found = _run_rounds(problem, problem.start if start is None else start, progress)
        return found if problem.terms.is_smooth else sharpen(problem, found, progress.tolerance)


def _run_rounds(problem: ScaledProblem, params: Array, progress: Progress) -> Iterate:
    risk, terms, tolerance = problem.risk, problem.terms, progress.tolerance
    assert isinstance(risk, ScalarRisk)
    caps = weights = risk.loss.dual_caps(risk.shares)
    typical = terms.value(np.ones(risk.size)) / risk.size or 1.0
    if np.isinf(
        caps[0]
    ):  # a hard margin's duals grow with the penalty, which alone sets their scale
        weights = np.full(len(caps), 100 * typical / len(caps))
    shortfall, duals = 1 - risk.target * risk.scores(params), np.zeros(len(caps))
    everyone, no_pull, group_duals = np.arange(len(caps)), np.zeros(risk.size), np.zeros(risk.size)
    sharpness, magnitude, error, reach = 0.5, weights.sum(), 1.0, np.inf
    best, lowest, n_unsettled = None, np.inf, 0
    for _ in range(MOST_ROUNDS):
        groups, hidden, before = None, 0.0, shortfall
        if terms.group is not None:
            # The penalty is shared among the groups in use, which are no more than the rows.
            n_groups = min(int(terms.group.max()), len(caps))
            groups = RoundedGroups(terms, group_duals, 10 * sharpness * n_groups / typical)
        drag = 1e-4 * min(error, 1.0) * magnitude / (1 + params @ params)
        whole = RoundedHinge(
            problem, everyone, duals, sharpness * weights, caps, no_pull, drag, magnitude, groups
        )
        params, duals, shortfall, settled = _run_round(whole, params, shortfall, reach, progress)
        if groups is not None:
            typical = terms.value(params) or typical
            params, group_duals, hidden = groups.conclude(params)
            shortfall = 1 - risk.target * risk.scores(params)
        reach = float(np.linalg.norm(shortfall - before)) / len(caps) ** 0.5
        loss, gap, violation = margin_gap(shortfall, duals, caps, 1 + np.abs(params).max())
        progress.record(objective := loss + terms.value(params), 0)
        magnitude = problem.magnitude(objective or 1e-6 * weights.sum())
        error, n_unsettled = max((gap + hidden) / magnitude, violation), n_unsettled + (not settled)
        if error <= 10 * tolerance:
            certificate = assess(problem, Iterate(params, duals), tolerance / 2).certificate
            if certificate < lowest:
                best, lowest = Iterate(params, duals), certificate
        is_hopeless = n_unsettled > 10 or (violation > 0.5 and error > 1e9 and objective > 0)
        if lowest <= tolerance / 2 or progress.exhausted or is_hopeless:
            break
        # Once the rows are content, what is left is Newton's error, and sharpness magnifies that.
        sharpness *= GROWTH if settled and error > tolerance / 10 else 1 / GROWTH
    return best or Iterate(params, duals)


def _run_round(
    whole: RoundedHinge, params: Array, shortfall: Array, reach: float, progress: Progress
) -> tuple[Array, Array, Array, bool]:
    """Work on the rows within `reach` of the bend, and then on any others that have entered it."""
    risk, stiffness, caps = whole.problem.risk, whole.stiffness, whole.caps
    assert isinstance(risk, ScalarRisk)
    force = whole.last_duals + stiffness * shortfall
    duals = clipped(force, caps)
    distance = np.abs(force - duals) / stiffness
    working = distance <= max(reach, distance.min())
    while True:
        part = whole.on_rows(working, duals) if working.mean() < 0.5 else whole
        trial, inner, settled = part.minimise(params, force[part.index], progress)
        shortfall = 1 - risk.target * risk.scores(trial)
        after = whole.last_duals + stiffness * shortfall
        entered = clipped(after, caps) != duals
        after[part.index], entered[part.index] = inner, False
        if not entered.any() or progress.exhausted:
            return trial, clipped(after, caps), shortfall, settled
        if entered.sum() > len(inner) // 4:  # too few rows for the answer to mean much
            working |= distance <= np.partition(distance, 2 * len(inner))[2 * len(inner)]
        else:
            params, force, working = trial, after, working | entered
