"""A new model's settings, judged on its first records before anything is learned from them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, compress

from stream_logreg.config.model import ModelSettings
from stream_logreg.errors import FatalError
from stream_logreg.events.connect import paths_with_hidden_nulls
from stream_logreg.events.date_survey import DateSurvey
from stream_logreg.events.fields import as_object, class_of, quote
from stream_logreg.events.parser import Parser
from stream_logreg.events.paths import paths_in, take, take_scalars
from stream_logreg.events.records import (
    NO_FAULT,
    NO_RECORDS,
    BadEventError,
    Reason,
    Record,
    Records,
    Rejection,
)
from stream_logreg.events.times import format_choices

FIRST_RECORDS, FIRST_BYTES = 5000, 8 * 2**20  # of each topic
# Fewer than this may be strays: records that fail for one reason, and labels of one value.
FEWEST_REJECTS, FEWEST_OF_A_CLASS = 10, 3
_FIELDS_SHOWN, _FIELD_LENGTH_SHOWN = 30, 100
_MOST_CLASSES, _FEWEST_TO_NAME = 10, 10


class SetupError(FatalError):
    """The settings do not fit the input. It is logged, so it holds no value but a label's class."""


@dataclass
class _Sample:
    """One topic's first records."""

    records: int = 0
    size_bytes: int = 0
    accepted: list[Record] = field(default_factory=list)
    labels: list[list[float]] = field(default_factory=list)  # of those
    faults: dict[Reason, list[Rejection]] = field(default_factory=lambda: defaultdict(list))


def gathered(batches: Iterable[Records], waits: bool = False) -> Iterator[Records]:
    """The same records, with the first in one batch. Unless it `waits`, a pause ends that."""
    batches, first = iter(batches), NO_RECORDS
    for records in batches:
        first = Records.concatenate([first, records])
        is_enough = len(first) >= FIRST_RECORDS or first.size_bytes >= FIRST_BYTES
        if is_enough or not (waits or len(records)):
            break
    return chain([first], batches)


