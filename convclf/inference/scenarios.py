"""The user's rows, encoded as they would be if some variables had other values.

A variable is changed in the raw frame and the frame is encoded again where it appears, so
every such term changes with it: powers, interactions and splines alike.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Array, Matrix
from ..columns import Columns, listing, suggestion
from ..design import Design, check_finite
from ..design.encoding import encode_frame

STEP = 1e-4  # relative to a variable's scale; the extrapolated difference errs by its 4th power


@dataclass(frozen=True, eq=False)
class Scenario:
    """`data` is the raw frame if the columns have an encoding, and otherwise the values.

    `fixed` holds variables at given values. `is_averaged` makes the rows one row of means.
    """

    columns: Columns
    data: Any
    shares: Array
    fixed: Mapping[Any, Any] = field(default_factory=dict)
    is_averaged: bool = False

    def variable(self, key: Any) -> Any:
        """The name in `columns.variables` that the user means."""
        variables = self.columns.variables
        if key in variables:
            return key
        if self.columns.names is None and key in (titles := self.columns.titles):
            return titles.index(key)
        raise ValueError(
            f"The model has no variable {key!r}. It has {listing(variables, 20)}."
            + suggestion(key, variables)
        )

    def at(self, values: Any) -> "Scenario":
        if values is None:
            return self
        variables = self.columns.variables
        if isinstance(values, str) and values == "mean":
            numeric = [name for name in variables if self.is_transformed_number(name)]
            means = {name: float(self.shares @ self._numbers(name)) for name in numeric}
            return replace(self, fixed=means, is_averaged=True)
        if not isinstance(values, Mapping | pd.Series):
            raise ValueError(f"at must be 'mean' or a dict by variable, but it is {values!r}.")
        fixed = {self.variable(key): value for key, value in values.items()}
        for name, value in fixed.items():
            if (levels := variables[name]) is not None:
                if np.ndim(value) or value not in levels:
                    raise ValueError(f"at[{name!r}] must be one of {listing(levels, 20)}.")
            elif not (isinstance(value, Real) and np.isfinite(float(value))):
                raise ValueError(f"at[{name!r}] must be one finite number, but it is {value!r}.")
        return replace(self, fixed=fixed)

    def own_column(self, name: Any) -> int | None:
        """The position of the variable's column, if it enters the model there alone, unchanged."""
        if (encoding := self.columns.encoding) is not None:
            parts = [
                part
                for term in encoding.terms
                if any(name in part.source.variables for part in term.parts)
                for part in term.parts
            ]
            if len(parts) > 1 or parts[0].source.code is not None or parts[0].names != (name,):
                return None
        return self.columns.position(name)

    def is_transformed_number(self, name: Any) -> bool:
        """Dates, which only a formula's own code can turn into numbers, do not count."""
        is_transformed = self.columns.variables[name] is None and self.own_column(name) is None
        return is_transformed and self.data[name].dtype.kind not in "mM"

    def _numbers(self, name: Any) -> Array:
        return self.data[name].to_numpy(float)

    def by_row(self, values: Matrix) -> Matrix:
        """Something with an entry for each of the user's rows, for each of this scenario's."""
        return (self.shares @ values)[None] if self.is_averaged else values

    @property
    def row_shares(self) -> Array:
        return np.ones(1) if self.is_averaged else self.shares

    @cached_property
    def _unchanged(self) -> dict[Any, Array]:
        return self.columns.encoding.evaluate(self.data, self.columns.variables)

    def _rows(self, changes: Mapping[Any, Any]) -> Matrix:
        changes, encoding = {**self.fixed, **changes}, self.columns.encoding
        if encoding is None:
            return _with_columns(self.data, self.columns, changes)
        frame = self.data.copy(deep=False)
        for name, value in changes.items():
            frame[name] = pd.Series(value, frame.index, _kind_for(frame[name], [value]))
        values = encoding.assemble(self._unchanged | encoding.evaluate(frame, changes), len(frame))
        check_finite(values, self.columns)
        return values

    def values(self, changes: Mapping[Any, Any] | None = None) -> Matrix:
        values = self._rows(changes or {})
        return Design(values).transpose_dot(self.shares)[None] if self.is_averaged else values

    def level_rows(self, name: Any) -> Array | None:
        """One row's encoding at each level, if the factor's columns depend on nothing else."""
        levels, encoding = self.columns.variables[name], self.columns.encoding
        if levels is None or encoding is None or len(levels) * self.columns.count > 2**24:
            return None
        for term in encoding.terms:
            if {name} < {each for part in term.parts for each in part.source.variables}:
                return None
        frame = self.data.take(np.zeros(len(levels), int))
        frame[name] = pd.Series(list(levels), frame.index, _kind_for(frame[name], levels))
        return Design(encode_frame(frame, self.columns)).toarray()

    def derivative(self, name: Any) -> Matrix | None:
        """Of the encoded rows in a numeric variable; None if it is infinite, as sqrt's is at 0.

        A jump, as in I(x > 0), adds nothing, and a variable with only jumps has no derivative.
        """
        uses = [(s, values) for s, values in self._unchanged.items() if name in s.variables]
        if all(source.code is not None and values.dtype.kind != "f" for source, values in uses):
            return None
        given = self._numbers(name)
        here = np.full(len(given), float(self.fixed[name])) if name in self.fixed else given
        scale: Any = np.ptp(given) or np.abs(here).max() or 1.0
        if given.min() >= 0 and here.min() >= 0:  # a logarithm or a root bends sharply near 0
            scale = np.minimum(scale, np.where(here > 0, here, given[given > 0].min(initial=1.0)))
        step = np.maximum(STEP * scale, 64 * np.spacing(np.abs(here)))

        def slope(step: Array, lowest: float = -np.inf, highest: float = np.inf) -> Matrix:
            above, below = np.minimum(here + step, highest), np.maximum(here - step, lowest)
            change = self._rows({name: above}) - self._rows({name: below})
            return _scale_rows(change, 1 / (above - below))

        try:
            coarse, fine = slope(step), slope(step / 2)
        except ValueError:  # a spline, or a root, refuses to step beyond the end of its range
            ends = min(given.min(), here.min()), max(given.max(), here.max())
            if ends[0] == ends[1]:
                raise
            coarse, fine = slope(step / 10, *ends), slope(step / 20, *ends)
            grows = _scale_rows(abs(fine) - 1.05 * abs(coarse), step) > 1e-9
            if (grows * (abs(fine) < 1.9 * abs(coarse))).sum():  # a jump's slope would double
                return None
        extrapolated, jumps = (4 * fine - coarse) / 3, abs(fine - coarse) > abs(coarse) / 2
        return self.by_row(extrapolated - extrapolated * jumps)


def _kind_for(column: pd.Series, values: Any) -> Any:
    """A Categorical's type, if it has these values, since an expression may use its order."""
    kind = column.dtype
    is_kept = isinstance(kind, pd.CategoricalDtype) and all(v in kind.categories for v in values)
    return kind if is_kept else None


def _scale_rows(values: Matrix, factors: Array) -> Matrix:
    if sparse.issparse(values):
        return sparse.diags_array(factors, format="csr") @ values
    return values * factors[:, None]


def _with_columns(values: Matrix, columns: Columns, changes: Mapping[Any, Any]) -> Matrix:
    if not changes:
        return values
    kept, constants = np.ones(columns.count), np.zeros((1, columns.count))
    for name, value in changes.items():
        kept[columns.position(name)], constants[0, columns.position(name)] = 0.0, value
    if not sparse.issparse(values):
        return np.where(kept > 0, values, constants)
    filled = sparse.csr_array(np.ones((values.shape[0], 1))) @ sparse.csr_array(constants)
    return values @ sparse.diags_array(kept) + filled
