"""A value, such as a missing-value code, so far from the rest of its column that they seem equal.

The column is scaled by that one value. A slope that suits its other rows is then beyond what a
certificate can see, so a fit that makes no use of them is not trusted.
"""

import numpy as np

from ..arrays import Array
from ..design import Block, Design
from ..design.moments import spaced_rows
from ..problem import Problem

SAMPLED = 500


def _resolution(problem: Problem) -> float:
    """The distance, in spreads of the other values, that this loss can still see past."""
    return 1e13 if problem.loss.is_likelihood else 1e10 if problem.loss.smooth else 1e8


def check_outliers(problem: Problem, params: Array | None = None) -> None:
    """`params` is a certified answer, or None if there is to be none."""
    data, limit, coordinates = problem.data, _resolution(problem), problem.coordinates
    # A quadratic loss must fit the far row too, so its slope is rightly tiny.
    if problem.loss.quadratic or data.moments.deviation.max(initial=0.0) < 1e-4 * limit:
        return
    terms, width = problem.scaled.terms, problem.statement.n_scores
    is_held = sum(terms.powers.values(), np.zeros(terms.size)) > 1e-6
    columns = np.unique(coordinates.source[~is_held & (coordinates.source >= 0)] // width)
    columns = columns[data.moments.deviation[columns] >= 1e-4 * limit]
    if not len(columns):
        return
    seen = spaced_rows(data.values, columns, SAMPLED)
    middles = np.median(seen, axis=0)
    slopes = np.zeros(data.columns.count)
    if params is not None:
        slopes = np.abs(coordinates.to_user(params)[0]).reshape(len(slopes), -1).max(axis=1)
    for column, middle, distances in zip(columns, middles, np.abs(seen - middles).T, strict=True):
        # The lower quartile, since the codes may be half of the rows that differ.
        spread = np.quantile(distances[distances > 0], 0.25) if distances.any() else np.inf
        is_suspect = data.moments.deviation[column] > 1e-4 * limit * spread
        if is_suspect and slopes[column] * spread < 1e-4:
            _refuse_if_far(problem, column, middle, spread)


def _refuse_if_far(problem: Problem, column: int, middle: float, spread: float) -> None:
    def extremes(block: Block) -> tuple[list[float]]:
        values = block.toarray()
        return ([values.min(), values.max()],)

    (found,) = Design(problem.data.values).columns(np.array([column])).reduce(extremes)
    far = max(found, key=lambda value: abs(value - middle))
    if abs(far - middle) > _resolution(problem) * spread:
        raise ValueError(
            f"X holds {far:g} in {problem.data.columns.describe([column])}, where many values lie "
            f"within {spread:.2g} of {middle:.6g}. Beside it they cannot be told apart, so no fit "
            "can be certified. If it is a code for a missing value, make it NaN; otherwise take "
            "logarithms, or cap the column."
        )
