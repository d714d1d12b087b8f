"""Solvers, and the dispatcher that chooses among them and certifies their answers.

A solver takes a `ScaledProblem`, says why it cannot or returns an `Iterate`, and is never believed.
"""

from ..certificate import Iterate
from ..scaled import ScaledProblem
from .base import Progress, Solver

__all__ = ["Iterate", "Progress", "ScaledProblem", "Solver"]
