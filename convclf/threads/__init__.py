"""Parallelism over row blocks, with BLAS held to one thread.

NumPy and SciPy each ship an OpenBLAS, and their spinning pools slow each other several times over.
So a solve runs BLAS on one thread and spreads blocks of rows over threads of its own.
"""

from .limits import one_thread, serial_blas, worker_count
from .pool import map_shares

__all__ = ["map_shares", "one_thread", "serial_blas", "worker_count"]
