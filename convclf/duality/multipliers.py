"""Dual points of the loss and of linear rows, each kept feasible as it is moved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..arrays import Array, positions_of
from ..caching import cached_property
from ..conditions import LinearRows
from ..design import Design
from ..design.design import COPIED_ENTRIES
from ..risks import HessianProduct, Minorant, Risk, ScalarRisk

# A row this near its limit counts as on it, when a correction is shared among multipliers.
ON_LIMIT = 1e-6


class Multipliers(Protocol):
    """The dual point of one part of a problem. A step in the parameters moves it so that its
    gradient changes by about `hessian` times the step, unless it meets the edge of its domain."""

    minorant: Minorant
    term_size: Any  # of the terms that each entry of the gradient sums

    def tilt(self, steps: Sequence[Array]) -> Minorant:
        """The gap after the steps, and the change in the gradient."""

    def hessian(self, mask: Array) -> Array: ...

    def hessian_product(self) -> HessianProduct: ...


class Slopes:
    """A smooth loss's multipliers start as its slopes. With `sample`, only those rows' move."""

    def __init__(self, risk: Risk, params: Array, sample: tuple[Risk, float] | None = None) -> None:
        _, self.value, gradient, _ = risk.evaluate(params)
        self.minorant, self.term_size = Minorant(0.0, gradient), risk.term_size(self.value)
        self.params, (self.rows, self.share) = params, sample or (risk, 1.0)

    def tilt(self, steps: Sequence[Array]) -> Minorant:
        moved = self.rows.tilt(self.params, steps)
        return moved if self.share == 1 else Minorant(*(self.share * each for each in moved))

    def hessian(self, mask: Array) -> Array:
        matrix = self.rows.hessian_on(self.params, mask)
        return matrix if self.share == 1 else self.share * matrix

    def hessian_product(self) -> HessianProduct:
        product = self.rows.hessian_product(self.params)
        return HessianProduct(lambda v: self.share * (product @ v), self.share * product.diagonal())


class Zeros:
    """Multipliers of 0, for a loss that is never negative and has all but vanished."""

    term_size = 0.0

    def __init__(self, value: float, size: int) -> None:
        self.minorant = Minorant(value, np.zeros(size))

    def tilt(self, steps: Sequence[Array]) -> Minorant:
        return self.minorant

    def hessian(self, mask: Array) -> Array:
        return np.zeros((np.count_nonzero(mask),) * 2)

    def hessian_product(self) -> HessianProduct:
        return HessianProduct(np.zeros_like, self.minorant.gradient)


@dataclass(eq=False)
class RowMultipliers:
    """Multipliers m within limits, whose gradient is design' m. Raising one by 1 lowers the gap by
    its row's `excess`. It moves in proportion to its room over that excess, as on a central path.
    """

    design: Design
    values: Array
    lower: Array
    upper: Array
    excess: Array
    minorant: Minorant
    term_size: Any

    @cached_property
    def _movable(self) -> tuple[Array, Design, Array]:
        room = np.minimum(self.values - self.lower, self.upper - self.values)
        room = np.minimum(room, abs(self.values).max() + np.max(self.term_size))
        index = positions_of(room > 0)
        design = self.design if len(index) == len(room) else self.design.rows(index)
        return index, design, room[index] / (abs(self.excess[index]) + ON_LIMIT)

    def tilt(self, steps: Sequence[Array]) -> Minorant:
        index, design, weights = self._movable
        if not len(index):
            return Minorant(self.minorant.gap, np.zeros(design.shape[1]))
        room = self.lower[index] - self.values[index], self.upper[index] - self.values[index]
        change = np.zeros(len(index))
        for step in steps:
            change = np.clip(change + weights * design.dot(step), *room)
        gap = self.minorant.gap + abs(change @ self.excess[index])
        return Minorant(gap, design.transpose_dot(change))

    def hessian(self, mask: Array) -> Array:
        index, design, weights = self._movable
        if not len(index):
            return np.zeros((np.count_nonzero(mask),) * 2)
        needed = mask.copy()
        if design.scaling is not None and design.scaling.mixed is not None:
            needed[design.scaling.mixed] = True
        gram = design.columns(positions_of(needed)).gram(weights)
        return gram[mask[needed]][:, mask[needed]]

    def hessian_product(self) -> HessianProduct:
        index, design, weights = self._movable
        if not len(index):
            return HessianProduct(np.zeros_like, np.zeros(design.shape[1]))
        return HessianProduct(
            lambda vector: design.transpose_dot(weights * design.dot(vector)),
            design.squares(weights),
        )


def margin_gap(shortfall: Array, duals: Array, caps: Array, radius: float) -> tuple[float, ...]:
    """(loss, slackness, violation) of rows that pay `caps` for each unit of `shortfall`."""
    shortfall = np.where(np.abs(shortfall) > 4e-15 * radius, shortfall, 0.0)  # less is rounding
    hard, excess = np.isinf(caps), np.maximum(shortfall, 0.0)
    losses = np.where(hard, 0.0, caps) * excess
    return losses.sum(), np.abs(losses - duals * shortfall).sum(), excess.max(where=hard, initial=0)


def of_margins(
    risk: ScalarRisk, params: Array, duals: Array, radius: float
) -> tuple[RowMultipliers, float, float]:
    """The multipliers, the loss and the violation. A row's multiplier is -y times its dual."""
    caps, signs = risk.loss.dual_caps(risk.shares), risk.target
    duals, shortfall = np.clip(duals, 0.0, caps), 1 - signs * risk.scores(params)
    value, gap, violation = margin_gap(shortfall, duals, caps, radius)
    values, ends = -signs * duals, -signs * caps
    minorant = Minorant(gap, risk.design.transpose_dot(values))
    limits = np.minimum(ends, 0.0), np.maximum(ends, 0.0)
    part = RowMultipliers(risk.design, values, *limits, -signs * shortfall, minorant, duals.sum())
    return part, value, violation


def of_linear_rows(
    rows: LinearRows, params: Array, multiplier: Array, typical: float
) -> RowMultipliers:
    """A multiplier is positive on an upper limit, and keeps its sign unless the limits are equal.
    `typical` is the size of the other parts' gradients."""
    matrix, lower, upper = rows.with_unit_rows
    if matrix.shape[0] * matrix.shape[1] <= COPIED_ENTRIES:
        matrix = matrix.toarray()
    is_upper, is_equality = multiplier > 0, lower == upper
    limits = np.where(is_upper, upper, lower)
    is_finite = np.isfinite(limits)
    values = np.where(is_finite, multiplier * rows.row_lengths, 0.0)
    excess = np.where(is_finite, matrix @ params - limits, 0.0)
    return RowMultipliers(
        Design(matrix),
        values,
        np.where(is_upper & ~is_equality, 0.0, -np.inf),
        np.where(is_upper | is_equality, np.inf, 0.0),
        excess,
        Minorant(np.abs(values * excess).sum(), matrix.T @ values),
        abs(matrix).T @ abs(values) + 1e-3 * typical,
    )
