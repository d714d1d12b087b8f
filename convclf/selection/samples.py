"""The arguments of `fit`, in the two forms that cross-validation needs.

A `Sample` is the arguments as the user gave them, so a fold's fit is the user's own call on fewer
rows. `Outcomes` are what they come to once formulas, column names, grouped counts and missing
values are resolved, and are what predictions are scored against.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import has_fit_parameter

from ..arrays import Array
from ..columns import Columns
from ..design.encoding import factor_levels
from ..design.formula_response import as_coded
from ..design.frames import as_frame, as_pandas
from ..design.reading import refuse_elsewhere
from ..design.vetted import PLAIN, KnownLevels, Reading
from ..estimators.base import Estimator
from ..inputs import BY_ROW, Inputs
from ..responses import as_levels, read_labels, read_numbers


def last_step(model: Any) -> Any:
    return last_step(model[-1]) if isinstance(model, Pipeline) else model


def _innermost(model: Any) -> Any:
    """The model that y and the weights reach in the end."""
    inner = getattr(model := last_step(model), "estimator", None)
    return model if inner is None else _innermost(inner)


def take_rows(values: Any, rows: Array) -> Any:
    if isinstance(values, np.ndarray | pd.Categorical):
        return values[rows]
    if values is None or np.isscalar(values):
        return values
    return _safe_indexing(values, rows)


@dataclass(frozen=True)
class Sample:
    X: Any
    y: Any
    options: dict[str, Any]

    @classmethod
    def of(cls, X: Any, y: Any, model: Any = None, **options: Any) -> Self:
        """Unless `model` is one of our estimators, a frame stays in the user's own library."""
        refuse_elsewhere(X)

        def sliceable(values: Any, name: str) -> Any:
            values = as_pandas(values, name)
            return values if values is None or np.isscalar(values) else indexable(values)[0]

        given = {name: value for name, value in options.items() if value is not None}
        given |= {name: sliceable(given[name], name) for name in BY_ROW if name in given}
        is_kept = not isinstance(model, Estimator) and as_frame(X) is not None
        return cls(X if is_kept else sliceable(X, "X"), sliceable(y, "y"), given)

    @property
    def n_rows(self) -> int:
        return self.X.shape[0] if hasattr(self.X, "shape") else len(self.X)

    def take(self, rows: Array) -> "Sample":
        options = {k: take_rows(v, rows) if k in BY_ROW else v for k, v in self.options.items()}
        return Sample(take_rows(self.X, rows), take_rows(self.y, rows), options)

    def fit(self, model: Any) -> Any:
        return model.fit(self.X, self.y, **self._routed(model, is_last=True))

    def through(self, steps: Pipeline) -> "Sample":
        """Fit a pipeline's leading steps, and return the sample that its last step sees."""
        options = self._routed(steps, is_last=False)
        return replace(self, X=steps.fit_transform(self.X, self.y, **options))

    def _routed(self, model: Any, is_last: bool) -> dict[str, Any]:
        """The last step gets every option. A weight counts rows for a scaler as it does there."""
        if isinstance(model, Pipeline):
            return {
                f"{name}__{option}": value
                for number, (name, step) in enumerate(model.steps, 1)
                for option, value in self._routed(step, is_last and number == len(model)).items()
            }
        if is_last:
            return self.options
        is_weighted = "sample_weight" in self.options and has_fit_parameter(model, "sample_weight")
        return {"sample_weight": self.options["sample_weight"]} if is_weighted else {}


def reading_option(model: Any, name: str) -> Any:
    """The `formula` or `missing` of one of our estimators, or of the one that it wraps."""
    if not isinstance(model, Estimator):
        return None
    return getattr(model, name, None) or reading_option(getattr(model, "estimator", None), name)


