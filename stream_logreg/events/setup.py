"""A new model's settings, judged on its first records before anything is learned from them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

from stream_logreg.config.model import ModelSettings
from stream_logreg.errors import FatalError
from stream_logreg.events.event import Event
from stream_logreg.events.fields import paths_in, quote, take
from stream_logreg.events.parser import Parser
from stream_logreg.events.records import (
    NO_FAULT,
    BadEventError,
    Reason,
    Record,
    Rejection,
    size_bytes,
)

FIRST_RECORDS, FIRST_BYTES = 5000, 8 * 2**20  # of each topic
# Fewer than this may be strays: records that fail for one reason, and labels of one value.
FEWEST_REJECTS, FEWEST_OF_A_CLASS = 10, 3
_SHOWN = 6


class SetupError(FatalError):
    """The settings do not fit the input."""


@dataclass
class _Sample:
    records: int = 0
    size_bytes: int = 0
    rejections: dict[Reason, list[Rejection]] = field(default_factory=lambda: defaultdict(list))
    events: list[Event] = field(default_factory=list)
    has_passed: bool = False  # events of it were let through, so bad ones later are just rejects

    @property
    def is_full(self) -> bool:
        return self.records >= FIRST_RECORDS or self.size_bytes >= FIRST_BYTES


class Setup:
    def __init__(self, settings: ModelSettings, keep_going: bool) -> None:
        self._settings = settings
        self._keep_going = keep_going
        self._topics = 2 if settings.join.labels_topic else 1
        self._parser = Parser(settings)
        self._samples: dict[str, _Sample] = defaultdict(_Sample)

    def judge(self, records: list[Record]) -> None:
        """Call it with each batch before the step. Raises `SetupError`."""
        if sum(each.is_full for each in self._samples.values()) == self._topics:
            return
        for topic in sorted({record.topic for record in records}):
            if (sample := self._samples[topic]).is_full:
                continue
            own = [each for each in records if each.topic == topic][
                : FIRST_RECORDS - sample.records
            ]
            events, rejections, count = self._parser.parse_all(own, FIRST_BYTES)
            sample.records += count
            sample.size_bytes += size_bytes(own)
            sample.events += events
            for rejection in rejections:
                sample.rejections[rejection.reason].append(rejection)
            if self._parser.saw_ambiguous_weight and not sample.has_passed:
                raise SetupError(
                    "the field 'weight' may be a feature, or each event's weight in learning."
                    " Give --weight none for the first, or --weight weight for the second"
                )
            if not self._keep_going and (fault := self._fault(topic, sample)):
                raise SetupError(f"{fault}. To go on regardless, give --keep-going")
            sample.has_passed = bool(sample.events)
            if sample.is_full:
                self._samples[topic] = _Sample(FIRST_RECORDS, has_passed=True)

    @staticmethod
    def wants_more(records: list[Record]) -> bool:
        return len(records) < FIRST_RECORDS and size_bytes(records) < FIRST_BYTES

    def has_doubts(self, records: list[Record]) -> bool:
        """Whether these are a topic's very first, are few, and are not all sound."""
        if (
            self._keep_going
            or sum(each.has_passed for each in self._samples.values()) == self._topics
        ):
            return False
        first = [each for each in records if not self._samples[each.topic].has_passed]
        if not (first and self.wants_more(first)):
            return False
        return any(each.reason not in NO_FAULT for each in self._parser.parse_all(first)[1])

    def judged(self, batches: Iterable[list[Record]]) -> Iterator[list[Record]]:
        """The same records. The first batches are held back and judged as one, unless the source
        pauses, which it shows by an empty batch."""
        batches, first = iter(batches), []
        for records in batches:
            first += records
            if not (records and self.wants_more(first)):
                break
        for records in chain([first], batches):
            self.judge(records)
            yield records

    def _fault(self, topic: str, sample: _Sample) -> str | None:
        where = f" of {topic!r}" * bool(topic)
        faulty = {why: each for why, each in sample.rejections.items() if why not in NO_FAULT}
        others = sum(map(len, faulty.values())) + len(sample.events)
        for why, rejected in faulty.items():
            is_most = not sample.has_passed and len(rejected) >= max(
                FEWEST_REJECTS, others // 2 + 1
            )
            if is_most or (why is Reason.BAD_LABEL and self._is_a_class(rejected, sample)):
                return (
                    f"{len(rejected):,} of the first {sample.records:,} records{where} would be"
                    f" rejected as {why}, the first at {rejected[0].record.place}:"
                    f" {rejected[0].message}{self._what_it_saw(why, rejected, sample)}"
                )
        return None if sample.has_passed else self._envelope(sample.events)

    def _is_a_class(self, rejected: list[Rejection], sample: _Sample) -> bool:
        """Whether some output has but one class that is read, and a value that is not."""
        labels = [event.labels for event in sample.events if event.labels]
        known = {0.0} if self._settings.join.missing_label == "negative" else set()
        for output, path in enumerate(self._settings.events.label):
            classes = known | {each[output] for each in labels if not math.isnan(each[output])}
            values = self._values(path, (each.record for each in rejected))
            if len(classes) < 2 and max(values.values(), default=0) >= FEWEST_OF_A_CLASS:
                return True
        return False

    def _what_it_saw(self, why: Reason, rejected: list[Rejection], sample: _Sample) -> str:
        first = rejected[0].record
        if why is Reason.BAD_LABEL:
            records = [each.record for each in rejected]
            records += [event.record for event in sample.events if event.record]
            if values := self._values(self._settings.events.label[0], records):
                counts = [f"{value} ({count:,})" for value, count in values.most_common()]
                return f". The labels are {_listed(counts)}"
        with suppress(BadEventError):
            return f". Its fields are {_listed(paths_in(self._parser.document(first)), 30)}"
        return f". It begins {quote((first.value or b'')[:60])}" * bool(first.topic)

    def _values(self, path: str, records: Iterable[Record]) -> Counter[str]:
        values = (take(self._parser.document(record), path) for record in records)
        return Counter(quote(value) for value in values if value is not None)

    def _envelope(self, events: list[Event]) -> str | None:
        """Events in an envelope are not rejected, but teach nothing or the wrong thing."""
        if not (events and events[0].record):
            return None
        document, paths = self._parser.document(events[0].record), self._settings.events
        if {"op", "before", "after"} <= document.keys() and "after" not in paths.features:
            return (
                "the records are Debezium's, with each row in an envelope: give --features after,"
                " and paths such as --label after.churned --id after.id"
            )
        inside = [each for each in paths_in(document) if each.endswith(f".{paths.label[0]}")]
        if inside and not any(event.labels for event in events):
            return (
                f"no record has a label at {paths.label[0]!r}, but one is in an envelope:"
                f" give --label {inside[0]}, and see --features and --id"
            )
        return None


def _listed(texts: list[str], most: int = _SHOWN) -> str:
    return ", ".join(texts[:most]) + ", ..." * (len(texts) > most)
