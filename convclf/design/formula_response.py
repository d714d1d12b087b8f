"""The parts of a formula that are not predictors: its response, counts and offsets.

scikit-learn's tools pass y beside a frame that has it too. Some, as `cross_val_predict` does, first
replace each label by its rank, and expect those codes back. The fit is still to the formula's own
labels, so that a setting which names one keeps its meaning, and only `classes_` takes the codes.
"""

from functools import reduce
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ..arrays import Array
from ..responses import as_rows
from .formulas import Formula
from .gaps import incomplete_rows
from .sources import Declared, Source
from .variables import as_numbers

ClassCodes = dict[Any, int] | None  # by label, if y holds codes for the formula's response


def values_of(source: Source, frame: pd.DataFrame) -> Any:
    """A response or an offset. It is missing wherever a column that it uses is."""
    values = source.evaluate(frame)
    values = values.column if isinstance(values, Declared) else values
    if source.code is not None and source.variables:
        absent = incomplete_rows(frame[list(source.variables)])
        values = values.mask(pd.Series(absent, values.index), axis=0) if absent.any() else values
    return values


def offset_from(sources: tuple[Source, ...], frame: pd.DataFrame) -> Array:
    return reduce(np.add, (as_numbers(values_of(source, frame), None) for source in sources))


def apply_formula(
    formula: Formula, frame: pd.DataFrame, given: dict[str, Any], is_part: bool
) -> ClassCodes:
    """Put the formula's response, counts and offsets in `given`."""
    if formula.offsets:
        if given["offset"] is not None:
            raise ValueError("The formula has an offset(), and offset= is given too. Choose one.")
        for source in formula.offsets:  # which refuses one that depends on other rows
            source.learn(frame, np.ones(len(frame)))
        given["offset"] = offset_from(formula.offsets, frame)
    if (response := formula.response) is None:
        return None
    values, codes = values_of(response, frame), None
    if isinstance(values, pd.DataFrame):
        if values.shape[1] != 2 or given["trials"] is not None:
            raise ValueError(
                "Give counts either as cbind(successes, failures) in the formula, or with trials=."
            )
        counts = values.to_numpy(float, na_value=np.nan)
        values, given["trials"] = counts[:, 0], counts.sum(axis=1)
    elif given["y"] is not None and not _same(y := as_rows(given["y"], len(frame), "y"), values):
        codes = None if is_part else _class_codes(y, values)
        if codes is None:
            refuse_other_response()
    given["y"] = values
    return codes


def refuse_other_response() -> NoReturn:
    raise ValueError(
        "y differs from the formula's response. Pass the frame alone, or leave the formula's left "
        "side empty."
    )


def as_coded(labels: Any, codes: ClassCodes) -> Any:
    """Labels as the y that was passed has them."""
    return labels if codes is None else np.array([codes[label] for label in labels.tolist()])


def _class_codes(y: Any, response: pd.Series) -> ClassCodes:
    """None unless y is whole numbers that rise with the sorted labels."""
    if y.dtype.kind not in "iu":
        return None
    known = ~incomplete_rows(response)
    codes, labels = y[known], np.asarray(response)[known]
    distinct, first, places = np.unique(codes, return_index=True, return_inverse=True)
    own = pd.Index(labels[first])
    is_coding = own.is_unique and own.is_monotonic_increasing and _same(own[places], labels)
    return dict(zip(own.tolist(), distinct.tolist(), strict=True)) if is_coding else None


def _same(first: Any, second: Any) -> bool:
    first, second = np.asarray(first), np.asarray(second)
    known = ~pd.isna(first)
    return bool((known == ~pd.isna(second)).all() and (first[known] == second[known]).all())
