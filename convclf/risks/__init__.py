"""The mean loss as a function of the parameters: where a loss meets a design.

Solvers know only `Risk`. Each subclass supplies the linear map from parameters to scores for one
shape of model, and assembles its Hessian.
"""

from .base import Curvature, HessianProduct, Minorant, Point, Risk
from .discriminant import DiscriminantRisk
from .firth import FirthRisk
from .ordinal import OrdinalRisk
from .rows import RowRisk, ScalarRisk
from .vector import VectorRisk

__all__ = [
    "Curvature",
    "DiscriminantRisk",
    "FirthRisk",
    "HessianProduct",
    "Minorant",
    "OrdinalRisk",
    "Point",
    "Risk",
    "RowRisk",
    "ScalarRisk",
    "VectorRisk",
]
