"""How well each subset of the terms fits: by least squares, or by a likelihood.

A subset is a sorted tuple of terms, and a term is one or more columns that move together. Subsets
are charged for their rank, not their width. One that holds a term that adds nothing to the others
is a smaller model in disguise, and is never reported. A separated subset scores the limit of its
deviance, which is finite although its coefficients are not.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..arrays import Array, smallest_eigenvalue
from ..design import Basis, Design, independent_columns
from ..design.compression import Compressed, compress, storage_error
from ..design.rank import COLLINEAR, WELL_CONDITIONED
from ..errors import ConvergenceError
from ..losses import Indicator
from ..penalties import Ridge
from ..problem import Problem
from ..risks import VectorRisk
from ..scaled import ScaledProblem
from ..solvers.base import Progress
from ..solvers.newton import Newton
from ..terms import Terms

Subset = tuple[int, ...]


class Score(NamedTuple):
    deviance: float  # minus twice the loglikelihood
    rank: int


class Scorer:
    """`term_of` numbers the term of each column of X. `varying` lists those that can be chosen."""

    n_scores: int

    def __init__(self, problem: Problem, term_of: Array, margins: Array, criterion: str) -> None:
        # Under a ridge, scaling neither drops collinear columns nor mixes them. It is never solved.
        ridged = problem.with_penalty(Ridge(1.0))
        self.scaled, self.coordinates = ridged.scaled, ridged.coordinates
        self.values, self.shares = problem.data.values, problem.data.shares
        self.n_rows = float(problem.data.weights.sum())
        self.smallest = 0 if problem.intercept else 1
        self.per_parameter = 2.0 if criterion == "aic" else float(np.log(self.n_rows))
        scaling = self.coordinates.scaling
        self.scaling = replace(scaling, ones=False)
        self.varying, own = np.unique(term_of[scaling.kept], return_inverse=True)
        self.terms = np.split(np.argsort(own, kind="stable"), np.cumsum(np.bincount(own))[:-1])
        self.terms = self.terms[: len(self.varying)]
        self.widths = np.bincount(own).tolist()
        self.margins = np.searchsorted(self.varying, margins[np.isin(margins, self.varying).all(1)])
        self.rounding = storage_error(self.values, scaling)
        self.negligible = 10 * (COLLINEAR + self.rounding.max(initial=0.0))
        self._ranks: dict[Subset, int] = {}

    def _response(self) -> Array:
        return np.empty((len(self.shares), 0))

    @cached_property
    def data(self) -> Compressed:
        return compress(Design(self.values, self.scaling), self.shares, self._response())

    @cached_property
    def is_well_conditioned(self) -> bool:
        """If so, then every subset is too."""
        root = self.data.root
        safe = max(WELL_CONDITIONED, self.negligible**2)
        return len(root) >= root.shape[1] and smallest_eigenvalue(root.T @ root) > safe

    @cached_property
    def is_independent(self) -> bool:
        return self.is_well_conditioned or self.basis(self.everything).independent.all()

    @property
    def everything(self) -> Subset:
        return tuple(range(len(self.terms)))

    @property
    def cost(self) -> float:
        """What the criterion charges for one more column."""
        return self.per_parameter * self.n_scores

    def n_parameters(self, rank: int) -> int:
        return self.scaled.risk.n_cuts + (rank + self.coordinates.scaling.ones) * self.n_scores

    def columns(self, subset: Sequence[int]) -> Array:
        return np.sort(np.concatenate([np.zeros(0, int), *(self.terms[t] for t in subset)]))

    def basis(self, subset: Subset) -> Basis:
        columns = self.columns(subset)
        if self.is_well_conditioned or len(columns) < 2:
            return Basis(np.ones(len(columns), dtype=bool), None)
        root = self.data.root[:, columns]
        return independent_columns(Design(root), np.ones(len(root)), self.rounding[columns], False)

    def rank(self, subset: Subset) -> int:
        if self.is_independent:
            return sum(self.widths[term] for term in subset)
        if subset not in self._ranks:
            self._ranks[subset] = int(self.basis(subset).independent.sum())
        return self._ranks[subset]

    def idle_term(self, subset: Subset) -> int | None:
        """The last term that adds nothing to the others."""
        if self.is_independent or (rank := self.rank(subset)) == len(self.columns(subset)):
            return None
        needed = {other for term, other in self.margins.tolist() if term in subset}
        order = sorted(subset, key=lambda term: (term in needed, -term))
        return next((t for t in order if self.rank(toggled(subset, t)) == rank), None)

    def has_margins(self, subset: Subset) -> bool:
        """Whether each interaction comes with its main effects."""
        return all(other in subset or term not in subset for term, other in self.margins.tolist())

    def is_valid(self, subset: Subset) -> bool:
        is_allowed = len(subset) >= self.smallest and self.has_margins(subset)
        return is_allowed and self.idle_term(subset) is None

    def score(self, subset: Subset, near: Subset | None = None) -> Score:
        """`near` is a similar subset that has been scored."""
        raise NotImplementedError

    def steps(self, subset: Subset, terms: Array) -> tuple[Array, Array]:
        """The deviances and ranks after each of `terms` alone is added or removed."""
        scores = np.array([self.score(toggled(subset, t), subset) for t in terms.tolist()])
        return scores[:, 0], scores[:, 1].astype(int)


def toggled(subset: Subset, term: int) -> Subset:
    return tuple(sorted({*subset} ^ {term}))


class LikelihoodScorer(Scorer):
    """Each subset is a Newton fit that starts from a neighbour's."""

    floor = 0.0  # the deviance of a perfect fit

    def __init__(self, problem: Problem, term_of: Array, margins: Array, criterion: str) -> None:
        super().__init__(problem, term_of, margins, criterion)
        self.risk, self._start = self.scaled.risk, self.scaled.start
        if isinstance(self.risk, VectorRisk) and self.risk.reference is None:
            self.risk = replace(self.risk, n_scores=self.risk.n_scores - 1, centred=None)
            self.risk.reference, self._start = 0, np.zeros(self.risk.size)
        self.n_scores = self.risk.n_scores
        self._scores: dict[Subset, Score] = {}
        self._fits: dict[Subset, tuple[Array, Array]] = {}

    def score(self, subset: Subset, near: Subset | None = None) -> Score:
        if subset not in self._scores:
            self._scores[subset] = self._fit(subset, near)
        return self._scores[subset]

    def _fit(self, subset: Subset, near: Subset | None) -> Score:
        independent, mixing = self.basis(subset)
        scaling = self.coordinates.scaling
        own = self.columns(subset)[independent]
        columns = np.concatenate([np.arange(int(scaling.ones)), scaling.ones + own])
        positions, start = self.risk.positions(columns), self._start
        if mixing is None:
            risk = self.risk.on_columns(columns)
            if near in self._fits:
                start = np.zeros(self.risk.size)
                np.put(start, *self._fits[near])
        else:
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
                if mixing is None and np.abs(params).max() < 10:
                    self._fits[subset] = positions, params
                return Score(deviance, len(own))
        raise ConvergenceError(
            f"The fit of the terms at positions {self.varying[list(subset)].tolist()} did not "
            "converge. Look for extreme rows or weights."
        )