@dataclass(frozen=True)
class Outcomes:
    """An entry for each outcome of positive weight; `rows`, which rise, say whose it is.

    `target` holds numbers, or positions in `classes`. A row of counts can have two entries.
    `levels` are those of the factors in X. The columns of `offset` are as a prediction takes them.
    """

    rows: Array
    target: Array
    weights: Array
    offset: Array | None
    classes: Array | None
    levels: KnownLevels = field(default_factory=dict)
    reading: Reading = PLAIN

    @classmethod
    def read(cls, model: Any, sample: Sample) -> Self:
        X, options = sample.X, {k: v for k, v in sample.options.items() if k in BY_ROW}
        if not isinstance(model, Estimator):
            if named := [v for v in (sample.y, *options.values()) if isinstance(v, str)]:
                raise ValueError(
                    f"A {type(model).__name__} takes no column names, such as {named[0]!r}, in "
                    "place of values. Pass the column itself."
                )
            # Only a pipeline's own steps can read its X, which may be text.
            X = np.empty((sample.n_rows, 1)) if (frame := as_frame(X)) is None else frame
        formula, missing = reading_option(model, "formula"), reading_option(model, "missing")
        options |= {"formula": formula, "missing": missing or "raise", "is_offset_sorted": True}
        inputs = Inputs.gather(X, sample.y, **options)
        if isinstance(inner := _innermost(model), Estimator):
            inputs = inner._reading(inputs)
        rows = np.arange(sample.n_rows) if inputs.rows is None else inputs.rows
        weights, weighting = inputs.scaled_weights()
        is_fractional = weighting is not None and weighting.is_fractional
        kept, classes, offset = weights > 0, None, None
        if is_classifier(model):
            target, classes = read_labels(as_levels(inputs.y, weights), weights)
            classes = as_coded(classes, inputs.class_codes)
        else:
            target = read_numbers(inputs.y, len(rows), "y", matrix=True)[kept]
        if inputs.offset is not None:
            offset = read_numbers(inputs.offset, len(rows), "offset", matrix=True)[kept]
        levels: KnownLevels = {}
        if isinstance(model, Estimator) and isinstance(inputs.X, pd.DataFrame):
            levels = factor_levels(inputs.X, inputs.formula, weights[kept], rows[kept])
        reading = Reading(is_fractional, inputs.is_proportion)
        return cls(rows[kept], target, weights[kept], offset, classes, levels, reading)

    @property
    def labels(self) -> Array:
        return self.target if self.classes is None else self.classes[self.target]

    def take(self, entries: Any) -> "Outcomes":
        offset = None if self.offset is None else self.offset[entries]
        parts = self.rows[entries], self.target[entries], self.weights[entries]
        return Outcomes(*parts, offset, self.classes, self.levels, self.reading)

    def of_rows(self, rows: Array) -> "Outcomes":
        return self.take(np.isin(self.rows, rows, kind="table"))


@dataclass(frozen=True)
class Fold:
    """The training rows with their weights, and the held-out X and offsets."""

    training: Sample
    weights: Array
    X: Any
    offset: Array | None
    recoded: set[Any]

    def held_out(self, fitted: Any) -> Any:
        """The held-out X. A level that `fitted` never saw stands in as the commonest that it did,
        and its factor joins `recoded`."""
        while isinstance(fitted, Pipeline) or "best_estimator_" in getattr(fitted, "__dict__", ()):
            fitted = fitted[0] if isinstance(fitted, Pipeline) else fitted.best_estimator_
        X, columns = self.X, getattr(fitted, "_columns", None)
        if not isinstance(columns, Columns) or columns.encoding is None:
            return X
        X, training = as_pandas(X), as_pandas(self.training.X)
        for name, levels in columns.variables.items():
            if levels is not None and (unseen := ~X[name].isin(levels) & X[name].notna()).any():
                sizes = pd.Series(self.weights).groupby(training[name].to_numpy()).sum()
                X = X.copy()
                X[name] = X[name].mask(unseen, sizes.idxmax())
                self.recoded.add(name)
        return X
