"""Giving freed memory back to the system.

A search for crosses, an eviction or a snapshot needs some megabytes for a moment. glibc keeps them,
and as each lands elsewhere in its heap, a process whose state is level would still grow in steps.
"""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager

TRIM_EVERY_S = 20.0

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it


@contextmanager
def returning_free_memory() -> Iterator[None]:
    ended = threading.Event()

    def trim() -> None:
        while _trim and not ended.wait(TRIM_EVERY_S):
            _trim(ctypes.c_size_t(0))

    threading.Thread(target=trim, name="memory", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
