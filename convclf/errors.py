"""The named errors and warnings. Each error carries its evidence, and survives pickling."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_is_quiet = ContextVar("is_quiet", default=False)


class SeparationError(ValueError):
    """The objective has no minimum: it falls for ever along `separation.direction`."""

    def __init__(self, message: str, separation: Any = None) -> None:
        super().__init__(message)
        self.separation = separation


class NotSeparableError(ValueError):
    """No plane separates the classes: the point `witness` lies in both convex hulls."""

    def __init__(self, message: str, witness: Any = None) -> None:
        super().__init__(message)
        self.witness = witness


class InfeasibleError(ValueError):
    """No coefficients satisfy the constraints."""


class ConvergenceError(RuntimeError):
    """An iteration ended without a certified answer. `solution` is its last iterate."""

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


class AliasedColumnsWarning(UserWarning):
    """Constant or collinear columns were left out of the fit."""


class ClassOrderWarning(UserWarning):
    """`classes_`, which is sorted, and `levels_` differ where one could be taken for the other."""


class DroppedRowsWarning(UserWarning):
    """Rows with missing values were left out, as `missing="drop"` asks."""


class TuningWarning(UserWarning):
    """A search's choice lies at the edge of its grid, or some candidates or rows were left out."""


@contextmanager
def quiet_fits() -> Iterator[None]:
    """No word of how the data were read. A warnings filter would silence other threads too."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def warn_at_caller(message: str, category: type[Warning]) -> None:
    """At the user's own line. Python shows a text once a line, so ours would hide repeats."""
    if _is_quiet.get():
        return
    frame, stacklevel = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("convclf."):
        frame, stacklevel = frame.f_back, stacklevel + 1
    warnings.warn(message, category, stacklevel=stacklevel)
