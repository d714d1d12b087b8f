"""Cutting and joining the pieces of Dask data: arrays, sparse matrices, frames or None."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


def take(values: Any, index: Any) -> Any:
    if isinstance(values, pd.Series | pd.DataFrame):
        return values.iloc[index]
    return None if values is None else values[index]


def stack(pieces: Sequence[Any]) -> Any:
    if len(pieces) == 1 or pieces[0] is None:
        return pieces[0]
    if isinstance(pieces[0], pd.Series):
        common = _common_categories(pieces)
        return pd.concat(pieces if common is None else [each.astype(common) for each in pieces])
    if isinstance(pieces[0], pd.DataFrame):
        types = {
            name: common
            for name in pieces[0].select_dtypes("category")
            if (common := _common_categories([each[name] for each in pieces])) is not None
        }
        return pd.concat([each.astype(types) for each in pieces] if types else pieces)
    if any(map(sparse.issparse, pieces)):
        return sparse.vstack(list(map(sparse.csr_array, pieces)), format="csr")
    return np.concatenate(pieces)


def _common_categories(columns: Sequence[pd.Series]) -> pd.CategoricalDtype | None:
    """For categories that differ. Those that each piece made from its own values are sorted, as if
    made from all the rows: the way that rows fall into partitions must not choose a reference."""
    types = [each.dtype for each in columns]
    if not all(isinstance(each, pd.CategoricalDtype) for each in types):
        return None
    first, *others = (each.categories for each in types)
    if all(first.equals(other) for other in others):
        return None
    if any(each.ordered for each in types):
        raise ValueError(
            f"The ordered categories of {columns[0].name!r} differ between partitions. State them "
            "once, with .astype(pandas.CategoricalDtype(categories, ordered=True))."
        )
    united = first.append(others).unique()
    if all(each.is_monotonic_increasing for each in (first, *others)):
        united = pd.Categorical(united).categories
    return pd.CategoricalDtype(united)
