"""A row's scores under the least squares, ridge or LDA fit that leaves it out.

Leaving out a row of weight w takes c d d' from the scatter matrix S, where d is the row's deviation
from the mean of W rows and c = w W / (W - w). Sherman and Morrison's formula then needs only forms
a' (S + penalty)^-1 b, which in the eigenbasis of S cost one division a column for each lambda.

Standardising inside the fold also changes each column's share of the penalty, which is no rank-one
change. Each row then gets an eigenbasis of its own, still shared by all lambdas; or, among many
rows, the change is small and a few terms of Neumann's series give it. With more columns than rows
the eigenbasis is that of the rows' kernel. A row that alone determines a coefficient is refitted.
"""

from typing import Any

import numpy as np

from ..arrays import Array
from ..design import Design, Scaling
from ..losses import Discriminant
from ..problem import Problem

BLOCK_ENTRIES = 60_000
WORST_CONDITION = 1e9  # past it, an eigenvalue has fewer than seven digits
LEAST_SLACK = 1e-6  # of 1 - leverage, for the same reason
SERIES_ERROR = 1e-8  # a bound on what the terms left out can add, relatively


class Downdate:
    """The columns are centred, and scaled so that the full data's penalty is the identity."""

    def __init__(self, problem: Problem, lams: Array, strengths: Array, has_priors: bool) -> None:
        data, is_penalised = problem.data, bool(lams.any())
        self.problem, self.lams, self.has_priors = problem, lams, has_priors
        self.weights, self.total = data.weights, data.weights.sum()
        mean, deviation = data.moments
        kept = np.flatnonzero(deviation)
        kept = kept if is_penalised else np.setdiff1d(kept, problem.coordinates.aliased)
        self.restandardises = is_penalised and problem.standardize
        unit = deviation if problem.standardize or not is_penalised else 1.0
        scale = (unit * np.sqrt(strengths))[kept]
        self.design = Design(data.values, Scaling(False, kept, mean[kept], scale))
        self.squares = self.total * (deviation[kept] / scale) ** 2
        self.is_wide = len(kept) >= len(self.weights)
        # A column that is constant without some row changes the fold's scaling or its levels.
        self.minds_constants = self.restandardises or data.columns.encoding is not None
        self.reads_rows = self.minds_constants or not self.is_wide
        self.is_discriminant = isinstance(problem.loss, Discriminant)
        self.is_accurate = bool(len(kept)) and not (self.is_wide and self.is_discriminant)
        if not self.is_accurate:
            return
        self.roots = np.sqrt(self.weights)
        target = data.response.target
        if self.is_discriminant:
            self.counts = np.bincount(target, self.weights)
            columns = np.eye(len(self.counts))[target]
        else:
            columns = (target - (0.0 if data.offset is None else data.offset)).reshape(
                len(target), -1
            )
            self.centred = columns = columns - data.shares @ columns
        if self.is_wide:  # a vector Z' W^(1/2) u is held as u
            self.sums, self.scatter = columns.T * self.roots, self._kernel(np.ones(len(kept)))
        else:
            self.sums = self.design.transpose_dot(self.weights[:, None] * columns).T
            self.scatter = self.design.gram(self.weights)
        if self.is_discriminant:
            self.means = self.sums / self.counts[:, None]
            self.scatter = self.scatter - self.sums.T @ self.means
        self.values, self.basis = self._spectrum(self.scatter)
        self.is_accurate = (
            WORST_CONDITION * (self.values[0] + self.total * lams.min()) > self.values[-1]
        )
        size = len(self.values)
        self.entries_a_row = max(size, len(lams), len(kept) * self.reads_rows) * len(self.sums)
        is_long = size >= 25 and len(self.weights) >= 10 * size
        self.by_series = self.restandardises and is_long and not self.is_discriminant
        if self.by_series:  # enough rows to repay each lambda's inverse
            self.entries_a_row = min(self.entries_a_row, BLOCK_ENTRIES // (4 * size) + 1)
        elif self.restandardises or (self.weights != self.weights[0]).any():
            self.entries_a_row += size * max(len(lams), size * self.restandardises) // 4

    def _kernel(self, softness: Array) -> Array:
        return self.design.kernel(softness) * np.outer(self.roots, self.roots)

    def _spectrum(self, scatter: Array) -> tuple[Array, Array]:
        values, basis = np.linalg.eigh(scatter)
        values = np.maximum(values, 0.0)
        return values, basis * np.sqrt(values)[..., None, :] if self.is_wide else basis

    def _own_spectra(self, variances: Array) -> tuple[Array, Array]:
        """For each row, from the other rows' variances as shares of all rows'."""
        if self.is_wide:
            return self._spectrum(np.stack([self._kernel(1 / own) for own in variances]))
        factors = variances**-0.5
        values, basis = self._spectrum(self.scatter * factors[:, :, None] * factors[:, None, :])
        return values, basis * factors[:, :, None]

    def scores(self, rows: Array) -> tuple[Array, Array]:
        """Each row's held-out scores at each lambda, and a mask of the rows that can be trusted."""
        weights, is_sound = self.weights[rows], np.ones(len(rows), dtype=bool)
        rest = self.total - weights
        values, basis = self.values, self.basis
        if self.reads_rows:
            points = self.design.rows(rows).toarray()
        if self.minds_constants:
            left = 1 - (weights * self.total / rest)[:, None] * points**2 / self.squares
            is_sound = left.min(axis=1) > LEAST_SLACK
        if self.by_series:
            is_sound = left.min(axis=1) > 0.5  # or the series would be slow
            scores, slack = self._fitted(
                rows, *self._series(points, (1 - left) * is_sound[:, None])
            )
            return scores, is_sound & (slack.min(axis=(1, 2)) > LEAST_SLACK)
        if self.restandardises:
            variances = np.maximum(left, LEAST_SLACK) * (self.total / rest)[:, None]
            values, basis = self._own_spectra(variances)
        if self.is_wide:
            own = np.broadcast_to(basis, (len(rows), *basis.shape[-2:]))[np.arange(len(rows)), rows]
            points = (own / self.roots[rows, None])[:, None]
        else:
            points = _times(points[:, None], basis)
        divisor = rest
        if self.is_discriminant:  # N - K, on the scale of these weights
            typical = rest / (len(self.weights) - 1) if self.problem.data.is_uneven else 1.0
            divisor = rest - len(self.sums) * typical
        common = divisor[0] if (divisor == divisor[0]).all() else divisor[:, None, None]
        inverse = 1 / (values[..., None] + common * self.lams)

        def form(first: Array, second: Array) -> Array:
            """From (row, vector, column) in the eigenbasis, to (row, vector, lambda)."""
            return _times(first * second, inverse)

        if self.is_discriminant:
            scores, slack = self._discriminants(rows, points - self.means @ basis, form, divisor)
            is_sound &= divisor > 0
        else:
            scores, slack = self._fitted(
                rows, form(points, points), form(points, self.sums @ basis)
            )
        return scores, is_sound & (slack.min(axis=(1, 2)) > LEAST_SLACK)

    def _series(self, points: Array, shares: Array) -> tuple[Array, Array]:
        """The forms for `_fitted`, where a row takes `shares` of each column's penalty with it."""
        leverages = np.empty((len(points), 1, len(self.lams)))
        fits, worst = np.empty((len(points), len(self.sums), len(self.lams))), shares.max(axis=1)
        for number, ridge in enumerate(self.total * self.lams):
            inverse = (self.basis / (self.values + ridge)) @ self.basis.T
            first, lost = points @ inverse, ridge * shares
            right, rate = points + lost * first, worst * ridge / (self.values[0] + ridge)
            error = rate**2
            while len(active := np.flatnonzero(error > SERIES_ERROR)):
                some = active if len(active) < len(points) else slice(None)
                right[some] = points[some] + lost[some] * (right[some] @ inverse)
                error *= rate
            leverages[:, 0, number] = np.einsum("ij,ij->i", first, right)
            fits[:, :, number] = right @ (inverse @ self.sums.T)
        return leverages, fits

    def _fitted(self, rows: Array, leverages: Array, fits: Array) -> tuple[Array, Array]:
        """From the forms of each row with itself, and with X'y."""
        weights, target = self.weights[rows, None, None], self.problem.data.response.target[rows]
        stretch = self.total / (self.total - weights)
        slack = 1 - weights * stretch * leverages
        residuals = (self.centred[rows, :, None] - fits) * stretch / slack
        fitted = target.reshape(len(rows), -1, 1) - residuals
        return fitted[:, 0] if target.ndim == 1 else fitted.swapaxes(1, 2), slack

    def _discriminants(
        self, rows: Array, gaps: Array, form: Any, divisor: Array
    ) -> tuple[Array, Array]:
        """Log priors less half the squared distances to the class means; `gaps` lead from those."""
        weights, codes = self.weights[rows], self.problem.data.response.target[rows]
        own = np.arange(len(rows)), codes
        stretch = self.counts[codes] / (self.counts[codes] - weights)
        removed = (gaps[own] * np.sqrt(weights * stretch)[:, None])[:, None]
        gaps[own] *= stretch[:, None]  # the row's class mean moves away from it
        slack = 1 - form(removed, removed)
        distances = form(gaps, gaps) + form(gaps, removed) ** 2 / slack
        priors = np.tile(self.problem.priors if self.has_priors else self.counts, (len(rows), 1))
        if not self.has_priors:
            priors[own] -= weights
        scores = np.log(priors)[:, :, None] - divisor[:, None, None] * distances / 2
        return scores.swapaxes(1, 2), slack


def _times(stack: Array, matrix: Array) -> Array:
    """stack @ matrix, in one call to BLAS if the matrix is common to the stack."""
    if matrix.ndim > 2:
        return stack @ matrix
    return (stack.reshape(-1, stack.shape[-1]) @ matrix).reshape(*stack.shape[:-1], -1)
