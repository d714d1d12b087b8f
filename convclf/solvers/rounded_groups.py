"""Group norms with their kinks rounded off, as the method of multipliers rounds the hinge.

A group's norm is the most that a dual in the unit ball can make of it. Coordinate descent would
find the zero groups without this, but it crawls on a Hessian that comes from a few stiff rows.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..risks import Curvature
from ..risks.base import HessianProduct
from ..terms import Terms


@dataclass
class RoundedGroups:
    terms: Terms
    last_duals: Array
    stiffness: float

    def duals(self, params: Array) -> tuple[Array, Array]:
        """Each group's force drawn back into the ball, and the factor by which it was shrunk."""
        assert self.terms.group_scale is not None
        force = self.last_duals + self.stiffness * params * self.terms.group_scale
        shrinkage = np.maximum(np.sqrt(self.terms.group_sums(force**2)), 1.0)
        return force / shrinkage, shrinkage

    def gradient(self, params: Array) -> Array:
        return np.asarray(self.terms.group_scale * self.duals(params)[0])

    def add_curvature(self, curvature: Curvature, params: Array, columns: Array) -> Curvature:
        """`curvature` covers `columns`. On the ball's surface there is none along the dual."""
        assert self.terms.group is not None and self.terms.group_scale is not None
        duals, shrinkage = (part[columns] for part in self.duals(params))
        root = self.terms.group_scale[columns] * np.sqrt(self.stiffness / shrinkage)
        along, group = root * duals * (shrinkage > 1), self.terms.group[columns]
        if isinstance(curvature, np.ndarray):
            return curvature + np.diag(root**2) - np.outer(along, along) * (group[:, None] == group)

        def times(vector: Array) -> Array:
            own = root**2 * vector - along * np.bincount(group, along * vector)[group]
            return curvature @ vector + own

        return HessianProduct(times, curvature.diagonal() + np.maximum(root**2 - along**2, 0.0))

    def conclude(self, params: Array) -> tuple[Array, Array, float]:
        """Parameters with exact zeros, the new duals, and the penalty that rounding has hidden."""
        duals, shrinkage = self.duals(params)
        is_off = (shrinkage == 1) & (np.asarray(self.terms.group_scale) > 0)
        hidden = np.abs(duals - self.last_duals).sum() / self.stiffness
        return self.terms.clip(np.where(is_off, 0.0, params)), duals, float(hidden)
