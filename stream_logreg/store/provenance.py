"""What input a model has read, so that it can carry on there, and can tell input it has seen."""

import hashlib
import heapq

from msgspec import Struct

from stream_logreg.result import StepResult

SAMPLE_SIZE = 1000
_DIGESTS = 2**64
NO_TOPIC_ID = "A" * 22  # all zeros, from a broker whose protocol is older than 2.8


class TopicPosition(Struct, frozen=True):
    id: str  # tells the topic from a later one of the same name
    offsets: dict[int, int]  # for each partition, the next offset to read


def is_same_topic(one_id: str, other_id: str) -> bool:
    """Compare two ids seen under one name. A broker's upgrade gives ids to topics that had none."""
    return one_id == other_id or NO_TOPIC_ID in (one_id, other_id)


Positions = dict[str, TopicPosition]


class Provenance(Struct, frozen=True):
    topics: Positions = {}  # where it stopped
    starts: Positions = {}  # where it began, if that is known
    # A file has no offsets to go by. The smallest digests of its events are a fair sample of them.
    sample: tuple[int, ...] = ()
    live_name: str = ""  # if it is a state that the live model of this name was in


class Recognizer:
    """Counts the events that a model had read before, and samples those it reads now."""

    def __init__(self, known: Provenance, reading: Provenance) -> None:
        """`reading` is the range that is about to be read, if it is of topics."""
        self._read_before: dict[tuple[str, int], range] = {}
        self._topics, self._starts = known.topics | reading.topics, known.starts | reading.starts
        for name, end in known.topics.items():
            if name in reading.topics and is_same_topic(reading.topics[name].id, end.id):
                self._starts[name] = start = known.starts.get(name, TopicPosition(end.id, {}))
                for number, offset in end.offsets.items():
                    self._read_before[name, number] = range(start.offsets.get(number, 0), offset)
        self._is_blind = bool(known.topics) and not self._read_before and not known.sample
        self._known = frozenset(known.sample)
        self._share_sampled = (
            max(known.sample) / _DIGESTS if len(known.sample) == SAMPLE_SIZE else 1
        )
        self._sample = list(known.sample)
        self._in_sample = 0
        self._in_offsets = 0
        self._events = 0

    def add(self, result: StepResult) -> None:
        records = result.records.take(result.answered)
        for (topic, number), read in self._read_before.items():
            offsets = records.offsets[(records.topics == topic) & (records.partitions == number)]
            self._in_offsets += int(((read.start <= offsets) & (offsets < read.stop)).sum())
        ids, digests = result.events.ids[result.batch.events[result.batch.scored]].tolist(), []
        for event_id, offset, value in zip(
            ids, records.offsets.tolist(), records.values.tolist(), strict=True
        ):
            # Two events with no id may be equal by chance, but hardly at one offset.
            name = repr(offset if event_id is None else event_id).encode()
            digests.append(
                int.from_bytes(hashlib.blake2b(name + value.strip(), digest_size=8).digest())
            )
        self._events += len(digests)
        self._in_sample += sum(digest in self._known for digest in digests)
        self._sample = heapq.nsmallest(SAMPLE_SIZE, {*self._sample, *digests})

    @property
    def seen_before(self) -> int | None:
        """Exact by offsets, and for a model of few events. Otherwise an estimate, or None for a
        live model away from its topic, since the service takes no sample."""
        estimate = min(round(self._in_sample / self._share_sampled), self._events)
        return None if self._is_blind else self._in_offsets or estimate

    @property
    def provenance(self) -> Provenance:
        return Provenance(self._topics, self._starts, tuple(self._sample))
