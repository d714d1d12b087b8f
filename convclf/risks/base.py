"""What solvers and certificates may ask of a risk."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..arrays import Array, positions_of, submatrix
from ..caching import cached_property
from ..design import Design
from ..design.remote import Part, Remote, piece


class Point(NamedTuple):
    params: Array
    value: float
    gradient: Array
    hessian: Array | None = None


class Minorant(NamedTuple):
    """An affine function under f: f(y) >= f(x) - gap + gradient'(y - x) for every y.

    Each feasible dual point gives one, and `gap` is its Fenchel-Young gap at the point x.
    """

    gap: Any
    gradient: Array


@dataclass(frozen=True)
class HessianProduct:
    """A Hessian too large to form."""

    times: Callable[[Array], Array]
    diagonal_entries: Array

    def __matmul__(self, vector: Array) -> Array:
        return self.times(vector)

    def diagonal(self) -> Array:
        return self.diagonal_entries


Curvature = Array | HessianProduct


@dataclass(eq=False)
class Risk:
    """Parameters are flat: `n_cuts` intercepts of their own, then `n_scores` for each column.

    `shares` are the rows' weights, which sum to 1.
    """

    design: Design
    loss: Any
    target: Array
    shares: Array
    offset: Array | None = None
    n_scores: int = 1
    n_cuts: int = 0
    # A solver's last evaluation is the certificate's first, and the standard errors' too.
    _latest: Point | None = field(default=None, init=False, repr=False)
    _gram: Array | None = field(default=None, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        """Work that goes to Dask's workers mentions its risk, whose caches must stay here."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.init}

    @property
    def size(self) -> int:
        return self.n_cuts + self.design.shape[1] * self.n_scores

    @property
    def pass_cost(self) -> int:
        """About how many multiplications one gradient takes."""
        return self.design.entries * self.n_scores

    def _evaluate(self, params: Array, hessian: bool) -> Point:
        raise NotImplementedError

    def hessian_product(self, params: Array) -> HessianProduct:
        raise NotImplementedError

    @property
    def is_convex(self) -> bool:
        return True

    def slope_size(self, value: Any) -> Any:
        """About the size of the rows' slopes where the risk has this value."""
        return np.minimum(abs(value), 1.0) if self.loss.is_likelihood else abs(value) ** 0.5

    def term_size(self, value: Any) -> Any:
        """Of the terms that the gradient sums, since the columns are of size 1."""
        # Where a loss can be negative, a value of 0 says nothing of the slopes.
        return self.slope_size(value) + (not self.loss.is_nonnegative)

    def tilt(self, params: Array, steps: Sequence[Array]) -> Minorant:
        """The gap of a dual point whose gradient is near that at params + sum(steps), and that
        gradient less the one at `params`. It is a minorant whatever the steps are.

        The steps are applied one by one, so that a small one can cancel a large one's rounding.
        """
        if not self.loss.quadratic or self._gram is None:
            return self._tilt(params, steps)
        step = sum(steps[1:], steps[0])
        # Along a short step the Gram matrix's rounding is far below the gradient's own.
        if not abs(step).sum() < 1e-3 * self.term_size(self.evaluate(params).value):
            return self._tilt(params, steps)
        change = self._gram.dot(step.reshape(-1, self.n_scores)).ravel()
        return Minorant(abs(step.dot(change)) / 2, change)

    def _tilt(self, params: Array, steps: Sequence[Array]) -> Minorant:
        """By the quadratic model, which is exact only for a quadratic."""
        change: Any = sum(map(self.hessian_product(params).times, steps))
        return Minorant(abs(sum(steps) @ change) / 2, change)

    def evaluate(self, params: Array, hessian: bool = False) -> Point:
        """One pass over the rows. The Hessian may be present even if it was not asked for."""
        point = self._latest
        is_current = point is not None and point.params.tobytes() == params.tobytes()
        if point is not None and is_current and (point.hessian is not None or not hessian):
            return point
        is_known = self.loss.quadratic and (self.n_scores > 1 or self._gram is not None)
        by_pass = hessian and not is_known
        if point is None or not is_current or by_pass:
            by_pass = by_pass or (not is_known and self.size <= self.design.free_hessian)
            point = self._evaluate(params.copy(), by_pass)
            if by_pass and self.loss.quadratic:
                self._gram = point.hessian
        if hessian and self.loss.quadratic and point.hessian is None:
            copies = self.gram if self.n_scores == 1 else np.kron(self.gram, np.eye(self.n_scores))
            point = point._replace(hessian=copies)
        self._latest = point
        return point

    @property
    def gram(self) -> Array:
        """For a quadratic loss this is the Hessian, for every score and at every point."""
        if self._gram is None:
            self._gram = self._form_gram()
        return self._gram

    def _form_gram(self) -> Array:
        return self.design.gram(self.shares)

    def hessian(self, params: Array) -> Array:
        matrix = self.evaluate(params, hessian=True).hessian
        assert matrix is not None
        return matrix

    def columns_of(self, mask: Array) -> Array:
        """The design's columns that hold any of the parameters in `mask`."""
        own, width = mask[self.n_cuts :], self.n_scores
        return positions_of(own if width == 1 else own.reshape(-1, width).any(axis=1))

    def positions(self, columns: Array) -> Array:
        """The parameters of the risk that `on_columns(columns)` returns."""
        body = (self.n_scores * columns[:, None] + np.arange(self.n_scores)).ravel()
        return np.concatenate([np.arange(self.n_cuts), self.n_cuts + body])

    def on_columns(self, columns: Array) -> Self:
        """The risk with every other column's coefficients at zero."""
        if len(columns) == self.design.shape[1]:
            return self
        return replace(self, design=self.design.columns(columns))

    def on_rows(self, rows: Array) -> Self:
        return replace(
            self,
            design=self.design.rows(rows),
            target=self.target[rows],
            shares=self.shares[rows] / self.shares[rows].sum(),
            offset=None if self.offset is None else self.offset[rows],
        )

    @cached_property
    def sample(self) -> tuple[Self, float] | None:
        """On tall data, the risk of enough random rows to guess the Hessian, and their share."""
        n_rows = self.design.shape[0]
        # Each pass gains a factor of about count / size in the measure of the error.
        count = max(30 * self.size, min(400 * self.size, n_rows // 16), n_rows // 32, 2000)
        if self.loss.quadratic or n_rows < 5 * count:
            return None
        if isinstance(self.shares, Remote):
            return self._sample_at_home(self.shares)
        random = np.random.default_rng(0)
        # One row from each run of rows, so that data sorted by label are sampled evenly.
        rows = np.arange(count) * n_rows // count + random.integers(n_rows // count, size=count)
        copies = np.ones(count)
        if self.loss.is_likelihood:
            # A rare class holds most of the information, so its rows are taken more often.
            seen = np.bincount(self.codes[rows], minlength=self.codes.max() + 1)
            for code in np.flatnonzero(seen < count / (8 * len(seen))):
                members, others = np.flatnonzero(self.codes == code), self.codes[rows] != code
                taken = members[:: max(1, 4 * len(seen) * len(members) // count)]
                ratio = min(1.0, len(members) / len(taken) * count / n_rows)
                rows = np.concatenate([rows[others], taken])
                copies = np.concatenate([copies[others], np.full(len(taken), ratio)])
        shares = self.shares[rows] * copies
        return replace(self.on_rows(rows), shares=shares / shares.sum()), float(shares.sum())

    def _sample_at_home(self, remote: Remote) -> tuple[Self, float] | None:
        inflation = remote.home.inflation
        if len(inflation) < 10 * self.size:
            return None
        # No row may count for more than it does in the whole, so that the Hessian is a floor.
        shares = remote.sampled() * inflation / inflation.max()
        return replace(self.on_part(remote.home.sample), shares=shares / shares.sum()), shares.sum()

    def on_part(self, part: Part) -> Self:
        """The terms of a remote risk that belong to some rows in memory."""
        by_row = {name: piece(getattr(self, name), part) for name in ("target", "shares", "offset")}
        return replace(self, design=Design(part.values, self.design.scaling), **by_row)

    def with_host_vectors(self) -> Self:
        """For work on whole vectors, with X on a device."""
        if not isinstance(self.shares, Remote):
            return self
        offset = None if self.offset is None else np.asarray(self.offset)
        target, shares = np.asarray(self.target), np.asarray(self.shares)
        return replace(self, target=target, shares=shares, offset=offset)

    @cached_property
    def codes(self) -> Array:
        """Each row's class, counted from 0."""
        return (self.target > 0).view(np.int8) if self.target.dtype.kind == "f" else self.target

    def known_hessian(self, params: Array) -> Array | None:
        """The Hessian, if it takes no further pass."""
        has_gram = self.loss.quadratic and self._gram is not None and self.size <= 4000
        return self.evaluate(params, has_gram).hessian

    def hessian_on(self, params: Array, mask: Array) -> Array:
        """Of the parameters in `mask`, from as few columns as it takes."""
        is_current = self._latest is not None and self._latest.params.tobytes() == params.tobytes()
        if is_current and (known := self.known_hessian(params)) is not None:
            return submatrix(known, mask)
        needed = mask.copy() if self.design.is_local else mask | (params != 0)
        needed[-1] |= not needed[self.n_cuts :].any()  # a design needs a column
        if self.design.scaling is not None and self.design.scaling.mixed is not None:
            needed[self.positions(self.design.scaling.mixed)] = True
        columns = self.columns_of(needed)
        positions, others = self.positions(columns), params.copy()
        others[positions] = 0.0
        narrow = self.on_columns(columns)
        if others.any():
            narrow = self._held_at(narrow, others)
        return submatrix(narrow.hessian(params[positions]), mask[positions])

    def _held_at(self, narrow: Self, others: Array) -> Self:
        """`narrow`, with the scores of the parameters `others` in its offset."""
        return narrow

    def hessian_floors(self, params: Array, mask: Array) -> Iterator[Array]:
        """Lower bounds on the Hessian of the parameters in `mask`: cheap first, exact last."""
        if self.known_hessian(params) is None and self.sample is not None:
            yield self.sample[1] * self.sample[0].hessian_on(params, mask)
        yield self.hessian_on(params, mask)
