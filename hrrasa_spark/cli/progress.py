"""Progress on stderr: a bar on a terminal, and plain lines in a job's log."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from hrrasa_spark.core.progress import logger

# The bar appears only after this long, so that short work shows none.
_DELAY_SECONDS = 0.5
# The bar is redrawn this often, which is also tqdm's own least interval.
_REDRAW_SECONDS = 0.1
_WITH_TOTAL = "{desc} {percentage:3.0f}%|{bar}| {elapsed}"
_WITHOUT_TOTAL = "{desc} {elapsed}"


@contextmanager
def showing_progress(quiet: bool) -> Iterator[None]:
    """Show the package's progress records while a command runs.

    A step is logged at the level INFO, and progress within a step at DEBUG, which only a bar can show.
    """
    handler: logging.Handler
    if quiet:
        handler = logging.StreamHandler()
        logger.setLevel(logging.WARNING)
    elif sys.stderr.isatty():
        handler = _Bar()
        logger.setLevel(logging.DEBUG)
    else:
        handler = logging.StreamHandler()
        logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
        logger.propagate = True
        handler.close()


class _Bar(logging.Handler):
    """A one-line bar that shows the current step. A thread redraws it, so its clock never stands still."""

    def __init__(self) -> None:
        from tqdm import tqdm

        super().__init__()
        self._bar = tqdm(
            leave=False, delay=_DELAY_SECONDS, miniters=0, dynamic_ncols=True, bar_format=_WITHOUT_TOTAL
        )
        self._ended = threading.Event()
        self._clock = threading.Thread(target=self._keep_redrawing, daemon=True)
        self._clock.start()

    def emit(self, record: logging.LogRecord) -> None:
        """Start a new step, or move the bar if the record carries a count of the work done."""
        done, total = getattr(record, "progress", (0, None))
        if total is None:
            self._bar.set_description_str(record.getMessage(), refresh=False)
        self._bar.n = done
        self._bar.total = total
        self._bar.bar_format = _WITH_TOTAL if total else _WITHOUT_TOTAL

    def close(self) -> None:
        self._ended.set()
        self._clock.join()
        self._bar.close()
        super().close()

    def _keep_redrawing(self) -> None:
        while not self._ended.wait(_REDRAW_SECONDS):
            self.acquire()
            try:
                self._bar.update(0)
            finally:
                self.release()
