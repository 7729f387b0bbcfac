"""Trying again after a failure, for as long as nobody asks for a stop."""

import logging
import random
import threading
from collections.abc import Callable

from stream_logreg.clock import Clock
from stream_logreg.errors import UnavailableError

logger = logging.getLogger(__name__)

FIRST_RETRY_S = 0.1
LAST_RETRY_S = 3.0


class StoppedError(Exception):
    """Unwinds whatever was being waited for, once a stop is asked."""


class Recovery:
    def __init__(
        self, clock: Clock, stop: threading.Event, on_wait: Callable[[], None] = lambda: None
    ) -> None:
        self._clock = clock
        self._stop = stop
        self._on_wait = on_wait
        self._retry_s = FIRST_RETRY_S

    def keep_alive(self) -> None:
        self._on_wait()
        if self._stop.is_set():
            raise StoppedError

    def wait(self, error: UnavailableError) -> None:
        logger.warning("recovering from the state log: %s", error)
        # The jitter parts two instances that keep fencing each other.
        until_s = self._clock.monotonic_s() + self._retry_s * random.uniform(0.5, 1)
        self._retry_s = min(self._retry_s * 2, LAST_RETRY_S)
        while self._clock.monotonic_s() < until_s:
            self.keep_alive()
            self._clock.sleep(FIRST_RETRY_S)

    def succeeded(self) -> None:
        self._retry_s = FIRST_RETRY_S
