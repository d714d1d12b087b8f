"""Quadratic models of the loss on some of the parameters, which serve many steps and lambdas.

`minimise` returns the gain that the model promises, and its minimiser. `cost` counts
multiplications.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..design.held import HeldColumns
from ..terms import Terms
from .active_set import ActiveSet
from .frozen_weights import PairWeights, RowWeights
from .sweeps import sweep_rows


class Goals(NamedTuple):
    """For a model that is solved inexactly."""

    gain: float = 0.0  # that is small enough for this step to be the last
    tolerance: float = 0.0  # of the certificate
    gap: float = 0.0  # that a ridge may add to the duality gap


class GramModel:
    """The Hessian as a matrix, with a factor that follows the active set."""

    is_exact = True

    def __init__(
        self,
        held: HeldColumns,
        weights: RowWeights | PairWeights,
        entries: Array,
        terms: Terms,
        lam: float,
        params: Array,
    ) -> None:
        entries, hessian, cost = weights.hessian(held, entries)
        hessian[np.diag_indices(len(entries))] += lam * terms.l2[entries]
        self.weights, self.entries, self.cost = weights, entries, cost + len(entries) ** 3 + 1e7
        self.solver = ActiveSet(hessian, terms.limits[:, entries], params[entries])

    def minimise(
        self, params: Array, gradient: Array, l1: Array, goals: Goals
    ) -> tuple[float, Array]:
        entries, goal = self.entries, params.copy()
        model = params[entries], gradient[entries], l1[entries]
        promised, goal[entries] = self.solver.minimise(*model)
        return promised, goal


class SparseModel:
    """Many sparse columns, by coordinate descent that never forms the Hessian.

    The intercept is minimised out, which centres the columns without filling them in.
    """

    is_exact = False

    def __init__(
        self, held: HeldColumns, weights: RowWeights, entries: Array, terms: Terms, lam: float
    ) -> None:
        self.columns = columns = held.weighted(entries, weights.weights)
        self.weights, self.entries, self.cost = weights, columns.order, 100.0 * held.design.entries
        self.first = len(columns.order) - len(columns.sums)  # 1 if there is an intercept
        self.total, self.terms = weights.weights.sum(), terms.take(self.entries) * lam
        self.means = columns.sums / np.sqrt(self.total) * self.first
        # The scaled columns' means under these weights.
        self.lean = self.means / np.sqrt(self.total) - columns.shifts
        variances = np.maximum(columns.squares - self.means**2, 1e-12 * self.total)
        self.diagonal = variances + self.terms.l2[self.first :]
        self.limits = np.ascontiguousarray(self.terms.limits[:, self.first :])

    def minimise(
        self, params: Array, gradient: Array, l1: Array, goals: Goals
    ) -> tuple[float, Array]:
        first, goal = self.first, params.copy()
        start, gradient, l1 = params[self.entries], gradient[self.entries], l1[self.entries]
        pull, moved = gradient[:first].sum(), start.copy()
        penalty = l1[first:], self.terms.l2[first:], self.limits
        hessian = *self.columns[:3], self.means, self.diagonal, len(self.weights.weights)
        # A prediction, for which nothing is enough, rests on a guessed gradient.
        stops = 1e-3 if goals.gain else 3e-2, *goals
        model = moved[first:], gradient[first:] - pull * self.lean, *penalty, *hessian
        promised = sweep_rows(*model, *stops, steps=20 * len(self.columns.values))
        moved[:first] -= pull / self.total + self.lean @ (moved - start)[first:]
        goal[self.entries] = moved
        return promised + pull**2 / self.total / 2, goal
