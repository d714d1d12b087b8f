"""Marginal effects: how the mean prediction moves with each variable, with delta-method errors.

Every quantity is carried with its gradient in the flat coefficients, as one array: a row for each
outcome, holding the value and then the gradient. Differences and sums then apply to both at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array, Matrix
from ..design import Block, Design
from .estimates import Estimates, by_outcome
from .scenarios import Scenario
from .summary import coefficient_table


@dataclass(frozen=True, eq=False)
class _Averages:
    estimates: Estimates
    scenario: Scenario
    offset: Array | None

    def _pull_back(self, block: Block, by_score: Array) -> Array:
        """The gradient of a sum over rows, from its derivatives in their scores."""
        n_rows, n_outcomes, _ = by_score.shape
        shared = by_score.sum(axis=2, keepdims=True) if self.estimates.n_cuts else by_score
        body = block.transpose_dot(shared.reshape(n_rows, -1))
        body = body.reshape(len(body), n_outcomes, -1).transpose(1, 0, 2)
        return np.hstack([by_score.sum(axis=0), body.reshape(n_outcomes, -1)])

    def _reduce(self, work: Any, values: Matrix, *by_row: Any) -> list[Array]:
        def on_scores(block: Block, shares: Array, offset: Any, *rest: Any) -> Any:
            return work(block, self.estimates.scores(block, offset), shares[:, None, None], *rest)

        by_row = self.scenario.row_shares, self.offset, *by_row
        return Design(values).reduce(
            on_scores, *by_row, width=(self.estimates.n_intercepts + 1) ** 2
        )

    def mean(self, values: Matrix, shift: Array | None = None) -> Array:
        """`shift` is added to every row of `values`, which only moves the scores by a constant."""
        estimates, link = self.estimates, self.estimates.link
        move = 0.0 if shift is None else shift @ estimates.split(estimates.finite)[1]

        def work(block: Block, scores: Array, shares: Array) -> tuple[Array]:
            gradient = self._pull_back(block, shares * link.slopes(scores + move))
            return (np.column_stack([shares.ravel() @ link.means(scores + move), gradient]),)

        mean, end = self._reduce(work, values)[0], 1 + estimates.n_intercepts
        if shift is not None:
            mean[:, end:] += self._pull_back(Block(shift[None]), mean[None, :, 1:end])[:, end - 1 :]
        return mean

    @cached_property
    def _values(self) -> Matrix:
        return self.scenario.values()

    def is_estimable_at(self, values: Matrix) -> bool:
        """Under a nonlinear link, an effect depends on the scores of the rows it starts from."""
        space = self.estimates.null_space
        return space is None or self.estimates.loss.quadratic or not space.is_outside(values).any()

    @cached_property
    def has_derivatives(self) -> bool:
        return self.estimates.null_space is None or self.is_estimable_at(self._values)

    def _slope(self, block: Block, scores: Array, shares: Array, change: Array) -> Array:
        """The mean's derivative as the scores move by `change`, which is taken as known."""
        link, change = self.estimates.link, np.broadcast_to(change, scores.shape)
        slope = np.einsum("ikm,im->k", shares * link.slopes(scores), change)
        return np.column_stack([slope, self._pull_back(block, shares * link.bends(scores, change))])

    @cached_property
    def _unit_slopes(self) -> Array:
        """`_slope` for a unit change in each score. One pass then serves every plain column."""

        def work(block: Block, scores: Array, shares: Array) -> list[Array]:
            return [self._slope(block, scores, shares, e) for e in np.eye(self.estimates.width)]

        return np.stack(self._reduce(work, self._values), axis=-1)

    def along_column(self, position: int) -> Array:
        estimates = self.estimates
        start = estimates.n_intercepts + position * estimates.width
        effect = self._unit_slopes @ estimates.finite[start : start + estimates.width]
        effect[:, 1 + start : 1 + start + estimates.width] += self._unit_slopes[:, 0]
        return effect

    def along(self, derivative: Matrix) -> Array:
        """`derivative` is that of the encoded rows."""
        estimates = self.estimates
        coef = estimates.split(estimates.finite)[1]

        def work(block: Block, scores: Array, shares: Array, moves: Matrix) -> tuple[Array]:
            effect = self._slope(block, scores, shares, moves @ coef)
            direct = self._pull_back(Block(moves), shares * estimates.link.slopes(scores))
            effect[:, 1 + estimates.n_intercepts :] += direct[:, estimates.n_intercepts :]
            return (effect,)

        return self._reduce(work, self._values, derivative)[0]


