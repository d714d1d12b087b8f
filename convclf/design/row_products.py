"""The inner products of a wide design's rows, summed over blocks of columns on several threads."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..threads import map_shares
from .design import BLOCK_ENTRIES, Design


def row_products(design: Design, column_weights: Array) -> Array:
    """`design.kernel` with no weighted copy of X. Ones and mixed columns must have weight zero."""
    scaling, used = design.scaling, np.flatnonzero(column_weights)
    if design.is_sparse or scaling is None:
        return design.kernel(column_weights)

    def kernel(index: Array) -> Array:
        part = scaling.select(index)
        first, last = part.kept[0], part.kept[-1]
        block = Design(design.values[:, first : last + 1], replace(part, kept=part.kept - first))
        return block.kernel(column_weights[index])

    def add_up(blocks: Sequence[Array]) -> Array:
        return np.asarray(sum(map(kernel, blocks)))

    width = max(2 * design.shape[0], 2 * BLOCK_ENTRIES // design.shape[0])
    return np.asarray(sum(map_shares(add_up, np.array_split(used, -(-len(used) // width)))))
