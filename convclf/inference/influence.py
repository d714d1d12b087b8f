"""How each row pulls on the estimates, and the sums of those pulls that a sandwich needs.

Everything is in whitened coordinates: `whitener` is a W with W' H W = I for the mean Hessian H, so
the bread of every sandwich is the identity. Pulls and leverages are those of whole `Units`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..design import Block
from ..design.remote import Part
from ..namespaces import beside, namespace
from ..risks import OrdinalRisk, RowRisk
from ..threads import map_shares
from .units import Units

CHUNK_ENTRIES = 60_000
MOST_CLUSTER_SUMS = 20_000_000
# An information, relative to the whole sample's, below which a direction is not settled.
NEGLIGIBLE = 1e-9


class Meat(NamedTuple):
    """`unsettled` holds, as rows, the directions that rest on a single row or cluster."""

    matrix: Array
    unsettled: Sequence[Array] = ()


def _reach_and_slope(
    risk: RowRisk, block: Block, local: Any, target: Array, whitener: Array
) -> tuple[Array, Array]:
    """By row: how each of its scores moves with the parameters, and the loss's slope in each."""
    body = whitener[risk.n_cuts :].reshape(-1, risk.n_scores * whitener.shape[1])
    reach = block.dot(body).reshape(len(target), risk.n_scores, -1)
    if not isinstance(risk, OrdinalRisk):
        return reach, local.slope.reshape(len(target), -1)
    cuts = np.pad(whitener[: risk.n_cuts], ((1, 1), (0, 0)))
    slopes = np.stack([local.upper_slope, local.lower_slope], axis=1)
    return reach + cuts[target[:, None] + np.arange(2)], slopes


def _curvatures(risk: RowRisk, local: Any) -> Array:
    """By row, the loss's Hessian in that row's scores."""
    if isinstance(risk, OrdinalRisk):
        upper, lower, cross = local[3:]
        return np.stack([upper, cross, cross, lower], axis=1).reshape(-1, 2, 2)
    matrices = local.curvature.reshape(len(local.value), -1, 1) * np.eye(risk.n_scores)
    if local.coupling is None:
        return matrices
    return matrices - local.coupling[:, :, None] * local.coupling[:, None, :]


def _eigh(matrices: Array) -> Any:
    if matrices.shape[1] == 1:  # LAPACK would be called once a row
        return matrices[:, 0], np.ones_like(matrices)
    return np.linalg.eigh(matrices)


def _leverage_correction(
    reach: Array, pulls: Array, curvatures: Array, count: float, power: float
) -> tuple[Array, Array]:
    """(I - row's share of H)^-power times each pull, and the directions of leverage 1."""
    values, vectors = _eigh(curvatures)
    roots = vectors * np.sqrt(np.maximum(values, 0.0) / count)[:, None, :]
    factors = np.einsum("imk,imr->ikr", roots, reach)
    leverages, vectors = _eigh(np.einsum("ikr,imr->ikm", factors, factors))
    if leverages.max() > 1 + 1e-6:
        raise ValueError(
            "HC2 and HC3 take out one copy of a row, and some frequency weight is too far below 1 "
            "for that. Set weight_type='sampling', or use cov='HC0'."
        )
    axes = np.einsum("imk,imr->ikr", vectors, factors)  # each of squared length its leverage
    is_alone = leverages > 1 - NEGLIGIBLE
    safe = np.clip(leverages, 1e-100, 1 - NEGLIGIBLE)
    growth = np.where(is_alone, -1.0, np.expm1(-power * np.log1p(-safe)) / safe)
    along = growth * np.einsum("ikr,ir->ik", axes, pulls)
    return pulls + np.einsum("ik,ikr->ir", along, axes), axes[is_alone]


def _both_outcomes(own: Sequence[Array], other: Sequence[Array], share: Array) -> list[Array]:
    """The reach, slopes and curvatures of a grouped row, which has the scores of each outcome."""
    size, share = own[1].shape[1], share[:, None]
    curvatures = np.zeros((len(share), 2 * size, 2 * size))
    curvatures[:, :size, :size] = own[2] * (1 - share[:, None])
    curvatures[:, size:, size:] = other[2] * share[:, None]
    slopes = np.hstack([own[1] * (1 - share), other[1] * share])
    return [np.hstack([own[0], other[0]]), slopes, curvatures]


def row_meat(
    risk: RowRisk, params: Array, whitener: Array, count: float, power: float, units: Units
) -> Meat:
    """The mean outer product of the units' pulls; `power` is 0 for HC0, 1/2 for HC2, 1 for HC3."""

    def local_terms(block: Block, target: Array, offset: Any) -> Sequence[Array]:
        local = risk.differentiate(block, params, target, offset)
        return *_reach_and_slope(risk, block, local, target, whitener), _curvatures(risk, local)

    def work(
        block: Block, target: Array, shares: Array, offset: Any, *by_unit: Any
    ) -> tuple[Array, list[Array]]:
        (weights, other_shares, other_targets), terms = by_unit, local_terms(block, target, offset)
        if other_shares is not None:
            terms = _both_outcomes(terms, local_terms(block, other_targets, offset), other_shares)
        reach, slopes, curvatures = terms
        if weights is not None:
            shares, curvatures = shares * weights, curvatures * weights[:, None, None]
        pulls, alone = np.einsum("im,imr->ir", slopes, reach), np.zeros(0)
        if power:
            pulls, alone = _leverage_correction(reach, pulls, curvatures, count, power)
        return Block(pulls).gram(shares), list(alone)

    if not (power or risk.n_cuts):
        return Meat(whitener.T @ gradient_products(risk, params, units) @ whitener)
    by_row = risk.target, risk.shares, risk.offset, *units
    return Meat(*risk.design.reduce(work, *by_row, width=risk.size * (risk.n_scores + 1)))