class _Projection:
    """Lines and a response, from which the span of chosen lines is removed step by step."""

    def __init__(self, lines: Array, response: Array, negligible: float) -> None:
        self.lines, self.response = np.array(lines, order="C"), response.copy()
        self.negligible = negligible

    def _span(self, columns: Array) -> Array:
        lines = self.lines[columns]
        if len(lines) == 1:
            return lines / np.linalg.norm(lines)
        _, lengths, directions = np.linalg.svd(lines, full_matrices=False)
        return directions[lengths > self.negligible]

    def gains(self, terms: Sequence[Array], wanted: Array, first: Array) -> tuple[Array, Array]:
        """What each wanted term explains, and its rank. `first` is its line, or -1 for several."""
        squares = np.einsum("ij,ij->i", self.lines, self.lines)[first]
        ranks = (squares > self.negligible**2).astype(int)
        gains = ranks * np.sum((self.lines @ self.response)[first] ** 2, axis=1)
        gains /= np.maximum(squares, self.negligible**2)
        for i in np.flatnonzero(first < 0):
            span = self._span(terms[wanted[i]])
            gains[i], ranks[i] = np.sum((span @ self.response) ** 2), len(span)
        return gains, ranks

    def remove(self, columns: Array) -> tuple[float, int]:
        span = self._span(columns)
        explained = span @ self.response
        self.response -= span.T @ explained
        linalg.blas.dgemm(-1.0, span.T, span @ self.lines.T, 1.0, self.lines.T, overwrite_c=True)
        return float(np.vdot(explained, explained)), len(span)


