"""Intervals for predictions, by the delta method."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array, Matrix
from ..design import Block, Design
from .estimates import Estimates
from .summary import critical_value

FIELDS = "prediction", "se", "lower", "upper"


def _moves(estimates: Estimates, block: Block, directions: Array) -> Array:
    """How each row's scores move along each column of `directions`."""
    count = estimates.n_intercepts
    shape = estimates.columns.count, estimates.width * directions.shape[1]
    moves = block.dot(directions[count:].reshape(shape))
    moves = moves.reshape(len(moves), estimates.width, -1)
    # The cut-points of ordered levels share one x'b, which then has to be copied for each.
    return np.add(moves, directions[:count], out=None if estimates.n_cuts else moves)


def _is_unsettled(estimates: Estimates, block: Block, scores: Array, unsettled: Array) -> Array:
    slopes = estimates.link.slopes(scores)
    sizes = np.abs(slopes) @ _moves(estimates, Block(abs(block.values)), np.abs(unsettled))
    return (np.abs(slopes @ _moves(estimates, block, unsettled)) > 1e-8 * sizes).any(axis=2)


def prediction_intervals(
    estimates: Estimates,
    values: Matrix,
    offset: Array | None,
    level: float,
    index: Any,
    noise: float,
    order: Array | None,
) -> pd.DataFrame:
    """`noise` is the variance of a new observation about its mean. `order` is that of `classes_`
    among the outcomes, if it differs."""
    covariance, link = estimates.require_covariance("intervals"), estimates.link
    critical, unsettled = critical_value(level, covariance.df), covariance.unsettled

    def work(block: Block, offset: Any) -> Array:
        scores = estimates.scores(block, offset)
        moves = _moves(estimates, block, covariance.root)
        if noise:
            moves = np.concatenate([moves, np.full((*scores.shape, 1), math.sqrt(noise))], axis=2)
        errors, lower, upper = link.interval(scores, moves, critical)
        unknown = np.zeros(errors.shape, dtype=bool)
        if unsettled is not None:
            unknown |= _is_unsettled(estimates, block, scores, unsettled)
        if estimates.runaway is not None:
            unknown |= (errors == 0) & estimates.leads(block).any(axis=1, keepdims=True)
        widest = (-np.inf, np.inf) if estimates.loss.quadratic else (0.0, 1.0)
        errors[unknown], lower[unknown], upper[unknown] = np.nan, *widest
        return np.vstack([link.means(scores).T, errors.T, lower.T, upper.T]).T

    table = Design(values).map(
        work, offset, width=covariance.root.shape[1] * estimates.n_intercepts
    )
    if estimates.null_space is not None:
        table[estimates.null_space.is_outside(values)] = np.nan
    columns: Any = list(FIELDS)
    if (outcomes := estimates.outcomes) is not None:
        columns = pd.MultiIndex.from_product(
            [FIELDS, outcomes], names=[None, estimates.outcome_name]
        )
        if order is not None:
            places = (len(order) * np.arange(len(FIELDS))[:, None] + order).ravel()
            table, columns = table[:, places], columns[places]  # as `predict_proba` has them
    return pd.DataFrame(table, index, columns, copy=False)
