"""A search's result as tables and sentences."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..inference.estimates import by_outcome, intercept_name
from ..inference.layout import Layout
from ..inference.summary import Summary, coefficient_table, statistic_text
from .grids import can_be_extended, parameter_names
from .held_out import HeldOut, first_sentence
from .sweeps import Candidate


def describe(candidate: Candidate) -> str:
    return ", ".join(
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value!r}"
        for name, value in candidate.items()
    )


def curve_table(candidates: list[Candidate], held_out: HeldOut) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name in parameter_names(candidates):
        values = [candidate.get(name, np.nan) for candidate in candidates]
        # pandas would make None a NaN, and take a pipeline for a list of its steps.
        column = pd.Series(np.fromiter(values, object, len(values)), dtype=object)
        column = column if any(value is None for value in values) else column.infer_objects()
        columns[f"{name} (parameter)" if name in ("mean", "se") else name] = column
    return pd.DataFrame(
        columns | {"mean": held_out.tally.mean[:, 0], "se": held_out.tally.se[:, 0]}
    )


def failure_table(curve: pd.DataFrame, held_out: HeldOut) -> pd.DataFrame:
    failed = {row: errors for row, errors in enumerate(held_out.errors) if errors}
    return curve.iloc[list(failed), :-2].assign(
        folds=[len(errors) for errors in failed.values()],
        reason=[first_sentence(errors[0]) for errors in failed.values()],
    )


def failure_notes(candidates: list[Candidate], held_out: HeldOut, n_folds: int) -> list[str]:
    failed = [(c, errors) for c, errors in zip(candidates, held_out.errors, strict=True) if errors]
    if not failed:
        return []
    candidate, errors = failed[0]
    return [
        f"{len(failed)} of {len(candidates)} candidates failed and could not be chosen; see "
        f"failures_. The simplest, {describe(candidate)}, failed in {len(errors)} of {n_folds} "
        f"folds: {first_sentence(errors[0])}."
    ]


def edge_note(name: str, value: Any, is_choice: bool, is_natural: bool) -> list[str]:
    if not can_be_extended(name, value, is_natural):
        return []
    return [
        f"The {'choice' if is_choice else 'lowest loss'}, at {describe({name: value})}, is on the "
        "edge of the grid. A value beyond it may be better: widen the grid."
    ]


def named_coefficients(model: Any) -> dict[tuple[Any, Any], float]:
    """By (column, score). A constant's column is None, as is the score where there is only one."""
    coef = np.atleast_2d(model.coef_)
    scores: list[Any] = [None] if len(coef) == 1 else list(range(len(coef)))
    if len(coef) > 1 and hasattr(model, "pairs_"):
        scores = [f"{second} against {first}" for first, second in model.pairs_]
    elif len(coef) > 1 and len(coef) == len(getattr(model, "classes_", ())):
        scores = model.classes_.tolist()
    if hasattr(model, "cutpoints_"):
        owners, constants = [f"{a}|{b}" for a, b in pairwise(model.classes_)], model.cutpoints_
    else:
        owners, constants = scores, np.broadcast_to(model.intercept_, len(coef))
    values = {(None, k): value for k, value in zip(owners, constants, strict=True)}
    names = getattr(model, "column_names_", getattr(model, "feature_names_in_", None))
    names = [f"x{j}" for j in range(coef.shape[1])] if names is None else names
    for name, column in zip(names, coef.T, strict=True):
        values |= {(name, k): value for k, value in zip(scores, column, strict=True)}
    return values


def coefficient_label(name: Any, score: Any, constant: str = "intercept") -> Any:
    label = constant if name is None else name
    return label if score is None else f"{score}: {label}"


class _Statistics(Summary):
    """For a model with no coefficients."""

    def _layout(self) -> Layout:
        facts = [[name, statistic_text(v, self.digits)] for name, v in self.statistics.items()]
        return Layout(self.title, ["", "value"], [facts], self.footnotes)


def summary_of(model: Any) -> Summary:
    if hasattr(model, "summary"):
        return model.summary()
    if not (hasattr(model, "coef_") and hasattr(model, "intercept_")):
        return _Statistics(type(model).__name__, coefficient_table([], []))
    values = named_coefficients(model)
    columns, scores = (list(dict.fromkeys(part)) for part in zip(*values, strict=True))
    names = [intercept_name(columns), *columns[1:]]
    index = pd.Index(names, tupleize_cols=False)
    if len(scores) > 1:
        index = by_outcome("class" if hasattr(model, "classes_") else "response", scores, index)
    coef = [values[column, score] for score in scores for column in columns]
    return Summary(type(model).__name__, coefficient_table(index, coef))
