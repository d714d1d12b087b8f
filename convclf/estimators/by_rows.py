"""Predictions where X is: lazy for Dask data, and returned to a device's own."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..namespaces import beside, is_dask, is_on_device

Method = TypeVar("Method", bound=Callable[..., Any])


def by_rows(method: Method) -> Method:
    """For a method whose result has a row for each row of X, and depends on that row alone."""

    @wraps(method)
    def anywhere(self: Any, X: Any, *more: Any, **named: Any) -> Any:
        if type(X) is np.ndarray or not (is_dask(X) or is_on_device(X)):
            return method(self, X, *more, **named)
        check_is_fitted(self)
        if is_dask(X):
            from ..elsewhere.dask_predictions import map_rows

            return map_rows(method, self, X, more, named)
        if not self._predicts_on_devices:
            return method(self, X, *more, **named)
        from ..elsewhere.device_survey import device_matrix, on_host

        named = {name: on_host(value) for name, value in named.items()}
        result = method(self, device_matrix(X), *map(on_host, more), **named)
        return beside(X, result) if result.dtype.kind in "biuf" else result  # no device holds text

    # Tracebacks and refusals name the frame, which `wraps` leaves alone.
    anywhere.__code__ = anywhere.__code__.replace(co_name=method.__name__)  # type: ignore[attr-defined]
    return cast(Method, anywhere)
