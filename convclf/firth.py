"""Firth's penalty. Unlike the others it depends on X, so its mathematics is in `risks.firth`."""

from dataclasses import dataclass
from typing import Any

from .columns import Columns
from .penalties import Penalty
from .terms import Terms


@dataclass(repr=False)
class Firth(Penalty):
    """-log det(information) / (2 n): Jeffreys' prior, for the Logistic and Probit losses.

    It has nothing to tune, ignores the columns' units, and keeps estimates finite under separation.
    The objective is not convex in general, so a solution's status is "local".
    """

    standardized = True

    def shrinks(self, term: Any) -> bool:
        return False

    def terms(self, columns: Columns) -> Terms:
        return Terms(columns.count)

    def formula(self) -> str:
        return "(-log det I(b) / (2 n))"
