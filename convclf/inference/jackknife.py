"""The cluster jackknife: how far the estimates move as each cluster is left out.

One Newton step from the full fit gives the linearised jackknife, CV3L, which for least squares is
exact. CV3 carries on from there to each refit's optimum. A direction that only one cluster informs,
such as its own dummy, is held still and reported as unsettled.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array, smallest_eigenvalue
from ..columns import counted
from ..errors import ConvergenceError
from ..risks import RowRisk
from ..solvers.subspace import minimise_over
from .influence import NEGLIGIBLE, Meat

MOST_REFIT_WORK = 3e9  # clusters times the numbers that a refit's pass handles
MOST_STEP_WORK = 1e11  # clusters times the cost of one eigendecomposition


def _check_size(risk: RowRisk, n_clusters: int, refits: bool) -> None:
    if n_clusters * (risk.size**3 + 500_000) > MOST_STEP_WORK:
        raise ValueError(
            f"The jackknife over {n_clusters:,} clusters and {risk.size:,} coefficients is too "
            "large. Use cov='cluster'; with many clusters the two are close."
        )
    one_pass = risk.design.entries * risk.n_scores + 20 * len(risk.shares) + 100_000
    if refits and n_clusters * one_pass > MOST_REFIT_WORK:
        raise ValueError(
            f"cov='CV3' would refit {len(risk.shares):,} rows {n_clusters:,} times. Use "
            "cov='CV3L', which takes one Newton step for each cluster."
        )


def _refit(risk: RowRisk, rows: Array, params: Array, step: Array, basis: Array) -> Array | None:
    """The optimum without `rows`, or None if there is none. `basis` whitens its Hessian."""
    shares = risk.shares.copy()
    shares[rows] = 0.0
    rest = replace(risk, shares=shares)
    start = params + step if np.isfinite(rest.evaluate(params + step, True).value) else params
    try:
        found = minimise_over(rest, start, basis).point.params
    except ConvergenceError:
        return None
    # On the way to infinity the value converges too, but the information vanishes.
    known = basis.T @ rest.hessian(found) @ basis
    return None if len(known) and smallest_eigenvalue(known) < NEGLIGIBLE else found


def jackknife_meat(
    risk: RowRisk,
    params: Array,
    whitener: Array,
    clusters: Array,
    labels: Sequence[Any],
    informing: Array,
    refits: bool,
) -> Meat:
    """The sum of outer products of the whitened moves, centred on the full fit.

    Only the clusters whose codes are in `informing` can move it.
    """
    _check_size(risk, len(informing), refits)
    size, to_whitened = whitener.shape[1], whitener.T @ risk.hessian(params)
    matrix, unsettled = np.zeros((size, size)), []
    members = np.split(np.argsort(clusters, kind="stable"), np.bincount(clusters).cumsum()[:-1])
    for code in informing.tolist():
        label, rows = labels[code], members[code]
        share, own = risk.shares[rows].sum(), risk.on_rows(rows).evaluate(params, hessian=True)
        assert own.hessian is not None
        values, vectors = np.linalg.eigh(np.eye(size) - share * whitener.T @ own.hessian @ whitener)
        settled = values > NEGLIGIBLE
        unsettled += list(vectors.T[~settled])
        basis = whitener @ (vectors[:, settled] / np.sqrt(values[settled]))
        step = basis @ (share * own.gradient @ basis)
        if refits:
            if (found := _refit(risk, rows, params, step, basis)) is None:
                raise ValueError(
                    f"Without {counted('cluster', [label])} the data are separated, so the "
                    "jackknife is infinite. Use cov='CV3L' or cov='cluster'."
                )
            step = found - params
        move = to_whitened @ step
        matrix += np.outer(move, move)
    return Meat(matrix, unsettled)
