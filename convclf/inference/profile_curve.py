"""The profile of one coefficient: the rise in deviance as it is held and the rest are refitted.

`roots` finds where the root of that rise meets the normal quantile. That root is nearly linear, so
few refits are needed.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from .. import roots
from ..arrays import Array
from ..errors import ConvergenceError
from ..risks import FirthRisk, Point, Risk
from ..solvers.subspace import minimise_over
from .local_minima import SAME_DEVIANCE, local_minima

MOST_DOUBLINGS, MOST_BRANCHES = 40, 100


@dataclass(eq=False)
class Profile:
    """The rise in deviance as the coefficient moves by t `step`s and the rest move along `free`."""

    risk: Risk
    centre: Array
    step: Array
    free: Array
    lowest: float
    count: float
    known: dict[float, Point] = field(default_factory=dict)

    def _reach(self, params: Array) -> float:
        """How far t may move at once. Near separation one standard error can be an absurd step."""
        return (2 + np.abs(params).max() / 2) / np.abs(self.step).max()

    def point(self, t: float) -> Point:
        """Walk from the nearest refit, along the secant through the next nearest."""
        while t not in self.known:
            near, *others = sorted(self.known, key=lambda other: abs(other - t)) or [0.0]
            start, step = self.known[near].params if self.known else self.centre, self.step
            if others and abs(others[0] - near) > abs(t - near) / 4:
                step = (self.known[others[0]].params - start) / (others[0] - near)
            reach = self._reach(start)
            goal = min(max(t, near - reach), near + reach)
            # Cut-points may cross on the way; they are then put right at a point short of t.
            while not np.isfinite(self.risk.evaluate(start + (goal - near) * step).value):
                goal = (goal + near) / 2
                if abs(goal - near) < 1e-9 * abs(t - near) or len(self.known) > 500:
                    raise ConvergenceError("The likelihood is zero along this profile.")
            origin, slack = start + (goal - near) * step, 1e-8 / self.count
            self.known[goal] = minimise_over(self.risk, origin, self.free, slack=slack).point
        return self.known[t]

    def root_rise_at(self, point: Point) -> float:
        return math.sqrt(max(2 * self.count * (point.value - self.lowest), 0.0))

    def root_rise(self, t: float) -> float:
        return self.root_rise_at(self.point(t))

    def crossing(self, critical: float, sign: float) -> float:
        """The nearest t on the side `sign` of 0 at which the test's verdict changes."""
        inner, outer = 0.0, sign * min(1.1 * critical, self._reach(self.centre))
        is_rejected = self.root_rise(0.0) > critical
        for _ in range(MOST_DOUBLINGS):
            if (self.root_rise(outer) > critical) != is_rejected:
                break
            inner, outer = outer, 2 * outer
        else:
            return sign * math.inf
        start, bracket = outer / 1.1, (min(inner, outer), max(inner, outer))
        return roots.newton(
            lambda t: self.root_rise(t) - critical, start, self._slope, bracket=bracket, ftol=1e-7
        ).root

    def _slope(self, t: float) -> float:
        """The other parameters are at their best, so their own movement adds nothing."""
        return self.count * float(self.point(t).gradient @ self.step) / (self.root_rise(t) or 1.0)


@dataclass(eq=False)
class FirthProfile:
    """At each t the lowest of several smooth branches, each a `Profile` like `fitted`.

    `modes` are the objective's known local minima, lowest first. A lower one joins them if it is
    met. `gauge` measures t.
    """

    risk: FirthRisk
    fitted: Profile
    gauge: Array
    modes: list[Point]

    def _place(self, point: Point) -> float:
        return float(self.gauge @ (point.params - self.fitted.centre))

    def _branch(self, point: Point) -> Profile:
        lowest = self.modes[0].value
        return replace(self.fitted, centre=point.params, lowest=lowest, known={0.0: point})

    def _lowest_at(self, branch: Profile, t: float, others: list[Point]) -> Point:
        """The best refit that a search finds at the branch's t. It starts from `others` too."""
        risk, point = self.risk, branch.point(t)
        hints = [o.params + (self._place(point) - self._place(o)) * branch.step for o in others]
        found = local_minima(risk, point, branch.free, hints)[0]
        lowest = min(found, *branch.known.values(), key=lambda each: each.value)
        if 2 * risk.count * (self.modes[0].value - lowest.value) > SAME_DEVIANCE:
            self.modes.insert(0, minimise_over(risk, lowest.params, np.eye(risk.size)).point)
        return found

    def root_rise(self, t: float) -> float:
        best, *others = self.modes
        branch = self._branch(best)
        return branch.root_rise_at(self._lowest_at(branch, t - self._place(best), others))

    def crossing(self, critical: float, sign: float) -> float:
        """The furthest t on the side `sign` that the test keeps. One branch is followed to the
        critical value, and then any that is lower there."""

        def is_kept(point: Point) -> bool:
            return self._branch(point).root_rise_at(point) < critical * (1 - 1e-6)

        def furthest_kept(points: Iterable[Point]) -> Point:
            kept = filter(is_kept, [self.modes[0], *points])
            return max(kept, key=lambda point: sign * self._place(point))

        start = furthest_kept(self.modes)
        for _ in range(MOST_BRANCHES):
            branch = self._branch(start)
            try:
                t = branch.crossing(critical, sign)
            except ConvergenceError as error:
                if not isinstance(error.solution, roots.Root):
                    raise
                start = furthest_kept(branch.known.values())  # refits had jumped between branches
                continue
            start = self._lowest_at(branch, t, [furthest_kept(branch.known.values())])
            if not is_kept(start):
                return self._place(start)
        raise ConvergenceError("The penalised likelihood has too many local maxima to profile.")
