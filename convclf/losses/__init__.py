"""Losses: functions of the scores `offset + intercept + X @ coef`, which never see X.

Each gives its mathematics twice on purpose: in array code for the native solvers, and as one cvxpy
expression, so that each can be tested against the other.
"""

from .base import BinaryLoss, Loss
from .binary import Logistic, Probit
from .discriminant import Discriminant
from .margins import HardMargin, Hinge, SquaredHinge
from .multinomial import Multinomial
from .ordinal import Ordinal
from .squared import Indicator, Squared

__all__ = [
    "BinaryLoss",
    "Discriminant",
    "HardMargin",
    "Hinge",
    "Indicator",
    "Logistic",
    "Loss",
    "Multinomial",
    "Ordinal",
    "Probit",
    "Squared",
    "SquaredHinge",
]
