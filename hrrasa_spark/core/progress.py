"""How far a run has got. It goes out through `logging`, and the command line draws it."""

import logging
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

logger = logging.getLogger("hrrasa_spark")


def step(text: str) -> None:
    logger.info("%s", text)


def advance(done: int, total: int) -> None:
    """How much of the current step is done."""
    logger.debug("%d of %d", done, total, extra={"progress": (done, total)})


def is_watched() -> bool:
    return logger.isEnabledFor(logging.DEBUG)


def counted(items: Iterable[T], total: int) -> Iterator[T]:
    advance(0, total)
    for done, item in enumerate(items, 1):
        advance(done, total)
        yield item
