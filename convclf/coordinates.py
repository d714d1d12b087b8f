"""The linear map between the user's coefficients and the solvers' scaled parameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from .arrays import Array, Matrix, with_zero_column
from .caching import cached_property
from .design import Scaling
from .design.null_space import NullSpace
from .losses import Multinomial
from .statement import Statement


@dataclass(frozen=True, eq=False)
class Coordinates:
    """A numeric response is also shifted by `origin` and divided by `unit`."""

    statement: Statement
    scaling: Scaling
    aliased: Array
    origin: Array | float = 0.0
    unit: float = 1.0
    null_space: NullSpace | None = None  # present exactly when some column is aliased

    @cached_property
    def score_columns(self) -> Array:
        """The columns of `coef` that have parameters."""
        every = np.arange(self.statement.n_scores)
        reference = self.statement.reference
        return every if reference is None else every[every != reference]

    @property
    def n_intercepts(self) -> int:
        """They are the first parameters."""
        return self.statement.n_cuts + self.scaling.ones * len(self.score_columns)

    @cached_property
    def source(self) -> Array:
        """Each parameter's position in `coef.ravel()`; -1 for an intercept."""
        width = self.statement.n_scores
        body = (width * self.scaling.kept[:, None] + self.score_columns).ravel()
        return np.concatenate([np.full(self.n_intercepts, -1), body])

    @cached_property
    def factors(self) -> Array:
        """Coefficient divided by parameter, for the columns that are not mixed."""
        body = (self.unit / self.scaling.scale).repeat(len(self.score_columns))
        return np.concatenate([np.ones(self.n_intercepts), body])

    @cached_property
    def matrix(self) -> Matrix:
        """Takes parameters to `coef.ravel()`. No condition touches a mixed column."""
        used = np.flatnonzero(self.source >= 0)
        shape = self.statement.terms.size, len(self.source)
        return sparse.csr_array((self.factors[used], (self.source[used], used)), shape=shape)

    def objective_to_user(self, objective: float) -> float:
        if not self.statement.firth:
            return objective * self.unit**2
        # Firth's determinant changes by a constant factor with the columns' units.
        count, scaling = self.statement.data.count, self.scaling
        stretch = np.log(scaling.scale).sum() + scaling.width * np.log(count) / 2
        if scaling.mixing is not None:
            stretch -= np.log(scaling.mixing.diagonal()).sum()
        return objective - stretch / count

    def direction_to_user(self, params: Array) -> tuple[Array, Array]:
        """The linear part of `to_user`. Further axes of `params` are carried along."""
        statement, scaling, extra = self.statement, self.scaling, params.shape[1:]
        n_cuts, width = statement.n_cuts, len(self.score_columns)
        body = (self.unit * params[n_cuts:]).reshape(scaling.width, width, *extra)
        if statement.reference is not None:
            body = with_zero_column(body, statement.reference)
        if scaling.mixing is not None:
            body[scaling.mixed] = np.tensordot(scaling.mixing, body[scaling.mixed], 1)
        coef = kept = np.ascontiguousarray((body[scaling.ones :].T / scaling.scale).T)
        if len(kept) < statement.coef_shape[0]:
            coef = np.zeros((statement.coef_shape[0], *kept.shape[1:]))
            coef[scaling.kept] = kept
        own = params[:n_cuts] if n_cuts else body[0] if scaling.ones else 0.0
        intercept = own - (kept.T @ scaling.center).T
        return (
            coef.reshape(statement.coef_shape + extra),
            intercept.reshape(statement.intercept_shape + extra),
        )

    def jacobian(self, directions: Array | None = None) -> Array:
        """Columns of scaled directions, by default every parameter's own, in the user's units: a
        row for each intercept, then `coef.ravel()`."""
        directions = np.eye(len(self.source)) if directions is None else directions
        coef, intercept = self.direction_to_user(directions)
        count = directions.shape[1]
        return np.concatenate([intercept.reshape(-1, count), coef.reshape(-1, count)])

    def _least_shift(self, params: Array) -> Array:
        """With an even number of classes a multinomial lasso ties over a range of shifts common to
        all of them. The shortest is taken, so that the answer does not depend on the solver."""
        statement, terms, width = self.statement, self.statement.terms, len(self.score_columns)
        if (
            width % 2
            or statement.reference is not None
            or not isinstance(statement.loss, Multinomial)
        ):
            return params
        if statement.conditions or terms.bounds is not None or terms.group is not None:
            return params
        others = sum((w for q, w in terms.powers.items() if q != 1), np.zeros(terms.size))
        is_tied = ((terms.l1 > 0) & (others == 0))[self.source] & (self.source >= 0)
        by_column = params.reshape(len(params) // width, width, -1)
        low, high = np.sort(by_column, axis=1).swapaxes(0, 1)[width // 2 - 1 : width // 2 + 1]
        shifts = np.clip(by_column.mean(axis=1), low, high).repeat(width, axis=0)
        return params - (is_tied[:, None] * shifts).reshape(params.shape)

    def to_user(self, params: Array) -> tuple[Array, Any]:
        """A further axis of `params`, for several answers, is carried along."""
        coef, intercept = self.direction_to_user(self._least_shift(params))
        if (bounds := self.statement.terms.bounds) is not None:
            # A parameter on its bound must come back exactly on the user's bound.
            flat = coef.reshape(bounds.shape[1], -1)
            for bound in bounds[:, :, None]:
                np.copyto(flat, bound, where=np.isclose(flat, bound, rtol=1e-15, atol=0))
        return coef + 0.0, (intercept.T + self.origin).T[()]

    def from_user(self, coef: Array, intercept: Array) -> Array:
        statement, scaling = self.statement, self.scaling
        coef, intercept = coef.reshape(len(coef), -1), np.atleast_1d(intercept - self.origin)
        if (reference := statement.reference) is not None:
            coef, intercept = coef - coef[:, [reference]], intercept - intercept[reference]
        left_out = np.setdiff1d(np.flatnonzero(coef.any(axis=1)), scaling.kept)
        if len(left_out):
            raise ValueError(
                f"The coefficient of {statement.data.columns.describe(left_out)} must be 0, since "
                "the problem leaves constant and collinear columns out."
            )
        kept = coef[scaling.kept]
        own = intercept + scaling.center @ kept
        body = np.vstack([own[None]] * scaling.ones + [kept * scaling.scale[:, None]])
        if scaling.mixed is not None:
            body[scaling.mixed] = solve_triangular(scaling.mixing, body[scaling.mixed])
        flat = body[:, self.score_columns].ravel()
        return np.concatenate([own[: statement.n_cuts], flat]) / self.unit
