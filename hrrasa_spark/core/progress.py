"""Report how far a run has got.

Reports go out through `logging`: the name of each step at INFO, and progress within a step at DEBUG.
The command line draws them with a handler of its own. A caller of the library can attach any other.
"""

import logging
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

logger = logging.getLogger("hrrasa_spark")


def step(text: str) -> None:
    """Report that a new step has begun."""
    logger.info("%s", text)


def advance(done: int, total: int) -> None:
    """Report how much of the current step is done. A handler finds both numbers in `record.progress`."""
    logger.debug("%d of %d", done, total, extra={"progress": (done, total)})


def is_watched() -> bool:
    """Say whether progress within a step is being logged, and so is worth the cost of measuring."""
    return logger.isEnabledFor(logging.DEBUG)


def counted(items: Iterable[T], total: int) -> Iterator[T]:
    """Yield the items, and report each one as done when it arrives."""
    advance(0, total)
    for done, item in enumerate(items, 1):
        advance(done, total)
        yield item