def gradient_products(risk: RowRisk, params: Array, units: Units) -> Array:
    """The mean outer product of the units' gradients: a Gram matrix for each pair of scores."""
    first, second = np.triu_indices(risk.n_scores)

    def work(
        block: Block, target: Array, shares: Array, offset: Any, *by_unit: Any
    ) -> tuple[Array]:
        unit_weights, other_shares, other_targets = by_unit
        slopes = risk.differentiate(block, params, target, offset).slope
        if other_shares is not None:
            others = risk.differentiate(block, params, other_targets, offset).slope
            slopes = slopes + ((others - slopes).T * other_shares).T
        shares = shares if unit_weights is None else shares * unit_weights
        if slopes.ndim == 1:
            return (block.gram(shares * slopes**2),)
        take = namespace(slopes).take
        weights = take(shares * slopes.T, beside(shares, first), axis=0)
        weights *= take(slopes.T, beside(shares, second), axis=0)
        return (block.gram(weights.T),)

    n_columns = risk.design.shape[1]
    width = 2 * len(first) - 2 + (1 if risk.design.is_sparse else n_columns)
    by_row = risk.target, risk.shares, risk.offset, *units
    (grams,) = risk.design.reduce(work, *by_row, width=width, portable=True)
    by_pair = grams.reshape(n_columns, n_columns, -1).transpose(2, 0, 1)
    products = np.empty((n_columns, risk.n_scores) * 2)
    products[:, first, :, second] = products[:, second, :, first] = by_pair
    return products.reshape(risk.size, risk.size)


def _pulls(risk: RowRisk, params: Array, whitener: Array, rows: Array) -> Array:
    """Each of these rows' share of the gradient."""
    block, target = risk.design.rows(rows).block(), risk.target[rows]
    offset = None if risk.offset is None else risk.offset[rows]
    local = risk.differentiate(block, params, target, offset)
    reach, slopes = _reach_and_slope(risk, block, local, target, whitener)
    return np.einsum("im,imr->ir", risk.shares[rows, None] * slopes, reach)


def _chunk_rows(risk: RowRisk) -> int:
    return max(CHUNK_ENTRIES // (risk.size * risk.n_scores), 64)


def distributed_cluster_meat(risk: Any, params: Array, whitener: Array) -> tuple[Meat, Any]:
    """As `cluster_meat`, with the clusters' labels. A cluster may span any partitions."""

    def merged(*sums: pd.DataFrame) -> pd.DataFrame:
        total = pd.concat(sums).groupby(level=0, sort=False).sum()
        if total.size > MOST_CLUSTER_SUMS:
            raise ValueError(
                f"Clusters times coefficients exceed {MOST_CLUSTER_SUMS:,}, which is the limit for "
                "Dask data. Use larger clusters, or cov='HC1' if each row is its own."
            )
        return total

    def work(part: Part) -> pd.DataFrame:
        own, every = risk.on_part(part), np.arange(len(part.weights))
        chunks = np.array_split(every, -(-len(every) // (16 * _chunk_rows(risk))))
        pulls = (pd.DataFrame(_pulls(own, params, whitener, k), part.clusters[k]) for k in chunks)
        return merged(*map(merged, pulls))

    sums = risk.shares.home.fold(work, merged)
    return Meat(sums.to_numpy().T @ sums.to_numpy()), sums.index


def cluster_meat(risk: RowRisk, params: Array, whitener: Array, clusters: Array) -> Meat:
    """The sum of outer products of the clusters' shares of the gradient.

    Rows are visited in order of cluster, so only a chunk's first and last cluster are carried over.
    """
    order, size = np.argsort(clusters, kind="stable"), whitener.shape[1]
    step = _chunk_rows(risk)

    def work(starts: Sequence[int]) -> tuple[Array, list[tuple[int, Array]]]:
        matrix, edges = np.zeros((size, size)), []
        for start in starts:
            rows = order[start : start + step]
            pulls, codes = _pulls(risk, params, whitener, rows), clusters[rows]
            firsts = np.flatnonzero(np.diff(codes, prepend=-1))
            sums = np.add.reduceat(pulls, firsts)
            matrix += sums[1:-1].T @ sums[1:-1]
            edges += [(codes[firsts[k]], sums[k].copy()) for k in {0, len(sums) - 1}]
        return matrix, edges

    parts = map_shares(work, range(0, len(order), step))
    totals: dict[int, Any] = {}
    for code, part in (edge for _, edges in parts for edge in edges):
        totals[code] = totals.get(code, 0.0) + part
    carried = np.array(list(totals.values()))
    return Meat(sum(matrix for matrix, _ in parts) + carried.T @ carried)