class Setup:
    """It judges only until the model has learned something, so a refusal never costs a model."""

    def __init__(
        self, settings: ModelSettings, keep_going: bool, step: int = 0, has_report: bool = False
    ) -> None:
        """What a report will tell is no reason to stop."""
        self._settings, self._has_report = settings, has_report
        self._dates = DateSurvey(settings)
        self._keep_going = keep_going
        self._first_step = step
        self._parser = Parser(settings)
        self._samples: dict[str, _Sample] = defaultdict(_Sample)

    def judge(self, records: Records, step: int = 0) -> bool:
        """Call it with each batch before the model takes it. Raises `SetupError`.

        Returns whether it has seen bad records, and too few records to be sure.
        """
        if step != self._first_step:
            self._samples.clear()
            return False
        for topic in sorted(set(records.topics)):
            sample = self._samples[topic]
            if sample.records < FIRST_RECORDS and sample.size_bytes < FIRST_BYTES:
                self._add(sample, records.take(records.topics == topic))
                if self._parser.views.saw_ambiguous_weight:
                    raise SetupError(
                        "the field 'weight' may be a feature, or each event's weight in learning."
                        " Give --weight none for the first, or --weight weight for the second"
                    )
                if not self._keep_going and (fault := self._fault(topic, sample)):
                    raise SetupError(f"{fault}. To go on regardless, give --keep-going")
        return any(
            each.faults and each.records < 4 * FEWEST_REJECTS for each in self._samples.values()
        )

    def _add(self, sample: _Sample, records: Records) -> None:
        parsed = self._parser.parse(
            records := records[: FIRST_RECORDS - sample.records], FIRST_BYTES
        )
        if self._settings.join.label_window:
            self._dates.add(parsed.records)
        sample.records += len(parsed.records)
        sample.size_bytes += records.size_bytes
        sample.accepted += records.take(parsed.events.places)
        sample.labels += parsed.events.labels.tolist()
        for rejection in parsed.rejections.values():
            if rejection.reason not in NO_FAULT:
                sample.faults[rejection.reason].append(rejection)

    def _fault(self, topic: str, sample: _Sample) -> str | None:
        judged = sum(map(len, sample.faults.values())) + len(sample.accepted)
        for why, rejected in sample.faults.items():
            labels = self._unread_class(rejected, sample) if why is Reason.BAD_LABEL else None
            if labels or len(rejected) >= max(FEWEST_REJECTS, judged // 2 + 1):
                first = rejected[0]
                return (
                    f"{len(rejected):,} of the first {sample.records:,} records"
                    + f" of {topic!r}" * bool(topic)
                    + f" would be rejected as {why}, the first at {first.record.place}:"
                    f" {first.redacted}{labels or self._fields(first.record)}"
                )
        for path, forms in self._dates.unsettled.items():
            if path in self._dates.time_paths:
                return (
                    f"the times at {path!r} have dates that could be read in two ways, as"
                    f" 01/02/2024 can: give {format_choices(forms)}"
                )
        is_judged = self._settings.events.positive is not None and not self._has_report
        classes = other_classes(self._parser) if is_judged else None
        return classes or self._envelope(sample) or self._hidden_nulls(sample)

    def _unread_class(self, rejected: list[Rejection], sample: _Sample) -> str | None:
        """An output's labels, if but one class of them is read, and a value that recurs is not."""
        bad = [each.record for each in rejected]
        implied = {0.0} if self._settings.join.missing_label == "negative" else set()
        for output, path in enumerate(self._settings.events.label):
            classes = implied | {labels[output] for labels in sample.labels} & {0.0, 1.0}
            if len(classes) < 2:
                is_labelled = (labels[output] >= 0 for labels in sample.labels)
                read = self._values(path, list(compress(sample.accepted, is_labelled)))
                unread = self._values(path, bad)
                if any(unread[each] >= FEWEST_OF_A_CLASS for each in unread.keys() - read.keys()):
                    return f". The values of {path!r} are {_classes(read + unread)}"
        return None

    def _values(self, path: str, records: list[Record]) -> Counter[str]:
        values = take(list(map(self._parser.document, records)), path)
        return Counter(quote(value) for value in values if value is not None)

    def _fields(self, record: Record) -> str:
        with suppress(BadEventError):
            return f". Its fields are {_listed(paths_in(self._parser.document(record)))}"
        return ""

    def _envelope(self, sample: _Sample) -> str | None:
        """Events in an envelope are not rejected, but teach nothing or the wrong thing."""
        if not sample.accepted:
            return None
        record = sample.accepted[len(sample.accepted) // 2]
        has_label = any(label >= 0 for labels in sample.labels for label in labels)
        document, paths = self._parser.document(record), self._settings.events
        if {"op", "before", "after"} <= document.keys() and "after" not in paths.features:
            return (
                "the records are Debezium's, with each row in an envelope: give --features after,"
                " and paths such as --label after.churned --id after.id"
            )
        inside = [each for each in paths_in(document) if each.endswith(f".{paths.label[0]}")]
        # With a join, labels may be yet to come.
        if inside and not (self._settings.join.label_window or has_label):
            return (
                f"no record has a label at {paths.label[0]!r}, but one is in an envelope:"
                f" give --label {inside[0]}, and see --features and --id"
            )
        return None

    def _hidden_nulls(self, sample: _Sample) -> str | None:
        """Under `negative`, a default of false is what no label means anyway."""
        if not sample.accepted or self._settings.join.missing_label == "negative":
            return None
        record, labels = sample.accepted[0], self._settings.events.label
        wrapped = as_object((record.value or b"").decode(errors="replace").lstrip())
        hidden = set(paths_with_hidden_nulls(type(wrapped) is dict and wrapped.get("schema")))
        for path in (each for each in labels if each.removeprefix("payload.") in hidden):
            if None not in take_scalars(list(map(self._parser.document, sample.accepted)), path):
                return (
                    f"the column {path!r} has a default, which Kafka Connect writes in place of"
                    " NULL, so rows with no label yet would be learned. If the default means"
                    " negative until an update, give --label-window and --missing-label negative;"
                    " otherwise set value.converter.replace.null.with.default=false"
                )
        return None


def other_classes(parser: Parser) -> str | None:
    """What to say if several different labels have been read as false."""
    spellings = parser.roles.negatives + parser.label_roles.negatives
    counts, names = Counter[str](), dict[str, str]()
    for text, count in spellings.most_common():
        counts[names.setdefault(class_of(text), quote(text))] += count
    commonest = max(counts.values(), default=0)
    if counts.total() - commonest < FEWEST_OF_A_CLASS:
        return None
    positive = parser.settings.events.positive
    cause = "The usual reading makes" if positive is None else f"--positive {positive} makes"
    return (
        f"{cause} several labels negative: {_classes(counts)}."
        " Name any that means no label yet with --missing, and correct any"
        " that means the positive"
    )


def _classes(counts: Counter[str]) -> str:
    """Names only the values that are plainly classes: a wrong `--label` may point at addresses.

    >>> _classes(Counter({"'ham'": 90, "2": 3, "'ann@example.com'": 4}))
    "'ham' (90), 2 (3), others (4)"
    """
    total, named = counts.total(), {}
    for value, count in counts.most_common(_MOST_CLASSES):
        is_common = len(counts) <= _MOST_CLASSES or count * _MOST_CLASSES >= total
        if is_common and count >= (FEWEST_OF_A_CLASS if len(value) == 1 else _FEWEST_TO_NAME):
            named[value] = count
    if not named:
        return f"{len(counts):,} different ones, none of them common"
    if rest := total - sum(named.values()):
        named["others"] = rest
    return ", ".join(f"{value} ({count:,})" for value, count in named.items())


def _listed(paths: list[str]) -> str:
    shown = (path[:_FIELD_LENGTH_SHOWN] for path in paths[:_FIELDS_SHOWN])
    return ", ".join(shown) + ", ..." * (len(paths) > _FIELDS_SHOWN)
