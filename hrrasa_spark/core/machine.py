"""Find this machine's memory and cores, and make good use of them in one process."""

import atexit
import ctypes
import gc
import os
import platform
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Each busy core holds a batch and its temporary arrays, so a core is used only if it can have this much.
_BYTES_PER_CORE = 2**30
# This much memory is assumed on a system that cannot be asked, such as Windows.
_ASSUMED_MEMORY_BYTES = 8 * 2**30
# A container's memory limit is in one of these files, for versions 2 and 1 of Linux's control groups.
_CONTAINER_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# With a second item waiting for each thread, no thread is idle while the caller uses a result.
_ITEMS_AHEAD_PER_THREAD = 2

# These are the numbers of three options of glibc's `mallopt`, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_THRESHOLD = -3
# The heap keeps this much free memory before it gives any back to the system.
MALLOC_TRIM_BYTES = 128 * 2**20
# The heap grows by this much more than it needs, so that it grows seldom.
_MALLOC_PAD_BYTES = 64 * 2**20
# Allocations under this size come from the heap, where they can be reused. It is the most that glibc allows.
MALLOC_MMAP_BYTES = 32 * 2**20


def memory_bytes() -> int:
    """Return the machine's memory, or the container's limit if that is less."""
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    else:
        memory = _ASSUMED_MEMORY_BYTES
    for path in _CONTAINER_LIMIT_FILES:
        with suppress(OSError, ValueError):  # The file may be absent, or say "max" for no limit.
            memory = min(memory, int(Path(path).read_text()))
    return memory


def cores() -> int:
    """Return how many cores to use: those that this process may run on, as far as its memory allows."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else (os.cpu_count() or 1)
    affordable = memory_bytes() // _BYTES_PER_CORE
    return max(min(allowed, affordable), 1)


def thread_map(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Map a function over items on several threads, and yield the results in order.

    Threads are enough because NumPy and Arrow release the interpreter's lock. Unlike `Executor.map`, this
    reads only a few items ahead, so a long stream of batches is never all in memory.
    """
    remaining = iter(items)
    first_two = list(islice(remaining, 2))
    all_items = chain(first_two, remaining)
    if threads == 1 or len(first_two) < 2:
        yield from map(function, all_items)
        return

    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[R]] = deque()
    try:
        for item in all_items:
            pending.append(pool.submit(function, item))
            if len(pending) > _ITEMS_AHEAD_PER_THREAD * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def keep_freed_memory() -> None:
    """Tell glibc to keep freed memory for reuse.

    By default it gives each large temporary array back to the system, and the next one pays for page
    faults. The setting holds for the whole process, so the command calls this and the library does not.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, MALLOC_TRIM_BYTES)
    libc.mallopt(_M_TOP_PAD, _MALLOC_PAD_BYTES)
    libc.mallopt(_M_MMAP_THRESHOLD, MALLOC_MMAP_BYTES)


def skip_last_collection() -> None:
    """Let the process end without a search for garbage among the objects of all the imported modules.

    That search takes a fifth of a second, and the system is about to free all the memory anyway.
    """
    atexit.register(gc.freeze)
