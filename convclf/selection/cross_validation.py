"""Tuning by cross-validation.

`grids` lists the candidates from simplest to most complex, `folds` splits the rows, and `held_out`
scores every candidate in every fold, through the shared work of `sweeps` and `leave_one_out`. What
is left here is the choice, what must be said about it, and the chosen model's methods.
"""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from importlib import import_module
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..arrays import Array
from ..columns import counted
from ..errors import TuningWarning, quiet_fits
from ..inference.any_model import summary_of
from ..inference.summary import Summary, coefficient_table
from .folds import make_folds, read_groups
from .grids import edges, read_grid
from .held_out import HeldOut, evaluate
from .leave_one_out import closed_form
from .reports import curve_table, describe, edge_note, failure_notes, failure_table
from .samples import Outcomes, Sample, last_step
from .scoring import find_scoring
from .sweeps import configured

TIE = 1e-10  # losses this close, relatively, differ by rounding alone


def _chosen_has(name: str) -> Any:
    return available_if(
        lambda self: hasattr(vars(self).get("best_estimator_", self.estimator), name)
    )


class CrossValidated(MetaEstimatorMixin, BaseEstimator):
    """Chooses among the settings in `grid` by their held-out loss, and refits on all rows.

    `grid` is a dict of values by parameter, a list of such dicts, or a list of values for the
    estimator's natural parameter; None, in place of any list, means the natural values. `cv` is a
    number of stratified, shuffled folds, "loo", a splitter or a list of splits. `scoring` defaults
    to the log loss, else the error rate, else the squared error. `rule` is "min" or "1se".

    `curve_` has a row a candidate, simplest first. Once fitted, this predicts as `best_estimator_`
    does and has its fitted attributes, such as `coef_`.
    """

    def __init__(
        self,
        estimator: Any,
        grid: Any = None,
        cv: Any = 10,
        scoring: Any = None,
        rule: str = "min",
        *,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.grid = grid
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = get_tags(self.estimator)
        return replace(
            tags, transformer_tags=None, target_tags=replace(tags.target_tags, required=True)
        )

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        groups: Any = None,
        trials: Any = None,
        cluster: Any = None,
    ) -> Self:
        """Rows with the same `groups`, or else the same `cluster`, are held out together."""
        if self.rule not in ("min", "1se"):
            raise ValueError(f"rule must be 'min' or '1se', but it is {self.rule!r}.")
        model, scoring = self.estimator, find_scoring(self.scoring, self.estimator)
        by_row = {"sample_weight": sample_weight, "offset": offset, "trials": trials}
        sample, groups = read_groups(
            model, Sample.of(X, y, model, **by_row, cluster=cluster), groups
        )
        with quiet_fits():
            outcomes = _read_outcomes(model, self.grid, sample)
            candidates = read_grid(model, self.grid, sample, outcomes)
        folds, cautions = make_folds(self.cv, sample, outcomes, groups, self.random_state)
        if self.rule == "1se" and len(folds) == 1:
            raise ValueError("One split gives no standard error. Use more folds, or rule='min'.")
        with quiet_fits():
            known = closed_form(model, candidates, sample, outcomes, folds, scoring)
        held_out = evaluate(model, candidates, sample, outcomes, folds, [scoring], known)
        if all(held_out.errors):
            _explain_failure(configured(model, candidates[0]), sample, held_out, len(folds))
        mean, se = held_out.tally.mean[:, 0], held_out.tally.se[:, 0]
        lowest = _first_within(mean, np.nanmin(mean))
        one_se = _first_within(mean, mean[lowest] + np.nan_to_num(se[lowest]))
        best = lowest if self.rule == "min" else one_se
        fitted = sample.fit(configured(model, candidates[best]))

        at_edge = {name: k for k in (lowest, best) for name in edges(candidates, k)}
        cautions += failure_notes(candidates, held_out, len(folds))
        for name, k in at_edge.items():
            cautions += edge_note(name, candidates[k][name], k == best, self.grid is None)
        for caution in cautions:
            warnings.warn(caution, TuningWarning, stacklevel=2)
        if held_out.recoded:
            cautions.append(
                f"A held-out level of the {counted('column', sorted(held_out.recoded, key=str))} "
                "that its training rows lacked was predicted as their commonest level."
            )
        curve = curve_table(candidates, held_out)
        self.__dict__.update(
            best_estimator_=fitted,
            best_params_=candidates[best],
            curve_=curve,
            failures_=failure_table(curve, held_out),
            best_index_=best,
            min_index_=lowest,
            one_se_index_=one_se,
            best_loss_=float(mean[best]),
            scoring_=scoring.name,
            n_folds_=len(folds),
            at_edge_=tuple(at_edge),
            notes_=tuple(cautions),
        )
        return self

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_") and "best_estimator_" in vars(self):
            # The columns that the user gives are those of a pipeline's first step.
            chosen = self.best_estimator_
            return getattr(chosen if name.endswith("_in_") else last_step(chosen), name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _chosen(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def predict(self, X: Any, **options: Any) -> Array:
        return self._chosen().predict(X, **options)

    @_chosen_has("predict_proba")
    def predict_proba(self, X: Any, **options: Any) -> Array:
        return self._chosen().predict_proba(X, **options)

    @_chosen_has("predict_log_proba")
    def predict_log_proba(self, X: Any, **options: Any) -> Array:
        return self._chosen().predict_log_proba(X, **options)

    @_chosen_has("decision_function")
    def decision_function(self, X: Any, **options: Any) -> Array:
        return self._chosen().decision_function(X, **options)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The chosen model's own: its accuracy, or its R-squared."""
        return self._chosen().score(X, y, sample_weight=sample_weight)

    @property
    def penalty(self) -> Any:
        """The chosen model's, from which `SelectFromModel` learns that it is a lasso."""
        return last_step(self.best_estimator_).penalty

    @_chosen_has("marginal_effects")
    def marginal_effects(self, X: Any, **options: Any) -> pd.DataFrame:
        """The chosen model's effects; without errors if there was a choice, as in `summary`.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The rows to average over.
        **options
            Those of the estimator's own `marginal_effects`, such as `at` and `sample_weight`.

        Returns
        -------
        DataFrame
            `effect`, `se`, `z`, `p`, `lower` and `upper`, for each variable and outcome.
        """
        effects = self._chosen().marginal_effects(X, **options)
        if len(self.curve_) > 1:
            effects[effects.columns.drop("effect")] = np.nan
        return effects

    def summary(self) -> Summary:
        """The chosen model's table and the search's result; no p-values if there was a choice."""
        summary = summary_of(last_step(self._chosen()))
        notes = [*summary.notes]
        if len(self.curve_) > 1:
            # The estimator's own note would describe errors that are no longer shown.
            notes = [note for note in notes if not note.startswith("Standard errors")]
            within = "simplest within one standard error of the " * (self.rule == "1se")
            why = f"the {within}best of {len(self.curve_):,} candidates"
            notes.append(f"Chose {describe(self.best_params_)}: {why}.")
            summary = replace(
                summary,
                table=coefficient_table(summary.table.index, summary.table["coef"]),
                reason="the model was chosen on these same rows, which also flatters its "
                "cross-validated loss.",
            )
        statistics = {
            "Folds": self.n_folds_,
            f"Cross-validated {self.scoring_}": self.best_loss_,
            "Its standard error": float(self.curve_["se"].iloc[self.best_index_]),
        }
        statistics = {**summary.statistics, **statistics}
        return replace(summary, statistics=statistics, notes=[*notes, *self.notes_])

    def plot(self, ax: Any = None) -> Any:
        """The curve, with its error bars and both rules. Returns the matplotlib Axes."""
        check_is_fitted(self)
        return import_module("convclf.plots").cross_validation(self, ax)


def _read_outcomes(model: Any, grid: Any, sample: Sample) -> Outcomes:
    """Formulas in the grid are compared on the rows that all of them can use."""
    parts = grid if isinstance(grid, list | tuple) else [grid]
    given = (part.get("formula", ()) for part in parts if isinstance(part, Mapping))
    formulas = [f for own in given if np.ndim(own) == 1 for f in own]
    models = [configured(model, {"formula": formula}) for formula in formulas] or [model]
    every = [Outcomes.read(each, sample) for each in models]
    if len(every) == 1:
        return every[0]
    common = reduce(np.intersect1d, (each.rows for each in every))
    first, *others = (each.of_rows(common) for each in every)
    for formula, other in zip(formulas[1:], others, strict=True):
        parts = ("labels", "weights", "offset")
        if not all(np.array_equal(getattr(first, p), getattr(other, p)) for p in parts):
            raise ValueError(
                f"The formulas {formulas[0]!r} and {formula!r} differ in their response or offset. "
                "Give every formula in grid the same ones."
            )
    return replace(first, levels={k: v for each in every for k, v in each.levels.items()})


def _first_within(mean: Array, limit: float) -> int:
    return int(np.argmax(mean <= limit + TIE * abs(limit)))


def _explain_failure(simplest: Any, sample: Sample, held_out: HeldOut, n_folds: int) -> NoReturn:
    # If all rows fail too, that error has the user's own row numbers.
    sample.fit(simplest)
    errors = held_out.errors[0]
    errors[0].args = (
        f"Every candidate failed in some fold. The simplest did in {len(errors)} of {n_folds} "
        f"(row numbers are the fold's): {errors[0]}",
    )
    raise errors[0]
