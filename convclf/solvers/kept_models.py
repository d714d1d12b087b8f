"""Quadratic models of the loss that are built once and serve many steps and lambdas.

The Hessian is a sum of weights times fixed positive semidefinite matrices: one for each row, or in
the multinomial for each row and pair of classes. So wherever no weight has fallen below `floor`
times the model's own, the true Hessian is at least `floor` times the model's. That lets an old
model certify a new point.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ..arrays import Array
from ..certificate import DIAGONAL_ALLOWANCE, diagonal_decrease
from ..design.held import HeldColumns
from ..terms import Terms
from ..threads import map_shares
from .active_set import ActiveSet
from .sweeps import sweep_rows

# The share of the multinomial's curvature that may be left out, in its lightest terms.
NEGLECTED = 0.01


class RowWeights:
    """One score a row. `curvature` is the loss's second derivative in it."""

    def __init__(self, shares: Array, curvature: Array) -> None:
        weights = shares * curvature
        # Rows that are fitted almost perfectly add nothing, yet would drag the floor down.
        self.used: Any = weights > 1e-6 * weights.sum() / len(weights)
        self.weights = weights * self.used
        self.used = slice(None) if self.used.all() else np.flatnonzero(self.used)
        self.inverse = 1 / curvature[self.used]
        self.cost = float(len(weights))

    def ratios(self, curvature: Array) -> Array:
        return curvature[self.used] * self.inverse

    def drift(self, curvature: Array) -> tuple[float, float]:
        """The least and the mean ratio of the weights at another point to these."""
        ratios, weights = self.ratios(curvature), self.weights[self.used]
        return ratios.min(initial=1e6), ratios @ weights / weights.sum()

    def hessian(self, held: HeldColumns, entries: Array) -> Array:
        return held.gram(entries, self.weights)


class PairWeights(RowWeights):
    """diag(p) - pp' is the sum over pairs of classes of p_k p_l (e_k - e_l)(e_k - e_l)'.

    Most rows are in doubt between few classes, so most of those terms can be left out.
    """

    def __init__(self, shares: Array, curvature: Array, centred: Array, n_entries: int) -> None:
        self.n_classes, self.centred = curvature.shape[1], centred
        self.pairs = list(combinations(range(self.n_classes), 2))
        by_class = np.ascontiguousarray(curvature.T)
        # Binned by exponent, the weights give their cut-off without being sorted or stored.
        mass = np.zeros(2048)
        for one, other in self.pairs:
            weights = shares * by_class[one] * by_class[other]
            mass += np.bincount(weights.view(np.int64) >> 52, weights, 2048)
        levels = np.ldexp(1.0, np.minimum(np.arange(2048) - 1023, 0))
        light = np.cumsum(mass) <= NEGLECTED * mass.sum()
        plenty = np.cumsum((mass / levels)[::-1])[::-1] > max(10 * n_entries, 2000)
        cutoff = levels[max(int(np.sum(light & plenty)) - 1, 0)]
        self.rows = [
            np.flatnonzero(shares * by_class[one] * by_class[other] > cutoff)
            for one, other in self.pairs
        ]
        rows, counts = np.concatenate(self.rows), [len(rows) for rows in self.rows]
        self.places = np.repeat(self.pairs, counts, axis=0).T * len(shares) + rows
        products = by_class.take(self.places).prod(axis=0)
        self.weights, self.inverse, self.used = shares[rows] * products, 1 / products, slice(None)
        self.by_pair = np.split(self.weights, np.cumsum(counts)[:-1])
        self.cost = len(rows) * (2 / self.n_classes) ** 2

    def ratios(self, curvature: Array) -> Array:
        first, second = curvature.T.take(self.places)
        return first * second * self.inverse

    def hessian(self, held: HeldColumns, entries: Array) -> Array:
        columns, classes = np.divmod(entries, self.n_classes)
        members = [np.flatnonzero(classes == k) for k in range(self.n_classes)]
        hessian = np.zeros((len(entries),) * 2)

        def add_pairs(numbers: Sequence[int]) -> list[Array]:
            own = [np.zeros((len(each),) * 2) for each in members]
            for number in numbers:
                (one, other), rows = self.pairs[number], self.rows[number]
                left, right = columns[members[one]], columns[members[other]]
                if len(rows) and len(union := np.union1d(left, right)):
                    gram = held.gram(union, self.by_pair[number], rows)
                    left, right = np.searchsorted(union, left), np.searchsorted(union, right)
                    own[one] += gram[left][:, left]
                    own[other] += gram[right][:, right]
                    cross = -gram[left][:, right]
                    hessian[np.ix_(members[one], members[other])] = cross
                    hessian[np.ix_(members[other], members[one])] = cross.T
            return own

        numbers = range(len(self.pairs))
        is_long = self.cost * len(entries) ** 2 > 1e8
        for own in map_shares(add_pairs, numbers) if is_long else [add_pairs(numbers)]:
            for each, block in zip(members, own, strict=True):
                hessian[np.ix_(each, each)] += block
        # The likelihood ignores a shift common to all classes, and this keeps steps off it.
        for column in np.flatnonzero(self.centred):
            hessian[np.ix_(columns == column, columns == column)] += 1 / self.n_classes
        return hessian


