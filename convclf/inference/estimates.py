"""All that a fitted model keeps for inference, which includes none of its rows.

`Estimates.of` does what needs the rows, at the fit. Names, tables and tests are made on demand.
Coefficients are one flat vector here: the intercepts, and then `coef.ravel()`.
"""

import math
import textwrap
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array, any_of
from ..caching import cached_property
from ..columns import Columns
from ..design import Block
from ..design.null_space import NullSpace
from ..design.weighting import Weighting
from ..losses import Loss
from ..problem import Problem
from ..solution import Solution
from ..solvers.base import LARGEST_SYSTEM
from ..solvers.limit import Limit
from ..threads import serial_blas
from .complexity import Complexity, effective_df
from .covariance import (
    Clusters,
    Covariance,
    estimate_covariance,
    informative_count,
    is_sandwich,
    plain_risk,
    residual_df,
)
from .goodness import Goodness
from .links import CERTAIN, Link, link_of

MOST_ROOT_ENTRIES = 100_000_000  # all the coefficients, times those that are estimated


class Runaway(NamedTuple):
    """A likelihood's limit: the coefficients are `finite` + t * `lead` as t grows without end."""

    finite: Array
    lead: Array
    tolerance: float
    description: str


class TableRows(NamedTuple):
    """Each row of a table is `signs` times the flat coefficient at `positions`."""

    labels: pd.Index
    positions: Array
    signs: Array


