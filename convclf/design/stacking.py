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
    """Categories that differ between the pieces are united."""
    if len(pieces) == 1 or pieces[0] is None:
        return pieces[0]
    if isinstance(pieces[0], pd.Series | pd.DataFrame):
        from dask.dataframe.dispatch import concat

        return concat(list(pieces), uniform=True)
    if any(map(sparse.issparse, pieces)):
        return sparse.vstack(list(map(sparse.csr_array, pieces)), format="csr")
    return np.concatenate(pieces)
