"""Records into events. An event is checked whole, and alone."""

import math
from typing import Any

import msgspec

from stream_logreg.config.model import EventSettings, ModelSettings
from stream_logreg.events.event import (
    MAX_EVENT_BYTES,
    MAX_KEY_BYTES,
    Arrival,
    Event,
    Labels,
    teaches,
)
from stream_logreg.events.fields import quote, read_id, read_label, read_time_ms, read_weight, take
from stream_logreg.events.flatten import Flattener, by_position, check_depth, pack, too_deep
from stream_logreg.events.plain import PlainParser, allows_plain
from stream_logreg.events.records import BadEventError, Reason, Record, Rejection

_decode_json = msgspec.json.Decoder().decode
_DEFAULTS = EventSettings()
_RUN_RECORDS = 64  # that the shortcut takes at a time


class Parser:
    def __init__(self, settings: ModelSettings) -> None:
        # Noted for the cautions. They change no result.
        self.never_ignored = set(settings.events.ignore)
        self.took_weight_from_features = False
        self._paths = settings.events
        self._plain = PlainParser() if allows_plain(settings) else None
        self._joins = settings.join.label_window is not None
        self._labels_topic = settings.join.labels_topic
        self._flatten = Flattener(settings.events).flatten
        # Debezium puts the row under "after", and what happened to it beside that, under "op".
        envelope, after, _ = f".{settings.events.features}.".partition(".after.")
        self._operation_path = f"{envelope}.op".lstrip(".") if after else None

    def parse_all(
        self, records: list[Record], max_bytes: float = math.inf
    ) -> tuple[list[Event], list[Rejection], int]:
        """Stops once it has read and packed about `max_bytes`. Also gives the records taken."""
        events: list[Event] = []
        rejections: list[Rejection] = []
        size = 0
        for first in range(0, len(records), _RUN_RECORDS):
            if size > max_bytes:
                return events, rejections, first
            run = records[first : first + _RUN_RECORDS]
            if parsed := self._plain and self._plain.parse_all(run):
                events += parsed
                size += sum([len(event.features or b"") for event in parsed])
                continue
            for count, record in enumerate(run, first):
                if size > max_bytes:
                    return events, rejections, count
                size += len(record.value or b"")
                try:
                    events.append(event := self.parse(record))
                    size += len(event.features or b"")
                except BadEventError as error:
                    rejections.append(Rejection(record, error.reason, str(error)))
        return events, rejections, len(records)

    def parse(self, record: Record) -> Event:
        paths = self._paths
        document = read_document(record)
        only_labels = record.topic == self._labels_topic
        if self._operation_path:
            only_labels |= self._is_update(take(document, self._operation_path))

        # Each is taken out of the document, so none can leak into the features.
        event_id = read_id(take(document, paths.id), record.key)
        labels = self._take_labels(document)
        given_weight = take(document, paths.weight)
        weight = 1.0 if given_weight is None else read_weight(given_weight)
        time = take(document, paths.time)
        fields = take(document, paths.features)
        if only_labels:
            features = None
        elif fields is None:
            features = self._flat_features(document, labels)
            if given_weight is not None and paths.weight == _DEFAULTS.weight:
                self.took_weight_from_features = True
        else:
            check_depth(document)
            features = self.read_features(fields)

        if features is None:
            self._check_late_label(event_id, labels, record, only_labels)
        event = Event(record, event_id, features, labels, weight, teaches(labels, weight))
        if self._joins:
            time_ms, on_labels_topic = (
                self._time_ms(time, record),
                record.topic == self._labels_topic,
            )
            event.arrival = Arrival(time_ms, record.partition, on_labels_topic, fields is None)
        return event

    def parse_to_score(self, text: bytes) -> Event:
        """An event that is not learned from, even if it has a label."""
        event = self.parse(Record("", 0, 0, 0, None, text))
        event.learns = False
        if event.features is None:
            raise BadEventError(Reason.LATE_LABEL, "the record has a label but no features")
        return event

    def event_time_ms(self, record: Record) -> int | None:
        """The time that `parse` would give the record, or None if it would reject that."""
        try:
            return self._time_ms(take(read_document(record), self._paths.time), record)
        except BadEventError:
            return None

    def _take_labels(self, document: dict[str, Any]) -> Labels | None:
        paths, positive = self._paths.label, self._paths.positive
        if len(paths) == 1:
            value = take(document, paths[0])
            return None if value is None else (read_label(value, positive),)
        labels = tuple(read_label(take(document, path), positive) for path in paths)
        return None if all(map(math.isnan, labels)) else labels

    def _flat_features(self, document: dict[str, Any], labels: Labels | None) -> bytes | None:
        """For a record with nothing at the features' path. None if it is a late label."""
        path = self._paths.features
        if self._joins:
            self._drop_ignored(document)
        if all(value is None for value in document.values()) and (labels or self._joins):
            return None
        if path == _DEFAULTS.features:
            return self.read_features(document)
        if labels and self._joins:
            return None
        raise BadEventError(Reason.BAD_FEATURE, f"the event has nothing at {path!r}")

    def read_features(self, fields: Any) -> bytes:
        if type(fields) is list:
            fields = by_position(fields)
        elif type(fields) is not dict:
            fault = f"{self._paths.features!r} is {quote(fields)}, not an object"
            raise BadEventError(Reason.BAD_FEATURE, fault)
        self._drop_ignored(fields)
        return pack(self._flatten(fields))

    def _drop_ignored(self, fields: dict[str, Any]) -> None:
        for name in self._paths.ignore:
            if take(fields, name.removeprefix(self._paths.features + ".")) is not None:
                self.never_ignored.discard(name)

    def _is_update(self, operation: object) -> bool:
        if operation in ("d", "t", "m"):
            raise BadEventError(Reason.DELETED, "a delete, truncation or message teaches nothing")
        if operation == "u" and not self._joins:
            raise BadEventError(
                Reason.UPDATED,
                "an update would teach the same row twice;"
                " with --label-window it gives the inserted row its label",
            )
        return operation == "u"

    def _check_late_label(
        self, event_id: object, labels: Labels | None, record: Record, only_labels: bool
    ) -> None:
        if not self._joins:
            raise BadEventError(
                Reason.LATE_LABEL,
                "the record has a label but no features; --label-window joins it to its event",
            )
        if labels is None:
            is_update = only_labels and record.topic != self._labels_topic
            raise BadEventError(
                Reason.UPDATED if is_update else Reason.BAD_LABEL,
                "the record brings no features, and has no label at "
                + ", ".join(map(repr, self._paths.label)),
            )
        if event_id is None:
            raise BadEventError(
                Reason.BAD_ID, f"a late label needs its event's id, at {self._paths.id!r} or as key"
            )

    def _time_ms(self, value: object, record: Record) -> int:
        if value is not None:
            return read_time_ms(value)
        if record.time_ms is None:
            raise BadEventError(
                Reason.BAD_TIME,
                f"a label join needs a time, and there is none at {self._paths.time!r}; see --time",
            )
        return record.time_ms