class GramModel:
    """The Hessian of the parameters `entries` as a matrix. `cost` counts multiplications."""

    def __init__(
        self, held: HeldColumns, weights: RowWeights, entries: Array, terms: Terms, params: Array
    ) -> None:
        hessian = np.ascontiguousarray(weights.hessian(held, entries))
        hessian.ravel()[:: len(entries) + 1] += terms.l2[entries]
        self.weights, self.entries = weights, entries
        self.solver = ActiveSet(hessian, terms.limits[:, entries], params[entries])
        self.cost = weights.cost * len(entries) ** 2 + len(entries) ** 3 / 2

    def minimise(
        self, params: Array, gradient: Array, l1: Array, enough: float
    ) -> tuple[float, Array]:
        """The gain that the KKT residual promises and, unless that is `enough`, the minimiser."""
        entries, goal = self.entries, params.copy()
        promised, goal[entries] = self.solver.minimise(
            params[entries], gradient[entries], l1[entries], enough
        )
        return promised, goal


class SparseModel:
    """The same for many sparse columns, by coordinate descent that never forms the Hessian.

    The intercept is minimised out, which centres the columns without filling them in.
    """

    cost = 0.0

    def __init__(self, held: HeldColumns, weights: RowWeights, entries: Array, terms: Terms):
        scaling = held.design.scaling
        assert scaling is not None
        self.weights, self.entries, self.terms, self.first = weights, entries, terms, scaling.ones
        self.columns, self.total = held.weighted(weights.weights), weights.weights.sum()
        self.means = self.columns.sums / np.sqrt(self.total) * scaling.ones
        self.lean = self.means / np.sqrt(self.total) - scaling.center / scaling.scale
        self.variances = np.maximum(self.columns.squares - self.means**2, 1e-12 * self.total)
        self.members = (entries[self.first :] - self.first).astype(np.uint32)

    def minimise(
        self, params: Array, gradient: Array, l1: Array, enough: float
    ) -> tuple[float, Array]:
        first, goal, l2 = int(self.first), params.copy(), self.terms.l2
        squares = np.append([self.total] * first, self.variances + self.total * self.lean**2)
        residual = Terms(len(l1), {1.0: l1}, self.terms.bounds).residual(params, gradient)
        radius = 1 + np.abs(params).max()
        promised = diagonal_decrease(residual, squares / DIAGONAL_ALLOWANCE + l2, radius)
        if promised > enough:
            pull = gradient[:first].sum()
            penalty = l1[first:], l2[first:], np.ascontiguousarray(self.terms.limits[:, first:])
            sweep_rows(
                goal[first:],
                gradient[first:] - pull * self.lean,
                *penalty,
                *self.columns[:3],
                self.means,
                self.variances + l2[first:],
                self.members,
                len(self.weights.weights),
                1e-3 if enough else 1e-1,
                enough / DIAGONAL_ALLOWANCE,
                steps=20 * len(self.columns.values),
            )
            goal[:first] -= pull / self.total + self.lean @ (goal - params)[first:]
        return promised, goal