def _base_level(estimates: Estimates, name: Any, levels: Sequence[Any]) -> Any:
    """The level that has no column, so that effects compare what the coefficients do."""
    absent = [level for level in levels if f"{name}[{level}]" not in estimates.names]
    return absent[0] if len(absent) == 1 else levels[0]


def _derivative(averages: _Averages, name: Any, diverging: Array) -> Array:
    """NaN where it is not estimable or there is none, as for a step that separation makes."""
    estimates, scenario = averages.estimates, averages.scenario
    if not averages.has_derivatives:
        return _unknown(estimates)
    if (own := scenario.own_column(name)) is not None:
        is_estimable = estimates.is_estimable[estimates.n_intercepts + own * estimates.width]
        if is_estimable and not diverging[own]:
            return averages.along_column(own)
    elif scenario.is_transformed_number(name):
        moves = scenario.derivative(name)
        if not (moves is None or (abs(moves) @ diverging).any() or _leaves_span(estimates, moves)):
            return averages.along(moves)
    return _unknown(estimates)


def _unknown(estimates: Estimates) -> Array:
    return np.full((len(estimates.outcomes or [None]), 1 + len(estimates.flat)), np.nan)


def _leaves_span(estimates: Estimates, changes: Matrix) -> bool:
    return estimates.null_space is not None and estimates.null_space.is_left_by(changes)


def _effects(averages: _Averages, discrete: set[Any]) -> Iterator[tuple[Any, Array]]:
    estimates, scenario = averages.estimates, averages.scenario
    diverging = np.zeros(estimates.columns.count)
    if estimates.runaway is not None:
        diverging[:] = estimates.split(estimates.runaway.lead)[1].any(axis=1)
    for name, levels in estimates.columns.variables.items():
        label = estimates.names[name] if estimates.columns.names is None else name
        if levels is None and name not in discrete:
            yield label, _derivative(averages, name, diverging)
            continue
        is_switch = levels is None or (len(levels) == 2 and isinstance(levels[0], bool | np.bool_))
        levels = (0.0, 1.0) if levels is None else levels
        base = _base_level(estimates, name, levels)
        start = averages.mean(rows := scenario.values({name: base}))
        is_estimable = averages.is_estimable_at(rows)
        codes = None if diverging.any() else scenario.level_rows(name)
        for position, level in enumerate(levels):
            if level == base:
                continue
            if not is_estimable:
                effect = _unknown(estimates)
            elif codes is not None:
                shift = codes[position] - codes[levels.index(base)]
                effect = averages.mean(rows, shift) - start
                if _leaves_span(estimates, shift[None]):
                    effect[:] = np.nan
            else:
                effect = averages.mean(changed := scenario.values({name: level})) - start
                if diverging.any() and (abs(changed - rows) @ diverging).any():
                    effect[:, 1:] = np.nan  # a probability of exactly 0 or 1 has no Wald error
                if estimates.null_space and _leaves_span(estimates, changed - rows):
                    effect[:] = np.nan
            yield label if is_switch else f"{name}[{level}]", effect


def marginal_effects(
    estimates: Estimates, scenario: Scenario, offset: Array | None, discrete: Any, level: float
) -> pd.DataFrame:
    if not estimates.columns.count:
        raise ValueError("The model has no predictor, so it has no effects. Use predict_interval.")
    discrete = [discrete] if np.isscalar(discrete) else discrete
    averages = _Averages(estimates, scenario, None if offset is None else scenario.by_row(offset))
    labels, found = zip(*_effects(averages, set(map(scenario.variable, discrete))), strict=True)
    effects = np.stack(found, axis=1).reshape(-1, 1 + len(estimates.flat))
    errors = np.full(len(effects), np.nan)
    if estimates.covariance is not None:
        errors = estimates.covariance.errors(effects[:, 1:])
        errors[errors == 0] = np.nan  # every probability is exactly 0 or 1
    index = pd.Index(labels, tupleize_cols=False)
    if estimates.outcomes is not None:
        index = by_outcome(estimates.outcome_name, estimates.outcomes, index)
    table = coefficient_table(index, effects[:, 0], errors, level, estimates.df)
    return table.rename(columns={"coef": "effect"})
