"""Proximal Newton for one lambda after another on a fixed set of columns.

Each lambda starts from an extrapolation, and keeps the last one's model for as long as the
extra steps cost less than a new model would. Only parameters that are non-zero, or nearly pulled
off zero, enter a model. The loop ends with the model's minimiser, and the rows' slopes in the model
there. Those balance the penalty, so they are the dual point that the certificate is asked to check.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, cholesky, positions_of, reciprocal_or_zero, solve_factored
from ..design import Block, Design
from ..design.held import HeldColumns
from ..duality.proposed import Candidates
from ..scaled import ScaledProblem
from ..terms import Terms
from .base import Progress
from .frozen_weights import PairWeights, RowWeights
from .kept_models import Goals, GramModel, SparseModel
from .line_search import backtrack

MOST_STEPS = 100
CHEAP_HESSIAN, LARGEST_GRAM = 500, 3000
MOST_NEGLECT = 0.01
RELATIVE_MISS, ABSOLUTE_MISS = 0.005, 3e-5  # of a scaled coefficient
# In the multiplications of a Gram matrix: what a step costs for each entry of X, and at the least.
ENTRY_COST, STEP_COST = 12, 4e6


class Stalled(Exception):
    """The working set has grown too large for a kept model, or the steps make no progress."""


class Station(NamedTuple):
    """A point of the path, and the gradient of the loss there, which is Z' `slopes`."""

    lam: float
    params: Array
    gradient: Array
    slopes: Any = None  # by row, times the row's share


class Evaluation(NamedTuple):
    params: Array
    value: float
    gradient: Array
    slopes: Array  # by row, times the row's share
    curvature: Array


class Solved(NamedTuple):
    """The minimiser `goal` of the model at `point`, whose curvature is `stretch` * `weights`."""

    point: Station
    goal: Array
    weights: RowWeights | PairWeights
    stretch: float
    is_swept: bool  # so that it is not exact


class Thresholds:
    """The lambda below which a gradient pulls each parameter off zero."""

    def __init__(self, terms: Terms) -> None:
        self.always = terms.l1 == 0
        self.inverse = reciprocal_or_zero(terms.l1)
        self.open = None if terms.bounds is None else (terms.bounds[0] < 0, terms.bounds[1] > 0)

    def __call__(self, gradient: Array) -> Array:
        pull = np.abs(gradient)
        if self.open is not None:
            pull *= np.where(gradient > 0, *self.open)
        pull *= self.inverse
        return pull


def extrapolate(recent: Sequence[Station], lam: float) -> Station:
    """Along the line through the last two stations, but not absurdly far."""
    early, late = recent[-2:][0], recent[-1]
    length = min((late.lam - lam) / (early.lam - late.lam), 3.0) if early.lam > late.lam else 0.0
    params = late.params + length * (late.params - early.params)
    return Station(lam, params, late.gradient + length * (late.gradient - early.gradient))


def _on_parabola(stations: Sequence[Station], lam: float, n_fields: int = 2) -> Station:
    a, b, c = (math.log(station.lam / lam + 1e-300) for station in stations)
    first, second = b * c / ((a - b) * (a - c)), a * c / ((b - a) * (b - c))
    weights, (_, *fields) = (first, second, 1 - first - second), zip(*stations, strict=True)
    return Station(lam, *(np.dot(weights, each) for each in fields[:n_fields]))


def _guesses(recent: Sequence[Station], lam: float) -> Iterator[Station]:
    """The parabola in log lambda through three stations, if it need not reach far; then the line.

    Along the parabola the gradient matches the parameters to second order, even across kinks.
    """
    if len(recent) == 3:
        a, b, c = (math.log(station.lam / lam + 1e-300) for station in recent)
        if a > b > c > 0 and b * c < 2 * (a - b) * (a - c):
            yield _on_parabola(recent, lam)
    yield extrapolate(recent, lam)


