"""Staying alive and stoppable while numba compiles, which takes many minutes on a starved node."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from numba.core import event as numba_events


class _Abandoned(BaseException):
    """numba would take an `Exception` for a fault in the code, and try another way."""


class _BeforeEachPass(numba_events.Listener):
    """numba tells it of every thread's passes. The longest takes about two seconds of CPU."""

    def __init__(self, act: Callable[[], None]) -> None:
        self._act, self._thread = act, threading.current_thread()

    def on_start(self, event: object) -> None:
        if threading.current_thread() is self._thread:
            self._act()

    def on_end(self, event: object) -> None:
        pass


@contextmanager
def watching_compilation(
    should_abandon: Callable[[], bool], on_progress: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Calls both while this thread compiles. Leaves the block, with no error, if told to."""

    def attend() -> None:
        on_progress()
        if should_abandon():
            raise _Abandoned

    listener = _BeforeEachPass(attend)
    with suppress(_Abandoned), numba_events.install_listener("numba:run_pass", listener):
        yield
