"""Rows that live elsewhere: on Dask's workers, or on a device.

A `Remote` stands for an array with an entry for each row, and knows how to make its piece from one
`Part` of the data. So arithmetic on it is free until a pass, and nothing can gather it by accident.
Its `Home` runs the passes, and keeps a bounded sample of rows for whatever needs no pass.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, NoReturn, Self, TypeVar

import numpy as np

from ..arrays import Array, Matrix
from ..namespaces import beside, to_host

Result = TypeVar("Result")


class Part(NamedTuple):
    """Some of the rows in use. `numbers` are the user's. The partition begins at the user's row
    `first_number`, and at the position `start` among the rows in use."""

    values: Matrix
    target: Any
    codes: Any
    weights: Any
    offset: Any
    numbers: Any = None
    first_number: int = 0
    start: int = 0
    clusters: Any = None
    counts: Any = None


class Home:
    """Each row of `sample` stands for `inflation` rows, so that every class's weight is exact."""

    sample: Part
    inflation: Array
    is_held = False  # in the workers' memory, so that a pass has nothing to read
    design: ClassVar[type]
    is_distributed: ClassVar[bool]

    def fold(
        self, work: Callable[[Part], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass. Results are combined in the order of the rows."""
        raise NotImplementedError

    def gather(self, rows: "Remote") -> Array:
        raise NotImplementedError


def add_lists(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    return [one + other for one, other in zip(first, second, strict=True)]


def refuse_on_dask(what: str, remedy: str = "") -> NoReturn:
    raise ValueError(
        f"{what} cannot run on Dask data, and convclf never gathers them unasked. "
        f"{remedy}{' Or call' if remedy else 'Call'} .compute() first, on a sample if need be."
    )


@dataclass(frozen=True, eq=False)
class Remote:
    home: Home
    on: Callable[[Part], Any]
    shape: tuple[int, ...]

    __array_ufunc__ = None  # NumPy must leave arithmetic to us

    @property
    def design(self) -> type:
        return self.home.design

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        return self.sampled().dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self.home.gather(self), dtype)

    def __getitem__(self, index: Any) -> Array:
        return self.home.gather(self)[index]

    def sampled(self) -> Any:
        return self.on(self.home.sample)

    def _with(self, operation: Callable[[Any, Any], Any], other: Any) -> "Remote":
        def on(part: Part) -> Any:
            own = self.on(part)
            return operation(own, piece(other, part) if is_remote(other) else beside(own, other))

        return Remote(self.home, on, self.shape)

    def __sub__(self, other: Any) -> "Remote":
        return self._with(operator.sub, other)

    def __truediv__(self, other: Any) -> "Remote":
        return self._with(operator.truediv, other)

    def __pow__(self, other: Any) -> "Remote":
        return self._with(operator.pow, other)


@dataclass(frozen=True, eq=False)
class RemoteWeights(Remote):
    """Their sum and their least are known without a pass."""

    total: float
    least: float

    def sum(self) -> float:
        return self.total

    def min(self) -> float:
        return self.least

    def __truediv__(self, other: float) -> Self:
        on = super().__truediv__(other).on
        return replace(self, on=on, total=self.total / other, least=self.least / other)


def is_remote(values: Any) -> bool:
    return isinstance(values, Remote)


def is_distributed(values: Any) -> bool:
    return isinstance(values, Remote) and values.home.is_distributed


def piece(values: Any, part: Part) -> Any:
    return values.on(part) if isinstance(values, Remote) else values


def derived(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """`function` of arrays with an entry for each row, whose result has the shape of the first."""
    if not isinstance(first, Remote):
        return function(first, *others)

    def on(part: Part) -> Any:
        return function(*(piece(each, part) for each in (first, *others)))

    return Remote(first.home, on, first.shape)


def in_brief(weights: Any, *by_row: Any) -> list[Any]:
    """The same arrays in memory, or else their sample. Either way, totals by class are exact."""
    if not isinstance(weights, Remote):
        return [weights, *by_row]
    home = weights.home
    return [weights.sampled() * home.inflation, *(piece(each, home.sample) for each in by_row)]


def weighted_sums(weights: Any, *by_row: Any) -> list[Any]:
    """weights @ each of the others, in one pass."""
    if not isinstance(weights, Remote):
        return [weights @ each for each in by_row]
    return weights.home.fold(
        lambda part: [to_host(weights.on(part) @ each.on(part)) for each in by_row], add_lists
    )
