"""The independent units over which a sandwich sums.

A unit is one copy of one of the user's rows. Under sampling weights a row has a single copy. A row
of grouped counts is one unit with all its trials, although it is held as an entry for each outcome.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..design.remote import derived
from ..design.weighting import Weighting, tidy
from ..losses import BinaryLoss
from ..namespaces import look_up
from ..problem import Problem


class Units(NamedTuple):
    """By entry: its unit's weight, the other outcome's share of that, and that outcome's target.

    The first is None if every unit weighs 1, and the others unless the rows are grouped.
    """

    weights: Any = None
    other_shares: Any = None
    other_targets: Any = None


EVEN = Units()


def _weighted_counts(weighting: Weighting, codes: Array, counts: Array) -> Array:
    if weighting.factors is None:
        return counts
    return counts * np.column_stack([weighting.factors[codes], weighting.factors[1 - codes]])


def _other_shares(weighting: Weighting, codes: Array, counts: Array) -> Array:
    both = _weighted_counts(weighting, codes, counts)
    return both[:, 1] / both.sum(axis=1)


def _row_weights(weighting: Weighting, weights: Array, codes: Array, counts: Array) -> Array:
    both = _weighted_counts(weighting, codes, counts)
    return both.sum(axis=1) * (weights / both[:, 0] if weighting.has_row_units else 1.0)


def _other_targets(gap: float, target: Array, codes: Array, counts: Array) -> Array:
    """`gap` is from class 0's target to class 1's. An outcome that never occurs may be impossible,
    so the entry's own stands in for it."""
    return target + gap * (1 - 2 * codes) * (counts[:, 1] > 0)


def units_of(problem: Problem) -> Units:
    data, loss = problem.data, problem.loss
    weighting, codes = data.weighting, data.response.codes
    if weighting is None:
        return EVEN
    if weighting.is_grouped:
        gap = 1 / problem.coordinates.unit if loss.quadratic else 1 + isinstance(loss, BinaryLoss)
        return Units(
            derived(partial(_row_weights, weighting), data.weights, codes, data.counts),
            derived(partial(_other_shares, weighting), codes, data.counts),
            derived(partial(_other_targets, gap), problem.scaled.risk.target, codes, data.counts),
        )
    if weighting.kind == "sampling":
        return Units(data.weights)
    if weighting.factors is None:
        return EVEN
    return Units(derived(partial(look_up, weighting.factors), codes))


def count_units(problem: Problem, mask: Array | None = None) -> float:
    """Of all the entries, or of those in `mask`."""
    data = problem.data
    if mask is not None:
        own = units_of(problem).weights
        counts = np.asarray(data.weights) / (1.0 if own is None else np.asarray(own))
        return float(tidy(counts[mask].sum()))
    if (weighting := data.weighting) is not None and weighting.has_row_units:
        return float(weighting.n_rows)
    return weighting.total if weighting is not None and weighting.is_grouped else data.count
