"""Lasso, ridge and their sums at falling lambdas: screen the columns, fit, and verify.

A window of lambdas is solved on the columns that the extrapolated gradient marks as likely. Their
certificates then take one product with all of X. A lambda that fails is solved again in the next
window: with any column that is pulled off zero, or else more precisely.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..arrays import Array, largest_above, smallest_eigenvalue
from ..certificate import Certificate, Iterate, assess, assess_candidates
from ..design import Design
from ..design.held import HeldColumns
from ..losses import Multinomial, Squared
from ..risks import Risk, ScalarRisk, VectorRisk
from ..scaled import ScaledProblem
from .base import Progress
from .prices import hessian_price
from .working_set import Solved, Stalled, Station, Thresholds, WorkingSet, extrapolate

# Lambda falls by at most the first factor between fits, and by the second within a window.
STRIDE, WINDOW, MOST_IN_WINDOW = 0.7, 0.55, 12
STEPPING_TOLERANCE = 1e-3
MOST_SLOPES = 100_000  # that wait for their certificates, unless X is far larger
# A fit that fails with no column missing is made this much more precise, so many times.
TIGHTENING, MOST_TIGHTENINGS = 1e-2, 2


class Answer(NamedTuple):
    columns: Array  # of the design
    params: Array  # of those columns
    objective: float
    certificate: Certificate
    multipliers: Array | None  # of the rows, as `Iterate.slopes`

    def on_all_columns(self, risk: Risk) -> Array:
        params = np.zeros(risk.size)
        params[risk.positions(self.columns)] = self.params
        return params


def can_follow(problem: ScaledProblem) -> bool:
    risk, terms = problem.risk, problem.terms
    is_symmetric = type(risk) is VectorRisk and risk.centred is not None
    if not (type(risk) is ScalarRisk or (is_symmetric and isinstance(risk.loss, Multinomial))):
        return False
    is_plain = terms.group is None and not terms.other_powers and not problem.conditions
    return is_plain and risk.loss.smooth and risk.design.is_local and bool(terms.penalised.any())


def follow(
    problem: ScaledProblem, lams: Array, start: Array, precision: float, progress: Progress
) -> Iterator[Answer]:
    """Certified answers for `lams` times the problem's terms, in order, until a step stalls.

    `lams` are positive and falling. `start` is a guess at the answer for a large lambda. Each
    answer is one Newton step on from a point that is within `precision` of the optimum.
    """
    compressed = _compressed(problem, len(lams))
    try:
        for answer in Continuation(compressed, lams, start, precision, progress).answers():
            yield answer if compressed is problem else answer._replace(multipliers=None)
    except Stalled:
        return


def _compressed(problem: ScaledProblem, n_lams: int) -> ScaledProblem:
    """Tall least squares on p + 1 rows with the same sums of squares and products.

    Collinear columns or a nearly perfect fit would lose digits that way, so they keep their rows.
    """
    risk, start, side = problem.risk, problem.start, problem.risk.size + 1
    is_tall = risk.loss.is_plain(Squared) and risk.design.entries > 4 * side**2
    if not (is_tall and hessian_price(risk) < 15 + n_lams):
        return problem
    _, value, gradient, gram = risk.evaluate(start, hessian=True)
    products = np.block([[gram, -gradient[:, None]], [-gradient, 2 * value]])
    if smallest_eigenvalue(products) < 1e-6:
        return problem
    rows = np.linalg.cholesky(side * products).T
    columns, residuals = np.asfortranarray(rows[:, :-1]), rows[:, -1]
    data = residuals + columns @ start, np.full(side, 1 / side)
    return replace(problem, risk=ScalarRisk(Design(columns), risk.loss, *data))


def _with_stepping_stones(top: float, lams: Array) -> list[tuple[float, bool]]:
    """Each lambda and whether it was asked for. Short strides keep working sets small."""
    stops = []
    for lam in lams.tolist():
        if lam < STRIDE * top:
            count = int(np.log(lam / top) / np.log(STRIDE)) + 1
            stops += [(stone, False) for stone in np.geomspace(top, lam, count + 1)[1:-1].tolist()]
        stops.append((lam, True))
        top = min(top, lam)
    return stops


class Continuation:
    def __init__(
        self,
        problem: ScaledProblem,
        lams: Array,
        start: Array,
        precision: float,
        progress: Progress,
    ) -> None:
        self.problem, self.precision, self.progress = problem, precision, progress
        self.thresholds = Thresholds(problem.terms)
        gradient = problem.risk.evaluate(start).gradient
        top = float(self.thresholds(gradient).max())
        self.stops = _with_stepping_stones(top, lams)
        self.recent = [Station(top, start, gradient)]  # on all columns
        self.held: HeldColumns | None = None
        # Fits that failed their check, by stop: the parameters' positions and their values.
        self.again: dict[int, tuple[Array, Array]] = {}
        self.n_tightenings: Counter[int] = Counter()
        self.missed = np.zeros(problem.risk.size, dtype=bool)

    def answers(self) -> Iterator[Answer]:
        wanted = [k for k, (_, is_wanted) in enumerate(self.stops) if is_wanted][::-1]
        ready: dict[int, Answer] = {}
        position, working = 0, None
        while wanted:
            if working is None or not working.is_whole:
                window = self._window(position)
                working = self._screen(self.stops[window[-1] if window else -1][0])
            if working.is_whole:
                risk = self.problem.risk
                n_slopes = max(MOST_SLOPES, risk.design.entries // 8)
                count = max(MOST_IN_WINDOW, n_slopes // (risk.design.shape[0] * risk.n_scores))
                window = range(position, min(position + count, len(self.stops)))
            position = window.stop
            ready |= self._verify(working, self._fit(working, window), window)
            while wanted and wanted[-1] in ready:
                yield ready.pop(wanted.pop())

    def _window(self, first: int) -> range:
        last, lowest = min(first + MOST_IN_WINDOW, len(self.stops)), WINDOW * self.recent[-1].lam
        far = (k for k in range(first + 1, last) if self.stops[k][0] < lowest)
        return range(first, next(far, last))

    def _screen(self, lam: float) -> WorkingSet:
        risk, last = self.problem.risk, self.recent[-1]
        chosen = self.thresholds.always | self.missed
        for station in self.recent:
            chosen |= station.params != 0
        for positions, params in self.again.values():
            chosen[positions[params != 0]] = True
        urgency = self.thresholds(extrapolate(self.recent, lam).gradient)
        urgency = np.maximum(urgency / 0.85, self.thresholds(last.gradient)) * ~chosen
        chosen[largest_above(urgency, lam, 2 * int(chosen.sum()) + 200)] = True
        chosen[0] = True  # so that a model with no intercept never has no columns
        self.held = HeldColumns(risk.design, risk.columns_of(chosen), self.held)
        return WorkingSet(self.problem, self.held, self.progress)

    def _fit(self, working: WorkingSet, window: range) -> dict[int, Solved]:
        fits, positions, goals = {}, working.positions, (self.precision, self.progress.tolerance)
        for k, (used, values) in sorted(self.again.items()):
            params, share = np.zeros(self.problem.risk.size), TIGHTENING ** self.n_tightenings[k]
            params[used] = values
            point = working.evaluate(params[positions])
            fits[k] = working.solve(self.stops[k][0], point, share * goals[0], share * goals[1])
        recent = self.recent
        if not working.is_whole:
            recent = [Station(s.lam, s.params[positions], s.gradient[positions]) for s in recent]
        waiting = None
        for k in window:
            lam, is_wanted = self.stops[k]
            if waiting is None and self._can_wait(working, recent, k, window):
                waiting = k
                continue
            point = working.evaluate(working.predict(recent, lam))
            fits[k] = working.solve(
                lam, point, *(goals if is_wanted else (STEPPING_TOLERANCE, None))
            )
            recent = [*recent[-2:], fits[k].point]
            if waiting is not None:
                fits[waiting] = working.between(recent, self.stops[waiting][0], *goals)
                waiting = None
        if working.is_whole:
            self.recent = recent
        return fits

    def _can_wait(self, working: WorkingSet, recent: list[Station], k: int, window: range) -> bool:
        """Where the path is easily foreseen, a lambda is skipped and then interpolated."""
        if not (working.is_whole and self.problem.risk.n_scores == 1 and k + 1 in window):
            return False
        if not (len(recent) > 1 and recent[-2].slopes is not None and working.surprise <= 1):
            return False
        (lam, is_wanted), (later, is_also_wanted) = self.stops[k : k + 2]
        lams = recent[-2].lam, recent[-1].lam, lam, later
        are_apart = all(lower < 0.999 * higher for higher, lower in pairwise(lams))
        return is_wanted and is_also_wanted and are_apart and later > STRIDE * recent[-1].lam

    def _verify(
        self, working: WorkingSet, fits: dict[int, Solved], window: range
    ) -> dict[int, Answer]:
        problem, positions, tolerance = self.problem, working.positions, self.progress.tolerance
        self.again, self.missed[:] = {}, False
        stops = [k for k in fits if self.stops[k][1] or not working.is_whole]
        if not stops:
            return {}
        lams = np.array([self.stops[k][0] for k in stops])
        candidates = working.candidates(lams, [fits.pop(k) for k in stops])
        verdicts = assess_candidates(problem, candidates, tolerance)
        answers: dict[int, Answer] = {}
        for row, (objective, certificate, gradient) in enumerate(verdicts):
            k, params = stops[row], candidates.params[row]
            lam, is_wanted = self.stops[k]
            answer = Answer(working.held.index, params, objective, certificate, None)
            if k in window[-3:] and not working.is_whole:
                station = Station(lam, answer.on_all_columns(problem.risk), gradient.copy())
                self.recent = [*self.recent[-2:], station]
            if certificate.holds:
                is_last = k == len(self.stops) - 1
                slopes = candidates.multipliers[:, row].copy() if is_last else None
                answers |= {k: answer._replace(multipliers=slopes)} if is_wanted else {}
                continue
            urgency = self.thresholds(gradient)
            urgency[positions] = 0.0
            self.missed[largest_above(urgency, lam, len(positions) + 200)] = True
            self.n_tightenings[k] += not urgency.max() > lam
            if is_wanted and self.n_tightenings[k] > MOST_TIGHTENINGS:
                answers[k] = self._certified_alone(answer, lam)
            elif is_wanted:
                self.again[k] = positions, params
        if self.again and not window:  # nothing leaves the set, so the repairs must end
            self.missed[positions] = True
        return answers

    def _certified_alone(self, answer: Answer, lam: float) -> Answer:
        """The fault may be the dual point's, so the certificate gets to look for its own."""
        problem = replace(self.problem, terms=self.problem.terms * lam)
        iterate = Iterate(answer.on_all_columns(problem.risk))
        if not (certificate := assess(problem, iterate, self.progress.tolerance).certificate).holds:
            raise Stalled
        return answer._replace(certificate=certificate)
