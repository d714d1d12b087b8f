"""Linear classification as convex optimisation, with certified answers.

Names load on first use, so importing the package costs nothing. `__init__.pyi` lists them, for
editors and type checkers as well as for the loader.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
