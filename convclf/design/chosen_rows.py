"""Some rows of a design, laid out for a few products before they are chosen afresh."""

from ..arrays import Array
from .blocks import Block, ScaledBlock, SparseBlock
from .design import Design
from .held import SERIAL_ENTRIES


def chosen_rows(design: Design, index: Array) -> Design | Block:
    """Unlike `Design.rows`, this leaves even a few sparse rows sparse. `index` is sorted."""
    is_whole, scaling = len(index) == design.shape[0], design.scaling
    is_short = design.entries * len(index) <= SERIAL_ENTRIES * design.shape[0]
    if is_short and design.is_sparse and scaling is not None and scaling.can_be_deferred:
        return ScaledBlock(
            SparseBlock(design.values if is_whole else design.values[index]), scaling
        )
    return design if is_whole else design.rows(index)
