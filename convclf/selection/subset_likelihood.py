"""Scores of subsets under a likelihood.

A separated subset scores the limit of its deviance, which is finite although its coefficients are
not. So it competes, and bounds its own subsets, like any other.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import Array, solve_semidefinite
from ..design import Design
from ..errors import ConvergenceError
from ..losses import Logistic
from ..problem import Problem
from ..risks import ScalarRisk, VectorRisk
from ..scaled import ScaledProblem
from ..solvers.base import Progress
from ..solvers.newton import Newton
from ..terms import Terms
from .subset_scores import Score, Scorer, Subset, toggled

MOST_REMEMBERED = 300  # parameters in all, past which fits are not kept as starting points


class LikelihoodScorer(Scorer):
    """Each subset is a Newton fit that starts from a neighbour's."""

    floor = 0.0

    def __init__(self, problem: Problem, term_of: Array, margins: Array, criterion: str) -> None:
        super().__init__(problem, term_of, margins, criterion)
        self.risk, self._start = self.scaled.risk, self.scaled.start
        if isinstance(self.risk, VectorRisk) and self.risk.reference is None:
            self.risk = replace(self.risk, n_scores=self.risk.n_scores - 1, centred=None)
            self.risk.reference, self._start = 0, np.zeros(self.risk.size)
        self.n_scores = self.risk.n_scores
        self._scores: dict[Subset, Score] = {}
        self._fits: dict[Subset, Array] = {}

    def score(self, subset: Subset, near: Subset | None = None) -> Score:
        if subset not in self._scores:
            self._scores[subset] = self._fit(
                subset, self._start if near is None else self._fits.get(near, self._start)
            )
        return self._scores[subset]

    def steps(self, subset: Subset, terms: Array) -> tuple[Array, Array]:
        """One Hessian starts every neighbour. One that is proved not the best has deviance inf."""
        if subset not in self._fits or not self.is_well_conditioned:
            return super().steps(subset, terms)
        point = self.risk.evaluate(self._fits[subset], hessian=True)
        hessian, ones = self.risk.hessian(point.params), int(self.coordinates.scaling.ones)
        pull, bound = hessian @ point.params - point.gradient, self._bound_near(point.params)
        neighbours = [toggled(subset, term) for term in terms.tolist()]
        ranks = np.array([self.rank(neighbour) for neighbour in neighbours])
        starts = np.zeros((len(terms), self.risk.size))
        for start, neighbour in zip(starts, neighbours, strict=True):
            own = self.risk.positions(np.append(np.arange(ones), ones + self.columns(neighbour)))
            start[own] = solve_semidefinite(hessian[own][:, own], pull[own])
        deviances, lowest = np.full(len(terms), np.inf), np.inf
        for i in np.argsort(self.cost * ranks - self.n_rows * starts @ pull):
            if bound(starts[i]) + self.cost * ranks[i] > lowest + 1e-3:
                continue
            if neighbours[i] not in self._scores:
                # A long step can put cut-points out of order, or land where nothing is learnt.
                is_short = np.abs(starts[i] - point.params).max() < 1 and self.risk.n_cuts < 2
                start = starts[i] if is_short else point.params
                self._scores[neighbours[i]] = self._fit(neighbours[i], start)
            deviances[i] = self._scores[neighbours[i]].deviance
            lowest = min(lowest, deviances[i] + self.cost * ranks[i])
        return deviances, ranks

    def _bound_near(self, params: Array) -> Callable[[Array], float]:
        """A floor under a subset's deviance, from its minimiser of the quadratic model at `params`.

        The model's residuals there are orthogonal to the subset's columns. For a logit that makes
        them a dual point, if they are probabilities, and its value is their entropy.
        """
        risk = self.risk
        if not (isinstance(risk, ScalarRisk) and isinstance(risk.loss, Logistic)):
            return lambda _: self.floor
        local = risk.loss.derivatives(risk.target, risk.scores(params))

        def bound(minimiser: Array) -> float:
            residuals = local.slope + local.curvature * risk.design.dot(minimiser - params)
            wrong = -risk.target * residuals
            if wrong.min() <= 0 or wrong.max() >= 1:
                return self.floor
            dual = -wrong * np.log(wrong) - (1 - wrong) * np.log1p(-wrong)
            dual += 0.0 if risk.offset is None else residuals * risk.offset
            return 2 * self.n_rows * float(risk.shares @ dual)

        return bound

    def _fit(self, subset: Subset, start: Array) -> Score:
        independent, mixing = self.basis(subset)
        scaling = self.coordinates.scaling
        own = self.columns(subset)[independent]
        columns = np.concatenate([np.arange(int(scaling.ones)), scaling.ones + own])
        positions = self.risk.positions(columns)
        if mixing is None:
            risk = self.risk.on_columns(columns)
        else:
            start = self._start
            mixed = np.arange(scaling.ones, len(columns))
            scaling = replace(scaling.select(columns), mixed=mixed, mixing=mixing)
            risk = replace(self.risk, design=Design(self.values, scaling))
        problem = ScaledProblem(risk, Terms(risk.size), (), start[positions])
        params = problem.start
        # Under complete separation Newton never stops, so it is checked every few steps.
        for _ in range(30):
            progress = Progress(1 / max(self.n_rows, 100), max_iter=10)
            params = Newton().run(problem, params, progress).params
            deviance = 2 * self.n_rows * risk.evaluate(params).value
            if deviance < 1e-7:
                return Score(self.floor, len(own))
            if not progress.exhausted:
                # A fit on its way to infinity is a poor start for another.
                if (
                    mixing is None
                    and np.abs(params).max() < 10
                    and self.risk.size <= MOST_REMEMBERED
                ):
                    self._fits[subset] = np.bincount(positions, params, self.risk.size)
                return Score(deviance, len(own))
        raise ConvergenceError(
            f"The fit of the terms at positions {self.varying[list(subset)].tolist()} did not "
            "converge. Look for extreme rows or weights."
        )
