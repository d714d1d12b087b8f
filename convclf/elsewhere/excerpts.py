"""What the survey of Dask data learns from a partition, and how two such findings combine."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..arrays import Array
from ..design import Moments
from ..design.formulas import Formula
from ..design.moments import pooled_moments
from ..design.sources import Declared
from ..design.stacking import stack, take
from ..design.variables import content_of
from ..responses import MOST_CLASSES
from .whole import stratified

MOST_LEVELS = 100_000


class Rows(NamedTuple):
    """Rows in use, not yet encoded. `numbers` count within a partition."""

    X: Any
    y: Any
    weights: Array
    offset: Any
    clusters: Any
    numbers: Array
    counts: Any

    def take(self, index: Array) -> "Rows":
        return Rows(*(take(values, index) for values in self))


def _members(y: Any) -> list[Array] | None:
    """The rows of each class, or None if y has too many values to be labels."""
    if y.ndim > 1 or len(pd.unique(y[:5000])) > MOST_CLASSES:
        return None
    codes, classes = pd.factorize(y)
    if len(classes) > MOST_CLASSES:
        return None
    if len(classes) <= 4:
        return [np.flatnonzero(codes == code) for code in range(len(classes))]
    order = np.argsort(codes.astype(np.int16), kind="stable")
    return np.split(order, np.bincount(codes).cumsum()[:-1])


def _first_of_each_level(X: Any, formula: Formula | None) -> list[Array]:
    if not isinstance(X, pd.DataFrame):
        return []
    formula = formula or Formula.of_columns(X.columns)
    found = []
    for source in dict.fromkeys(source for term in formula.terms for source in term):
        values = source.evaluate(X)
        if isinstance(values, pd.DataFrame):
            continue
        is_declared = isinstance(values, Declared)
        column = values.column if isinstance(values, Declared) else values
        if is_declared or content_of(column) in ("levels", "boolean"):
            found.append(np.flatnonzero(~column.duplicated().to_numpy()))
            if len(found[-1]) > MOST_LEVELS:
                raise ValueError(
                    f"Column {source.name!r} has over {MOST_LEVELS:,} levels, which is the limit "
                    "for Dask data. Drop it if it is an identifier, or merge its rare levels."
                )
    return found


@dataclass(frozen=True, eq=False)
class Excerpt:
    """`rows` stand for `inflation` rows each, and come from the partitions `origins`.

    `moments` are those of X where it needs no encoding.
    """

    rows: Rows
    inflation: Array
    origins: Array
    least: float
    moments: Moments | None
    formula: Formula | None
    most_rows: int
    by_class: bool = True

    @property
    def total(self) -> float:
        return float(self.rows.weights @ self.inflation)

    def thinned(self, quota: int) -> Self:
        """With about `quota` rows, every level, and each class's weight unchanged."""
        rows, count = self.rows, len(self.inflation)
        members = _members(rows.y)
        strata = members or [np.arange(count)]
        is_kept, is_level = np.zeros((2, count), dtype=bool)
        is_kept[np.concatenate(stratified(strata, quota))] = True
        for first in _first_of_each_level(rows.X, self.formula):
            is_level[first] = True
        # Rows that are kept for their level are no random sample, so they stand for no others.
        weights, inflation = rows.weights * self.inflation, np.array(self.inflation)
        for own in strata:
            drawn, others = own[is_kept[own]], own[is_kept[own] | ~is_level[own]]
            inflation[drawn] *= weights[others].sum() / weights[drawn].sum()
        index, by_class = np.flatnonzero(is_kept | is_level), self.by_class and bool(members)
        parts: dict[str, Any] = {"inflation": inflation[index], "origins": self.origins[index]}
        return replace(self, rows=rows.take(index), by_class=by_class, **parts)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        known = [(each.total, each.moments) for each in parts if each.moments is not None]
        whole = replace(
            parts[0],
            rows=Rows(*map(stack, zip(*(each.rows for each in parts), strict=True))),
            inflation=stack([each.inflation for each in parts]),
            origins=stack([each.origins for each in parts]),
            least=min(each.least for each in parts),
            moments=reduce(pooled_moments, known)[1] if len(known) == len(parts) else None,
            by_class=all(each.by_class for each in parts),
        )
        is_large = len(whole.origins) > 2 * whole.most_rows
        return whole.thinned(whole.most_rows) if is_large else whole
