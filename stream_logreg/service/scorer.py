"""What `serve` scores with: a model file, or a live model that is followed in the background."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing
from typing import Any

import msgspec

from stream_logreg.clock import Clock
from stream_logreg.errors import UnavailableError
from stream_logreg.events.records import BadEventError, Record
from stream_logreg.kafka.protocol import Cluster
from stream_logreg.log.address import Address
from stream_logreg.log.follower import Follower, no_model, require_model
from stream_logreg.log.reader import Link
from stream_logreg.log.topics import require_unchanged
from stream_logreg.metrics.readings import Readings
from stream_logreg.pipeline import Pipeline
from stream_logreg.service.recovery import Recovery

log = logging.getLogger(__name__)

# An empty poll proves nothing, so this often the broker is asked whether it is still there.
CHECK_EVERY_S = 5.0


class Scorer:
    def __init__(self, readings: Readings, threshold: float) -> None:
        self.pipeline: Pipeline | None = None
        self._readings = readings
        self._threshold = threshold
        # Held to score and to apply a commit, so that no request sees half of one.
        self._lock = threading.Lock()
        readings.set("predictions", 0)
        readings.set("recoveries", 0)

    def use(self, pipeline: Pipeline, written_ms: int) -> None:
        if pipeline is not self.pipeline:
            pipeline.score([])  # loads the kernel, so that no request waits for that
            self.pipeline = pipeline
        with self._readings.lock:
            self._readings.set("step", pipeline.model.step)
            self._readings.set("model_timestamp_seconds", written_ms / 1000)

    def predict(self, texts: list[bytes]) -> list[dict[str, Any]]:
        """All or nothing. A `BadEventError` says which event is at fault."""
        pipeline, events = self.pipeline, []
        assert pipeline is not None
        for index, text in enumerate(texts):
            try:
                events.append(pipeline.parser.parse_to_score(Record("", 0, 0, 0, None, text)))
            except BadEventError as error:
                where = f"event {index}: " if len(texts) > 1 else ""
                raise BadEventError(error.reason, f"{where}{error}") from None
        with self._lock:
            outcome = pipeline.score(events)
        _, predictions = pipeline.predictions(outcome, self._threshold)
        answers = [msgspec.to_builtins(prediction) for prediction in predictions]
        for answer in answers:
            del answer["label"], answer["partition"], answer["offset"]
        with self._readings.lock:
            self._readings.add("predictions", len(answers))
        return answers

    def follow(
        self, connect: Callable[[], Cluster], address: Address, stop: threading.Event
    ) -> None:
        """Until `stop`. Through an outage, the last model keeps serving."""
        recovery = Recovery(Clock(), stop)
        while not stop.is_set():
            try:
                with closing(connect()) as cluster:
                    self._follow(Link(cluster, Clock(), recovery.pulse), address, recovery)
            except UnavailableError as error:
                if self.pipeline is None:
                    raise
                with self._readings.lock:
                    self._readings.add("recoveries", 1)
                recovery.wait(error)

    def _follow(self, link: Link, address: Address, recovery: Recovery) -> None:
        require_model(link, address)
        topic = link.cluster.describe([address.state.topic])
        follower = Follower(link, address, self._lock)
        if follower.replica is None:
            raise no_model(address)
        log.info("following %s from step %d", address.name, follower.replica.head.step)
        recovery.succeeded()
        checked_s = link.clock.monotonic_s()
        while True:
            self.use(follower.replica.pipeline, follower.replica.head.time_ms)
            follower.poll()
            if link.clock.monotonic_s() - checked_s > CHECK_EVERY_S:
                require_unchanged(link.cluster, topic)
                follower.catch_up()
                checked_s = link.clock.monotonic_s()
