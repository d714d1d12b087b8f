"""Telling the user of the columns that a fit leaves out."""

from typing import Any

import numpy as np

from .arrays import Array
from .columns import Columns, listing
from .coordinates import Coordinates
from .design.null_space import NullSpace
from .errors import AliasedColumnsWarning, warn_at_caller

COLLINEAR_REASON = "constant or collinear with other columns"
MOST_CLAUSES, MOST_NAMES = 20, 100


def warn_of_aliased(
    columns: Columns,
    positions: Array,
    reason: str = COLLINEAR_REASON,
    null_space: NullSpace | None = None,
) -> None:
    if len(positions):
        message = f"Left out as {reason}: {columns.describe(positions)}."
        if null_space is not None:
            message += f" {describe_dependencies(columns, null_space)}"
        warn_at_caller(message, AliasedColumnsWarning)


def warn_of_dependencies(coordinates: Coordinates) -> None:
    columns = coordinates.statement.data.columns
    warn_of_aliased(columns, coordinates.aliased, null_space=coordinates.null_space)


def describe_dependencies(columns: Columns, null_space: NullSpace) -> str:
    """Such as "In these rows, 'educ' is determined by 'nr'." """

    def terms_of(positions: Array) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(columns.terms[j] for j in np.sort(positions).tolist()))

    by_sources: dict[tuple[Any, ...], list[int]] = {}
    if null_space.is_complete:
        is_constant = np.diff(null_space.vectors.indptr) == 1
        if is_constant.any():
            by_sources[()] = null_space.owners[is_constant].tolist()
        for number in np.flatnonzero(~is_constant).tolist():
            members, owner = null_space.members(number), null_space.owners[number]
            by_sources.setdefault(terms_of(members[members != owner]), []).append(owner)
    if not 0 < len(by_sources) <= MOST_CLAUSES:
        involved = terms_of(np.flatnonzero(null_space.involved))
        return f"The dependencies involve {listing(involved, MOST_NAMES)}."
    clauses = []
    for sources, owners in by_sources.items():
        names = columns.labels(owners)
        # A factor may lose too many levels to list, and must still be named.
        subject = listing(names if len(names) <= 6 else terms_of(np.array(owners)), MOST_NAMES)
        if len(names) > 6 and columns.encoding is not None:
            subject = f"{len(names):,} columns of {subject}"
        fault = f"determined by {listing(sources, MOST_NAMES)}" if sources else "constant"
        clauses.append(f"{subject} {'is' if len(names) == 1 else 'are'} {fault}")
    return f"In these rows, {'; '.join(clauses)}."
