"""Minimising a risk over an affine subspace of its parameters.

A profile holds one combination fixed; a likelihood's limit, or a fit without one cluster, leaves
out the directions that its rows no longer settle. All of them use the ordinary Newton solver.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, submatrix
from ..certificate import Certificate, Iterate, assess
from ..errors import ConvergenceError
from ..risks import Minorant, Point, Risk
from ..risks.base import HessianProduct
from ..scaled import ScaledProblem
from ..terms import Terms
from ..threads import serial_blas
from .base import Progress
from .newton import Newton

STEPS_A_RUN, MOST_RUNS = 30, 30


@dataclass(eq=False)
class _SubspaceRisk(Risk):
    """`inner` at origin + basis @ params."""

    inner: Risk = field(kw_only=True)
    origin: Array = field(kw_only=True)
    basis: Array = field(kw_only=True)

    @property
    def size(self) -> int:
        return self.basis.shape[1]

    @cached_property
    def sample(self) -> Any:
        found = self.inner.sample
        return found and (_restrict(found[0], self.origin, self.basis), found[1])

    def _evaluate(self, params: Array, hessian: bool) -> Point:
        point = self.inner.evaluate(self.origin + self.basis @ params, hessian)
        if not np.isfinite(point.value):  # crossed cut-points: the step will be refused
            return Point(params, np.inf, np.full(self.size, np.nan), np.eye(self.size))
        matrix = None if point.hessian is None else self.basis.T @ point.hessian @ self.basis
        return Point(params, point.value, point.gradient @ self.basis, matrix)

    def columns_of(self, mask: Array) -> Array:
        """The basis mixes the design's columns, so callers must treat them as a single one."""
        return np.flatnonzero(mask.any())

    def hessian_product(self, params: Array) -> HessianProduct:
        hessian = self.hessian(params)
        return HessianProduct(hessian.dot, hessian.diagonal())

    def hessian_on(self, params: Array, mask: Array) -> Array:
        return submatrix(self.hessian(params), mask)

    @property
    def is_convex(self) -> bool:
        return self.inner.is_convex

    def tilt(self, params: Array, steps: Sequence[Array]) -> Minorant:
        lifted = [self.basis @ step for step in steps]
        gap, change = self.inner.tilt(self.origin + self.basis @ params, lifted)
        return Minorant(gap, change @ self.basis)


def _restrict(risk: Risk, origin: Array, basis: Array) -> _SubspaceRisk:
    parts = risk.design, risk.loss, risk.target, risk.shares
    return _SubspaceRisk(*parts, inner=risk, origin=origin, basis=basis)


class Minimum(NamedTuple):
    point: Point
    certificate: Certificate
    n_iter: int


def minimise_over(
    risk: Risk, origin: Array, basis: Array, *, slack: float = 0.0, tolerance: float = 1e-8
) -> Minimum:
    """Start at `origin` and move along the columns of `basis`.

    `slack` is an excess in the value that is small enough anyway, for an infimum near zero.
    """
    start = np.zeros(basis.shape[1])
    if not len(start):
        return Minimum(risk.evaluate(origin), Certificate.of(0.0, tolerance, risk.is_convex), 0)
    problem = ScaledProblem(_restrict(risk, origin, basis), Terms(len(start)), (), start)
    params, n_iter = start, 0
    with serial_blas(), np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        # Short runs, since an infimum is approached for ever and only `slack` ends the approach.
        for _ in range(MOST_RUNS):
            progress = Progress(tolerance, max_iter=STEPS_A_RUN)
            params, n_iter = (
                Newton().run(problem, params, progress).params,
                n_iter + progress.n_iter,
            )
            certificate = assess(problem, Iterate(params), tolerance).certificate
            point = risk.evaluate(origin + basis @ params)
            if certificate.holds or min(certificate, 1.0) * abs(point.value) <= slack:
                return Minimum(point, certificate, n_iter)
            if not progress.exhausted:
                break
    raise ConvergenceError(
        f"A restricted fit stopped after {n_iter} iterations with the certificate "
        f"{certificate!r}, above {tolerance:g}. Drop nearly collinear columns."
    )


def in_user_terms(jacobian: Array, directions: Array) -> Array:
    """jacobian @ directions, with exact zeros wherever rounding alone moves a coefficient."""
    directions = np.where(np.abs(directions) > 1e-9 * np.abs(directions).max(axis=0), directions, 0)
    moved = jacobian @ directions
    return np.where(np.abs(moved) > 1e-9 * (np.abs(jacobian) @ np.abs(directions)), moved, 0.0)
