"""What the user passed to `fit`, sorted into X, y, weights and offsets, before X is encoded.

This resolves a formula's response, arguments that name a column, missing values and grouped counts.
An estimator can then look at the real labels to choose its loss. A row that is dropped only gets
weight zero, so messages keep the user's row numbers.
"""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import reduce
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from .arrays import Array
from .columns import Columns, counted, listing, suggestion
from .design.counts import are_proportions, split_rows
from .design.formula_response import (
    ClassCodes,
    apply_formula,
    refuse_other_response,
    values_of,
)
from .design.formulas import Formula
from .design.frames import as_pandas
from .design.gaps import drop_missing, leave_out_empty
from .design.reading import check_frame, read_matrix, refuse_elsewhere
from .design.sources import Source
from .design.variables import is_unnamed
from .design.vetted import reading_of_whole
from .design.weighting import Totals, Weighting, check_weight_type
from .errors import quiet_fits
from .responses import (
    check_index,
    offset_by_class,
    read_weights,
)

BY_ROW = "sample_weight", "offset", "trials", "cluster"  # what `fit` takes beside X and y


@dataclass(frozen=True)
class Counting:
    """How a fit counted its rows, so that an average over the same frame can count them alike.

    `counts` give weights or trials. `others` are the columns that it used, beside the predictors.
    """

    counts: tuple[Source, ...] = ()
    others: tuple[Any, ...] = ()
    drops: bool = False

    def weights(self, X: Any, variables: Iterable[Any], sample_weight: Any, offset: Any) -> Array:
        """Zero for a row that is dropped. Columns that X lacks, as new rows may, play no part."""
        frame = X if isinstance(X, pd.DataFrame) else None
        given = {"sample_weight": sample_weight, "offset": offset}
        given = {name: per_row(value, frame, name) for name, value in given.items()}
        if frame is not None:
            check_frame(frame)
            sources = [each for each in self.counts if set(each.variables) <= set(frame.columns)]
            if sources and sample_weight is None:
                counts = (pd.DataFrame(values_of(source, frame)) for source in sources)
                totals = (each.to_numpy(float, na_value=np.nan).sum(axis=1) for each in counts)
                given["sample_weight"] = reduce(np.multiply, totals)
            used = frame.columns.isin([*variables, *self.others])
            X = frame.loc[:, used] if used.any() else frame
        if self.drops:
            drop_missing(X, given)
        else:
            leave_out_empty(X if frame is None else frame, given)
        return read_weights(given["sample_weight"], X.shape[0])


