"""`serve --record`: the events that were scored go to the model's input topic, in the background.

No request waits for a broker. An event stays in a bounded buffer until the broker has it, and may
be written twice, which the learner allows for.
"""

import hashlib
import logging
import secrets
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stream_logreg.arrays import Objects, objects
from stream_logreg.clock import Clock
from stream_logreg.config.model import EventSettings
from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.events.event import SERVED
from stream_logreg.events.fields import as_text
from stream_logreg.events.notes import SERVED_HEADER, Served, read_served
from stream_logreg.events.packed import unpack
from stream_logreg.events.parser import Parsed
from stream_logreg.events.predictions import encode_json
from stream_logreg.events.records import OVERHEAD_BYTES
from stream_logreg.kafka.protocol import Cluster, Message
from stream_logreg.log.address import Address
from stream_logreg.log.reader import StateLog
from stream_logreg.log.replica import Replica
from stream_logreg.metrics.readings import Readings
from stream_logreg.pipeline import Pipeline
from stream_logreg.result import StepResult
from stream_logreg.service.recovery import Recovery

logger = logging.getLogger(__name__)

MAX_BUFFER_BYTES = 64 * 2**20
MAX_RETRIED_EVENTS = 100_000  # whose scores are kept, in case a request comes again
BATCH_BYTES, BATCH_S = 2**20, 0.02
ALWAYS_FITS_BYTES = 32 * 2**10  # half of the lowest limit that a topic may have
DRAIN_S = 10.0  # at a stop


class Recorder:
    def __init__(self, readings: Readings) -> None:
        self.name = self._topic = ""  # of the live model, and of its events
        self._readings = readings
        self._lock = threading.Lock()
        self._buffer: deque[Message] = deque()
        self._buffer_bytes = 0
        self._scores: OrderedDict[int, bytes] = OrderedDict()  # by a hash of the event
        self._is_closing = threading.Event()
        for name in ("recorded", "unrecorded", "recording_buffer_bytes"):
            readings.set(name, 0)

    def follow(self, replica: Replica) -> None:
        if not (self.name or replica.pipeline.join):
            logger.warning("with no --label-window, only events that have their labels are learned")
        self.name, self._topic = replica.address.base, replica.events_topic

    def identify(self, parsed: Parsed, live: Pipeline) -> None:
        """Give an id to each event that has none, and note the first score of one that is retried.

        A new score would count the first try in its entities' history. This server knows its own
        requests at once, and those of others once they wait in `live`, which must stand still.
        The score that waits there comes first, since the outcome will have it.
        """
        events, texts = parsed.events, parsed.records.values[parsed.events.places]
        events.ids[:] = objects([secrets.token_hex(16) if n is None else n for n in events.ids])
        served = events.notes[:, SERVED]
        served[:] = objects(list(map(self._scores.get, map(_key, events.ids, texts))))
        for row, views, notes in live.join.waiting_under(events.ids) if live.join else ():
            is_ours = notes[SERVED] and read_served(notes[SERVED]).name == self.name
            if is_ours and _has_same_features(events.features[row, 0], views, live.settings.events):
                served[row] = notes[SERVED]

    def add(self, result: StepResult) -> None:
        """Of events that have been through `identify`, as they are served. It never blocks."""
        forecasts, kind = result.published.forecasts, result.settings.learning.model
        events, now_ms = result.events, Clock().wall_ms()
        columns = events.ids, result.records.values[events.places]
        scores = forecasts.steps.tolist(), forecasts.logits.tolist()
        models = result.models(result.batch.scored, result.name)
        with self._lock:
            for event_id, text, model, *score in zip(*columns, models, *scores, strict=True):
                if (request := _key(event_id, text)) in self._scores:
                    continue
                served = encode_json(Served(self.name, model, kind, request, now_ms, *score))
                message = None, as_text(event_id).encode(), text, [(SERVED_HEADER, served)]
                if self._buffer_bytes + _size_of(message) > MAX_BUFFER_BYTES:
                    self._readings.add("unrecorded", 1)
                    continue
                self._buffer.append(message)
                self._buffer_bytes += _size_of(message)
                self._scores[request] = served
                if len(self._scores) > MAX_RETRIED_EVENTS:
                    self._scores.popitem(last=False)
            self._readings.set("recording_buffer_bytes", self._buffer_bytes)

    @contextmanager
    def running(self, connect: Callable[[], Cluster], address: Address) -> Iterator[None]:
        """On leaving, it writes what it still can."""
        gives_up = threading.Event()
        recovery = Recovery(connect, address, Clock(), gives_up, self._readings)
        thread = threading.Thread(target=self._run, args=[recovery], name="recorder", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._is_closing.set()
            thread.join(DRAIN_S if self._buffer else 0)
            gives_up.set()
            if count := len(self._buffer):
                logger.warning("stopping with %d events that may not be recorded", count)

    def _run(self, recovery: Recovery) -> None:
        def note_failure(error: UnavailableError) -> bool:
            logger.warning("%d events wait to be recorded: %s", len(self._buffer), error)
            return True

        recovery.run(lambda log: self._write(log, recovery), note_failure)

    def _write(self, log: StateLog, recovery: Recovery) -> None:
        batch: list[Message] = []
        try:
            writer = log.cluster.writer()
            while True:
                is_open = not self._is_closing.is_set()  # first, so that no last event is missed
                batch = self._first_batch()
                if not (is_open or batch):
                    return
                writer.send(self._topic, batch)
                writer.flush()
                self._remove(batch, "recorded")
                recovery.succeeded()
                if is_open and self._buffer_bytes < BATCH_BYTES:
                    self._is_closing.wait(BATCH_S)
        except FatalError as error:
            # The cause may be the largest event's size. The others wait, as for a missing ACL.
            large = [each for each in batch if _size_of(each) > ALWAYS_FITS_BYTES]
            self._remove(sorted(large, key=_size_of)[-1:], "unrecorded")
            raise UnavailableError(str(error)) from None

    def _first_batch(self) -> list[Message]:
        batch, size_bytes = [], 0
        with self._lock:
            for message in self._buffer:
                if size_bytes >= BATCH_BYTES:
                    break
                batch.append(message)
                size_bytes += _size_of(message)
        return batch

    def _remove(self, messages: list[Message], counter: str) -> None:
        with self._lock:
            for message in messages:
                self._buffer.remove(message)
                self._buffer_bytes -= _size_of(message)
            self._readings.add(counter, len(messages))
            self._readings.set("recording_buffer_bytes", self._buffer_bytes)


def _has_same_features(packed: bytes, views: Objects, settings: EventSettings) -> bool:
    """As an event has in any of its views, but for the time, which a retry may stamp anew."""
    no_time = {settings.feature_name(settings.time): None}
    return unpack(packed) | no_time in (unpack(each) | no_time for each in views)


def _key(event_id: object, text: bytes) -> int:
    digest = hashlib.blake2b(b"%a%b" % (event_id, text.strip()), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _size_of(message: Message) -> int:
    return 2 * OVERHEAD_BYTES + len(message[1] or b"") + len(message[2] or b"")