@dataclass(frozen=True, eq=False)
class Estimates:
    """`covariance` is None exactly when there is a `reason`. `restriction` names the penalty and
    constraints that shaped the fit, other than Firth's penalty alone.
    """

    solution: Solution
    loss: Loss
    columns: Columns
    classes: Array | None
    has_intercept: bool
    n_cuts: int
    reference: int | None
    aliased: Array
    is_firth: bool
    goodness: Goodness
    complexity: Complexity | None
    restriction: str | None
    covariance: Covariance | None
    reason: str | None
    runaway: Runaway | None
    null_space: NullSpace | None = None
    weighting: Weighting | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (support := state.pop("support", None)) is not None:  # pickled by version 0.2.0
            state["null_space"] = support.null_space()
        vars(self).update(state)

    @classmethod
    def of(
        cls,
        problem: Problem,
        solution: Solution,
        kind: str,
        clusters: Clusters | None = None,
        limit: Limit | None = None,
    ) -> "Estimates":
        statement, risk = problem.statement, plain_risk(problem, limit)
        restriction, reason = _restriction(problem)
        complexity: Complexity | None = Complexity(risk.size)
        covariance = None
        with serial_blas():
            goodness = Goodness.measure(problem, risk, solution.params)
            if restriction is not None:
                complexity = effective_df(problem, solution, cheap=True)
            elif (reason := _why_no_errors(problem, kind, clusters, limit)) is None:
                covariance = estimate_covariance(problem, solution.params, kind, clusters, limit)
        return cls(
            solution,
            problem.loss,
            problem.data.columns,
            problem.classes,
            problem.intercept,
            statement.n_cuts,
            statement.reference,
            problem.coordinates.aliased,
            statement.firth,
            goodness,
            complexity,
            restriction,
            covariance,
            reason,
            None if limit is None else _runaway(problem, limit),
            problem.coordinates.null_space,
            problem.data.weighting,
        )

    def require_covariance(self, purpose: str) -> Covariance:
        if self.covariance is None:
            raise ValueError(f"This fit has no {purpose}: {self.reason}")
        return self.covariance

    @cached_property
    def link(self) -> Link:
        return link_of(self.loss)

    @cached_property
    def flat(self) -> Array:
        return np.append(self.solution.intercept, self.solution.coef)

    @property
    def n_intercepts(self) -> int:
        return int(np.size(self.solution.intercept))

    @property
    def width(self) -> int:
        """The coefficients of one column."""
        return (*self.solution.coef.shape, 1)[1]

    @property
    def df(self) -> float:
        return math.inf if self.covariance is None else self.covariance.df

    @property
    def outcomes(self) -> list[Any] | None:
        """What the predictions are of, if there is more than one."""
        if not self.n_cuts and self.solution.coef.ndim == 1:
            return None
        return list(range(self.width)) if self.classes is None else self.classes.tolist()

    @property
    def outcome_name(self) -> str:
        return "response" if self.classes is None else "class"

    def split(self, flat: Array) -> tuple[Array, Array]:
        """(intercepts, coef), with coef as columns by `width`."""
        return flat[: self.n_intercepts], flat[self.n_intercepts :].reshape(-1, self.width)

    @property
    def finite(self) -> Array:
        return self.flat if self.runaway is None else self.runaway.finite

    def leads(self, block: Block) -> Array:
        """Under separation, which way each score runs off; exactly 0 where it stays finite."""
        assert self.runaway is not None
        intercepts, coef = self.split(self.runaway.lead)
        leads = self.link.leads(block.dot(coef) + intercepts)
        return np.where(np.abs(leads) > self.runaway.tolerance, leads, 0.0)

    @cached_property
    def is_estimable(self) -> Array:
        """A mask of the flat coefficients that do not depend on which columns were left out."""
        involved = np.isin(np.arange(self.columns.count), self.aliased)
        involves_intercept = False
        if self.null_space is not None:
            involved |= self.null_space.involved
            involves_intercept = self.null_space.involves_intercept
        intercepts = np.full(self.n_intercepts, involves_intercept)
        return ~np.append(intercepts, involved.repeat(self.width))

    def departures(self, contrasts: Array) -> Array:
        """For each row of weights on the flat coefficients, how it moves along the null space."""
        assert self.null_space is not None
        intercepts, slopes = np.hsplit(contrasts, [self.n_intercepts])
        if self.n_cuts:  # the cut-points move together
            intercepts = intercepts.sum(axis=1, keepdims=True)
        return np.hstack(
            [
                self.null_space.departures(slopes[:, k :: self.width], intercepts[:, k])
                for k in range(self.width)
            ]
        )

    def scores(self, block: Block, offset: Array | None) -> Array:
        """A row for each row, and a column for each intercept."""
        intercepts, coef = self.split(self.finite)
        scores = block.dot(coef) + intercepts
        if offset is not None:
            scores += offset.reshape(len(scores), -1)
        if self.runaway is not None:
            leads = self.leads(block)
            scores += CERTAIN * (np.sign(leads) + np.arcsinh(leads))
        return scores

    @cached_property
    def names(self) -> list[Any]:
        return self.columns.titles

    @cached_property
    def rows(self) -> TableRows:
        """Intercept or cut-points first. Several equations come one after another."""
        names, count = self.names, self.n_intercepts
        if self.n_cuts:
            levels = self.outcomes or []
            cuts = [f"{levels[k]}|{levels[k + 1]}" for k in range(count)]
            positions = np.arange(len(self.flat))
            labels = pd.Index(cuts + names, tupleize_cols=False)
            return TableRows(labels, positions, np.where(positions < count, -1.0, 1.0))
        names = [intercept_name(names), *names]
        grid = np.arange(len(self.flat)).reshape(-1, self.width)
        if not self.has_intercept:
            names, grid = names[1:], grid[1:]
        labels = pd.Index(names, tupleize_cols=False)
        if (outcomes := self.outcomes) is not None:
            shown = [k for k in range(self.width) if k != self.reference]
            grid, outcomes = grid[:, shown], [outcomes[k] for k in shown]
            labels = by_outcome(self.outcome_name, outcomes, labels)
        return TableRows(labels, grid.T.ravel(), np.ones(grid.size))

    def column_of(self, positions: Array) -> Array:
        """The column of X at each flat position; negative for an intercept."""
        return (positions - self.n_intercepts) // self.width

    def errors(self) -> Array:
        """Of the flat coefficients; NaN where there is none."""
        if self.covariance is None:
            return np.full(len(self.flat), np.nan)
        errors = np.linalg.norm(self.covariance.root, axis=1)
        errors[np.isin(self.column_of(np.arange(len(errors))), self.aliased)] = np.nan
        if self.covariance.unsettled is not None:
            errors[self.covariance.unsettled.any(axis=1)] = np.nan
        return errors


