"""The coefficients and summary of any fitted model, ours or not, from its attributes."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from .estimates import by_outcome, intercept_name
from .layout import Layout
from .summary import Summary, coefficient_table


def named_coefficients(model: Any) -> dict[tuple[Any, Any], float]:
    """By (column, score). A constant's column is None, as is the score where there is only one."""
    coef = np.atleast_2d(model.coef_)
    scores: list[Any] = [None] if len(coef) == 1 else list(range(len(coef)))
    rows: Any = slice(None)
    if len(coef) > 1 and hasattr(model, "pairs_"):
        scores = [f"{second} against {first}" for first, second in model.pairs_]
    elif len(coef) > 1 and len(coef) == len(getattr(model, "classes_", ())):
        scores = getattr(model, "levels_", model.classes_).tolist()
        rows = [model.classes_.tolist().index(level) for level in scores]
    if hasattr(model, "cutpoints_"):
        owners, constants = [f"{a}|{b}" for a, b in pairwise(model.levels_)], model.cutpoints_
    else:
        owners, constants = scores, np.broadcast_to(model.intercept_, len(coef))[rows]
    values = {(None, k): value for k, value in zip(owners, constants, strict=True)}
    names = getattr(model, "column_names_", getattr(model, "feature_names_in_", None))
    names = [f"x{j}" for j in range(coef.shape[1])] if names is None else names
    for name, column in zip(names, coef[rows].T, strict=True):
        values |= {(name, k): value for k, value in zip(scores, column, strict=True)}
    return values


class _Statistics(Summary):
    """For a model with no coefficients."""

    def _layout(self) -> Layout:
        return Layout(self.title, ["", "value"], [self._facts()], self.footnotes)


def summary_of(model: Any) -> Summary:
    if hasattr(model, "summary"):
        return model.summary()
    notes = () if (weighting := getattr(model, "_weighting", None)) is None else weighting.notes
    if not (hasattr(model, "coef_") and hasattr(model, "intercept_")):
        return _Statistics(type(model).__name__, coefficient_table([], []), notes=notes)
    values = named_coefficients(model)
    columns, scores = (list(dict.fromkeys(part)) for part in zip(*values, strict=True))
    names = [intercept_name(columns), *columns[1:]]
    index = pd.Index(names, tupleize_cols=False)
    if len(scores) > 1:
        index = by_outcome("class" if hasattr(model, "classes_") else "response", scores, index)
    coef = [values[column, score] for score in scores for column in columns]
    return Summary(type(model).__name__, coefficient_table(index, coef), notes=notes)
