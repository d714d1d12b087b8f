"""Reading what comes with each row: labels, numeric responses, weights and offsets."""

import sys
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .arrays import Array, all_of
from .columns import check_spellings, counted, is_blank, listing, rows_where
from .design.frames import POSITIONS, as_pandas
from .design.row_order import refuse_pairing, shuffles
from .design.vetted import is_vetted
from .errors import ClassOrderWarning, warn_at_caller

MOST_CLASSES = 1000
FEW_LEVELS = 20


@dataclass(frozen=True)
class Response:
    """`target` is y as the loss reads it. `codes` index `classes`; both are None for numbers.

    `classes` are in y's own order, and are an estimator's `levels_`.
    """

    target: Array
    codes: Array | None = None
    classes: Array | None = None


def as_rows(values: Any, n_rows: int, name: str, *, matrix: bool = False) -> Any:
    """`values` as an array with a value for each row of X. Categoricals keep their order."""
    if values is None:
        raise ValueError(f"This model requires {name} to be passed, but the target y is None.")
    if type(values) is not np.ndarray:
        if shuffles(values):
            refuse_pairing(name)
        values = as_pandas(values, name)
    if is_column := isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        values = pd.Categorical(values)
    elif np.ma.is_masked(values):
        values = values.astype(object).filled(np.nan)
    else:
        array = np.asarray(values)
        # NumPy would turn a NaN in a list of strings into the class "nan".
        is_list_of_text = isinstance(values, list | tuple) and array.dtype.kind == "U"
        values = np.array(values, dtype=object) if is_list_of_text else array
    if values.ndim == 2 and values.shape[1] == 1:
        values, is_column = values[:, 0], True
    # Estimators have loaded scikit-learn, and owe its warning. A `Problem` must not load it.
    if is_column and name == "y" and not matrix and "sklearn.exceptions" in sys.modules:
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Flatten it, as with "
            "numpy.ravel.",
            sys.modules["sklearn.exceptions"].DataConversionWarning,
            stacklevel=2,
        )
    if values.ndim != 1 and not (matrix and values.ndim == 2):
        raise ValueError(
            f"{name} should be a 1d array, a value a row, but has shape {values.shape}."
        )
    if len(values) != n_rows:
        raise ValueError(
            f"X has {n_rows:,} rows but {name} has {len(values):,}: inconsistent numbers of "
            "samples. Give one value for each row."
        )
    return values


def check_index(values: Any, index: pd.Index, name: str) -> None:
    """Rows are paired by position, so labels that pair them otherwise are a mistake."""
    if not isinstance(values, pd.Series | pd.DataFrame) or len(values) != len(index):
        return
    if values.index is index or values.index.equals(index):
        return
    if POSITIONS in (index.name, values.index.name):
        return
    ours, theirs = (each.to_flat_index().to_numpy(object) for each in (index, values.index))
    if (differs := ours != theirs).any():
        first = np.argmax(differs)
        raise ValueError(
            f"The indexes of X and {name} disagree in {rows_where(differs)}: row {first} is "
            f"{ours[first]!r} in X and {theirs[first]!r} in {name}. Pair them by label with "
            f"{name}.loc[X.index], or by position with {name}.to_numpy()."
        )


