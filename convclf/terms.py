"""Penalties and bounds as arrays over one flat vector of parameters.

Whatever the user names, solvers and certificates meet this one form:

    sum over q of sum_j powers[q]_j |x_j|^q / q  +  sum over groups of |group_scale * x|_2,
    with lower <= x <= upper.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from .arrays import Array, Expression, any_of
from .caching import cached_property

UNBOUNDED = np.array([[-np.inf], [np.inf]])


@dataclass(frozen=True, eq=False)
class Terms:
    size: int
    powers: Mapping[float, Array] = field(default_factory=dict)
    bounds: Array | None = None  # rows: lower, upper
    group: Array | None = None  # each parameter's group, counted from 1; 0 for none
    group_scale: Array | None = None

    @cached_property
    def l1(self) -> Array:
        return self.powers.get(1.0, np.zeros(self.size))

    @cached_property
    def l2(self) -> Array:
        return self.powers.get(2.0, np.zeros(self.size))

    @cached_property
    def other_powers(self) -> dict[float, Array]:
        return {q: weights for q, weights in self.powers.items() if q not in (1.0, 2.0)}

    @cached_property
    def limits(self) -> Array:
        return UNBOUNDED.repeat(self.size, axis=1) if self.bounds is None else self.bounds

    @cached_property
    def penalised(self) -> Array:
        grouped = [] if self.group_scale is None else [self.group_scale]
        return self._any_positive([*self.powers.values(), *grouped])

    @cached_property
    def kinked(self) -> Array:
        """Where the curvature is infinite at zero, so that Newton's steps must not cross it."""
        return self._any_positive([w for q, w in self.powers.items() if q < 2])

    @cached_property
    def curved(self) -> Array:
        """Where the penalty outgrows every line, so that its conjugate is finite."""
        return self._any_positive([w for q, w in self.powers.items() if q > 1])

    def _any_positive(self, weights: list[Array]) -> Array:
        return sum(weights[1:], weights[0]) > 0 if weights else np.zeros(self.size, dtype=bool)

    @property
    def is_convex(self) -> bool:
        return min(self.powers, default=1) >= 1

    @cached_property
    def is_smooth(self) -> bool:
        return self.bounds is None and self.group is None and min(self.powers, default=2) >= 2

    def is_same(self, other: "Terms") -> bool:
        def listed(terms: Terms) -> list[Any]:
            arrays = *terms.powers.values(), terms.bounds, terms.group, terms.group_scale
            return [*terms.powers, *(None if each is None else each.tobytes() for each in arrays)]

        return listed(self) == listed(other)

    def __add__(self, other: "Terms") -> "Terms":
        assert self.group is None or other.group is None
        powers = dict(self.powers)
        for q, weights in other.powers.items():
            if any_of(weights):
                powers[q] = powers.get(q, 0.0) + weights
        bounds = self.bounds if other.bounds is None else other.bounds
        if self.bounds is not None and other.bounds is not None:
            both = np.stack([self.bounds, other.bounds])
            bounds = np.stack([both[:, 0].max(axis=0), both[:, 1].min(axis=0)])
        grouped = self if other.group is None else other
        return Terms(self.size, powers, bounds, grouped.group, grouped.group_scale)

    def __mul__(self, factor: float) -> "Terms":
        if factor == 1:
            return self
        if factor == 0:
            return Terms(self.size, bounds=self.bounds)
        powers = {q: factor * weights for q, weights in self.powers.items()}
        group_scale = None if self.group_scale is None else factor * self.group_scale
        return Terms(self.size, powers, self.bounds, self.group, group_scale)

    def stretched(self, factors: Array) -> "Terms":
        """The penalty of `factors * x`, as a function of x. Bounds need positive factors."""
        powers = {q: weights * factors**q for q, weights in self.powers.items()}
        bounds = None if self.bounds is None else self.bounds / factors
        group_scale = None if self.group_scale is None else self.group_scale * factors
        return Terms(self.size, powers, bounds, self.group, group_scale)

    def take(self, index: Array) -> "Terms":
        """The terms of the parameters at `index`, where -1 stands for one that has none."""

        def pick(values: Any, free: Any = 0) -> Any:
            return None if values is None else np.where(index < 0, free, values[..., index])

        powers = {q: pick(weights) for q, weights in self.powers.items()}
        bounds = pick(self.bounds, UNBOUNDED)
        return Terms(len(index), powers, bounds, pick(self.group), pick(self.group_scale))

    def linearised(self, point: Array) -> "Terms":
        """Each concave power replaced by its tangent at `point`, which lies above it."""
        if self.is_convex:
            return self
        size = np.where(point == 0, 1.0, np.abs(point))
        slopes = sum(w * size ** (q - 1) for q, w in self.powers.items() if q < 1)
        # At zero the tangent is vertical, which holds the parameter there.
        reach = np.where((point == 0) & (slopes > 0), 0.0, np.inf)
        convex = replace(self, powers={q: w for q, w in self.powers.items() if q >= 1})
        return convex + Terms(self.size, {1.0: np.asarray(slopes)}, np.stack([-reach, reach]))

    def clip(self, point: Array) -> Array:
        return point if self.bounds is None else np.clip(point, *self.bounds)

    def group_sums(self, values: Array) -> Array:
        """For each parameter, the total of `values` over its group."""
        assert self.group is not None
        return np.bincount(self.group, values)[self.group]

    def group_norms(self, point: Array) -> Array:
        return np.sqrt(self.group_sums((self.group_scale * point) ** 2))

    def group_gradient(self, point: Array) -> Array:
        """Of the group norms, and 0 for a group that is zero."""
        assert self.group_scale is not None
        norms = self.group_norms(point)
        return self.group_scale**2 * point / np.where(norms > 0, norms, 1.0)

    def value(self, point: Array) -> float:
        total = 0.0
        for q, weights in self.powers.items():
            sizes = point * point if q == 2 else abs(point) if q == 1 else abs(point) ** q
            total += float(weights.dot(sizes)) / q
        if self.group is not None:
            total += np.sqrt(np.bincount(self.group, (self.group_scale * point) ** 2)).sum()
        return total

    def costs(self, points: Array) -> Array:
        """The powers' value for each parameter, at one point or a row of them."""
        sizes = abs(points)
        parts = [w * sizes if q == 1 else w / q * sizes**q for q, w in self.powers.items()]
        return sum(parts[1:], parts[0]) if parts else np.zeros(sizes.shape)

    def residual(self, point: Array, gradient: Array, *, bounded: bool = True) -> Array:
        """The smallest subgradient of the whole objective, given the `gradient` of the rest."""
        for q, weights in self.powers.items():
            if q == 2:
                gradient = gradient + weights * point
            elif q > 1:
                gradient = gradient + weights * np.sign(point) * np.abs(point) ** (q - 1)
        if 1.0 in self.powers:
            at_zero = np.minimum(np.maximum(-gradient, -self.l1), self.l1)
            gradient = gradient + np.where(point == 0, at_zero, self.l1 * np.sign(point))
        if self.group_scale is not None:
            gradient = gradient + self.group_gradient(point)
        if self.bounds is not None and bounded:
            gradient = np.where(point <= self.bounds[0], np.minimum(gradient, 0), gradient)
            gradient = np.where(point >= self.bounds[1], np.maximum(gradient, 0), gradient)
        if self.group_scale is not None:
            is_off = (self.group_scale > 0) & (self.group_norms(point) == 0)
            demand = self.group_sums((gradient / np.where(is_off, self.group_scale, np.inf)) ** 2)
            gradient = np.where(is_off, gradient * (1 - np.maximum(demand, 1.0) ** -0.5), gradient)
        return gradient

    def curvature(self, point: Array, gradient: Array) -> Array:
        """The powers' second derivatives, or a lower bound on them along the way to optimality."""
        total = self.l2
        for q, weights in self.other_powers.items():
            size = np.abs(point)
            if q < 2:
                # Curvature is infinite at zero, so take it where the penalty would stop the pull.
                pull = np.maximum(np.abs(gradient) - self.l1, 0.0)
                with np.errstate(over="ignore"):
                    rest = (pull / np.where(weights > 0, weights, 1.0)) ** (1 / (q - 1))
                size = np.maximum(np.maximum(size, rest), 1e-100)
            total = total + (q - 1) * weights * size ** (q - 2)
        return total

    def group_hessian(self, point: Array, mask: Array) -> Callable[[Array], Array]:
        """Multiplies by the group norms' Hessian on the parameters `mask`, whose groups are on."""
        assert self.group is not None and self.group_scale is not None
        norms, squared = self.group_norms(point)[mask], self.group_scale[mask] ** 2
        norms = np.where(norms > 0, norms, np.inf)
        members = np.arange(len(norms))
        pulls = sparse.csr_array((squared * point[mask] * norms**-1.5, (self.group[mask], members)))
        return lambda vectors: (vectors.T * squared / norms).T - pulls.T @ (pulls @ vectors)

    def group_root(self, point: Array, blur: float = 1e-300) -> Array:
        """R such that R'R is the group norms' Hessian, with each kink rounded off over `blur`."""
        assert self.group is not None and self.group_scale is not None
        norms = self.group_norms(point)
        along, spread = self.group_scale * point / (norms + 1e-300), np.hypot(blur, norms)
        radial = np.outer(along, along) * (self.group[:, None] == self.group)
        bend = np.eye(self.size) - (1 - np.sqrt(blur / spread)) * radial
        return bend * self.group_scale / np.sqrt(blur + spread)

    def is_smooth_at(self, point: Array) -> Array:
        smooth = (point != 0) | ~self.kinked
        if self.bounds is not None:
            smooth &= (self.bounds[0] < point) & (point < self.bounds[1])
        if self.group is not None:
            smooth &= (self.group_scale == 0) | (self.group_norms(point) > 0)
        return smooth

    def expression(self, point: Expression) -> tuple[Expression, list[Any]]:
        """The penalty for cvxpy, and the bounds as constraints."""
        import cvxpy as cp

        total = cp.Constant(0.0)
        for q, weights in self.powers.items():
            if len(used := np.flatnonzero(weights)):
                if q in (1, 2):
                    total += weights[used] / q @ (cp.abs if q == 1 else cp.square)(point[used])
                else:  # with the weights inside, the cones' variables are of like size
                    sizes = cp.abs(cp.multiply(weights[used] ** (1 / q), point[used]))
                    # Second-order cones state these two exactly, and stall less than power cones.
                    total += cp.sum(cp.power(sizes, q, approx=q in (1.5, 3))) / q
        if self.group is not None and self.group_scale is not None:
            for label in np.unique(self.group[self.group_scale > 0]):
                members = np.flatnonzero(self.group == label)
                total += cp.norm(cp.multiply(self.group_scale[members], point[members]))
        return total, between(point, *self.limits)


def between(values: Expression, lower: Array, upper: Array) -> list[Any]:
    """cvxpy constraints for the finite limits: equalities, then lower limits, then upper."""
    fixed, low, high = limit_kinds(lower, upper)
    return [
        *([values[fixed] == lower[fixed]] if len(fixed) else []),
        *([values[low] >= lower[low]] if len(low) else []),
        *([values[high] <= upper[high]] if len(high) else []),
    ]


def limit_kinds(lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    fixed = lower == upper
    low, high = np.isfinite(lower) & ~fixed, np.isfinite(upper) & ~fixed
    return np.flatnonzero(fixed), np.flatnonzero(low), np.flatnonzero(high)
