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


def _carry(estimates: Estimates, block: Block, slopes: Array, directions: Array) -> Array:
    """How each row's predictions move along each column of `directions`."""
    count = estimates.n_intercepts
    moves = block.dot(directions[count:].reshape(estimates.columns.count, -1))
    return slopes @ (moves.reshape(len(slopes), estimates.width, -1) + directions[:count])


def prediction_intervals(
    estimates: Estimates,
    values: Matrix,
    offset: Array | None,
    level: float,
    index: Any,
    noise: float = 0.0,
) -> pd.DataFrame:
    """`noise` is the variance of a new observation about its mean."""
    covariance, link = estimates.require_covariance("intervals"), estimates.link
    critical, unsettled = critical_value(level, covariance.df), covariance.unsettled

    def work(block: Block, offset: Any) -> Array:
        scores = estimates.scores(block, offset)
        slopes = link.slopes(scores)
        spread = np.linalg.norm(_carry(estimates, block, slopes, covariance.root), axis=2)
        errors = np.hypot(spread, math.sqrt(noise))
        lower, upper = link.interval(scores, critical * errors)
        means, unknown = link.means(scores), np.zeros(errors.shape, dtype=bool)
        unknown[estimates.is_unsupported(block.values)] = True
        if unsettled is not None:
            sizes = _carry(estimates, Block(abs(block.values)), np.abs(slopes), np.abs(unsettled))
            unknown |= (np.abs(_carry(estimates, block, slopes, unsettled)) > 1e-8 * sizes).any(
                axis=2
            )
        if estimates.runaway is not None:
            unknown |= (errors == 0) & estimates.leads(block).any(axis=1, keepdims=True)
        widest = (-np.inf, np.inf) if estimates.loss.quadratic else (0.0, 1.0)
        errors[unknown], lower[unknown], upper[unknown] = np.nan, *widest
        return np.hstack([means, errors, lower, upper])

    table = Design(values).map(
        work, offset, width=covariance.root.shape[1] * estimates.n_intercepts
    )
    columns: Any = list(FIELDS)
    if (outcomes := estimates.outcomes) is not None:
        columns = pd.MultiIndex.from_product(
            [FIELDS, outcomes], names=[None, estimates.outcome_name]
        )
    return pd.DataFrame(table, index, columns)
