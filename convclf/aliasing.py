"""Telling the user of the columns that a fit leaves out."""

import warnings

from .arrays import Array
from .columns import Columns
from .errors import AliasedColumnsWarning

COLLINEAR_REASON = "constant or collinear with earlier columns"


def warn_of_aliased(columns: Columns, positions: Array, reason: str = COLLINEAR_REASON) -> None:
    """Call it from a function that `fit` or `solve` calls, so that it points at the user's line."""
    if len(positions):
        message = f"Left out as {reason}: {columns.describe(positions)}."
        warnings.warn(message, AliasedColumnsWarning, stacklevel=4)
