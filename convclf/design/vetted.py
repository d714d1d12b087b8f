"""Fits to some of the rows of data that are vetted as a whole, such as the folds of a search.

Whether text is a factor, and which levels it has, are facts about all the rows. So such a fit makes
no guess of its own, and has a column for each known level, even one that its rows lack.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

KnownLevels = Mapping[Any, tuple[Any, ...]]  # by the `Source` of each factor

levels_of_whole: ContextVar[KnownLevels | None] = ContextVar("levels_of_whole", default=None)


@contextmanager
def within_whole(levels: KnownLevels) -> Iterator[None]:
    token = levels_of_whole.set(levels)
    try:
        yield
    finally:
        levels_of_whole.reset(token)


def is_vetted() -> bool:
    return levels_of_whole.get() is not None
