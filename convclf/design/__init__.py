"""X as the solvers and the linear models see it.

Everything above sees X through `Design`: a few products over row blocks, with centring, scaling
and the column of ones applied on the way, so that X is never copied whole, changed or made dense.
"""

from .blocks import Block, Scaling
from .design import Design
from .moments import Moments, column_moments
from .rank import Basis, independent_columns
from .reading import check_finite, read_matrix

__all__ = [
    "Basis",
    "Block",
    "Design",
    "Moments",
    "Scaling",
    "check_finite",
    "column_moments",
    "independent_columns",
    "read_matrix",
]