@dataclass(frozen=True, eq=False)
class Inputs:
    """`y`, `weights`, `offset` and `counts` have an entry for each of `rows` of X, or else for each
    row. `weights` also mark the rows left out, so `has_weights` says whether the user gave any."""

    X: Any
    y: Any
    weights: Any = None
    offset: Any = None
    rows: Array | None = None
    n_dropped: int = 0
    frame: pd.DataFrame | None = None  # with the columns that are not predictors too
    formula: Formula | None = None
    offsets: tuple[Source, ...] = ()  # where new rows have their offset
    columns: Columns | None = None
    counting: Counting = field(default_factory=Counting)
    whole: Any = None  # the rows elsewhere, if these are only a sample of them
    class_codes: ClassCodes = None
    is_offset_sorted: bool = False  # whether its columns follow the sorted classes, or y's order
    has_weights: bool = False
    has_trials: bool = False
    is_proportion: bool = False
    counts: Array | None = None  # as `Entries` has them
    weight_type: str = "auto"
    class_weight: Any = None

    @classmethod
    def gather(
        cls,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        trials: Any = None,
        cluster: Any = None,
        formula: Any = None,
        missing: str = "raise",
        is_part: bool = False,
        is_offset_sorted: bool = False,
        is_proportion: bool = False,
    ) -> Self:
        """`cluster` is only kept out of the predictors, and searched for missing values.

        With `is_part` these are only some of the rows, so all may be dropped, and without a word.
        `is_proportion` says that other rows have shown y to hold proportions.
        """
        if isinstance(X, cls):
            return X
        if missing not in ("raise", "drop"):
            raise ValueError(f"missing must be 'raise' or 'drop', but it is {missing!r}.")
        refuse_elsewhere(X)
        given = {"y": y, "sample_weight": sample_weight, "offset": offset}
        given |= {"trials": trials, "cluster": cluster}
        given = {name: as_pandas(value, name) for name, value in given.items()}
        X = as_pandas(X)
        frame = X.to_frame() if isinstance(X, pd.Series) else X
        frame = frame if isinstance(frame, pd.DataFrame) else None
        named = [value for value in given.values() if isinstance(value, str)]
        if named or frame is not None:
            given = {name: per_row(value, frame, name) for name, value in given.items()}
        offsets = (Source(offset),) if isinstance(offset, str) else ()
        counts = [Source(name) for name in (sample_weight, trials) if isinstance(name, str)]
        columns = class_codes = None
        if frame is None:
            if formula is not None:
                raise TypeError("A formula refers to columns by name, so X must be a DataFrame.")
            X, columns = read_matrix(X)
        elif formula is None:
            X = frame.drop(columns=named) if named else frame
            check_frame(X)
            _check_predictors(X, given["y"])
        else:
            check_frame(frame)
            formula = Formula.parse(formula, frame.columns, named)
            X = frame[formula.variables]
            class_codes = apply_formula(formula, frame, given, is_part)
            offsets += formula.offsets
            for source in filter(None, [formula.response, *formula.offsets]):
                named += source.variables
            if formula.response is not None and trials is None and given["trials"] is not None:
                counts.append(formula.response)
        if isinstance(getattr(given["y"], "dtype", None), pd.StringDtype):
            given["y"] = given["y"].astype("category")  # hashed once, and not at every check
        if trials is not None and isinstance(given["trials"], Real):
            given["trials"] = np.full(X.shape[0], given["trials"])
        if (offset := given["offset"]) is not None and np.ndim(offset) == 2:
            with quiet_fits() if is_part else nullcontext():
                given["offset"] = offset_by_class(offset, given["y"], is_offset_sorted)
        n_dropped = 0
        if missing == "drop":
            n_dropped = drop_missing(X, given, is_part)
        else:
            leave_out_empty(X if frame is None else frame, given, is_part)
        y, weights, offset = given["y"], given["sample_weight"], given["offset"]
        counting = Counting(tuple(counts), tuple(named), missing == "drop")
        origin = frame, formula, offsets, columns, counting
        reading = None, class_codes, is_offset_sorted, sample_weight is not None
        inputs = cls(X, y, weights, offset, None, n_dropped, *origin, *reading)
        if given["trials"] is None:
            return inputs._split(None, True, is_part) if is_proportion else inputs
        if trials is not None and not is_proportion:  # cbind() always holds counts
            is_proportion = reading_of_whole.get().is_proportion or are_proportions(y, weights)
        return inputs._split(given["trials"], is_proportion, is_part)

    def _split(self, trials: Any, is_proportion: bool, is_part: bool = False) -> Self:
        if self.class_codes is not None:  # counts and proportions are not labels
            refuse_other_response()
        by_row, n_rows = (self.y, trials, self.weights, self.offset), self.X.shape[0]
        entries = split_rows(*by_row, n_rows, is_proportion, is_part)._asdict()
        return replace(self, **entries, has_trials=trials is not None, is_proportion=is_proportion)

    def with_proportions(self) -> "Inputs":
        """For a model of a probability, which reads a y between 0 and 1 as a share of successes."""
        if not are_proportions(self.y, self.weights):
            return self
        return self._split(None, True) if self.whole is None else self.whole.with_proportions()

    def weighted_as(self, weight_type: str, class_weight: Any = None) -> Self:
        check_weight_type(weight_type)
        if class_weight is None and (weight_type == self.weight_type or not self.has_weights):
            return self
        return replace(self, weight_type=weight_type, class_weight=class_weight)

    def for_loss(self, loss: Any) -> "Inputs":
        """A loss that cannot run on a device needs every row's vectors on the host."""
        if self.whole is None or (other := self.whole.in_place_of(loss)) is None:
            return self
        return other.weighted_as(self.weight_type, self.class_weight)

    def scaled_weights(self) -> tuple[Array, Weighting | None]:
        """The entries' weights, before any class weights, and how they were read if it matters."""
        weights = read_weights(
            self.weights, self.X.shape[0] if self.rows is None else len(self.rows)
        )
        is_grouped = self.counts is not None
        if not (self.has_weights or is_grouped or self.class_weight is not None):
            return weights, None
        totals = Totals.of(weights, self.counts) if self.whole is None else self.whole.totals
        weight_type = self.weight_type if self.has_weights else None
        weighting = Weighting.read(weight_type, totals, is_grouped, self.has_trials)
        return weights if weighting.scale == 1 else weights * weighting.scale, weighting


def per_row(value: Any, frame: pd.DataFrame | None, name: str) -> Any:
    """The column that `value` names, or else `value` once its index is known to match X's."""
    if not isinstance(value, str):
        value = as_pandas(value, name)
        if frame is not None:
            check_index(value, frame.index, name)
        return value
    if frame is None:
        raise ValueError(f"{name}={value!r} names a column, so X must be a DataFrame.")
    if value not in frame.columns:
        raise ValueError(
            f"{name}={value!r} is not a column of X. Its columns are {listing(frame.columns, 20)}."
            + suggestion(value, frame.columns)
        )
    return frame[value]


def _check_predictors(frame: pd.DataFrame, y: Any) -> None:
    """Without a formula every column is a predictor, so refuse those that cannot be meant."""
    if unnamed := [name for name in frame.columns.tolist() if is_unnamed(name)]:
        raise ValueError(
            f"X has the {counted('column', unnamed)}, which is what saved row labels are "
            "called. Drop or rename it, or read the file with pandas's index_col=0."
        )
    y = y.squeeze(axis=1) if isinstance(y, pd.DataFrame) else y
    name = y.name if isinstance(y, pd.Series) else None
    if isinstance(name, str) and name in frame.columns and frame[name].array.equals(y.array):
        raise ValueError(
            f"X includes the response, column {name!r}, which would predict itself. Drop it from "
            f"X, or pass y={name!r}, which does that."
        )
