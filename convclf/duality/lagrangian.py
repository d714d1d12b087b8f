"""The duality gap at a dual point: the sum of every part's gap and the penalty's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..caching import cached_property
from ..risks import HessianProduct, Minorant, Risk
from ..terms import Terms
from .cones import ConeMultipliers
from .multipliers import Multipliers
from .penalty import overshoot, penalty_gap

# A sum of terms is known to this share of their size. A dual point that misses feasibility by no
# more is exactly feasible for columns that differ from ours by the same share.
ROUNDING = 2e-15
# For a quadratic the gap equals the excess, and its last digits must not put it below.
ROUNDED_UP = 1 + 1e-7


def total_gap(
    terms: Terms, params: Array, minorant: Minorant, term_size: Any, at_zero: Any, bend: Any = 0.0
) -> Any:
    """`minorant` is that of everything but the penalty, and `at_zero` its gap at multipliers of 0,
    if those are feasible. Mixing the two brings a gradient within a lasso's reach."""
    (gap, gradient), rounding = minorant, ROUNDING * term_size
    if at_zero is not None and (1.0 in terms.powers or terms.group is not None):
        kept = 1 / overshoot(terms, params, gradient, rounding, bend)
        gap, gradient = kept * gap + (1 - kept) * at_zero, (gradient.T * kept).T
    return ROUNDED_UP * (gap + penalty_gap(terms, params, gradient, rounding, bend))


@dataclass(eq=False)
class Lagrangian:
    """`params` are followed by the own variables of any cvxpy code, and `places` has the positions
    of those that each of `parts` acts on, or is None if there are no own variables."""

    risk: Risk
    terms: Terms
    params: Array
    parts: list[Multipliers]
    places: list[Array] | None
    at_zero: float | None
    unspent: float = 0.0  # the slackness of the budgets that have joined the penalty

    def __post_init__(self) -> None:
        self.term_size, self.minorant = self.parts[0].term_size, self.parts[0].minorant
        if len(self.parts) == 1:
            return
        self.term_size = self._summed([part.term_size for part in self.parts])
        if self.places is not None:  # an own variable is no better known than the parameters
            self.term_size[self.risk.size :] += np.max(self.parts[0].term_size)
        gaps, gradients = zip(*(part.minorant for part in self.parts), strict=True)
        self.minorant = Minorant(sum(gaps), self._summed(gradients))

    def _summed(self, vectors: Sequence[Any]) -> Any:
        if self.places is None:
            return sum(vectors[1:], vectors[0])
        total = np.zeros(len(self.params))
        for place, vector in zip(self.places, vectors, strict=True):
            total[place] += vector
        return total

    def _each(self, vector: Array) -> list[Array]:
        return (
            [vector] * len(self.parts) if self.places is None else [vector[p] for p in self.places]
        )

    @cached_property
    def residual(self) -> Array:
        return self.terms.residual(self.params, self.minorant.gradient)

    def gap(self, minorant: Minorant, bend: Any = 0.0) -> float:
        gap = total_gap(self.terms, self.params, minorant, self.term_size, self.at_zero, bend)
        return float(gap) + self.unspent if gap == gap else np.inf

    def tilted(self, steps: Sequence[Array]) -> Minorant:
        if len(self.parts) == 1:
            gap, change = self.parts[0].tilt(steps)
            return Minorant(gap, self.minorant.gradient + change)
        by_part = zip(self.parts, zip(*map(self._each, steps), strict=True), strict=True)
        gaps, changes = zip(*(part.tilt(own) for part, own in by_part), strict=True)
        return Minorant(sum(gaps), self.minorant.gradient + self._summed(changes))

    def after(self, steps: Sequence[Array]) -> "Lagrangian":
        """With cvxpy code's weights taken afresh where these steps lead."""
        by_part = zip(self.parts, zip(*map(self._each, steps), strict=True), strict=True)
        parts = [p.after(own) if isinstance(p, ConeMultipliers) else p for p, own in by_part]
        return replace(self, parts=parts)

    def hessian(self, mask: Array) -> Array:
        if self.places is None:
            matrices = [part.hessian(mask) for part in self.parts]
            return sum(matrices[1:], matrices[0])
        total, ranks = np.zeros((np.count_nonzero(mask),) * 2), np.cumsum(mask) - 1
        for part, place in zip(self.parts, self.places, strict=True):
            if len(own := ranks[place[mask[place]]]):
                total[np.ix_(own, own)] += part.hessian(mask[place])
        return total

    def hessian_product(self) -> HessianProduct:
        products = [part.hessian_product() for part in self.parts]

        def times(vector: Array) -> Array:
            pairs = zip(products, self._each(vector), strict=True)
            return self._summed([product @ own for product, own in pairs])

        return HessianProduct(times, self._summed([each.diagonal() for each in products]))
