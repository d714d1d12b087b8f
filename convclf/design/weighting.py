"""What weights mean.

A frequency weight counts copies of its row. A sampling weight says only how much its row matters
beside the others, so such weights are scaled to sum to the number of observations. Class weights
are scaled to leave that sum alone. Either way, the total weight is N wherever N is needed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..arrays import Array
from ..columns import listing
from ..namespaces import look_up, namespace
from ..parameters import check_number
from .vetted import reading_of_whole

WEIGHT_TYPES = "auto", "frequency", "sampling"
ROUNDING = 1e-13  # relative, within which a weight is a whole number


def is_whole(values: Any) -> Any:
    nearest = namespace(values).round(values)
    return abs(values - nearest) <= ROUNDING * nearest


def tidy(total: Any) -> Any:
    """Sums of weights, without the rounding that would hide a whole number."""
    nearest = np.rint(total)
    return np.where(np.abs(total - nearest) <= 100 * ROUNDING * nearest, nearest, total)[()]


class Totals(NamedTuple):
    """Sums over the user's rows of positive weight. Without counts, a row is one trial."""

    rows: float
    weight: float
    trials: float
    weighted_trials: float
    fractional_weights: float

    @classmethod
    def of(cls, weights: Any, counts: Array | None) -> Self:
        """From the weights of entries, which may be on a device, and their `Entries.counts`."""
        xp, is_used = namespace(weights), weights > 0
        total = float(xp.sum(weights))
        if counts is None:
            rows = float(xp.count_nonzero(is_used))
            return cls(rows, total, rows, total, float(xp.count_nonzero(~is_whole(weights))))
        weights, own, trials = weights[is_used], counts[is_used, 0], counts[is_used].sum(axis=1)
        sums = np.sum(own / trials), np.sum(weights / trials), own.sum(), total
        return cls(*sums, int(np.count_nonzero(~is_whole(weights / own))))


@dataclass(frozen=True, eq=False)
class Weighting:
    """How one fit read its weights.

    `kind` is "frequency" or "sampling", or None if no weights were given. Each given weight was
    multiplied by `scale`, and by its class's entry in `factors`, which are `class_weights` scaled.
    """

    kind: str | None
    n_rows: int
    total: float
    scale: float
    is_grouped: bool
    has_trials: bool
    is_fractional: bool
    class_weights: dict[Any, float] | None = None
    factors: Array | None = None

    @classmethod
    def read(
        cls, weight_type: str | None, totals: Totals, is_grouped: bool, has_trials: bool
    ) -> Self:
        is_fractional = bool(totals.fractional_weights) or reading_of_whole.get().is_fractional
        if (kind := weight_type) == "auto":
            kind = "sampling" if is_fractional else "frequency"
        scale = totals.trials / totals.weighted_trials if kind == "sampling" else 1.0
        total = float(tidy(totals.weight))
        return cls(kind, round(totals.rows), total, scale, is_grouped, has_trials, is_fractional)

    def with_classes(self, class_weight: Any, classes: Array, totals: Array) -> Self:
        """`totals` are the classes' weights so far."""
        given = read_class_weight(class_weight, classes, totals)
        by_label = dict(zip(classes.tolist(), given.tolist(), strict=True))
        return replace(
            self, class_weights=by_label, factors=given * totals.sum() / (given @ totals)
        )

    @property
    def is_uneven(self) -> bool:
        """Whether observations differ in weight, so that the weighted sum is no likelihood."""
        return self.kind == "sampling" or self.factors is not None

    @property
    def has_row_units(self) -> bool:
        """Whether a weighted row is one independent unit. A proportion's weight is its trials."""
        return self.kind == "sampling" or (self.is_grouped and not self.has_trials)

    def applied(self, given: Any, codes: Any) -> Any:
        scaled = given * self.scale
        return scaled if self.factors is None else scaled * look_up(self.factors, codes)

    def copies(self, weights: Any, codes: Any, counts: Any) -> Any:
        """How many observations each entry is, from the `weights` that were applied."""
        if self.kind == "sampling":
            return namespace(weights).ones_like(weights) if counts is None else counts[:, 0]
        return weights if self.factors is None else weights / look_up(self.factors, codes)

    @property
    def notes(self) -> list[str]:
        """For a summary."""
        totals = f"{self.n_rows:,} rows with a total weight of {self.total:,.10g}"
        notes = []
        if self.kind == "sampling":
            notes.append(f"Weights are read as sampling weights, whose scale is ignored: {totals}.")
        elif self.kind == "frequency":
            counts = "trials" if self.has_row_units else "copies of a row"
            notes.append(f"Weights are read as frequency weights, which count {counts}: {totals}.")
        if self.class_weights is not None:
            given = [f"{k!r}: {value:.4g}" for k, value in self.class_weights.items()]
            named = ", ".join(given[:8] + ["..."] * (len(given) > 8))
            notes.append(
                f"Class weights ({named}) are read as sampling weights: the fit is that of a "
                f"population with its classes so weighted, from {self.n_rows:,} rows."
            )
        return notes


def check_weight_type(weight_type: Any) -> None:
    if not isinstance(weight_type, str) or weight_type not in WEIGHT_TYPES:
        raise ValueError(
            f"weight_type must be one of {listing(WEIGHT_TYPES)}, but it is {weight_type!r}."
        )


def read_class_weight(class_weight: Any, classes: Array, totals: Array) -> Array:
    """The weight of each class, as scikit-learn's `compute_class_weight` gives it."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / (len(totals) * totals)
    if not isinstance(class_weight, Mapping | pd.Series):
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict by label, but it is {class_weight!r}."
        )
    given, labels = dict(class_weight), classes.tolist()
    # A fold may lack a class, so a name that y lacks is a mistake only if a class has none.
    if (unknown := [k for k in given if k not in labels]) and not set(labels) <= set(given):
        raise ValueError(
            f"class_weight names {listing(unknown)}, but the classes are {listing(labels)}."
        )
    values = ((f"class_weight[{label!r}]", given.get(label, 1.0)) for label in labels)
    return np.array([check_number(name, value, strict=True) for name, value in values])
