"""The covariance of an unpenalised fit.

It is built in the scaled coordinates, and kept in the user's as a square root. A variance taken
from the root loses half as many digits as one taken from the matrix, which is the difference
between right and wrong for a timestamp or a nearly collinear column.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import lapack

from ..arrays import Array, Matrix, cholesky
from ..caching import cached_property
from ..columns import listing
from ..design import Block
from ..design.remote import is_distributed, refuse_on_dask
from ..namespaces import to_host
from ..observations import Observations
from ..problem import Problem
from ..risks import FirthRisk, RowRisk
from ..solvers.limit import Limit
from ..solvers.subspace import in_user_terms
from .influence import cluster_meat, distributed_cluster_meat, row_meat
from .jackknife import jackknife_meat
from .nesting import cluster_codes, counted_coefficients
from .units import count_units, units_of

LARGEST_DENSE = 10_000  # coefficients in a dense covariance matrix
LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
JACKKNIVES = "CV3", "CV3L"
CLUSTER_KINDS = "cluster", *JACKKNIVES
KINDS = "model", *LEVERAGE_POWERS, *CLUSTER_KINDS


class Clusters(NamedTuple):
    """Dask's partitions hold their own labels, so for them both fields are None."""

    codes: Any
    labels: Any

    @classmethod
    def read(cls, data: Observations, given: Any, kind: str) -> "Clusters":
        if is_distributed(data.values):
            if kind in JACKKNIVES:
                refuse_on_dask(f"The cluster jackknife, cov={kind!r},", "Use cov='cluster'.")
            return cls(None, None)
        codes, labels = pd.factorize(data.align(to_host(given), "cluster"))
        _check_count(labels)
        return cls(codes.astype(np.min_scalar_type(-len(labels))), labels)  # quicker to sort

    def informing(self, limit: Limit | None) -> Array:
        """The codes of the clusters that still have a part in the likelihood."""
        if limit is None:
            return np.arange(len(self.labels))
        return np.unique(self.codes[limit.is_informative])


def _check_count(labels: Any) -> None:
    if len(labels) < 2:
        raise ValueError(
            f"Every row is in the cluster {listing(labels)}. Clustered errors need at least two "
            "clusters, and are reliable only with many."
        )


def check_kind(kind: Any, cluster: Any) -> None:
    is_clustered = cluster is not None
    is_pair = isinstance(cluster, list | tuple) and len(cluster) == 2
    if is_pair or getattr(cluster, "shape", ())[1:] not in ((), (1,)):
        raise ValueError(
            "Clustering is one-way, so cluster must be one column's name or a label for each row. "
            "If the groups are nested, give the larger."
        )
    if not isinstance(kind, str) or kind not in KINDS:
        raise ValueError(f"cov must be one of {listing(KINDS, len(KINDS))}, but it is {kind!r}.")
    if kind in CLUSTER_KINDS and not is_clustered:
        raise ValueError(f"cov={kind!r} needs each row's cluster: call fit(..., cluster=labels).")
    if kind in ("HC2", "HC3") and is_clustered:
        raise ValueError(
            f"cov={kind!r} treats rows as independent, but cluster= was given. Use cov='CV3', "
            "which corrects for the leverage of whole clusters."
        )


@dataclass(frozen=True, eq=False)
class Covariance:
    """root @ root.T, over the intercepts and then `coef.ravel()`. Tests use Student's t with `df`.

    The root is bread @ filling: the bread holds the columns' units and collinearity, and the
    filling is a sandwich's own part. Nothing is known of the error along `unsettled`'s columns.
    """

    bread: Array
    filling: Array | None
    description: str
    df: float
    is_robust: bool
    unsettled: Array | None = None

    @cached_property
    def root(self) -> Array:
        return self.bread if self.filling is None else self.bread @ self.filling

    @property
    def has_blind_spots(self) -> bool:
        """Whether a sandwich sees no error in more directions than having few clusters explains."""
        if not self.is_robust or self.filling is None:
            return False
        sizes = np.linalg.norm(self.filling, axis=0)
        return int(np.sum(sizes > 1e-6 * sizes.max())) < min(len(sizes), self.df)

    def is_unsettled(self, gradients: Array) -> Array:
        if self.unsettled is None:
            return np.zeros(gradients.shape[:-1], dtype=bool)
        rounding = 1e-8 * (np.abs(gradients) @ np.abs(self.unsettled))
        return (np.abs(gradients @ self.unsettled) > rounding).any(axis=-1)

    def errors(self, gradients: Array) -> Array:
        """The delta method, for functions whose gradients lie along the last axis."""
        errors = np.linalg.norm(gradients @ self.root, axis=-1)
        return np.where(self.is_unsettled(gradients), np.nan, errors)

    def matrix(self) -> Matrix:
        """Sparse if it is very large, which only the zeros of aliased columns can make it."""
        size = len(self.root)
        used: Any = slice(None)
        unknown: Any = None if self.unsettled is None else self.unsettled.any(axis=1)
        if size > LARGEST_DENSE:
            used = np.flatnonzero(self.root.any(axis=1) | (unknown is not None and unknown))
        root = self.root[used]
        matrix = root @ root.T
        if unknown is not None:
            matrix[unknown[used]] = matrix[:, unknown[used]] = np.nan
        if size <= LARGEST_DENSE:
            return matrix
        spread = sparse.eye_array(size, format="csc")[:, used]
        return sparse.csr_array(spread @ sparse.csr_array(matrix) @ spread.T)


