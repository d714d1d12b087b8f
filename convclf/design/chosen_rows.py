"""Some rows of a design, laid out for the products that the margin solvers take."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from .blocks import Block, ScaledBlock, SparseBlock
from .design import Design
from .held import SERIAL_ENTRIES

FEW_ENTRIES = 100_000


def chosen_rows(design: Design, index: Array) -> Design | Block:
    """Unlike `Design.rows`, this leaves even a few sparse rows sparse. `index` is sorted."""
    is_whole, scaling = len(index) == design.shape[0], design.scaling
    is_short = design.entries * len(index) <= SERIAL_ENTRIES * design.shape[0]
    if is_short and design.is_sparse and scaling is not None and scaling.can_be_deferred:
        return ScaledBlock(
            SparseBlock(design.values if is_whole else design.values[index]), scaling
        )
    return design if is_whole else design.rows(index)


class DenseRows:
    """Rows so few that a product costs less than the call, and so has no layers around it."""

    def __init__(self, values: Array) -> None:
        self.values = values
        self.dot, self.transpose_dot, self.take = values.dot, values.T.dot, values.__getitem__

    def gram(self, weights: Array) -> Array:
        rooted = self.values.T * np.sqrt(weights)
        return rooted.dot(rooted.T)


@dataclass
class StackedRows:
    """The rows of `design` times `signs`, followed by the dense rows `extra`."""

    design: Design
    signs: Array
    extra: Array

    def dot(self, params: Array) -> Array:
        return np.concatenate([self.signs * self.design.dot(params), self.extra @ params])

    def transpose_dot(self, duals: Array) -> Array:
        count = len(self.signs)
        return self.design.transpose_dot(self.signs * duals[:count]) + duals[count:] @ self.extra

    def gram(self, weights: Array) -> Array:
        count, design = len(self.signs), self.design
        # Short blocks keep their weighted copies small beside a working set.
        width = 1 if design.is_sparse else max(design.shape[1], 400)
        (own,) = design.reduce(lambda rows, part: (rows.gram(part),), weights[:count], width=width)
        return own + (self.extra.T * weights[count:]) @ self.extra

    def take(self, index: Array) -> Array:
        """The rows at the sorted positions `index`, dense."""
        own, others = np.split(index, [index.searchsorted(len(self.signs))])
        rows = self.signs[own, None] * self.design.rows(own).toarray()
        return np.vstack([rows, self.extra[others - len(self.signs)]])


def signed_rows(design: Design, signs: Array, extra: Array) -> DenseRows | StackedRows:
    n_rows, n_columns = design.shape
    if n_rows * n_columns > FEW_ENTRIES:
        return StackedRows(design, signs, extra)
    values = np.empty((n_rows + len(extra), n_columns), order="F")
    values[:n_rows], values[n_rows:] = signs[:, None] * design.toarray(), extra
    return DenseRows(values)
