"""The running service's check against river: a few events, now and then."""

import logging

from stream_logreg.clock import Clock
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.event import Event
from stream_logreg.events.flatten import pack
from stream_logreg.features.examples import Examples, Verdicts
from stream_logreg.model.model import Model
from stream_logreg.pipeline import Pipeline
from stream_logreg.replay.river_check import TOLERANCE, RiverCheck
from stream_logreg.service.monitor import Monitor

log = logging.getLogger(__name__)

ROWS = 4
MIN_PAUSE_S = 1.0
# The pause after a check is this many times its length, so checks take under 1% of the time.
PAUSE_FACTOR = 100


class SpotCheck:
    def __init__(self, model: Model, clock: Clock, monitor: Monitor) -> None:
        self._model = model
        self._clock = clock
        self._monitor = monitor
        self._due_s = clock.monotonic_s() if RiverCheck.supports(model.settings) else float("inf")

    def process(self, examples: Examples) -> Verdicts:
        """Stands in for the model's own `process`, and changes no result."""
        started_s = self._clock.monotonic_s()
        if started_s < self._due_s:
            return self._model.process(examples)

        check = RiverCheck(self._model)
        verdicts = check.spot_check(examples, ROWS)
        took_s = self._clock.monotonic_s() - started_s
        if check.checked:
            self._due_s = started_s + max(MIN_PAUSE_S, PAUSE_FACTOR * took_s)
            self._monitor.checked_against_river(check.checked, check.largest_difference)
        if check.largest_difference > TOLERANCE:
            log.error("an update differs from river's by %g", check.largest_difference)
        return verdicts


def warm_up(settings: ModelSettings) -> None:
    """Compile the kernels now. A learner that did so at its first event would seem to be dead."""
    pipeline, clock = Pipeline(settings), Clock()
    monitor = Monitor("", settings, 0.5, clock)
    labels = (1.0,) * len(pipeline.outputs)
    outcome = pipeline.step_events([Event(None, None, pack({"x": 1.0}), labels, 1.0, True)])
    RiverCheck(pipeline.model).process(outcome.batch.examples)
    monitor.count(pipeline, outcome)
    pipeline.apply(pipeline.take_changes()._replace(names=b""))
    pipeline.score([Event(None, None, pack({"x": "1"}), None, 1.0, False)])
