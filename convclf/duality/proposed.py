"""The duality gaps of several candidates that come with their rows' multipliers, as a path's do.

A solver supplies only the parameters and the multipliers. Scores, losses, feasibility
and gradients are all computed here, for all the candidates in one product with X.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, positions_of
from ..design import Block, Design
from ..design.chosen_rows import FEW_ENTRIES
from ..risks import Minorant, Risk
from ..terms import Terms
from .lagrangian import total_gap

TEMPORARIES = 8  # arrays that a loss keeps for each score, all of which should stay in cache


class Candidates(NamedTuple):
    """Each has a row of `params`, which are those at `positions`; the others are zero."""

    lams: Array  # that multiply the penalty
    design: Design  # the columns that `positions` belong to
    positions: Array
    params: Array
    multipliers: Array  # by score, candidate and row, times the row's share; changed in place


def proposed_gaps(risk: Risk, terms: Terms, candidates: Candidates) -> tuple[Array, Array, Array]:
    """Each candidate's objective, its gap, and its dual point's gradient on all the parameters."""
    lams, _, positions, params, multipliers = candidates
    values, row_gaps = _check_rows(risk, candidates)
    gradients = _gradients(risk, multipliers)
    # A parameter at zero adds nothing if it may be there, and its lasso outweighs its gradient.
    counts = terms.clip(np.zeros(terms.size)) != 0
    for lam, gradient in zip(lams, gradients, strict=True):
        counts |= ~(abs(gradient) <= lam * terms.l1)
    is_used = params.any(axis=0)
    counts[positions[is_used]] = True
    index = positions_of(counts)
    own, points = terms.take(index), np.zeros((len(lams), len(index)))
    points[:, index.searchsorted(positions[is_used])] = params[:, is_used]
    # Everything is divided by lambda, so that one penalty serves all the candidates.
    minorant = Minorant(row_gaps / lams, gradients[:, index] / lams[:, None])
    # The whole sum is taken afresh, and where rows are sorted its rounding grows with their number.
    sizes = (risk.term_size(values) / lams)[:, None] * (
        1 + min(len(risk.target), 2**15) ** 0.5 / 10
    )
    at_zero = values / lams if risk.loss.is_nonnegative else None
    gaps = lams * total_gap(own, points, minorant, sizes, at_zero)
    is_feasible = (own.clip(points) == points).all(axis=1) & (gaps == gaps)
    objectives = values + lams * np.sum(own.costs(points), axis=-1)
    return objectives, np.where(is_feasible, gaps, np.inf), gradients


def _gradients(risk: Risk, multipliers: Array) -> Array:
    """As many to a product as leaves its temporaries small, in themselves or beside X."""
    width, count, n_rows = multipliers.shape
    gradients = np.empty((count, risk.design.shape[1], width))
    step = max(max(risk.design.entries // 8, FEW_ENTRIES) // risk.size, 1)
    for first in range(0, count, step):
        own = multipliers[:, first : first + step].reshape(-1, n_rows)
        products = risk.design.transpose_dot(own.T).reshape(risk.design.shape[1], width, -1)
        gradients[first : first + step] = products.transpose(2, 0, 1)
    return gradients.reshape(count, -1)


def _check_rows(risk: Risk, candidates: Candidates) -> Sequence[Array]:
    """The mean losses and the rows' gaps, once the multipliers are in the conjugate's domain."""
    multipliers, count, width = candidates.multipliers, len(candidates.lams), risk.n_scores
    coef = candidates.params.reshape(count, -1, width).transpose(1, 2, 0).reshape(-1, width * count)

    def as_rows(by_score: Array) -> Array:
        """The candidates' rows one after another, so that any loss can take them in one call."""
        return by_score.ravel() if width == 1 else by_score.reshape(width, -1).T

    def work(block: Block, rows: range, target: Array, shares: Array, offset: Any) -> Any:
        own = multipliers[:, :, rows.start : rows.stop]
        scores = block.dot(coef).T.reshape(own.shape)
        if offset is not None:
            scores = scores + offset.T.reshape(width, 1, -1)
        target, scores = np.tile(target, count), as_rows(scores)
        local = risk.loss.derivatives(target, scores)
        wanted = as_rows(own / shares) - local.slope
        change, gaps = risk.loss.move_slopes(target, scores, local, wanted)
        np.multiply((local.slope + change).T.reshape(own.shape), shares, out=own)
        return local.value.reshape(count, -1) @ shares, gaps.reshape(count, -1) @ shares

    by_row = (
        range(risk.design.shape[0]),
        risk.target,
        np.ascontiguousarray(risk.shares),
        risk.offset,
    )
    return candidates.design.reduce(work, *by_row, width=TEMPORARIES * width * count)
