"""Pictures of fits. Each function draws on `ax`, or on a new figure, and returns the Axes.

Plots read results through their public attributes and fit nothing. matplotlib loads when one of
them is first used; `canvas` holds what they share.
"""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ModuleNotFoundError(
        'Plots need matplotlib. Install the plot extra: pip install "convclf[plot]"',
        name="matplotlib",
    )

from .boundaries import decision_boundary
from .discriminants import discriminant_coordinates
from .intervals import coefficients, marginal_effects
from .iterates import root_iterates
from .paths import coefficient_path
from .separation import separating_direction
from .solvers import convergence
from .tuning import cross_validation

__all__ = [
    "coefficient_path",
    "coefficients",
    "convergence",
    "cross_validation",
    "decision_boundary",
    "discriminant_coordinates",
    "marginal_effects",
    "root_iterates",
    "separating_direction",
]
