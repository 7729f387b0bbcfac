"""The signs together, and what is said of them. Nothing that is said holds an event's value, but
for the label's common classes."""

from stream_logreg.events.records import NO_RECORDS, Records
from stream_logreg.events.setup import other_classes
from stream_logreg.join.turn import JoinOutcome
from stream_logreg.metrics.accounts import Counts
from stream_logreg.pipeline import Pipeline
from stream_logreg.replay.signs import first_events
from stream_logreg.replay.signs.leaks import Leaks
from stream_logreg.replay.signs.order import Disorder
from stream_logreg.replay.signs.repeats import Repeats
from stream_logreg.result import StepResult

_FIRST_EVENTS, _FIRST_BYTES = 200, 2**19
# A sign is given for so many records, if they are such a share.
_FEWEST, _SIZEABLE, _SIZEABLE_REPEATS = 20, 0.1, 0.02
_HOPELESS_DISORDER = 0.5


class Signs:
    def __init__(self, outputs: int) -> None:
        self.leaks = Leaks(outputs)
        self._repeats, self._disorder = Repeats(), Disorder()
        self._first = NO_RECORDS

    def add(self, result: StepResult) -> None:
        batch, records = result.batch, result.records
        if (room := _FIRST_EVENTS - len(self._first)) and self._first.size_bytes < _FIRST_BYTES:
            new = records.take(result.answered[:room])
            new = new[: 1 + int(new.sizes.cumsum().searchsorted(_FIRST_BYTES))]
            self._first = Records.concatenate([self._first, new])
        self.leaks.add(batch)
        if not (window := result.settings.join.label_window):
            self._repeats.add(batch.ids[batch.learns])
        elif len(records) and not records.topics[0]:  # a topic's partitions are merged by time
            events = result.joined.finished(result.events)
            self._disorder.add(events, round(window.total_seconds() * 1000))

    def of_first_events(self, pipeline: Pipeline) -> list[str]:
        return list(first_events.cautions_of(self._first, pipeline.settings))

    def of_labels(self, pipeline: Pipeline, counts: Counts) -> dict[str, str]:
        """By kind: signs that labels are wrong, or are learned twice. They are quick to get."""
        found, duplicates = {}, counts.join[JoinOutcome.DUPLICATE]
        if classes := other_classes(pipeline.parser):
            found["classes"] = f"{classes}."
        if self._repeats.count >= _FEWEST and self._repeats.share >= _SIZEABLE_REPEATS:
            found["repeats"] = (
                f"{self._repeats.share:.0%} of the learned events repeat an earlier one's id. If"
                " they are updates of a row, take only the inserts with --where, or let them bring"
                " late labels with --label-window. If the id is a customer's, give another --id."
            )
        if duplicates >= max(_FEWEST, _SIZEABLE * counts.predictions):
            found["duplicates"] = (
                f"{duplicates:,} records repeat an id within --label-window, beside"
                f" {counts.predictions:,} events, and an id is learned once. Check --id, --where,"
                " and that a spreadsheet has not rounded the ids."
            )
        kind, count, share = self._disorder.worst()
        if count >= _FEWEST and share >= _SIZEABLE:
            found["order"] = (
                f"The file is not in order of time: {share:.0%} of its {kind} are over a"
                " --label-window older than a record above them. Sort it by time, oldest first."
            )
        return found

    def of_leaks(self, pipeline: Pipeline) -> list[str]:
        return [
            f"The label{f' {name!r}' * (len(pipeline.outputs) > 1)} is all but given away by"
            f" {first_events.listed(fields)}. If that is not known when an event is scored,"
            " --ignore it."
            for output, name in enumerate(pipeline.outputs)
            if (fields := self.leaks.fields(output))
        ]

    @property
    def is_mostly_out_of_order(self) -> bool:
        _, count, share = self._disorder.worst()
        return count >= _FEWEST and share >= _HOPELESS_DISORDER
