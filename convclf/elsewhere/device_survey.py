"""X on a device. If y is there too, so are the losses, and only a sample of rows comes back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..arrays import Array
from ..design.elsewhere import DeviceDesign, DeviceMatrix
from ..design.remote import Home, Part, Remote, Result
from ..design.weighting import Totals
from ..inputs import Inputs
from ..losses import Loss
from ..namespaces import beside, is_on_device, look_up, namespace, to_host
from ..observations import Observations
from ..responses import MOST_CLASSES
from .whole import all_rows, encoder, sample_part, stratified

# A device's passes are quick, so its sample need only be large enough to start from.
ROWS_A_COLUMN, FEWEST_SAMPLED = 40, 2000


def device_matrix(X: Any) -> DeviceMatrix:
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(
            f"X must have rows and columns, but its shape is {tuple(X.shape)}. Reshape your data."
        )
    if namespace(X).isdtype(X.dtype, "complex floating"):
        raise ValueError("Complex data not supported. Split X into real and imaginary columns.")
    if "sparse" in str(getattr(X, "layout", "")):
        raise ValueError("X is a sparse tensor. Pass a SciPy sparse matrix, or X.to_dense().")
    if not _holds_doubles(X := _detached(X)):
        raise ValueError(
            f"The device {X.device} cannot hold float64, without which neither a certificate nor "
            "a score would be accurate. Copy X to a NumPy array, or to a device that has float64; "
            "with JAX, set jax_enable_x64."
        )
    return DeviceMatrix(X)


def _holds_doubles(X: Any) -> bool:
    """By trying, since JAX narrows the type where Apple's GPUs refuse it."""
    try:
        return bool(_doubles(X[:1, :1]).dtype == namespace(X).float64)
    except (AttributeError, RuntimeError, TypeError, ValueError):  # each library has its own way
        return False


def _detached(values: Any) -> Any:
    """PyTorch would record every product for its gradients."""
    return values.detach() if getattr(values, "requires_grad", False) else values


def on_host(values: Any) -> Any:
    return to_host(_detached(values))


class DeviceHome(Home):
    design, is_distributed = DeviceDesign, False

    def __init__(self, part: Part, sample: Part, inflation: Array) -> None:
        self.part, self.sample, self.inflation = part, sample, inflation
        self._gathered: WeakKeyDictionary[Remote, Array] = WeakKeyDictionary()

    def fold(self, work: Callable[[Part], Result], combine: Any) -> Result:
        return work(self.part)

    def gather(self, rows: Remote) -> Array:
        if rows not in self._gathered:
            self._gathered[rows] = to_host(rows.on(self.part))
        return self._gathered[rows]

    def reach(self, rows: Remote, on_device: bool) -> Any:
        return rows.on(self.part) if on_device else self.gather(rows)


def survey_device(
    X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None, **options: Any
) -> Inputs:
    matrix = device_matrix(X)

    def with_host_vectors() -> Inputs:
        more = {name: on_host(value) for name, value in options.items()}
        return Inputs.gather(matrix, *map(on_host, (y, sample_weight, offset)), **more)

    # Anything out of the ordinary is read on the host, which also has every error message.
    is_plain = options.get("missing", "raise") == "raise" and all(
        options.get(name) is None for name in ("trials", "cluster", "formula")
    )
    vectors = [_detached(each) for each in (y, sample_weight, offset)]
    is_tall = X.shape[0] > 2 * X.shape[1]
    if not (is_plain and is_tall and y is not None and _are_sound(X, *vectors)):
        return with_host_vectors()
    return DeviceRows.survey(matrix, vectors, with_host_vectors)


def _are_sound(X: Any, y: Any, weights: Any, offset: Any) -> bool:
    xp = namespace(X)
    for each in (each for each in (y, weights, offset) if each is not None):
        if not (type(each) is type(X) and is_on_device(each) and each.device == X.device):
            return False
        if each.shape[:1] != X.shape[:1] or each.shape[1:2] == (1,) or each.ndim > 2:
            return False
        if xp.isdtype(each.dtype, "complex floating"):
            return False
        if xp.isdtype(each.dtype, "real floating") and not xp.all(xp.isfinite(each)):
            return False
    return weights is None or (weights.ndim == 1 and float(xp.min(_doubles(weights))) > 0)