def intercept_name(columns: list[Any]) -> str:
    return "(Intercept)" if "Intercept" in columns else "Intercept"


def by_outcome(name: str, outcomes: list[Any], labels: Any) -> pd.MultiIndex:
    """Every label under every outcome, in the order given, since neither need be sortable."""
    codes = np.indices((len(outcomes), len(labels))).reshape(2, -1)
    levels = [pd.Index(each, tupleize_cols=False) for each in (outcomes, labels)]
    return pd.MultiIndex(levels, list(codes), names=[name, None])


def _why_no_errors(
    problem: Problem, kind: str, clusters: Clusters | None, limit: Limit | None
) -> str | None:
    risk = plain_risk(problem, limit)
    rank = risk.size if limit is None else limit.basis.shape[1]
    data, is_robust = problem.data, is_sandwich(problem, kind, clusters)
    is_table = is_robust and data.counts is not None
    has_few_units = clusters is None and (is_table or data.is_uneven)
    needs_spare_rows = rank and (risk.loss.quadratic or kind == "HC1" or has_few_units)
    if (
        needs_spare_rows
        and residual_df(risk, informative_count(problem, limit, is_robust), rank) <= 0
    ):
        if is_table:
            return (
                "robust errors take each row of the table as a unit, and there are no more rows "
                "than coefficients. If the trials are independent, use cov='model', or give each "
                "outcome a row with its count as sample_weight."
            )
        return (
            "there are no more observations than coefficients, so nothing is left to measure the "
            "error." + " If the weights count rows, set weight_type='frequency'." * data.is_uneven
        )
    if risk.size > LARGEST_SYSTEM:
        return f"errors are computed for at most {LARGEST_SYSTEM:,} coefficients."
    if risk.size * problem.statement.terms.size > MOST_ROOT_ENTRIES:
        return (
            f"{len(problem.coordinates.aliased):,} of its columns are empty, constant or "
            "collinear, which makes the covariance too large to hold. Drop them from X."
        )
    if limit is not None and clusters is not None and len(clusters.informing(limit)) == 1:
        return "separation fits every cluster but one exactly, and clustered errors need two."
    return None


def _restriction(problem: Problem) -> tuple[str | None, str | None]:
    """What shrank or held the coefficients, and why that leaves them no standard errors."""
    statement = problem.statement
    is_shrunk = any_of(statement.terms.penalised) or (
        statement.conditions and not problem.constraints
    )
    if not (is_shrunk or problem.constraints):
        return None, None
    parts = [] if problem.penalty is None else [repr(problem.penalty)]
    for each in problem.constraints:
        with np.printoptions(threshold=40):  # more would be cut, and is slow to print
            parts.append(getattr(each, "__name__", None) or repr(each))
    reason = (
        "the penalty biases the estimates towards zero, and may have chosen the columns, so the "
        "usual errors, tests and intervals would be wrong."
        if is_shrunk
        else "estimates held by constraints are not normally distributed about the truth, so the "
        "usual errors, tests and intervals would be wrong."
    )
    named = " ".join(", ".join(parts).split())
    return named if len(named) <= 200 else textwrap.shorten(named, 200, placeholder=" ..."), reason


def _runaway(problem: Problem, limit: Limit) -> Runaway:
    coef, intercept = problem.coordinates.to_user(limit.solution.params)
    strict, weights = limit.separation.strict, np.asarray(problem.data.copies)
    description = (
        f"{limit.separation.kind.capitalize()} separation, in {weights @ strict.any(axis=1):,.10g} "
        f"of {weights.sum():,.10g} observations: this is the likelihood's limit. Infinite "
        "coefficients take their signs from the direction of widest margin."
    )
    return Runaway(np.append(intercept, coef), limit.lead, limit.tolerance, description)