def plain_risk(problem: Problem, limit: Limit | None) -> RowRisk:
    """The sum over rows that the fit's information and loglikelihood come from."""
    risk = problem.scaled.risk if limit is None else limit.risk
    risk = risk.plain if isinstance(risk, FirthRisk) else risk
    assert isinstance(risk, RowRisk)
    return risk


def inverse_root(matrix: Array) -> Array:
    """W with W' matrix W = I."""
    return lapack.dtrtri(cholesky(matrix))[0] if len(matrix) else matrix


def _square_root(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(values, 0.0))


def _residual_root(risk: RowRisk, params: Array) -> Array:
    """A root of the residuals' covariance, repeated along a diagonal for each column."""
    copies = np.eye(risk.design.shape[1])
    if risk.n_scores == 1:
        return math.sqrt(2 * risk.evaluate(params).value) * copies

    def work(block: Block, target: Array, shares: Array) -> tuple[Array]:
        return (Block(risk.differentiate(block, params, target, None).slope).gram(shares),)

    (covariance,) = risk.design.reduce(work, risk.target, risk.shares, width=risk.n_scores)
    return np.kron(copies, _square_root(covariance))


def residual_df(risk: RowRisk, count: float, rank: int) -> float:
    """Least squares on several responses is so many regressions, each on all the rows."""
    return count - (rank / risk.n_scores if risk.loss.quadratic else rank)


def is_sandwich(problem: Problem, kind: str, clusters: Clusters | None) -> bool:
    """Uneven weights leave the model's own errors wrong, whatever `kind` asks for."""
    return kind != "model" or clusters is not None or problem.data.is_uneven


def informative_count(problem: Problem, limit: Limit | None, by_units: bool) -> float:
    """The observations, or a sandwich's units, less those that a limit fits exactly."""
    mask = None if limit is None else limit.is_informative
    if by_units:
        return count_units(problem, mask)
    return problem.data.count if mask is None else float(np.asarray(problem.data.weights) @ mask)


def estimate_covariance(
    problem: Problem, params: Array, kind: str, clusters: Clusters | None, limit: Limit | None
) -> Covariance:
    risk, count = plain_risk(problem, limit), problem.data.count
    hessian, is_linear = risk.hessian(params), risk.loss.quadratic
    if limit is None:
        whitener = inverse_root(hessian)
    else:
        whitener = limit.basis @ inverse_root(limit.basis.T @ hessian @ limit.basis)
    is_robust = is_sandwich(problem, kind, clusters)
    informative = informative_count(problem, limit, is_robust)
    spare = residual_df(risk, informative, whitener.shape[1])
    df, meat, filling = spare if is_linear else math.inf, None, None
    if not whitener.size:
        factor, description = 0.0, "none"
    elif clusters is not None:
        if clusters.labels is None:
            meat, labels = distributed_cluster_meat(risk, params, whitener)
            _check_count(labels)
            clusters = Clusters(cluster_codes(problem.data.values, labels), labels)
        informing, given = clusters.informing(limit), len(clusters.labels)
        groups, df = len(informing), len(informing) - 1
        tally = f"{groups:,} clusters"
        if groups < given:
            tally += f" (separation fits the other {given - groups:,} exactly)"
        if kind in JACKKNIVES:
            if problem.statement.firth:
                raise ValueError("The jackknife does not take Firth's penalty. Use cov='cluster'.")
            refits = kind == "CV3" and not is_linear
            meat = jackknife_meat(risk, params, whitener, *clusters, informing, refits)
            factor, description = df / groups, f"cluster jackknife ({kind}), {tally}"
        else:
            meat = meat or cluster_meat(risk, params, whitener, clusters.codes)
            factor, description = groups / df, f"clustered, {tally}"
            # As R's vcovCL does, only least squares gets the second correction unasked.
            if kind == "HC1" or (is_linear and kind != "HC0"):
                counted = counted_coefficients(problem, clusters.codes, given, limit)
                factor *= (informative - 1) / residual_df(risk, informative, counted)
    elif is_robust:
        power = LEVERAGE_POWERS.get(kind, 0.0)
        meat = row_meat(risk, params, whitener, count, power, units_of(problem))
        factor, description = 1 / count, f"robust ({kind})"
        if kind == "HC1" or (kind == "model" and is_linear):
            factor *= informative / spare
        elif kind == "model":  # as if each unit were a cluster, which is what R's survey does
            factor *= informative / (informative - 1)
        if kind == "model":
            df, description = spare, "sandwich, as the weights require"
        if problem.data.counts is not None:
            description += ", with each row of the table as a unit"
    elif is_linear:
        filling = _residual_root(risk, params)
        factor, description = 1 / spare, "classical"
    else:
        factor, description = 1 / count, "observed information"

    if meat is not None:
        filling = _square_root(meat.matrix)
    bread = math.sqrt(factor) * whitener if whitener.size else np.zeros((risk.size, 1))
    parts = problem.coordinates.jacobian(bread), filling
    unsettled = [] if limit is None else [limit.unsettled]
    if meat is not None and meat.unsettled:
        jacobian = problem.coordinates.jacobian()
        unsettled.append(in_user_terms(jacobian, whitener @ np.transpose(meat.unsettled)))
    return Covariance(
        *parts, description, df, is_robust, np.hstack(unsettled) if unsettled else None
    )
