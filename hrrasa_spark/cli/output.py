"""Writing a command's outcome to stdout."""

import os
import sys


def show(outcome: str) -> None:
    """A reader that has left, as `| head` does, changes nothing about how the command ends."""
    try:
        print(outcome, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush would fail too