def read_document(record: Record) -> dict[str, Any]:
    text = record.decoded or record.value
    if text is None:
        raise BadEventError(Reason.DELETED, "a tombstone teaches nothing")
    if isinstance(text, BadEventError):
        # Raised itself, it would hold this frame and so its own record, which is never collected.
        raise BadEventError(text.reason, str(text))
    if len(text) > MAX_EVENT_BYTES:
        raise BadEventError(Reason.TOO_LARGE, f"the event is over {MAX_EVENT_BYTES} bytes")
    if record.key is not None and len(record.key) > MAX_KEY_BYTES:
        raise BadEventError(Reason.TOO_LARGE, f"the key is over {MAX_KEY_BYTES} bytes")
    try:
        document = _decode_json(text)
    except RecursionError:
        raise too_deep() from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadEventError(Reason.MALFORMED, f"{error}{_hint(text, record)}") from None
    if type(document) is not dict:
        raise BadEventError(Reason.MALFORMED, f"an event is a JSON object, not {quote(document)}")
    return document


def _hint(malformed: bytes, record: Record) -> str:
    has_schema = malformed[:1] in (b"\0", b"\1") or "__value_schema_id" in dict(
        record.headers or ()
    )
    if record.topic and has_schema:
        return "; it looks like Avro or JSON Schema, which needs --schema-registry URL"
    if malformed.strip() in (b"[", b"{") or b"}\r{" in malformed:
        return "; a file holds one whole event on each LF-ended line, as `jq -c` writes them"
    if b"NaN" in malformed or b"Infinity" in malformed:
        return "; JSON has no NaN or Infinity, so send null for a missing value"
    if not record.topic and not malformed.lstrip().startswith(b"{") and b"\0" not in malformed:
        return "; to read a table, name the file .csv or give --separator"
    return "; events are UTF-8 text, and this is binary or UTF-16" if b"\0" in malformed else ""
