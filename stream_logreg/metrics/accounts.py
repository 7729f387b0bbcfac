"""What a replay read, apart from any model: counts, rejects, and why nothing was learned."""

from collections import Counter

from stream_logreg.config.model import ModelSettings
from stream_logreg.events.fields import quote
from stream_logreg.events.parser import read_document
from stream_logreg.events.records import Reason, Record, Rejection
from stream_logreg.join.join import JoinOutcome
from stream_logreg.pipeline import Batch

_FIELDS_SHOWN = 30


class Tally:
    def __init__(self) -> None:
        self.events = 0
        self.predictions = 0
        self.numbers_read_from_text = 0
        self.rejected: Counter[Reason] = Counter()
        self.first_rejections: dict[Reason, Rejection] = {}
        self.join: Counter[JoinOutcome] = Counter()
        self._first_accepted: Record | None = None
        self._saw_label = False

    def add(self, batch: Batch) -> None:
        self.events += batch.record_count
        self.predictions += int(batch.scored_rows.sum())
        self.numbers_read_from_text += batch.numbers_read_from_text
        self.join += batch.join_counts
        for rejection in batch.rejections:
            self.rejected[rejection.reason] += 1
            self.first_rejections.setdefault(rejection.reason, rejection)
        if self._first_accepted is None and batch.events:
            self._first_accepted = batch.events[0].record
        self._saw_label = self._saw_label or any(event.labels for event in batch.events)

    def why_nothing_was_learned(self, settings: ModelSettings) -> str:
        if not self.events:
            return "the input holds no events"
        causes = [
            f"{count:,} of {self.events:,} records were rejected as {reason}, the first at"
            f" {where(self.first_rejections[reason].record)}:"
            f" {self.first_rejections[reason].message}"
            for reason, count in self.rejected.most_common(2)
        ]
        if self.join[JoinOutcome.JOINED] or (
            settings.join.missing_label == "negative" and self.predictions
        ):
            causes.append("no event's --label-window closed before the input ended")
        elif self.join[JoinOutcome.UNMATCHED]:
            causes.append("no label has the id of an event within --label-window of it")
        elif self._saw_label:
            causes.append("every labelled event has a weight of 0")
        elif self._first_accepted:
            fields = _paths(read_document(self._first_accepted))
            more = ", ..." if len(fields) > _FIELDS_SHOWN else ""
            causes.append(
                f"no accepted event has a label at {', '.join(map(repr, settings.events.label))}."
                f" The first has the fields {', '.join(map(quote, fields[:_FIELDS_SHOWN]))}{more};"
                " name the label with --label"
            )
        return "; ".join(causes)


def where(record: Record) -> str:
    if record.topic:
        return f"offset {record.offset} of {record.topic}[{record.partition}]"
    return f"line {record.offset + 1}"


def _paths(document: dict[str, object], prefix: str = "") -> list[str]:
    """The dotted paths of its values, the shallow ones first."""
    nested = {key: value for key, value in document.items() if isinstance(value, dict)}
    return [prefix + key for key in document if key not in nested] + [
        path for key, inner in nested.items() for path in _paths(inner, f"{prefix}{key}.")
    ]
