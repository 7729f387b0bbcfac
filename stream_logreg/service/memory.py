"""Giving freed memory back to the system.

A search for crosses, an eviction or a snapshot needs some megabytes for a moment. glibc keeps them,
and as each lands elsewhere in its heap, a process whose state is level would still grow in steps.
kafka-python also leaves a cycle at each fetch, and the collector is set to wait for many.
"""

import ctypes
import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

TRIM_EVERY_S = 5.0  # well within the time between evictions on a stream of new names

_M_ARENA_MAX = -8  # from malloc.h

_libc = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_libc, "malloc_trim")


@contextmanager
def returning_free_memory() -> Iterator[None]:
    """Enter it before any thread starts. From then on, all threads share one heap."""
    ended = threading.Event()
    if _IS_GLIBC:
        # A thread's own heap is never trimmed at its top, so it would keep what a snapshot needed.
        _libc.mallopt(_M_ARENA_MAX, 1)

    def trim() -> None:
        ticks = 0
        while not ended.wait(TRIM_EVERY_S):
            # The collector's usual ratios. Its own counts mean other things in early Python 3.14.
            ticks += 1
            gc.collect(0 if ticks % 10 else 1 if ticks % 100 else 2)
            if _IS_GLIBC:
                _libc.malloc_trim(ctypes.c_size_t(0))

    threading.Thread(target=trim, name="memory", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
