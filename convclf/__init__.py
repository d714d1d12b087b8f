"""Linear classification as convex optimisation, with certified answers.

Names load on first use, so importing the package costs nothing. `__init__.pyi` lists them, for
editors and type checkers as well as for the loader.
"""

# pandas and scikit-learn need these, which cannot be imported once the main thread has ended.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
