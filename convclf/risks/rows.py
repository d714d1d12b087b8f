"""Risks that are a weighted sum over rows, and the commonest of them: one score a row."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..arrays import Array
from ..design import Block
from ..design.remote import is_distributed
from ..namespaces import to_host
from .base import HessianProduct, Minorant, Point, Risk


class RowRisk(Risk):
    """Subclasses work on one block at a time; `local` is whatever the loss says of its rows."""

    _prepared: tuple[bytes, dict[int, Any], Array] | None = None

    def differentiate(self, block: Block, params: Array, target: Array, offset: Any) -> Any:
        raise NotImplementedError

    def _gradient(self, block: Block, local: Any, target: Array, shares: Array) -> Array:
        raise NotImplementedError

    def _hessian(self, block: Block, local: Any, target: Array, shares: Array) -> Array:
        raise NotImplementedError

    def _assemble(self, total: Array) -> Array:
        """The Hessian, from the sum of what `_hessian` returned for each block."""
        return total

    def _diagonal(self, block: Block, local: Any, target: Array, shares: Array) -> Array:
        raise NotImplementedError

    def _times(
        self, block: Block, local: Any, target: Array, shares: Array, vector: Array
    ) -> Array:
        raise NotImplementedError

    def _move(
        self, block: Block, params: Array, steps: Sequence[Array], target: Array, offset: Any
    ) -> tuple[Any, Array]:
        """The change in the rows' slopes, as `_gradient` reads them, and the rows' gaps."""
        raise NotImplementedError

    def coefficients(self, params: Array) -> Array:
        """What the design multiplies to give the scores."""
        return params[self.n_cuts :]

    def _held_at(self, narrow: Self, others: Array) -> Self:
        scores = self.design.dot(self.coefficients(others))
        offset = self.offset
        return replace(narrow, offset=scores if offset is None else (scores.T + offset.T).T)

    def _tilt(self, params: Array, steps: Sequence[Array]) -> Minorant:
        def work(block: Block, target: Array, shares: Array, offset: Any) -> tuple[Any, Array]:
            change, gaps = self._move(block, params, steps, target, offset)
            return to_host(shares @ gaps), self._gradient(block, change, target, shares)

        by_row = self.target, self.shares, self.offset
        gap, change = self.design.reduce(work, *by_row, width=self.n_scores, portable=True)
        return Minorant(gap.sum() if gap.ndim else gap[()], change)

    def _evaluate(self, params: Array, hessian: bool) -> Point:
        def work(block: Block, target: Array, shares: Array, offset: Any) -> Sequence[Any]:
            local = self.differentiate(block, params, target, offset)
            sums = [to_host(shares @ local.value), self._gradient(block, local, target, shares)]
            return [*sums, self._hessian(block, local, target, shares)] if hessian else sums

        width = self.n_scores
        if hessian:
            n_pairs = width * (width + 1) // 2
            width = 2 * n_pairs - 2 + (1 if self.design.is_sparse else self.design.shape[1])
        by_row = self.target, self.shares, self.offset
        value, gradient, *rest = self.design.reduce(work, *by_row, width=width, portable=True)
        value = value.sum() if value.ndim else value[()]
        return Point(params, value, gradient, self._assemble(rest[0]) if hessian else None)

    def hessian_product(self, params: Array) -> HessianProduct:
        if is_distributed(self.shares):
            return self._product_afresh(params)
        by_row = range(len(self.target)), self.target, self.shares
        # Blocks are known by their first row, so that each finds its curvatures again.
        locals_by_block: dict[int, Any] = {}

        def prepare(block: Block, rows: range, target: Array, shares: Array, offset: Any) -> Any:
            local = locals_by_block[rows[0]] = self.differentiate(block, params, target, offset)
            return (self._diagonal(block, local, target, shares),)

        def times(vector: Array) -> Array:
            def work(block: Block, rows: range, target: Array, shares: Array) -> tuple[Array]:
                return (self._times(block, locals_by_block[rows[0]], target, shares, vector),)

            return self.design.reduce(work, *by_row)[0]

        # A solver's last point is the certificate's first.
        if self._prepared is None or self._prepared[0] != params.tobytes():
            self._prepared = None
            (diagonal,) = self.design.reduce(prepare, *by_row, self.offset)
            self._prepared = params.tobytes(), locals_by_block, diagonal
        _, locals_by_block, diagonal = self._prepared
        return HessianProduct(times, diagonal)

    def _product_afresh(self, params: Array) -> HessianProduct:
        """Workers keep nothing between passes, so each product finds the curvatures again."""

        def over_rows(method: Callable[..., Array], *vector: Array) -> Array:
            def work(block: Block, target: Array, shares: Array, offset: Any) -> tuple[Array]:
                local = self.differentiate(block, params, target, offset)
                return (method(block, local, target, shares, *vector),)

            return self.design.reduce(work, self.target, self.shares, self.offset)[0]

        return HessianProduct(partial(over_rows, self._times), over_rows(self._diagonal))


class ScalarRisk(RowRisk):
    # On small data the certificate starts from the solver's last derivatives.
    _last_rows: tuple[Block, bytes, Array, Any] | None = None

    def scores(self, params: Array) -> Array:
        scores = self.design.dot(params)
        return scores if self.offset is None else scores + self.offset

    def differentiate(self, block: Block, params: Array, target: Array, offset: Any) -> Any:
        return self._rows_at(block, params, target, offset)[1]

    def _rows_at(self, block: Block, params: Array, target: Array, offset: Any) -> tuple[Any, Any]:
        is_whole = target is self.target and offset is self.offset
        last, key = self._last_rows, params.tobytes()
        if is_whole and last is not None and last[0] is block and last[1] == key:
            return last[2:]
        scores = block.dot(params) if offset is None else block.dot(params) + offset
        local = self.loss.derivatives(target, scores)
        if is_whole:
            self._last_rows = block, key, scores, local
        return scores, local

    def _move(
        self, block: Block, params: Array, steps: Sequence[Array], target: Array, offset: Any
    ) -> tuple[Any, Array]:
        scores, local = self._rows_at(block, params, target, offset)
        moves = [block.dot(step) for step in steps]
        wanted = local.curvature * sum(moves[1:], moves[0])
        change, gaps = self.loss.move_slopes(target, scores, local, wanted)
        return local._replace(slope=change), gaps

    def _gradient(self, block: Block, local: Any, target: Array, shares: Array) -> Array:
        return block.transpose_dot(shares * local.slope)

    def _hessian(self, block: Block, local: Any, target: Array, shares: Array) -> Array:
        return block.gram(shares * local.curvature)

    def _diagonal(self, block: Block, local: Any, target: Array, shares: Array) -> Array:
        return block.squares(shares * local.curvature)

    def _times(
        self, block: Block, local: Any, target: Array, shares: Array, vector: Array
    ) -> Array:
        return block.transpose_dot(np.multiply(shares * local.curvature, block.dot(vector)))
