"""Lasso, ridge and their sums at falling lambdas: screen the columns, fit, and verify.

A window of lambdas is solved on the columns that the extrapolated gradient marks as likely. One
product with all of X then checks every other column at all of those lambdas. A lambda at which any
is pulled off zero is solved again in the next window, with that column in it.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..arrays import Array, largest_above, smallest_eigenvalue
from ..design import Design
from ..design.chosen_rows import FEW_ENTRIES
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


class Answer(NamedTuple):
    columns: Array  # of the design
    params: Array  # of those columns
    objective: float
    certificate: float
    is_blurred: bool  # by collinearity, so that the certificate may be too low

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
    problem: ScaledProblem, lams: Array, start: Array, tolerance: float, progress: Progress
) -> Iterator[Answer]:
    """Certified answers for `lams` times the problem's terms, in order, until a step stalls.

    `lams` are positive and falling. `start` is a guess at the answer for a large lambda.
    """
    try:
        yield from Continuation(
            _compressed(problem, len(lams)), lams, start, tolerance, progress
        ).answers()
    except Stalled:
        return


def _compressed(problem: ScaledProblem, n_lams: int) -> ScaledProblem:
    """Tall least squares on p + 1 rows with the same sums of squares and products.

    Collinear columns or a nearly perfect fit would lose digits that way, so they keep their rows.
    """
    risk, start, side = problem.risk, problem.start, problem.risk.size + 1
    is_tall = isinstance(risk.loss, Squared) and risk.design.entries > 4 * side**2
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
        tolerance: float,
        progress: Progress,
    ) -> None:
        self.problem, self.tolerance, self.progress = problem, tolerance, progress
        self.thresholds = Thresholds(problem.terms)
        gradient = problem.risk.evaluate(start).gradient
        top = float(self.thresholds(gradient).max())
        self.stops = _with_stepping_stones(top, lams)
        self.recent = [Station(top, start, gradient)]  # on all columns
        self.held: HeldColumns | None = None
        # Fits that failed their check, by stop: the parameters' positions and their values.
        self.again: dict[int, tuple[Array, Array]] = {}
        self.missed = np.zeros(problem.risk.size, dtype=bool)

    def answers(self) -> Iterator[Answer]:
        wanted = [k for k, (_, is_wanted) in enumerate(self.stops) if is_wanted][::-1]
        ready: dict[int, Answer] = {}
        position = 0
        while wanted:
            window = self._window(position)
            working = self._screen(self.stops[window[-1] if window else -1][0])
            window = range(position, len(self.stops)) if working.is_whole else window
            position, fits = window.stop, self._fit(working, window)
            for k, fit in fits if working.is_whole else self._verify(working, dict(fits), window):
                ready[k] = Answer(working.held.index, fit.point.params, *fit[1:])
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

    def _fit(self, working: WorkingSet, window: range) -> Iterator[tuple[int, Solved]]:
        tolerance, positions = self.tolerance, working.positions
        for k, (used, values) in sorted(self.again.items()):
            params = np.zeros(self.problem.risk.size)
            params[used] = values
            yield k, working.solve(self.stops[k][0], working.evaluate(params[positions]), tolerance)
        recent = self.recent
        if not working.is_whole:
            recent = [Station(s.lam, s.params[positions], s.gradient[positions]) for s in recent]
        for k in window:
            lam, is_wanted = self.stops[k]
            point = working.evaluate(working.predict(recent, lam))
            fit = working.solve(lam, point, tolerance if is_wanted else STEPPING_TOLERANCE)
            recent = [*recent[-2:], Station(lam, fit.point.params, fit.point.gradient)]
            yield k, fit

    def _verify(
        self, working: WorkingSet, fits: dict[int, Solved], window: range
    ) -> Iterator[tuple[int, Solved]]:
        risk, positions = self.problem.risk, working.positions
        self.again, self.missed[:] = {}, False
        gradients = _gradients(risk, [fit.point.slopes for fit in fits.values()])
        for (k, fit), gradient in zip(fits.items(), gradients, strict=True):
            (lam, is_wanted), urgency = self.stops[k], self.thresholds(gradient)
            urgency[positions] = 0.0
            if urgency.max() > lam:
                self.missed[largest_above(urgency, lam, len(positions) + 200)] = True
                if is_wanted:
                    self.again[k] = positions, fit.point.params
            if k in window[-3:]:
                params = np.zeros(risk.size)
                params[positions] = fit.point.params
                self.recent = [*self.recent[-2:], Station(lam, params, gradient.copy())]
            if k not in self.again:
                yield k, fit
        if self.again and not window:  # nothing leaves the set, so the repairs must end
            self.missed[positions] = True


def _gradients(risk: Risk, slopes: list[Array]) -> Iterator[Array]:
    """As many to a product as leaves the result small, in itself or beside X."""
    count = max(max(risk.design.entries // 25, FEW_ENTRIES) // risk.size, 1)
    for first in range(0, len(slopes), count):
        products = risk.design.transpose_dot(np.vstack(slopes[first : first + count]).T)
        by_fit = products.reshape(len(products), -1, risk.n_scores).transpose(1, 0, 2)
        yield from (gradient.ravel() for gradient in by_fit)
