"""Frames and columns of other libraries, such as Polars and Arrow, as pandas holds them.

narwhals reads them a column at a time, since Polars's own conversion would need pyarrow.
"""

from types import NoneType
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from ..namespaces import is_dask

# The name of a converted frame's index, which holds no labels of the user's to pair rows by.
POSITIONS = "convclf positions"
# Asking narwhals about one of these would double the time of a one-row prediction.
_NOT_FOREIGN = (
    np.ndarray,
    NoneType,
    pd.DataFrame,
    pd.Series,
    str,
    list,
    pd.Categorical,
    sparse.sparray,
    sparse.spmatrix,
)


def as_pandas(values: Any, name: str = "X") -> Any:
    """Another library's frame or column as pandas's, and anything else as it is."""
    if isinstance(values, _NOT_FOREIGN) or is_dask(values):
        return values
    wrapped = _wrapped(values)
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError(
            f"{name} is a lazy {type(values).__name__}, and convclf never runs a query unasked. "
            "Collect it first, as with Polars's .collect(), or use Dask for data beyond memory."
        )
    if not isinstance(wrapped, nw.DataFrame | nw.Series):
        return values
    if wrapped.implementation.is_pandas_like():
        return wrapped.to_pandas()
    index = pd.RangeIndex(len(wrapped), name=POSITIONS)
    if isinstance(wrapped, nw.Series):
        return _column(wrapped, index)
    if set(wrapped.schema.dtypes()) in ({nw.Float64()}, {nw.Float32()}):  # one block, one copy
        return pd.DataFrame(wrapped.to_numpy(), index, wrapped.columns, copy=False)
    columns = {each.name: _column(each, index) for each in wrapped.iter_columns()}
    return pd.DataFrame(columns, index, copy=False)


def as_frame(X: Any) -> pd.DataFrame | None:
    """X as pandas's frame, if it is any library's frame."""
    X = as_pandas(X)
    return X if isinstance(X, pd.DataFrame) else None


def with_columns(X: Any, names: list[Any]) -> Any:
    """Those columns of a frame, in its own library."""
    return X[names] if isinstance(X, pd.DataFrame) else _wrapped(X).select(names).to_native()


def without_columns(X: Any, names: list[Any]) -> Any:
    """The other columns of a frame, in its own library."""
    if isinstance(X, pd.DataFrame):
        return X.drop(columns=names)
    return _wrapped(X).drop(names).to_native()


def _wrapped(values: Any) -> Any:
    # narwhals takes Arrow's data only in their chunked forms.
    if (arrow := nw.dependencies.get_pyarrow()) is not None:
        if isinstance(values, arrow.RecordBatch):
            values = arrow.table(values)
        elif isinstance(values, arrow.Array):
            values = arrow.chunked_array([values])
    return nw.from_native(values, pass_through=True, allow_series=True)


def _column(series: Any, index: pd.Index) -> pd.Series:
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        values = _factor(series)
    elif dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        values = series.cast(nw.Float64).to_numpy()
    elif (dtype.is_integer() or dtype == nw.Boolean) and series.null_count():
        # As floats, labels and levels would read 1.0, and large identifiers would merge.
        values = pd.array(series.drop_nulls().to_numpy()).take(_places(series), allow_fill=True)
    elif dtype == nw.Datetime and dtype.time_zone is not None:
        values = pd.DatetimeIndex(series.to_numpy(), tz="UTC").tz_convert(dtype.time_zone)
    elif (values := series.to_numpy()).ndim > 1:  # a struct or an array in each cell
        values = np.fromiter(values, object, len(values))
    kept_type = object if values.dtype == object else None  # pandas would copy text to Arrow
    return pd.Series(values, index, kept_type, series.name or None, copy=False)


def _places(series: Any) -> Any:
    """Each row's position among the values that are not null, or else -1."""
    is_null = series.is_null().to_numpy()
    return np.where(is_null, -1, np.cumsum(~is_null) - 1)


def _factor(series: Any) -> pd.Categorical:
    if series.dtype == nw.Enum:
        levels, is_ordered = series.dtype.categories, True
    elif series.implementation.is_polars():  # its codes are shared by the process, in no order
        levels, is_ordered = None, False
    else:
        levels = series.cat.get_categories().drop_nulls().to_numpy()
        is_ordered = nw.is_ordered_categorical(series)
    # Nulls are set aside first, because Arrow gives NumPy a level in place of each.
    factor = pd.Categorical(series.drop_nulls().to_numpy(), levels, is_ordered)
    return factor.take(_places(series), allow_fill=True) if len(factor) < len(series) else factor
