"""Connecting to a state log anew after each failure, for as long as nobody asks for a stop."""

import logging
import random
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from stream_logreg.clock import Clock
from stream_logreg.errors import UnavailableError
from stream_logreg.kafka.pace import Pace
from stream_logreg.kafka.protocol import Cluster
from stream_logreg.log.address import Address
from stream_logreg.log.reader import StateLog
from stream_logreg.metrics.readings import Readings

logger = logging.getLogger(__name__)

FIRST_RETRY_S = 0.1
LAST_RETRY_S = 3.0

Result = TypeVar("Result")


class StoppedError(Exception):
    """Unwinds whatever was being waited for, once a stop is asked."""


@dataclass
class Recovery:
    connect: Callable[[], Cluster]
    address: Address
    clock: Clock
    stop: threading.Event
    readings: Readings
    on_wait: Callable[[], None] = lambda: None
    _retry_s: float = FIRST_RETRY_S

    def run(
        self,
        work: Callable[[StateLog], Result],
        on_failure: Callable[[UnavailableError], bool | None],
    ) -> Result | None:
        """What `work` returns, or None after a stop. `on_failure` may raise, to give up, or return
        True, to `report` the failure later if it proves to be one."""
        count = partial(self.readings.add, "state_differences", 1)
        pace = Pace(self.on_wait)  # outlives a connection, as the quota does
        with suppress(StoppedError):
            while True:
                try:
                    with closing(self.connect()) as cluster:
                        cluster.pace = pace
                        return work(
                            StateLog(cluster, self.address, self.clock, self._keep_alive, count)
                        )
                except UnavailableError as error:
                    if not on_failure(error):
                        self.report(error)
                until_s = self.clock.monotonic_s() + self._retry_s * random.uniform(0.5, 1)
                self._retry_s = min(self._retry_s * 2, LAST_RETRY_S)
                while self.clock.monotonic_s() < until_s:
                    self._keep_alive()
                    self.clock.sleep(FIRST_RETRY_S)
        return None

    def report(self, error: UnavailableError) -> None:
        self.readings.add("recoveries", 1)
        logger.warning("recovering from the state log: %s", error)

    def succeeded(self) -> None:
        self._retry_s = FIRST_RETRY_S

    def _keep_alive(self) -> None:
        self.on_wait()
        if self.stop.is_set():
            raise StoppedError
