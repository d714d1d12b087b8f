"""Scores of subsets under least squares, from one pass over the rows."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from ..arrays import Array
from ..design.compression import triangle
from ..losses import Indicator
from ..problem import Problem
from .subset_scores import Score, Scorer, Subset, toggled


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
        first = np.unique(self._owners, return_index=True)[1]
        self._first = np.where(np.equal(self.widths, 1), first, -1)
        self._walk: tuple[Subset, _Projection, float, int] | None = None

    def _response(self) -> Array:
        return self._target

    def _deviance(self, residual: Array | float) -> Array:
        return self.scale * np.log(np.maximum(residual, self.least_residual)) + self.constant

    def _factor(self, columns: Array) -> tuple[Array, float]:
        """The triangular factor of [columns, response], and the residual."""
        root, response, unexplained = self.data
        both = triangle(np.hstack([root[:, columns], response]))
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
