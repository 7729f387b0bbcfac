"""What `serve` scores with: a model file, or a live model that is followed in the background.

A request is scored by one state of the model. Requests take turns at the model a slice at a time,
so a small one never waits for the whole of a large one.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import msgspec

from stream_logreg.arrays import lengths
from stream_logreg.changes import alone
from stream_logreg.config.model import EventSettings, ModelSettings
from stream_logreg.config.process import ProcessSettings
from stream_logreg.errors import SettingError, UnavailableError
from stream_logreg.events.parser import Parsed, Parser
from stream_logreg.events.predictions import encode_json
from stream_logreg.log.follower import Follower
from stream_logreg.log.reader import StateLog
from stream_logreg.log.topics import require_unchanged
from stream_logreg.metrics.readings import Readings
from stream_logreg.outputs import PredictionMaker
from stream_logreg.pipeline import Pipeline
from stream_logreg.result import StepResult
from stream_logreg.service.recorder import Recorder
from stream_logreg.service.recovery import Recovery

logger = logging.getLogger(__name__)

# An empty poll proves nothing, so this often the broker is asked whether it is still there.
CHECK_EVERY_S = 5.0
SLICE_BYTES = 128 << 10  # of packed features
_EVENT_BYTES = 64  # what an event counts as besides its features

Lock = AbstractContextManager[Any]


class _AllOf:
    """Locks that are taken as one, in order."""

    def __init__(self, *locks: Lock) -> None:
        self.locks = list(locks)

    def __enter__(self) -> None:
        with ExitStack() as stack:
            for lock in self.locks:
                stack.enter_context(lock)
            self._held = stack.pop_all()

    def __exit__(self, *_: object) -> None:
        self._held.close()


class Scorer:
    def __init__(
        self,
        readings: Readings,
        options: ProcessSettings,
        candidate: str | None = None,
        recorder: Recorder | None = None,
    ) -> None:
        self.pipeline: Pipeline | None = None
        self._live: Pipeline | None = None  # which `pipeline` is, or is a part of
        self._candidate, self._recorder = candidate, recorder
        self._readings = readings
        self._maker = PredictionMaker(options.threshold, options.carry)
        self._reasons = options.reasons
        self.turn = threading.RLock()  # held to score a slice, since the model has one scratch
        self._commit_lock = _AllOf(self.turn)
        self._own = threading.local()
        readings.set("predictions", 0)

    def new_state_lock(self) -> Lock:
        """No commit is applied while it is held. A commit takes the newest first, and so holds
        no older one while it waits for that."""
        self._commit_lock.locks.insert(0, lock := threading.Lock())
        return lock

    def use(self, live: Pipeline, written_ms: int) -> None:
        """Raises `SettingError` if the first model lacks the challenger that is wanted."""
        has_overflowed = self.pipeline and self.pipeline.name in live.overflowed
        if live is not self._live or has_overflowed:
            pipeline = self._chosen(live)
            # So that no request waits for a compiler.
            parser = Parser(ModelSettings(EventSettings(label=pipeline.outputs)))
            self._score(pipeline, live, parser.parse_to_score([b"{}"])).predictions(0.5)
            self.pipeline, self._live = pipeline, live
        self._readings.set("step", live.step_count)
        self._readings.set("model_timestamp_seconds", written_ms / 1000)

    def _chosen(self, live: Pipeline) -> Pipeline:
        try:
            return alone(live, self._candidate or live.name)
        except SettingError as error:
            if self.pipeline is None:
                raise SettingError(f"--candidate: {error}") from None
            logger.warning("scoring with the published model: %s", error)
            return live

    def predict(self, texts: list[bytes], state_lock: Lock) -> bytes:
        """The answers as JSON, with commas between. `state_lock` is `turn`, or a new one.

        All or nothing: a `BadEventError` says which event is at fault.
        """
        pipeline = self.pipeline
        assert pipeline is not None
        parsed = self._parser(pipeline).parse_to_score(texts, self._maker.carry)
        with state_lock:
            parts = [self._answers(pipeline, each) for each in _slices(parsed)]
        self._readings.add("predictions", len(texts))
        return b",".join(parts)

    def _parser(self, pipeline: Pipeline) -> Parser:
        """Each thread has its own, since a parser has one workspace."""
        parser: Parser | None = getattr(self._own, "parser", None)
        if parser is None or parser.settings is not pipeline.settings:
            parser = self._own.parser = Parser(pipeline.settings)
        return parser

    def _answers(self, pipeline: Pipeline, parsed: Parsed) -> bytes:
        with self.turn:
            result = self._score(pipeline, self._live or pipeline, parsed)
        if self._recorder:
            result = result.as_served(self._recorder.name)
            self._recorder.add(result)
        answers: list[Any] = self._maker.of(result)
        first_scored_by = result.models(result.batch.scored, otherwise=None)
        for answer, model in zip(answers, first_scored_by, strict=True):
            answer.label = answer.partition = answer.offset = msgspec.UNSET
            if model:  # a retry gets its first score, which these would not explain
                answer.reasons = answer.intercept = msgspec.UNSET
        return encode_json(answers)[1:-1]

    def _score(self, pipeline: Pipeline, live: Pipeline, parsed: Parsed) -> StepResult:
        if self._recorder:
            self._recorder.identify(parsed, live)
        return pipeline.score(parsed, self._reasons)

    def follow(self, recovery: Recovery) -> None:
        """Until a stop. Through an outage, the last model keeps serving."""

        def note_failure(error: UnavailableError) -> None:
            if self.pipeline is None:
                raise error

        recovery.run(lambda log: self._follow(log, recovery), note_failure)

    def _follow(self, log: StateLog, recovery: Recovery) -> None:
        topic = log.cluster.describe([log.address.state.topic])
        follower = Follower.at_end(log, log.head() or log.require_head())
        follower.lock, replica = self._commit_lock, follower.replica
        assert replica
        logger.info("following %s from step %d", log.address.name, replica.head.step)
        recovery.succeeded()
        checked_s = log.clock.monotonic_s()
        while True:
            if self._recorder:
                self._recorder.follow(replica)
            self.use(replica.pipeline, replica.head.time_ms)
            follower.poll()
            if log.clock.monotonic_s() - checked_s > CHECK_EVERY_S:
                require_unchanged(log.cluster, topic)
                follower.catch_up()
                checked_s = log.clock.monotonic_s()


def _slices(parsed: Parsed) -> Iterator[Parsed]:
    sizes = lengths(parsed.events.features[:, 0]).tolist()
    start = size = 0
    for end, own in enumerate(sizes, 1):
        size += own + _EVENT_BYTES
        if size >= SLICE_BYTES or end == len(sizes):
            is_whole = end - start == len(sizes)
            yield (
                parsed
                if is_whole
                else parsed._replace(events=parsed.events.take(slice(start, end)))
            )
            start, size = end, 0
