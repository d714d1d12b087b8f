"""A bar where a person is watching."""

import sys
from typing import Any

QUIET_SECONDS = 1.0  # work that ends sooner shows no bar


def progress_bar(total: int, description: str, unit: str = "fit") -> Any:
    """A tqdm bar that draws itself on a terminal or in a notebook, and never in a log."""
    from tqdm import tqdm

    # A notebook's stream is no terminal, but it does redraw a line.
    disable = False if type(sys.stderr).__module__.startswith("ipykernel") else None
    options = {"unit": unit, "leave": False, "delay": QUIET_SECONDS}
    return tqdm(total=total, desc=description, disable=disable, **options)
