"""Fits to some of the rows of data that are vetted as a whole, such as the folds of a search.

Whether text is a factor, and which levels it has, are facts about all the rows. So such a fit makes
no guess of its own, and has a column for each known level, even one that its rows lack. It reads
weights and proportions as the whole does, though its own may all be whole numbers.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

KnownLevels = Mapping[Any, tuple[Any, ...]]  # by the `Source` of each factor


class Reading(NamedTuple):
    is_fractional: bool = False  # of the weights
    is_proportion: bool = False  # of y


PLAIN = Reading()

levels_of_whole: ContextVar[KnownLevels | None] = ContextVar("levels_of_whole", default=None)
reading_of_whole = ContextVar("reading_of_whole", default=PLAIN)


@contextmanager
def within_whole(levels: KnownLevels, reading: Reading) -> Iterator[None]:
    tokens = levels_of_whole.set(levels), reading_of_whole.set(reading)
    try:
        yield
    finally:
        levels_of_whole.reset(tokens[0])
        reading_of_whole.reset(tokens[1])


def is_vetted() -> bool:
    return levels_of_whole.get() is not None
