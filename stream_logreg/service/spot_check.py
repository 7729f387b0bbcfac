"""The running service's check against river: a few traced events now and then, on its own thread.

river takes seconds to import. That happens here, at the first check, and so never delays a start.
That check waits a while for a backlog to be cleared.
"""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stream_logreg.metrics.readings import Readings
from stream_logreg.model.model import Model
from stream_logreg.model.trace import Trace, Tracing
from stream_logreg.replay.river_check import TOLERANCE, RiverCheck

log = logging.getLogger(__name__)

MIN_PAUSE_S = 1.0
# The pause after a check is this many times its length, so checks take under 1% of the time.
PAUSE_FACTOR = 100
IMPORT_S = 1.0  # about


class SpotCheck:
    def __init__(self, readings: Readings, is_behind: Callable[[], bool]) -> None:
        self._is_behind = is_behind
        self._readings = readings
        self._sample: tuple[Model, list[Trace]] | None = None
        self._pause_s = MIN_PAUSE_S
        readings.set("river_checked_events", 0)

    @property
    def tracing(self) -> Tracing:
        """What to ask of the next step."""
        return "none" if self._sample else "sample"

    def observe(self, model: Model, traces: list[Trace]) -> None:
        if traces:
            self._sample = model, traces

    @contextmanager
    def running(self) -> Iterator[None]:
        ended = threading.Event()

        def check_now_and_then() -> None:
            self._await_quiet(ended)
            while not ended.is_set():
                self._check()
                ended.wait(self._pause_s)

        thread = threading.Thread(target=check_now_and_then, name="river-check")
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
        if "river" in sys.modules:  # a run too short to have imported it is not held up for that
            self._check()

    def _await_quiet(self, ended: threading.Event) -> None:
        """Until there is a sample and no backlog, or the import's cost has been earned."""
        due_s = time.monotonic() + PAUSE_FACTOR * IMPORT_S
        quiet_looks = 1  # after a backlog it takes two, as one may fall on the very end of a run
        while not ended.wait(MIN_PAUSE_S):
            quiet_looks = quiet_looks + 1 if self._sample and not self._is_behind() else 0
            if "river" in sys.modules or quiet_looks == 2 or time.monotonic() > due_s:
                return

    def _check(self) -> None:
        if self._sample is None:
            return
        model, traces = self._sample
        check = RiverCheck(model)
        started_s = time.thread_time()
        check.add(traces)
        self._pause_s = max(MIN_PAUSE_S, PAUSE_FACTOR * (time.thread_time() - started_s))
        if check.checked:
            largest = max(self._readings.get("river_difference"), check.largest_difference)
            self._readings.set("river_difference", largest)
            self._readings.add("river_checked_events", check.checked)
        if check.largest_difference > TOLERANCE:
            log.error("an update differs from river's by %g", check.largest_difference)
        self._sample = None
