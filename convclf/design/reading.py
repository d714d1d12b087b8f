"""From what users pass as X to a numeric array or CSR matrix, with no copy where none is needed."""

import traceback
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Array, Matrix
from ..columns import Columns, counted
from ..namespaces import is_dask, is_host_memory, is_on_device
from .elsewhere import DeviceMatrix
from .frames import as_pandas
from .remote import refuse_on_dask
from .variables import as_numbers, content_of, is_number_type


def read_matrix(X: Any) -> tuple[Matrix, Columns]:
    """The values and the columns of X. Finiteness is left to the first pass over the rows."""
    names = None
    if type(X) is not np.ndarray:
        if isinstance(X, DeviceMatrix):
            return X, Columns(X.shape[1])
        refuse_elsewhere(X)
        X = as_pandas(X)
    if isinstance(X, pd.Series):
        X = X.to_frame()
    if isinstance(X, pd.DataFrame):
        check_frame(X)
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
    _check_size(values.shape)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported. Split X into real and imaginary columns.")
    if sparse.issparse(values):
        values = _canonical_rows(values)
    elif values.dtype.kind not in "fiub":
        values = _array_values(values)
    return values, Columns(values.shape[1], names)


def refuse_elsewhere(X: Any) -> None:
    """For whatever needs X in this process's memory. A tensor on the CPU is already there."""
    if is_dask(X):
        refuse_on_dask(_caller())
    if is_on_device(X) and not is_host_memory(X):
        raise ValueError(
            f"{_caller()} cannot run on the device {X.device}, and convclf never moves X unasked. "
            "Copy X to a NumPy array first."
        )


def _caller() -> str:
    """What the user called: the outermost of our frames on the stack."""
    name = "This"
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__", "").startswith("convclf."):
            owner, name = frame.f_locals.get("self"), frame.f_code.co_name
            name = name if owner is None else f"{type(owner).__name__}.{name}"
    return name


def _check_size(shape: tuple[int, ...]) -> None:
    if 0 in shape:
        what = "sample" if shape[0] == 0 else "feature"
        raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")


def check_frame(frame: pd.DataFrame, needs_columns: bool = True) -> None:
    """A model with no predictor needs only to know how many rows there are."""
    if not frame.columns.is_unique:
        repeated = counted("name", frame.columns[frame.columns.duplicated()].unique())
        raise ValueError(f"X repeats the column {repeated}. Give each column its own name.")
    if needs_columns or not len(frame):
        _check_size(frame.shape)


def _canonical_rows(matrix: Any) -> Any:
    rows = sparse.csr_array(matrix, dtype=np.float64)
    if not rows.has_canonical_format:
        rows = rows.copy()  # SciPy would otherwise sort the user's indices in place
        rows.sum_duplicates()
    return rows


def numeric_values(frame: pd.DataFrame) -> Matrix | None:
    """The values of a frame whose types are all numeric: a view, if they are in one block."""
    dtypes = set(frame.dtypes)
    if all(isinstance(d, pd.SparseDtype) and d.fill_value == 0 for d in dtypes):
        return _canonical_rows(frame.sparse.to_coo())
    if not all(map(is_number_type, dtypes)):
        return None
    if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
        return frame.to_numpy()
    return frame.to_numpy(np.float64, na_value=np.nan)


def _frame_values(frame: pd.DataFrame) -> Matrix:
    if (values := numeric_values(frame)) is not None:
        return values
    return np.array([as_numbers(column, None) for _, column in frame.items()], np.float64).T


def _array_values(values: Array) -> Array:
    """An array of objects or text, which has no names for levels to attach to."""
    if values.dtype.kind in "mM":
        _refuse_times(range(values.shape[1]))
    try:
        return np.where(pd.isna(values), np.nan, values.astype(object)).astype(np.float64)
    except TypeError:
        if times := [j for j, own in enumerate(values.T) if content_of(pd.Series(own)) == "time"]:
            _refuse_times(times)
        raise
    except ValueError as error:
        raise ValueError(
            f"X is an array that holds text ({error}). Pass a DataFrame, whose text columns are "
            "read as factors."
        ) from None


def _refuse_times(positions: Iterable[int]) -> NoReturn:
    raise ValueError(
        f"X holds dates or times in {counted('column', positions)}. Convert them to numbers, such "
        "as (dates - dates.min()) / numpy.timedelta64(1, 'D')."
    ) from None


def check_finite(values: Matrix, columns: Columns, row_numbers: Array | None = None) -> None:
    """Name the first column with a NaN or an infinity, and the rows where it has them."""
    if isinstance(values, DeviceMatrix):
        if len(faulty := values.faulty_columns()):
            check_finite(values[:, faulty], Columns(len(faulty), columns.labels(faulty)))
        return
    stored = values.data if sparse.issparse(values) else values
    with np.errstate(over="ignore", invalid="ignore"):
        # A sum is finite only if its terms are, and needs no array of flags as large as X.
        if stored.dtype.kind != "f" or np.isfinite(stored.sum()) or np.isfinite(stored).all():
            return
    if sparse.issparse(values):
        entries = values.tocoo()
        rows, positions = (index[~np.isfinite(entries.data)] for index in entries.coords)
    else:
        rows, positions = np.nonzero(~np.isfinite(values))
    first, *others = np.unique(positions)
    rows = rows[positions == first]
    fault = "NaN" if np.isnan(values[rows[0], first]) else "infinity"
    where = counted("row", rows if row_numbers is None else np.unique(row_numbers[rows]))
    also = f" (and NaN or infinity in {columns.describe(others)})" if others else ""
    raise ValueError(
        f"X contains {fault} in {columns.describe([first])}, {where}{also}. "
        'Fill the values in or drop those rows; missing="drop" drops those with NaN when fitting.'
    )
