"""The limit of precision: a value, such as a missing-value code, far beyond the rest of its column.

Once the column is scaled by that value, the other rows differ only by rounding. A slope that suits
them is then invisible to solvers and certificates alike, so a fit that has none is refused.
"""

import numpy as np

from ..arrays import Array
from ..design import Block, Design
from ..problem import Problem

SAMPLED = 200  # values from each block of rows


def _resolution(problem: Problem) -> float:
    """The distance, in spreads of the other values, that this loss can still see past."""
    return 1e13 if problem.loss.is_likelihood else 1e10 if problem.loss.smooth else 1e8


def suspect_columns(problem: Problem) -> Array:
    """Those so large that they may hold such a value, and that no penalty holds firmly."""
    deviation, least = problem.data.moments.deviation, min(1e-4 * _resolution(problem), 1e7)
    # A quadratic loss must fit the far row too, so its slope is rightly tiny.
    if problem.loss.quadratic or deviation.max(initial=0.0) < least:
        return np.zeros(0, dtype=int)
    terms, source = problem.scaled.terms, problem.coordinates.source
    is_held = sum(terms.powers.values(), np.zeros(terms.size)) > 1e-6
    columns = np.unique(source[~is_held & (source >= 0)] // problem.statement.n_scores)
    return columns[deviation[columns] >= least]


def check_outliers(problem: Problem, params: Array | None = None) -> None:
    """`params` is a certified answer, or a column for each of several, or None if there is none."""
    if not len(columns := suspect_columns(problem)):
        return
    data, slopes = problem.data, np.zeros(problem.data.columns.count)
    if params is not None:
        coefs = problem.coordinates.to_user(params.reshape(len(params), -1))[0]
        slopes = abs(coefs).reshape(len(slopes), -1, coefs.shape[-1]).max(axis=1).min(axis=1)
    for column, (far, rest) in zip(columns, _survey(problem, columns), strict=True):
        middle = np.median(rest) if len(rest) else 0.0
        if not (distances := abs(rest - middle)).any():
            continue
        # The lower quartile, since a second code may be among the rest.
        spread = np.quantile(distances[distances > 0], 0.25)
        if abs(far - middle) > _resolution(problem) * spread and slopes[column] * spread < 1e-4:
            raise ValueError(
                f"X holds {far:g} in {data.columns.describe([column])}, where many values lie "
                f"within {spread:.2g} of {middle:.6g}. Beside it they cannot be told apart, so no "
                "fit can be certified. If it is a code for a missing value, make it NaN; otherwise "
                "take logarithms, or cap the column."
            )


def _survey(problem: Problem, columns: Array) -> list[tuple[float, Array]]:
    """Each column's largest value, and a sample of its values that are small beside its deviation.
    Zeros count once in a block, or they would crowd a sparse column's other values out."""
    ceilings = 1e-2 * problem.data.moments.deviation[columns]

    def work(block: Block) -> list[list[tuple[float, Array]]]:
        found = []
        for values, ceiling in zip(block.toarray().T, ceilings, strict=True):
            sizes = abs(values)
            is_zero = sizes < min(1e-6, 1e-13 * ceiling)  # or what a subtraction left of one
            small = values[(sizes < ceiling) & ~is_zero]
            sample = np.append(small[:: 1 + len(small) // SAMPLED], np.zeros(int(is_zero.any())))
            found.append([(values[sizes.argmax()], sample)])
        return found

    by_column = Design(problem.data.values).columns(columns).reduce(work, width=len(columns))
    pairs = (zip(*blocks, strict=True) for blocks in by_column)
    return [(max(largest, key=abs), np.concatenate(samples)) for largest, samples in pairs]