def _doubles(values: Any) -> Any:
    return values if values is None else namespace(values).astype(values, namespace(values).float64)


def _strata(y: Any) -> Any:
    """Each row's rank among the distinct values, and their count; no ranks if they are too many."""
    xp = namespace(y)
    if y.ndim > 1 or xp.unique_values(y[: min(y.shape[0], 5000)]).shape[0] > MOST_CLASSES:
        return None, 0
    values, ranks = xp.unique_inverse(y)
    return (ranks, values.shape[0]) if values.shape[0] <= MOST_CLASSES else (None, 0)


@dataclass(eq=False)
class DeviceRows:
    """`part.codes` are ranks among the distinct values of y, until the classes are known."""

    part: Part
    numbers: Array  # of the sample's rows
    inflation: Array
    is_weighted: bool
    with_host_vectors: Callable[[], Inputs]

    @classmethod
    def survey(
        cls, matrix: DeviceMatrix, vectors: list[Any], with_host_vectors: Callable[[], Inputs]
    ) -> Inputs:
        (y, given_weights, offset), (n_rows, n_columns) = vectors, matrix.shape
        xp, device = namespace(y), y.device
        weights = _doubles(given_weights)
        weights = xp.ones(n_rows, dtype=xp.float64, device=device) if weights is None else weights
        ranks, count = _strata(y)
        members = [xp.nonzero(ranks == k)[0] for k in range(count)]
        members = members or [xp.arange(n_rows, device=device)]
        quota = max(ROWS_A_COLUMN * n_columns * max(1, min(count, 10) - 1), FEWEST_SAMPLED)
        chosen = stratified(members, min(quota, n_rows // 8))
        totals = [float(xp.sum(xp.take(weights, rows))) for rows in members]
        inflation = np.concatenate(
            [
                np.full(len(rows), total / _take(weights, rows).sum())
                for rows, total in zip(chosen, totals, strict=True)
            ]
        )
        rows = np.concatenate(chosen)
        part = Part(matrix, y, ranks, weights, _doubles(offset))
        whole = cls(part, rows, inflation, given_weights is not None, with_host_vectors)
        sampled = _take(y, rows), _take(weights, rows) * inflation, _take(offset, rows)
        inputs = Inputs.gather(matrix[rows], *sampled)
        return replace(inputs, whole=whole, has_weights=whole.is_weighted)

    @property
    def totals(self) -> Totals:
        return Totals.of(self.part.weights, None)

    def with_proportions(self) -> Inputs:
        return self.with_host_vectors().with_proportions()

    def in_place_of(self, loss: Loss) -> Inputs | None:
        return None if loss.is_portable else self.with_host_vectors()

    def extend(self, sample: Observations, loss: Loss) -> Observations:
        part, xp = self.part, namespace(self.part.weights)
        if (encode := encoder(sample, part.codes is not None)) is None:
            part = part._replace(target=_doubles(part.target), codes=None)
        else:
            assert sample.response.codes is not None
            first = np.unique(_take(part.codes, self.numbers), return_index=True)[1]
            codes = look_up(sample.response.codes[first].astype(np.int64), part.codes)
            part = part._replace(target=encode(codes), codes=codes)
        known = sample_part(sample, _take(part.weights, self.numbers), self.numbers)
        home, n_rows = DeviceHome(part, known, self.inflation), part.values.shape[0]
        fields = {"values": part.values, "is_weighted": self.is_weighted, "n_given": n_rows}
        return all_rows(sample, home, n_rows, float(xp.min(part.weights)), **fields)


def _take(values: Any, rows: Array) -> Any:
    if values is None:
        return None
    return to_host(namespace(values).take(values, beside(values, rows), axis=0))
