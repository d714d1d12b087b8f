"""The discriminant quadratic, which needs only the class means and the pooled covariance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..caching import cached_property
from ..design import Block
from ..design.remote import in_brief, is_remote
from ..namespaces import indicators, look_up, to_host
from .base import HessianProduct, Minorant, Point, Risk


@dataclass(eq=False)
class DiscriminantRisk(Risk):
    """`inflation` is N / (N - K), which makes the pooled covariance unbiased."""

    inflation: float = 1.0

    @cached_property
    def class_shares(self) -> Array:
        shares, target = in_brief(self.shares, self.target)
        return np.bincount(target, shares)

    @cached_property
    def _moments(self) -> tuple[Array, Array | None]:
        """Class means, a column a class, and the pooled covariance if it is smaller than X."""
        n_columns = self.design.shape[1]
        is_tall = n_columns**2 <= max(self.design.entries, 100_000)

        def work(block: Block, target: Array, shares: Array) -> tuple[Array, Array | float]:
            sums = block.transpose_dot(indicators(target, shares, self.n_scores))
            return sums, block.gram(shares) if is_tall else 0.0

        sums, gram = self.design.reduce(
            work, self.target, self.shares, width=self.n_scores, portable=True
        )
        means = sums / self.class_shares
        return means, self._pooled(gram, means) if is_tall else None

    def _pooled(self, gram: Array, means: Array) -> Array:
        return self.inflation * (gram - (means * self.class_shares) @ means.T)

    @cached_property
    def leads(self) -> Array:
        """mean_k - mean, a column a class."""
        means = self._moments[0]
        return means - (means @ self.class_shares)[:, None]

    def _form_gram(self) -> Array:
        means, known = self._moments
        return self._pooled(self.design.gram(self.shares), means) if known is None else known

    def within_classes(self, by_row: Array) -> Array:
        """The columns of `by_row`, less their class means."""
        sums = (np.eye(self.n_scores)[self.target].T * self.shares) @ by_row
        return by_row - (sums / self.class_shares[:, None])[self.target]

    def covariance_times(self, coef: Array) -> Array:
        means, known = self._moments
        # A pass keeps the digits that a formed covariance loses, and on small data costs nothing.
        if known is not None and (self.pass_cost > 300_000 or is_remote(self.shares)):
            return known @ coef
        # Centred twice, since rounding left in the class means would look like a real gradient.
        deviations = self.within_classes(self.design.dot(coef) - (means.T @ coef)[self.target])
        return self.inflation * self.design.transpose_dot(self.shares[:, None] * deviations)

    def _evaluate(self, params: Array, hessian: bool) -> Point:
        coef = params.reshape(-1, self.n_scores)
        spread = self.covariance_times(coef)
        value = float(np.sum(coef * (spread / 2 - self.leads)))
        return Point(params, value, (spread - self.leads).ravel())

    def _tilt(self, params: Array, steps: Sequence[Array]) -> Minorant:
        """By a pass, since a formed covariance has lost what lies between collinear columns."""
        coefs, means = [step.reshape(-1, self.n_scores) for step in steps], self._moments[0]

        def work(block: Block, target: Array, shares: Array) -> tuple[Array, Array, Array]:
            moves = sum(block.dot(coef) - look_up(means.T @ coef, target) for coef in coefs)
            weighted = shares[:, None] * moves
            by_class = to_host(indicators(target, shares, self.n_scores).T @ moves)
            return to_host(shares @ (moves * moves)), block.transpose_dot(weighted), by_class

        squares, products, by_class = self.design.reduce(
            work, self.target, self.shares, width=self.n_scores, portable=True
        )
        # Rounding leaves the moves a small mean in each class, which is taken out of the products.
        change = self.inflation * (products - means @ by_class)
        return Minorant(self.inflation * squares.sum() / 2, change.ravel())

    def hessian_product(self, params: Array) -> HessianProduct:
        means, known = self._moments
        if known is None:
            variances = self.design.squares(self.shares) - means**2 @ self.class_shares
        diagonal = self.inflation * variances if known is None else known.diagonal()
        return HessianProduct(
            lambda vector: self.covariance_times(vector.reshape(-1, self.n_scores)).ravel(),
            np.maximum(diagonal, 0.0).repeat(self.n_scores),
        )
