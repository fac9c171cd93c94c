"""Writing a command's outcome to stdout."""

import os
import sys


def show(outcome: str) -> None:
    """Print the outcome. If the reader has closed the pipe, as `head` does, the command ends as usual."""
    try:
        print(outcome, flush=True)
    except BrokenPipeError:
        # Python flushes stdout again as it exits. Point it at the null device, or that would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
