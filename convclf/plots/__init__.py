"""Pictures of fits. Each function draws on `ax`, or on a new figure, and returns the Axes.

Plots read results through their public attributes and fit nothing. matplotlib loads when one of
them is first used; `canvas` holds what they share.
"""

from importlib.util import find_spec
from typing import Any

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    # Checked here, not on import, so that `from convclf import *` needs no matplotlib.
    if name in __all__ and find_spec("matplotlib") is None:
        raise ModuleNotFoundError(
            "Plots need matplotlib, which the plot extra installs: pip install matplotlib",
            name="matplotlib",
        )
    return _load(name)
