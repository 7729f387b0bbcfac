"""What `serve` scores with: a model file, or a live model that is followed in the background."""

import logging
import threading
from typing import Any

import msgspec

from stream_logreg.config.process import ProcessSettings
from stream_logreg.errors import UnavailableError
from stream_logreg.events.event import Event
from stream_logreg.events.flatten import pack
from stream_logreg.events.records import Record
from stream_logreg.log.follower import Follower
from stream_logreg.log.reader import StateLog
from stream_logreg.log.topics import require_unchanged
from stream_logreg.metrics.readings import Readings
from stream_logreg.outputs import PredictionMaker
from stream_logreg.pipeline import Pipeline
from stream_logreg.result import StepResult
from stream_logreg.service.recovery import Recovery

logger = logging.getLogger(__name__)

# An empty poll proves nothing, so this often the broker is asked whether it is still there.
CHECK_EVERY_S = 5.0


class Scorer:
    def __init__(self, readings: Readings, options: ProcessSettings) -> None:
        self.pipeline: Pipeline | None = None
        self._readings = readings
        self._maker = PredictionMaker(options.threshold, options.carry)
        self._reasons = options.reasons
        # Held to score and to apply a commit, so that no request sees half of one.
        self._lock = threading.Lock()
        readings.set("predictions", 0)

    def use(self, pipeline: Pipeline, written_ms: int) -> None:
        if pipeline is not self.pipeline:
            # So that no request waits for a compiler.
            event = Event(Record("", 0, 0, 0, None, b"{}"), None, pack({}), None, 1.0, False)
            self._score(pipeline, [event]).predictions(0.5)
            self.pipeline = pipeline
        self._readings.set("step", pipeline.step_count)
        self._readings.set("model_timestamp_seconds", written_ms / 1000)

    def predict(self, texts: list[bytes]) -> list[dict[str, Any]]:
        """All or nothing. A `BadEventError` says which event is at fault. For one thread only."""
        pipeline = self.pipeline
        assert pipeline is not None
        events = pipeline.parser.parse_to_score(texts)
        _, predictions = self._maker.of(self._score(pipeline, events))
        answers = [msgspec.to_builtins(prediction) for prediction in predictions]
        for answer in answers:
            del answer["label"], answer["partition"], answer["offset"]
        self._readings.add("predictions", len(answers))
        return answers

    def _score(self, pipeline: Pipeline, events: list[Event]) -> StepResult:
        with self._lock:
            return pipeline.predict_and_learn(events, reasons=self._reasons)

    def follow(self, recovery: Recovery) -> None:
        """Until a stop. Through an outage, the last model keeps serving."""

        def note_failure(error: UnavailableError) -> None:
            if self.pipeline is None:
                raise error

        recovery.run(lambda log: self._follow(log, recovery), note_failure)

    def _follow(self, log: StateLog, recovery: Recovery) -> None:
        topic = log.cluster.describe([log.address.state.topic])
        follower = Follower.at_end(log, log.head() or log.require_head())
        follower.lock, replica = self._lock, follower.replica
        assert replica
        logger.info("following %s from step %d", log.address.name, replica.head.step)
        recovery.succeeded()
        checked_s = log.clock.monotonic_s()
        while True:
            self.use(replica.pipeline, replica.head.time_ms)
            follower.poll()
            if log.clock.monotonic_s() - checked_s > CHECK_EVERY_S:
                require_unchanged(log.cluster, topic)
                follower.catch_up()
                checked_s = log.clock.monotonic_s()
