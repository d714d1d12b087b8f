"""Wald and likelihood-ratio tests."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special

from ..arrays import Array
from ..columns import is_by_name, listing, suggestion
from ..design.frames import as_pandas
from .estimates import Estimates


@dataclass(frozen=True)
class HypothesisTest:
    """`statistic` is chi-squared on `df`, or else F on (`df`, `df_error`) where that is finite.

    It is NaN, and so is `p`, if the data cannot determine what the hypothesis is about.
    """

    name: str
    statistic: float
    df: int
    p: float
    df_error: float = math.inf

    def __repr__(self) -> str:
        law = (
            f"chi2({self.df})" if self.df_error == math.inf else f"F({self.df}, {self.df_error:g})"
        )
        return f"{self.name} test: {law} = {self.statistic:.4f}, p = {self.p:.4g}"


def table_rows(estimates: Estimates, key: Any) -> Array:
    """The rows of the summary that a label, a column or a term names, in every equation."""
    labels, positions, _ = estimates.rows
    names = labels.get_level_values(-1).tolist()
    for candidates in labels.tolist(), names:
        if rows := [row for row, label in enumerate(candidates) if label == key]:
            return np.array(rows)
    if labels.nlevels > 1 and isinstance(key, tuple) and len(key) == 2:
        found = table_rows(estimates, key[1])
        if rows := [row for row in found if labels[row][0] == key[0]]:
            return np.array(rows)
    try:
        columns = estimates.columns.positions(key)
    except ValueError:
        known = listing(dict.fromkeys(names), 20)
        hint = suggestion(key, [*names, *estimates.columns.terms])
        raise ValueError(
            f"The model has no coefficient or term {key!r}. It has {known}.{hint}"
        ) from None
    return np.flatnonzero(np.isin(estimates.column_of(positions), columns))


def _is_matrix(estimates: Estimates, hypothesis: Any) -> bool:
    """A list of numbers is one row, unless it could be a list of distinct columns."""
    if not isinstance(hypothesis, list):
        return isinstance(hypothesis, np.ndarray | pd.Series | pd.DataFrame)
    if all(isinstance(item, Real) for item in hypothesis):
        columns = {*estimates.names, *range(estimates.columns.count)}
        if len(hypothesis) == len(estimates.rows.labels) > len(columns.intersection(hypothesis)):
            return True
    return all(isinstance(row, list) for row in hypothesis)


def _restrictions(estimates: Estimates, hypothesis: Any) -> list[Array]:
    """For each item of the hypothesis, a matrix with a column for each row of the summary."""
    size, hypothesis = len(estimates.rows.labels), as_pandas(hypothesis, "hypothesis")
    if isinstance(hypothesis, pd.DataFrame) and not isinstance(hypothesis.columns, pd.RangeIndex):
        hypothesis = [row for _, row in hypothesis.iterrows()]
    if not is_by_name(hypothesis) and _is_matrix(estimates, hypothesis):
        matrix = np.array(hypothesis, dtype=float, ndmin=2)
        if matrix.ndim != 2 or matrix.shape[1] != size or not np.isfinite(matrix).all():
            raise ValueError(
                f"A matrix of restrictions needs finite numbers in {size} columns, one for each "
                f"row of the summary, but its shape is {matrix.shape}."
            )
        return list(matrix[:, None])
    blocks = []
    for item in hypothesis if isinstance(hypothesis, list) else [hypothesis]:
        weights = item if is_by_name(item) else {item: 1.0}
        parts = [
            w * (table_rows(estimates, k)[:, None] == np.arange(size)) for k, w in weights.items()
        ]
        if len({len(part) for part in parts}) != 1:
            raise ValueError(f"The names in {item!r} must stand for equally many coefficients.")
        blocks.append(np.sum(parts, axis=0))
    return blocks


def _estimable_part(estimates: Estimates, matrix: Array, items: Array) -> Array | None:
    """Combinations of the restrictions that span all that the data can test of them, or None if one
    of the `items` that they belong to has no part in any."""
    assert estimates.null_space is not None
    departures, combinations = estimates.departures(matrix), np.eye(len(matrix))
    if not len(outside := np.flatnonzero(departures.any(axis=1))):
        return combinations
    if not estimates.null_space.is_complete:
        return None
    # Gaussian elimination, with the pivots and the rank from a QR factorisation.
    departures = departures[np.ix_(outside, departures.any(axis=0))]
    departures /= np.abs(departures).max(axis=0)
    lengths = np.linalg.norm(departures, axis=1)
    triangle, order = linalg.qr(departures.T / lengths, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > 1e-6)
    pivots, others = order[:rank], order[rank:]
    ratios = linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:]).T
    ratios = np.where(np.abs(ratios) > 1e-9, ratios, 0.0) * lengths[others, None] / lengths[pivots]
    combinations[np.ix_(outside[others], outside[pivots])] = -ratios
    combinations = np.delete(combinations, outside[pivots], axis=0)
    is_left = np.abs(combinations @ matrix) > 1e-9 * (np.abs(combinations) @ np.abs(matrix))
    combinations = combinations[is_left.any(axis=1)]
    is_tested = np.isin(items[outside], items[combinations.any(axis=0)])
    return combinations if is_tested.all() else None


def _whiten(excess: Array, root: Array, resolution: float) -> tuple[Array, Array]:
    """The same restrictions with `root`'s rows made orthonormal, less those that others imply."""
    left, sizes, right = np.linalg.svd(root, full_matrices=False)
    kept = sizes > resolution * sizes[0]
    along = excess @ left[:, kept]
    if np.linalg.norm(excess - left[:, kept] @ along) > 1e-6 * np.linalg.norm(excess):
        raise ValueError(
            "These restrictions cannot be tested together: they contradict each other, or there "
            "are more of them than the clusters can support. Test fewer."
        )
    return along / sizes[kept], right[kept]