def read_numbers(values: Any, n_rows: int, name: str, *, matrix: bool = False) -> Array:
    values = np.asarray(as_rows(values, n_rows, name, matrix=matrix))
    if values.dtype.kind in "mM":
        raise ValueError(
            f"{name} holds dates or times. Convert it to numbers, as by dividing a difference of "
            "dates by numpy.timedelta64(1, 'D')."
        )
    if values.dtype.kind == "O":
        values = np.where(pd.isna(values), np.nan, values)
    try:
        numbers = values.astype(
            np.float64, casting="safe" if values.dtype.kind == "c" else "unsafe", copy=False
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers ({error}). Convert it first.") from None
    if not all_of(np.isfinite(numbers)):
        rows = np.unique(np.nonzero(~np.isfinite(numbers))[0])
        raise ValueError(
            f"{name} contains NaN or infinity in {counted('row', rows)}. Drop or mend those rows."
        )
    return numbers


def sorted_order(classes: Any) -> Array | None:
    """The positions that sort these labels, or None if they are sorted."""
    labels = classes.tolist()
    try:
        ranked = sorted(labels)
    except TypeError:  # such as enums
        ranked = sorted(labels, key=str)
    return None if ranked == labels else np.array([labels.index(label) for label in ranked])


def warn_of_positions(what: str, classes: Any, remedy: str) -> None:
    """For something given by class with no labels, where y has an order of its own."""
    warn_at_caller(
        f"{what} are read in the order of classes_, which is sorted ({listing(classes)}), and not "
        f"in that of y's categories. {remedy}",
        ClassOrderWarning,
    )


def in_class_order(offset: Any, classes: Any) -> Any:
    """A frame whose columns are named after classes is read by those names."""
    if classes is None or not isinstance(offset, pd.DataFrame):
        return offset
    named = [label for label in classes.tolist() if label in offset.columns]
    return offset[named] if len(named) == offset.shape[1] else offset


def offset_by_class(offset: Any, y: Any, is_sorted: bool) -> Any:
    """A matrix whose columns are named after y's labels is put in y's order, or else sorted."""
    columns = getattr(offset, "columns", pd.Index([]))
    if not isinstance(dtype := getattr(y, "dtype", None), pd.CategoricalDtype):
        is_named = len(columns) and np.ndim(y) == 1 and pd.Series(y).isin(columns).any()
        return in_class_order(offset, columns.sort_values()) if is_named else offset
    classes = dtype.categories
    if is_sorted and (order := sorted_order(classes)) is not None:
        classes = classes[order]
        if np.shape(offset)[1] > 1 and not (len(columns) and columns.isin(classes).all()):
            remedy = "Give it as a DataFrame with the classes for names."
            warn_of_positions("The columns of offset", classes, remedy)
    return in_class_order(offset, classes)


def read_weights(sample_weight: Any, n_rows: int, is_part: bool = False) -> Array:
    """A part of the rows may have no weight at all."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = read_numbers(sample_weight, n_rows, "sample_weight")
    if weights.min() < 0:
        raise ValueError(
            f"sample_weight is negative in {counted('row', np.flatnonzero(weights < 0))}. "
            "Give each row a weight of at least 0."
        )
    if not (is_part or weights.any()):
        raise ValueError("Every sample_weight is zero. Give some rows a positive weight.")
    return weights


def read_labels(y: Any, weights: Array) -> tuple[Array, Array]:
    """(codes, classes) of the rows with positive weight; sorted, or in category order."""
    labels = as_rows(y, len(weights), "y")
    all_count = weights.min() > 0
    if all_count and labels.dtype.kind in "biuf" and (found := _without_hashing(labels)):
        _check_classes(found[1])
        return found
    codes, classes = pd.factorize(labels)
    is_text = classes.dtype.kind in "OU"
    if is_text and (blanks := [code for code, label in enumerate(classes) if is_blank(label)]):
        codes = np.where(np.isin(codes, blanks), -1, codes)
    if codes.min() < 0:
        raise ValueError(
            f"y contains NaN or a missing label in {rows_where(codes < 0)}. Label those rows or "
            'drop them, as missing="drop" does.'
        )
    if is_text and not getattr(labels, "ordered", False):
        check_spellings("y", classes.tolist(), np.where(weights > 0, codes, -1))
    present = np.arange(len(classes))
    if not all_count:
        codes = codes[weights > 0]
        present = np.flatnonzero(np.bincount(codes))
    try:
        order = present[classes[present].argsort()]
    except TypeError:
        if len({type(label) for label in classes[present]}) > 1:
            raise ValueError(
                f"y mixes labels of different types: {listing(classes)}. Convert them to one type."
            ) from None
        order = present[np.argsort([str(label) for label in classes[present]])]  # such as enums
    ranks = np.zeros(len(classes), dtype=np.int16 if len(order) <= MOST_CLASSES else int)
    ranks[order] = np.arange(len(order))
    classes = np.asarray(classes[order])
    if classes.dtype.kind == "O" and not isinstance(classes[0], str):
        classes = np.asarray(pd.Series(classes).infer_objects())
    _check_classes(classes, isinstance(labels, pd.Categorical))
    return ranks.take(codes), classes


def as_levels(y: Any, weights: Array) -> Any:
    """y, with steps of a scale such as 1, 1.5, 2 declared as classes. Numbers that are many and
    rarely repeat are measurements, and are left for `read_labels` to refuse."""
    labels = as_rows(y, len(weights), "y")
    if labels.dtype.kind != "f" or not (labels != np.rint(labels)).any():
        return labels
    count = len(np.unique(labels[weights > 0]))
    n_rows = max(np.count_nonzero(weights), weights.sum())
    is_scale = count <= max(FEW_LEVELS, n_rows / 2) or is_vetted()
    return pd.Categorical(labels) if is_scale else labels


def _other_label(labels: Array) -> Any:
    """The one number beside the first label's, or that if it is alone; None if there are more."""
    differs = labels != labels[0]
    other = labels[differs.argmax()]
    return other if np.count_nonzero(labels == other) >= np.count_nonzero(differs) else None


def _without_hashing(labels: Array) -> tuple[Array, Array] | None:
    """(codes, classes) of any two numbers, or of whole numbers that lie close together."""
    first, other = labels[0], _other_label(labels)
    if other is not None and other != first:
        low, high = min(first, other), max(first, other)
        return (labels == high).astype(np.int16), np.array([low, high])
    low, high = labels.min(), labels.max()
    if labels.dtype.kind not in "iu" or not 0 <= int(low) < int(high) < MOST_CLASSES:
        return None
    codes, is_present = labels.astype(np.int16), np.zeros(int(high) + 1, dtype=bool)
    is_present[labels] = True
    if not is_present.all():
        codes = (is_present.cumsum(dtype=np.int16) - 1)[labels]
    return codes, np.flatnonzero(is_present).astype(labels.dtype)


def _check_classes(classes: Array, is_declared: bool = False) -> None:
    if len(classes) == 1:
        raise ValueError(
            f"y has only one class, {listing(classes)}, among the rows with positive weight. "
            "A classifier needs rows of at least two classes."
        )
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        raise ValueError("y contains infinity. Drop or label those rows.")
    fractional = classes.dtype.kind == "f" and len(classes) > 2 and (classes % 1).any()
    if (fractional and not is_declared) or len(classes) > MOST_CLASSES:
        raise ValueError(
            f"Unknown label type: y looks continuous, with the values {listing(classes)}. Use "
            "LeastSquares for a numeric response, or Logit for proportions from 0 to 1, or give at "
            f"most {MOST_CLASSES:,} classes as whole numbers, text or a Categorical."
        )


def read_priors(priors: Any, classes: Array, class_weights: Array) -> Array:
    """Class probabilities, from a sequence, a dict or Series by label, or else the data."""
    if priors is None:
        return class_weights / class_weights.sum()
    if isinstance(priors, dict | pd.Series):
        if set(priors.keys()) != set(classes.tolist()):
            raise ValueError(
                f"priors names {listing(priors.keys())}, but the classes are {listing(classes)}."
            )
        priors = [priors[label] for label in classes.tolist()]
    values = np.asarray(priors, dtype=float)
    if (
        values.shape != classes.shape
        or not (values > 0).all()
        or abs(values.sum() - 1) > 1e-2 + 1e-9
    ):
        raise ValueError(
            f"priors must be positive and sum to 1, one for each class ({listing(classes)}), "
            f"but they are {priors!r}."
        )
    return values / values.sum()


def priors_by_label(priors: Any, classes: Array) -> Any:
    """An estimator's sequence of priors follows the sorted classes, whatever their order here."""
    if priors is None or isinstance(priors, dict | pd.Series):
        return priors
    if (order := sorted_order(classes)) is None or np.shape(priors) != classes.shape:
        return priors
    warn_of_positions("The priors", classes[order], "Give them as a dict by label.")
    return dict(zip(classes[order].tolist(), priors, strict=True))


def has_two_classes(y: Any, sample_weight: Any = None) -> bool:
    """Whether a binary loss should read y. Bad input is left for that loss to report."""
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        y = pd.Categorical(y).codes
    labels = np.asarray(y).ravel()
    if sample_weight is not None and np.asarray(sample_weight).shape == labels.shape:
        labels = labels[np.asarray(sample_weight) != 0]
    if labels.dtype.kind in "biuf" and len(labels):  # much quicker than hashing
        return _other_label(labels) is not None
    return len(pd.unique(labels)) <= 2