class SquaresScorer(Scorer):
    """Least squares on the compressed rows. Several responses share one error variance.

    A forward step projects a term out of the others. A backward step does the same in the dual
    basis, where what a term explains is what dropping it would lose.
    """

    def __init__(self, problem: Problem, term_of: Array, margins: Array, criterion: str) -> None:
        super().__init__(problem, term_of, margins, criterion)
        self._target = self.scaled.risk.target.reshape(len(self.shares), -1)
        if isinstance(problem.loss, Indicator) and self._target.shape[1] > 1 and problem.intercept:
            self._target = self._target @ linalg.helmert(self._target.shape[1]).T  # they sum to 0
        self.n_scores = self._target.shape[1]
        self.scale = self.n_rows * self.n_scores
        unit = self.coordinates.unit
        self.constant = self.scale * (1 + np.log(2 * np.pi * unit**2 / self.n_scores))
        noise = self.negligible + 1e-15 * np.abs(self.coordinates.origin).max() / unit
        self.least_residual = float(noise**2)
        self.floor = float(self._deviance(0.0))
        self._first = np.array([term[0] if len(term) == 1 else -1 for term in self.terms])
        self._walk: tuple[Subset, _Projection, float, int] | None = None

    def _response(self) -> Array:
        return self._target

    def _deviance(self, residual: Array | float) -> Array:
        return self.scale * np.log(np.maximum(residual, self.least_residual)) + self.constant

    def _factor(self, columns: Array) -> tuple[Array, float]:
        """The triangular factor of [columns, response], and the residual."""
        root, response, unexplained = self.data
        both = np.linalg.qr(np.hstack([root[:, columns], response]), mode="r")
        return both[: len(columns)], unexplained + float(np.sum(both[len(columns) :] ** 2))

    def score(self, subset: Subset, near: Subset | None = None) -> Score:
        columns = self.columns(subset)[self.basis(subset).independent]
        return Score(float(self._deviance(self._factor(columns)[1])), len(columns))

    def steps(self, subset: Subset, terms: Array) -> tuple[Array, Array]:
        sign = -1 if terms[0] in subset else 1
        if self._walk is not None:
            earlier, projection, residual, rank = self._walk
            (term,) = {*subset} ^ {*earlier}
            gain, count = projection.remove(self.terms[term])
            residual, rank = residual + gain, rank + sign * count
        elif sign > 0:
            projection, rank = _Projection(self.data.root.T, self.data.response, self.negligible), 0
        elif (rank := self.rank(subset)) < len(columns := self.columns(subset)):
            return super().steps(subset, terms)  # collinear columns have no dual basis
        else:
            factor, residual = self._factor(columns)
            dual = np.zeros((self.data.root.shape[1], rank))
            dual[columns] = linalg.solve_triangular(factor[:, :rank], np.eye(rank))
            projection = _Projection(dual, factor[:, rank:], 1e-100)
        if sign > 0:
            residual = self.data.unexplained + float(np.sum(projection.response**2))
        self._walk = subset, projection, residual, rank
        gains, ranks = projection.gains(self.terms, terms, self._first[terms])
        after = residual - sign * gains
        deviances = self._deviance(after)
        for i in np.flatnonzero(after < 1e-6 * residual):  # there the subtraction left few digits
            deviances[i] = self.score(toggled(subset, int(terms[i]))).deviance
        return deviances, rank + sign * ranks
