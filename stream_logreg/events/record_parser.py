"""What a record means: its id, labels, weight, time and features, or why it is no event."""

import math
from typing import Any, NamedTuple

from stream_logreg.config.model import EventSettings, ModelSettings
from stream_logreg.events.document import read_document
from stream_logreg.events.event import Arrival, Event, Labels, teaches
from stream_logreg.events.fields import (
    CHANGE_MARKS,
    as_object,
    missing_values,
    read_id,
    read_label,
    read_time_ms,
    read_weight,
    take,
    take_scalar,
    time_as_text,
    unwrapped,
)
from stream_logreg.events.flatten import Fields, Flattener, check_depth, has_features, pack
from stream_logreg.events.records import BadEventError, Reason, Record

ONLY_A_LABEL = "the record has a label but no features"
IMPLIED_LABELS = (1.0,)
_FEATURES = EventSettings().features


class RolePaths(NamedTuple):
    id: str
    time: str
    labels: tuple[str, ...]  # none if they are implied


class RecordParser:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.flattener = Flattener(settings.events, settings.derives)
        self.saw_ambiguous_weight = False  # a field of that name among flat features
        self._paths = paths = settings.events
        self._join = join = settings.join
        self._joins = join.label_window is not None
        self._missing = missing_values(paths.missing)
        self._weight_path = None if paths.weight == "none" else paths.weight
        self._event_paths = RolePaths(paths.id, paths.time, paths.label)
        labels = () if join.implied_label else paths.label
        self._label_paths = RolePaths(
            join.labels_id or paths.id, join.labels_time or paths.time, labels
        )
        name = paths.feature_name(paths.time)
        is_kept = settings.derives and self.flattener.selection.keeps_field(name)
        self.time_name = name if is_kept else None
        # Debezium says what happened to a row beside its "after", or in the row once flattened.
        envelope, after, _ = f".{paths.features}.".partition(".after.")
        self.operation_path = f"{envelope}.op".lstrip(".") if after else None

    def parse(self, record: Record) -> Event:
        document = self.document(record)
        is_update = self._is_update(document)
        on_labels_topic = record.topic == self._join.labels_topic

        # Each is taken out of the document, so none can leak into the features.
        id_path, time_path, label_paths = self.paths_on(on_labels_topic)
        event_id = read_id(take_scalar(document, id_path), record.key)
        given_labels = [take_scalar(document, path) for path in label_paths]
        labels = self.read_labels(given_labels) if label_paths else IMPLIED_LABELS
        time = take_scalar(document, time_path)
        given_weight = take_scalar(document, self._weight_path) if self._weight_path else None
        fields = take(document, self._paths.features)
        features, weight = None, 1.0
        if not (on_labels_topic or is_update):
            # Among flat features, a field called "weight" may be one of them.
            if self._paths.weight is None and fields is not None:
                given_weight = take_scalar(document, "weight")
            weight = read_weight(given_weight)
            if fields is None:
                flat = self._flat_features(document, labels)
            else:
                check_depth(document)
                flat = self._flatten(fields)
            if flat is not None:
                features = pack(self.with_time(flat, time))

        if features is None:
            self._check_late_label(labels, on_labels_topic, is_update)
            if event_id is None:
                fault = f"a late label needs its event's id, at {id_path!r} or as key"
                raise BadEventError(Reason.BAD_ID, fault + "; see --labels-id" * on_labels_topic)
        event = Event(record, event_id, features, labels, weight, teaches(labels, weight))
        if self._joins:
            time_ms, is_flat = self.time_ms(time, record), features is not None and fields is None
            event.arrival = Arrival(time_ms, record.partition, on_labels_topic, is_flat)
        return event

    def paths_on(self, on_labels_topic: bool) -> RolePaths:
        return self._label_paths if on_labels_topic else self._event_paths

    def document(self, record: Record) -> dict[str, Any]:
        if record.topic == self._join.labels_topic:
            id_path, time_path, label_paths = self._label_paths
            return read_document(record, (id_path, time_path, *label_paths))
        return read_document(record, self._paths.paths)

    def event_time_ms(self, record: Record) -> int | None:
        """The time that `parse` would give the record, or None if it would reject that."""
        path = self.paths_on(record.topic == self._join.labels_topic).time
        try:
            return self.time_ms(take_scalar(self.document(record), path), record)
        except BadEventError:
            return None

    def read_features(self, fields: Any) -> bytes:
        return pack(self._flatten(fields))

    def with_time(self, flat: Fields, time: object) -> Fields:
        """Where features are derived, the event's own time is read as any other."""
        if self.time_name and (text := time_as_text(time)):
            flat.setdefault(self.time_name, text)
        return flat

    def _flatten(self, fields: Any) -> Fields:
        if type(fields := as_object(fields)) not in (dict, list):
            subject, fault = f"{self._paths.features!r} is ", ", not an object; see --features"
            raise BadEventError.quoting(Reason.BAD_FEATURE, subject, fields, fault)
        return self.flattener.flatten(fields)

    def read_labels(self, values: list[Any]) -> Labels | None:
        """From one value for each output."""
        labels = tuple([read_label(each, self._paths.positive, self._missing) for each in values])
        return None if all(map(math.isnan, labels)) else labels

    def _flat_features(self, document: dict[str, Any], labels: Labels | None) -> Fields | None:
        """For a record with nothing at the features' path. None if it is a late label."""
        if (path := self._paths.features) == _FEATURES:
            flat = self.flattener.flatten(document)
            self.saw_ambiguous_weight |= self._paths.weight is None and "weight" in flat
            is_bare = not (has_features(flat) if self._joins else document)
            return None if is_bare and (labels or (self._joins and not document)) else flat
        if labels and self._joins:
            return None
        raise BadEventError(Reason.BAD_FEATURE, f"the event has nothing at --features {path}")

    def _is_update(self, document: dict[str, Any]) -> bool:
        row = document.get(self._paths.features)
        row = row if type(row) is dict and "__op" not in document else document
        operation, deleted = (unwrapped(row.pop(mark, None)) for mark in CHANGE_MARKS)
        if self.operation_path:
            operation = take_scalar(document, self.operation_path)
        if operation in ("d", "t", "m") or deleted in ("true", True):
            raise BadEventError(Reason.DELETED, "a delete, truncation or message teaches nothing")
        if operation == "u" and not self._joins:
            raise BadEventError(
                Reason.UPDATED,
                "an update would teach the same row twice;"
                " with --label-window it gives the inserted row its label",
            )
        return bool(operation == "u")

    def _check_late_label(self, labels: Labels | None, on_topic: bool, is_update: bool) -> None:
        if not self._joins:
            raise BadEventError(
                Reason.LATE_LABEL,
                f"{ONLY_A_LABEL}; --label-window joins it to its event",
            )
        if labels is None:
            raise BadEventError(
                Reason.UPDATED if is_update and not on_topic else Reason.BAD_LABEL,
                "the record brings no features, and has no label at "
                + ", ".join(map(repr, self._paths.label))
                + "; --implied-label makes each record of the labels topic a positive" * on_topic,
            )

    def time_ms(self, value: object, record: Record) -> int:
        if value is not None:
            return read_time_ms(value)
        if record.time_ms is None:
            raise BadEventError(
                Reason.BAD_TIME,
                f"a label join needs a time, and there is none at {self._paths.time!r}; see --time",
            )
        return record.time_ms