def wald_test(estimates: Estimates, hypothesis: Any, value: Any) -> HypothesisTest:
    covariance = estimates.require_covariance("Wald test")
    _, positions, signs = estimates.rows
    blocks = _restrictions(estimates, hypothesis)
    on_table = np.vstack(blocks)
    if np.shape(value) not in ((), (len(on_table),)) or not np.isfinite(value).all():
        raise ValueError(f"value must be a finite number, or {len(on_table)}: one a restriction.")
    matrix = np.zeros((len(on_table), len(estimates.flat)))
    matrix[:, positions] = on_table * signs
    if estimates.null_space is not None:
        items = np.arange(len(blocks)).repeat([len(block) for block in blocks])
        if (part := _estimable_part(estimates, matrix, items)) is None:
            return HypothesisTest("Wald", math.nan, len(matrix), math.nan, covariance.df)
        matrix, value = part @ matrix, part @ np.broadcast_to(value, len(matrix))
    if covariance.is_unsettled(matrix).any():
        raise ValueError(
            "The hypothesis involves an infinite or undetermined coefficient, which has no Wald "
            "test. Use likelihood_ratio_test or profile_intervals."
        )
    excess, root = matrix @ estimates.finite - value, matrix @ covariance.bread
    errors = np.linalg.norm(root, axis=1)
    if not errors.any() or excess[errors == 0].any():
        raise ValueError("The hypothesis restricts no coefficient that was estimated.")
    used = errors > 0
    excess, root = _whiten(excess[used] / errors[used], root[used] / errors[used, None], 1e-13)
    if covariance.filling is not None:
        # The filling is the square root of a matrix, so its zeros are zero only to about 1e-8.
        excess, _ = _whiten(excess, root @ covariance.filling, 1e-7)
    statistic, rank = float(excess @ excess), len(excess)
    if covariance.df == math.inf:
        return HypothesisTest("Wald", statistic, rank, float(special.chdtrc(rank, statistic)))
    p = float(special.fdtrc(rank, covariance.df, statistic / rank))
    return HypothesisTest("Wald", statistic / rank, rank, p, covariance.df)


def require_likelihood(estimates: Estimates, purpose: str) -> None:
    covariance = estimates.require_covariance(purpose)
    if estimates.weighting is not None and estimates.weighting.is_uneven:
        raise ValueError(
            f"A {purpose} needs a likelihood, and under sampling weights or class_weight the "
            "weighted sum is not one. Use wald_test and the summary's intervals, or if the weights "
            "count rows, set weight_type='frequency'."
        )
    if covariance.is_robust:
        raise ValueError(
            f"A {purpose} takes the model as true and the rows as independent, but this fit's "
            f"errors are {covariance.description}. Use wald_test and the summary's "
            "intervals, or fit with cov='model' and no cluster."
        )


def likelihood_ratio_test(first: Any, second: Any) -> HypothesisTest:
    """Test one fitted model against another in which it is nested; either may come first.

    That the smaller model is a special case of the larger cannot be checked without the data.
    """
    fits = [model._inference() for model in (first, second)]
    for fit in fits:
        require_likelihood(fit, "likelihood-ratio test")
        if fit.is_firth:
            raise ValueError(
                "Firth's penalty changes with the columns, so two such fits cannot be compared. "
                "profile_intervals has the penalised test of each coefficient."
            )
        if fit.loss.quadratic and fit.width > 1:
            raise ValueError("Least squares on several responses has no likelihood. Use wald_test.")
    small, large = sorted(fits, key=lambda fit: len(fit.solution.params))
    if type(small.loss) is not type(large.loss) or small.link != large.link:
        raise ValueError(f"The models are not nested: one is {small.loss!r}, one {large.loss!r}.")
    if not (
        math.isclose(small.goodness.count, large.goodness.count, rel_tol=1e-12)
        and math.isclose(small.goodness.fingerprint, large.goodness.fingerprint, rel_tol=1e-9)
    ):
        raise ValueError(
            f"The models were fitted to different rows or responses ({small.goodness.count:,.10g} "
            f"and {large.goodness.count:,.10g} observations). Drop incomplete rows first, and fit "
            "both to the rest."
        )
    df = len(large.solution.params) - len(small.solution.params)
    worse, better = (
        fit.goodness.gaussian_deviance if fit.loss.quadratic else fit.goodness.deviance
        for fit in (small, large)
    )
    if df == 0 or better > worse + 1e-7 * (1 + abs(worse)):
        fault = "has as many coefficients" if df == 0 else "fits better"
        raise ValueError(f"The models are not nested: the smaller {fault}. Compare them by AIC.")
    statistic = max(worse - better, 0.0)
    return HypothesisTest("Likelihood-ratio", statistic, df, float(special.chdtrc(df, statistic)))
