"""What input a model has read, so that it can carry on there, and can tell input it has seen."""

import hashlib
import heapq

from msgspec import Struct

from stream_logreg.events.event import Event

SAMPLE_SIZE = 1000
_DIGESTS = 2**64


class TopicPosition(Struct, frozen=True):
    id: str  # tells the topic from a later one of the same name
    offsets: dict[int, int]  # for each partition, the next offset to read


Positions = dict[str, TopicPosition]


class Provenance(Struct, frozen=True):
    topics: Positions = {}
    # A file has no offsets to go by. The smallest digests of its events are a fair sample of them.
    sample: tuple[int, ...] = ()


class Recognizer:
    """Counts the events that a model had read before, and samples those it reads now."""

    def __init__(self, known: Provenance, topics: Positions) -> None:
        """`topics` is where the present reading will end, if it is of topics."""
        self._topics = known.topics | topics
        self._read_below = {
            (name, number): offset
            for name, position in known.topics.items()
            if name in topics and topics[name].id == position.id
            for number, offset in position.offsets.items()
        }
        self._known = frozenset(known.sample)
        self._share_sampled = (
            max(known.sample) / _DIGESTS if len(known.sample) == SAMPLE_SIZE else 1
        )
        self._sample = list(known.sample)
        self._in_sample = 0
        self._below_offsets = 0
        self._events = 0

    def add(self, events: list[Event]) -> None:
        digests = []
        for event in events:
            if record := event.record:
                read_below = self._read_below.get((record.topic, record.partition), 0)
                self._below_offsets += record.offset < read_below
                # Two events with no id may be equal by chance, but hardly at one offset.
                name = repr(record.offset if event.id is None else event.id).encode()
                digest = hashlib.blake2b(name + (record.value or b"").strip(), digest_size=8)
                digests.append(int.from_bytes(digest.digest()))
        self._events += len(digests)
        self._in_sample += sum(digest in self._known for digest in digests)
        self._sample = heapq.nsmallest(SAMPLE_SIZE, {*self._sample, *digests})

    @property
    def seen_before(self) -> int:
        """Exact by offsets, and for a model of few events. Otherwise an estimate."""
        estimate = min(round(self._in_sample / self._share_sampled), self._events)
        return self._below_offsets or estimate

    @property
    def provenance(self) -> Provenance:
        return Provenance(self._topics, tuple(self._sample))