class WorkingSet:
    """`problem` is at lambda = 1, and its parameters outside `held` stay at zero."""

    def __init__(self, problem: ScaledProblem, held: HeldColumns, progress: Progress) -> None:
        self.problem, self.held, self.progress = problem, held, progress
        self.positions = problem.risk.positions(held.index)
        self.is_whole = len(self.positions) == problem.risk.size
        self.terms = problem.terms if self.is_whole else problem.terms.take(self.positions)
        self.thresholds = Thresholds(self.terms)
        self.has_ridge = bool(self.terms.l2.any())
        self.model: GramModel | SparseModel | None = None
        entry_cost = (
            ENTRY_COST * (4 if held.design.is_sparse else 1) * (1 + problem.risk.n_scores / 2)
        )
        self.step_cost = STEP_COST + entry_cost * held.design.entries
        self.neglect = MOST_NEGLECT
        self.surprise = np.inf  # what the last start left to gain, over what is allowed
        self.goals = Goals()
        self.spent = 0.0  # on steps that a new model might have saved

    def evaluate(self, params: Array) -> Evaluation:
        risk = self.problem.risk
        coef = params if risk.n_scores == 1 else params.reshape(-1, risk.n_scores)

        def work(block: Block, target: Array, shares: Array, offset: Any) -> tuple[Any, ...]:
            scores = block.dot(coef)
            local = risk.loss.derivatives(target, scores if offset is None else scores + offset)
            slopes, curvature = shares * local.slope.T, np.asarray(local.curvature)
            curvature = curvature if curvature.ndim else np.full(len(shares), curvature)
            gradient = block.transpose_dot(slopes.T)
            return shares @ local.value, gradient, [slopes], [curvature.T]

        value, gradient, *by_row = self.held.reduce(work, risk.target, risk.shares, risk.offset)
        slopes, curvature = (p[0] if len(p) == 1 else np.concatenate(p, axis=-1) for p in by_row)
        return Evaluation(params, value, gradient.ravel(), slopes, curvature.T)

    def _penalty(self, params: Array, lam: float) -> float:
        ridge = self.terms.l2 @ (params * params) / 2 if self.has_ridge else 0.0
        return lam * (self.terms.l1 @ np.abs(params) + ridge)

    def _choose_entries(self, point: Evaluation, lam: float) -> tuple[Array, int]:
        """The parameters that move and some that soon may, and the number of the former."""
        urgency = self.thresholds(point.gradient)
        chosen = self.thresholds.always | (point.params != 0) | (urgency > lam)
        n_moving = int(np.count_nonzero(chosen))
        n_spare = n_moving // 6 + 16
        if n_moving + n_spare > 0.7 * len(chosen):
            return np.arange(len(chosen)), n_moving
        idle = np.flatnonzero(~chosen)
        chosen[idle[np.argpartition(-urgency[idle], n_spare)[:n_spare]]] = True
        return np.flatnonzero(chosen), n_moving

    def _rebuild(self, point: Evaluation, lam: float) -> None:
        risk: Any = self.problem.risk
        entries, n_moving = self._choose_entries(point, lam)
        design, size, count = self.held.design, len(point.params), len(entries)
        scaling, frozen = design.scaling, (risk.shares, point.curvature, self.neglect)
        may_sweep = design.is_sparse and scaling and scaling.mixed is None and risk.n_scores == 1
        # Past this point one factorisation costs more than a hundred sweeps.
        is_large = count > LARGEST_GRAM or count**2 > 4000 * design.entries / size
        self.model = None  # so that two are never in memory at once
        if may_sweep and n_moving > CHEAP_HESSIAN and is_large:
            self.model = SparseModel(self.held, RowWeights(*frozen), entries, self.terms, lam)
        elif count <= min(LARGEST_GRAM, max(2 * point.slopes.size, CHEAP_HESSIAN)):
            weights = (
                RowWeights(*frozen)
                if risk.n_scores == 1
                else PairWeights(*frozen, risk.centred[self.held.index], count)
            )
            self.model = GramModel(self.held, weights, entries, self.terms, lam, point.params)
        else:
            raise Stalled
        self.outside = np.ones(size)
        self.outside[entries] = 0.0
        self.model_lam, self.spent, self.stretch = lam, 0.0, 1.0

    def _step(self, at: Station | Evaluation, lam: float, goals: Goals) -> tuple[float, Array]:
        """The model's curvature is stretched to match the loss's on average."""
        assert self.model is not None
        gradient, stretch = at.gradient, self.stretch
        if self.has_ridge:
            gradient = gradient + lam * self.terms.l2 * at.params
        l1 = lam / stretch * self.terms.l1
        goals = goals._replace(gain=goals.gain / stretch**2)
        promised, goal = self.model.minimise(at.params, gradient / stretch, l1, goals)
        return promised * stretch**2, goal

    def predict(self, recent: Sequence[Station], lam: float) -> Array:
        """A guess misses the parameters that join or leave, which the model then finds."""
        # A multinomial's coefficients come and go too often for a parabola.
        for guess in _guesses(recent if self.problem.risk.n_scores == 1 else recent[-2:], lam):
            if self.model is not None and not self.outside @ np.abs(guess.params):
                clipped = Station(lam, self.terms.clip(guess.params), guess.gradient)
                return self._step(clipped, lam, Goals())[1]
        crossed = (guess.params * recent[-1].params <= 0) & ~self.thresholds.always
        return self.terms.clip(np.where(crossed, 0.0, guess.params))

    def solve(
        self, lam: float, point: Evaluation, precision: float, tolerance: float | None
    ) -> Solved:
        """Stop once the model promises the share `precision`. `tolerance` is the certificate's, or
        None for a fit that is only a start for the next."""
        penalty = partial(self._penalty, lam=lam)
        objective, previous, is_fresh = point.value + penalty(point.params), np.inf, False
        self.neglect = min(3 * self.neglect + 1e-18, MOST_NEGLECT)
        for number in range(MOST_STEPS):
            if not (is_fresh or self._can_keep(point, lam)):
                self._rebuild(point, lam)
                is_fresh, previous = True, np.inf
            assert self.model is not None
            floor, self.stretch = (
                (1.0, 1.0) if is_fresh else self.model.weights.drift(point.curvature)
            )
            if self.has_ridge:
                floor = min(floor, lam / self.model_lam)
            magnitude = self.problem.magnitude(objective)
            enough = floor * precision * magnitude
            allowed = 1.0 if tolerance is None else tolerance
            self.goals = Goals(enough, allowed, allowed * magnitude / 4)
            promised, goal = self._step(point, lam, self.goals)
            is_settled = tolerance is None or self._is_settled(point.params, goal, floor)
            if number == 0:
                self.surprise = promised / (enough + 1e-300) if is_settled else np.inf
            if promised <= enough and floor > 0 and is_settled:
                station = Station(lam, point.params, point.gradient, point.slopes)
                return self._solved(station, goal)
            if not is_fresh:
                rate = promised / previous
                remaining = np.log(enough / promised) / np.log(rate) if rate < 0.7 else np.inf
                is_slow = floor == 0 or (remaining - 2) * self.step_cost > self.model.cost
                self.spent += np.inf if is_slow else self.step_cost
            found = backtrack(self.evaluate, penalty, point, objective, goal, tries=20)
            if found is None and is_fresh and self.neglect < 1e-15:
                break
            if found is None or found[0].params is not goal:
                self.spent = np.inf
                # A new model that overshoots may have left out all that holds a rare column.
                self.neglect *= 1e-3 if is_fresh else 1.0
            point, objective = found or (point, objective)
            previous, is_fresh = promised, False
            self.progress.record(point.value + (objective - point.value) / lam)
        raise Stalled

    def between(self, around: Sequence[Station], lam: float, *goals: float) -> Solved:
        """The fit at a lambda among three solved ones. Slopes interpolate as the gradient does, so
        where the path is smooth the model's step from there needs no pass over the rows."""
        assert self.model is not None
        # Interpolating errs about a sixteenth as far as the last extrapolation did.
        is_smooth = self.surprise <= 30
        guess = _on_parabola(around, lam, 3 if is_smooth else 2)
        if self.outside @ np.abs(guess.params):
            return self.solve(lam, self.evaluate(around[-1].params), *goals)
        is_inside = (
            self.terms.bounds is None or (self.terms.clip(guess.params) == guess.params).all()
        )
        if is_smooth and is_inside:
            return self._solved(guess, self._step(guess, lam, self.goals._replace(gain=np.inf))[1])
        goal = self._step(guess._replace(params=self.terms.clip(guess.params)), lam, Goals())[1]
        return self.solve(lam, self.evaluate(goal), *goals)

    def _solved(self, point: Station, goal: Array) -> Solved:
        assert self.model is not None
        return Solved(point, goal, self.model.weights, self.stretch, not self.model.is_exact)

    def _is_settled(self, params: Array, goal: Array, floor: float) -> bool:
        """A rare column's coefficient hardly shows in the objective. The step misses its own end
        by about as much as the curvature has drifted."""
        assert self.model is not None
        misses = abs(goal - params) * (1.05 - floor) - RELATIVE_MISS * abs(goal)
        is_cheap = self.model.is_exact and self.problem.risk.n_scores == 1
        return bool(misses.max() <= ABSOLUTE_MISS * (1 if is_cheap else 30))

    def candidates(self, lams: Array, fits: Sequence[Solved]) -> Candidates:
        design, width, count = self.held.design, self.problem.risk.n_scores, len(fits)
        goals = np.array([fit.goal for fit in fits])
        steps = goals - [fit.point.params for fit in fits]
        steps *= np.array([[fit.stretch] for fit in fits])
        by_column = steps.reshape(count, -1, width).transpose(1, 2, 0).reshape(-1, width * count)
        multipliers = np.ascontiguousarray(design.dot(by_column).T).reshape(width, count, -1)
        for k, fit in enumerate(fits):
            multipliers[:, k] = fit.point.slopes + fit.weights.change(multipliers[:, k])
            if fit.is_swept and self._free is not None:
                # Sweeps leave a little gradient on free columns, which a dual point may not have.
                weights = fit.weights.change(np.ones(design.shape[0]))
                rest = self._free.transpose_dot(multipliers[0, k])
                step = solve_factored(cholesky(self._free.gram(weights)), rest)
                multipliers[0, k] -= weights * self._free.dot(step)
        return Candidates(lams, design, self.positions, goals, multipliers)

    @cached_property
    def _free(self) -> Design | None:
        free = positions_of(~self.terms.penalised & np.isinf(self.terms.limits).all(axis=0))
        return self.held.design.columns(free) if len(free) else None

    def _can_keep(self, point: Evaluation, lam: float) -> bool:
        if self.model is None:
            return False
        is_exact = self.problem.loss.quadratic and not (self.has_ridge and lam != self.model_lam)
        if self.spent > (np.finfo(float).max if is_exact else self.model.cost):
            return False
        if len(self.model.entries) == len(point.params):
            return True
        pulled = (self.thresholds(point.gradient) > lam) | (point.params != 0)
        return not self.outside @ pulled
