"""Telling the user of the columns that a fit leaves out."""

from .arrays import Array
from .columns import Columns
from .coordinates import Coordinates
from .errors import AliasedColumnsWarning, warn_of_left_out

COLLINEAR_REASON = "constant or collinear with earlier columns"


def warn_of_aliased(columns: Columns, positions: Array, reason: str = COLLINEAR_REASON) -> None:
    if len(positions):
        message = f"Left out as {reason}: {columns.describe(positions)}."
        warn_of_left_out(message, AliasedColumnsWarning)


def warn_of_dependencies(coordinates: Coordinates) -> None:
    warn_of_aliased(coordinates.statement.data.columns, coordinates.aliased)
