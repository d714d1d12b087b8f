"""Which rows train and which are held out. Every training set has every class.

A row goes whole to one side, with all the copies that its weight or its trials stand for.
"""

import re
from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from ..arrays import Array
from ..columns import counted, rows_where
from ..design.frames import as_frame, without_columns
from ..inputs import per_row
from ..responses import as_rows
from .samples import Outcomes, Sample, reading_option

Split = tuple[Array, Array]


@dataclass(frozen=True)
class Partition(Sequence[Split]):
    """Fold k holds out the `rows` whose label is k. There may be n, so none is stored."""

    rows: Array
    labels: Array
    n_folds: int

    def __len__(self) -> int:
        return self.n_folds

    def __getitem__(self, number: Any) -> Any:
        if number >= self.n_folds:
            raise IndexError(number)
        held_out = self.labels == number
        return self.rows[~held_out], self.rows[held_out]

    @property
    def leaves_one_out(self) -> bool:
        return self.n_folds == np.count_nonzero(self.labels >= 0)


def read_groups(model: Any, sample: Sample, groups: Any) -> tuple[Sample, Array | None]:
    """A number for each row's group, which is its cluster by default. A column that `groups`
    names leaves X, unless a formula uses it."""
    given = sample.options.get("cluster") if groups is None else groups
    if given is None:
        return sample, None
    given = per_row(given, as_frame(sample.X), "groups")
    codes = pd.factorize(as_rows(given, sample.n_rows, "groups"))[0]
    formula = reading_option(model, "formula") or ""
    if isinstance(groups, str) and not re.search(rf"(?<!\w){re.escape(groups)}(?!\w)", formula):
        names = [value for value in sample.options.values() if isinstance(value, str)]
        if groups not in names:
            sample = replace(sample, X=without_columns(sample.X, [groups]))
    return sample, codes


def make_folds(
    cv: Any, sample: Sample, outcomes: Outcomes, groups: Any, random_state: Any
) -> tuple[Sequence[Split], list[str]]:
    """The splits, and a note on any rows that are never held out."""
    if groups is not None and (absent := groups[outcomes.rows] < 0).any():
        where = rows_where(absent, outcomes.rows)
        raise ValueError(f"groups is missing in {where}. Mend groups or cluster, or drop them.")
    is_count = isinstance(cv, Integral) and int(cv) >= 2
    if is_count or (isinstance(cv, str) and cv == "loo"):
        return _partition(int(cv) if is_count else sample.n_rows, outcomes, groups, random_state)
    if type(cv).__name__ == "LeaveOneOut" and groups is None:
        return _partition(sample.n_rows, outcomes, None, random_state)
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise ValueError(
            "cv must be a number of folds (at least 2), 'loo', a scikit-learn splitter or a list "
            f"of (training rows, held-out rows), but it is {cv!r}."
        )
    if hasattr(cv, "split"):
        target = np.zeros((sample.n_rows, *outcomes.target.shape[1:]), outcomes.target.dtype)
        target[outcomes.rows] = outcomes.target
        cv = cv.split(sample.X, target, groups)
    return _given_splits(cv, sample.n_rows, outcomes), []


def _partition(
    count: int, outcomes: Outcomes, groups: Any, random_state: Any
) -> tuple[Partition, list[str]]:
    """Deal rows, or whole groups, to the folds like cards, one class after another."""
    is_first = np.diff(outcomes.rows, prepend=-1) > 0
    rows = outcomes.rows[is_first]
    unit = np.cumsum(is_first) - 1 if groups is None else pd.factorize(groups[outcomes.rows])[0]
    n_units, noun = unit.max() + 1, "row" if groups is None else "group"
    strata, pinned, notes = np.zeros(n_units), np.zeros(n_units, dtype=bool), []
    if (classes := outcomes.classes) is not None:
        pairs = np.unique(unit * len(classes) + outcomes.target)
        holder, code = np.divmod(pairs, len(classes))
        sizes = np.bincount(code)
        # A unit counts as its rarest class. Classes of one size go by their first rows, not names.
        rank = np.lexsort((np.unique(code, return_index=True)[1], sizes)).argsort()
        strata += len(classes)
        np.minimum.at(strata, holder, rank[code])
        pinned[holder[sizes[code] == 1]] = True
        if pinned.any():
            lone = f"y has only one {noun} of the {counted('class', classes[sizes == 1])}"
            if len(np.unique(code[~pinned[holder]])) < 2:
                raise ValueError(f"{lone}, so none can be both trained on and held out. Add rows.")
            notes.append(f"{lone}. Such a {noun} trains every fold and is never scored.")
    dealt = np.flatnonzero(~pinned)
    if len(dealt) < 2:
        raise ValueError(f"Cross-validation needs at least two {noun}s, but there is 1 sample.")
    if count < len(dealt):
        dealt = check_random_state(random_state).permutation(dealt)
        dealt = dealt[strata[dealt].argsort(kind="stable")]
    labels, count = np.full(n_units, -1), min(count, len(dealt))
    labels[dealt] = np.arange(len(dealt)) % count
    folds = Partition(rows, labels[unit[is_first]], count)
    if count < len(dealt) and (groups is not None or len(rows) < len(unit)):
        for number, (training, _) in enumerate(folds):
            _check_classes(outcomes.of_rows(training), number)
    return folds, notes


def _given_splits(splits: Any, n_rows: int, outcomes: Outcomes) -> list[Split]:
    every, folds = np.arange(n_rows), []
    is_used = np.isin(every, outcomes.rows)
    for number, pair in enumerate(splits):
        if (len(pair) if isinstance(pair, Sized) else 0) != 2:
            raise ValueError(
                "Each item of cv must be a pair (training rows, held-out rows). For a fold number "
                "on each row, pass cv='loo' and give the numbers to fit as groups=."
            )
        training, held_out = (every[np.asarray(part)] for part in pair)
        training, held_out = training[is_used[training]], held_out[is_used[held_out]]
        if len(held_out):
            _check_classes(outcomes.of_rows(training), number)
            folds.append((training, held_out))
    if not folds:
        raise ValueError("cv holds out no row. If it is a generator, pass a list: it is used up.")
    return folds


def _check_classes(training: Outcomes, number: int) -> None:
    if (classes := training.classes) is None:
        return
    if (absent := np.bincount(training.target, minlength=len(classes)) == 0).any():
        raise ValueError(
            f"The training rows of fold {number + 1} lack the {counted('class', classes[absent])}, "
            "so that fold could not predict it. Use stratified folds, or merge or drop rare "
            "classes."
        )
