"""From the observations of a sample to those of all the rows that it stands for."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from ..arrays import Array
from ..design.remote import Home, Part, Remote, RemoteWeights
from ..design.weighting import Weighting
from ..namespaces import beside, look_up, namespace, to_host
from ..observations import Observations
from ..responses import MOST_CLASSES, Response


def stratified(members: list[Any], quota: int) -> list[Any]:
    """About `quota` of the rows, evenly spaced in each class. A rare class holds most of the
    information, so it gets more than its share."""
    count = sum(rows.shape[0] for rows in members)
    chosen = []
    for rows in members:
        size = rows.shape[0]
        taken = min(size, max(quota * size // count, quota // (8 * len(members)), 1))
        # One row from each run, at a place that does not fall in step with periodic data.
        ends = np.arange(taken + 1) * size // taken
        places = np.random.default_rng(size).integers(ends[:-1], ends[1:])
        chosen.append(to_host(namespace(rows).take(rows, beside(rows, places))))
    return chosen


def encoder(sample: Observations, by_class: bool) -> Callable[[Any], Any] | None:
    """The target of each code, as the loss gave it to the sample; None for a numeric response."""
    codes, classes = sample.response.codes, sample.response.classes
    if codes is None or classes is None:
        return None
    if not by_class:
        raise ValueError(
            f"Unknown label type: y looks continuous, with over {MOST_CLASSES:,} values. Use "
            "LeastSquares for a numeric response."
        )
    table = sample.response.target[np.unique(codes, return_index=True)[1]]
    table = table if table.dtype.kind == "f" else table.astype(np.int64)
    return lambda codes: look_up(table, codes)


def sample_part(sample: Observations, weights: Array, numbers: Array) -> Part:
    """`weights` are the rows' own, not inflated."""
    response = sample.response
    by_row = sample.values, response.target, response.codes, weights, sample.offset, numbers
    return Part(*by_row, counts=sample.counts)


def _applied(weighting: Weighting, part: Part) -> Any:
    return weighting.applied(part.weights, part.codes)


def all_rows(
    sample: Observations, home: Home, n_rows: int, least: float, **fields: Any
) -> Observations:
    """`least` is the smallest weight, as given. `fields` replace the sample's."""

    def remote(name: str) -> Any:
        like = getattr(home.sample, name)
        return None if like is None else Remote(home, attrgetter(name), (n_rows, *like.shape[1:]))

    weights_on: Any = attrgetter("weights")
    if (weighting := sample.weighting) is not None and weighting.is_uneven:
        weights_on, fields["is_weighted"] = partial(_applied, weighting), True
        least *= weighting.scale * (1 if weighting.factors is None else weighting.factors.min())
    total = float(sample.weights.sum()) if fields["is_weighted"] else float(n_rows)
    rows = {
        "values": remote("values"),
        "response": Response(remote("target"), remote("codes"), sample.response.classes),
        "weights": RemoteWeights(home, weights_on, (n_rows,), total, least),
        "offset": remote("offset"),
        "counts": remote("counts"),
    }
    return replace(sample, frame=None, **rows | fields)
