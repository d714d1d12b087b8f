"""From what users pass as X to a numeric array or CSR matrix, with no copy where none is needed."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Array, Matrix
from ..columns import Columns, counted, listing


def read_matrix(X: Any) -> tuple[Matrix, Columns]:
    """The values and the columns of X. Finiteness is left to the first pass over the rows."""
    names = None
    if isinstance(X, pd.Series):
        X = X.to_frame()
    if isinstance(X, pd.DataFrame):
        if X.columns.has_duplicates:
            repeated = counted("name", X.columns[X.columns.duplicated()].unique())
            raise ValueError(f"X repeats the column {repeated}. Give each column its own name.")
        names, values = tuple(X.columns), _frame_values(X)
    elif sparse.issparse(X):
        values = X
    elif np.ma.is_masked(X):
        values = X.astype(np.float64).filled(np.nan)
    else:
        values = np.asarray(X)
    if values.ndim != 2:
        raise ValueError(
            f"X must have rows and columns, but its shape is {values.shape}. Reshape your data: "
            "X.reshape(-1, 1) for a single column, or X.reshape(1, -1) for a single row."
        )
    if 0 in values.shape:
        what = "sample" if values.shape[0] == 0 else "feature"
        raise ValueError(
            f"X has 0 {what}(s) (shape={values.shape}) while a minimum of 1 is required."
        )
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported. Split X into real and imaginary columns.")
    if sparse.issparse(values):
        values = _canonical_rows(values)
    elif values.dtype.kind not in "fiub":
        values = _frame_values(pd.DataFrame(values))
    return values, Columns(values.shape[1], names)


def _canonical_rows(matrix: Any) -> Any:
    rows = sparse.csr_array(matrix, dtype=np.float64)
    if not rows.has_canonical_format:
        rows = rows.copy()  # SciPy would otherwise sort the user's indices in place
        rows.sum_duplicates()
    return rows


def _frame_values(frame: pd.DataFrame) -> Matrix:
    dtypes = set(frame.dtypes)
    if dtypes and all(isinstance(d, pd.SparseDtype) and d.fill_value == 0 for d in dtypes):
        return frame.sparse.to_coo()
    if len(dtypes) == 1 and all(isinstance(d, np.dtype) and d.kind in "fiubc" for d in dtypes):
        return frame.to_numpy()
    values = np.empty(frame.shape, order="F")
    for position, (name, column) in enumerate(frame.items()):
        if column.dtype.kind in "mMc" or isinstance(column.dtype, pd.CategoricalDtype):
            raise ValueError(
                f"Column {name!r} of X has type {column.dtype}. Convert it to real numbers, or "
                "to dummies with pandas.get_dummies."
            )
        try:
            values[:, position] = column.to_numpy(dtype=np.float64, na_value=np.nan)
        except ValueError:
            text = column[pd.to_numeric(column, errors="coerce").isna() & column.notna()]
            raise ValueError(
                f"Column {name!r} of X holds text such as {listing(text.unique()[:3])}. Convert "
                "it to numbers, or to dummies with pandas.get_dummies."
            ) from None
    return values


def check_finite(values: Matrix, columns: Columns, row_numbers: Array | None = None) -> None:
    """Name the first column with a NaN or an infinity, and the rows where it has them."""
    stored = values.data if sparse.issparse(values) else values
    if np.isfinite(stored).all():
        return
    if sparse.issparse(values):
        entries = values.tocoo()
        rows, positions = (index[~np.isfinite(entries.data)] for index in entries.coords)
    else:
        rows, positions = np.nonzero(~np.isfinite(values))
    first, *others = np.unique(positions)
    rows = rows[positions == first]
    fault = "NaN" if np.isnan(values[rows[0], first]) else "infinity"
    where = counted("row", rows if row_numbers is None else row_numbers[rows])
    also = f" (and NaN or infinity in {columns.describe(others)})" if others else ""
    raise ValueError(
        f"X contains {fault} in {columns.describe([first])}, {where}{also}. "
        "Drop those rows or fill the values in."
    )
