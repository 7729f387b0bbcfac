"""What a record says besides its features: its id, labels, time and weight, and whether it is a
change to a row. Each is taken out of the documents, so none can leak into the features."""

import functools
from collections import Counter
from contextlib import suppress
from itertools import compress, repeat
from operator import contains, not_
from typing import Any, NamedTuple

import numpy as np

from stream_logreg.arrays import Floats, Indices
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.containers import from_pairs
from stream_logreg.events.fields import (
    CHANGE_MARKS,
    are_ids,
    as_object,
    as_scalar,
    as_text,
    missing_values,
    read_id,
    read_label,
    read_weight,
    unwrapped,
)
from stream_logreg.events.paths import Document, take, take_scalars
from stream_logreg.events.records import NO_TIME, BadEventError, Faults, Reason, Records
from stream_logreg.events.times import LAST_EPOCH_MS, TimeReader

ONLY_A_LABEL = "the record has a label but no features"
_DAY_MS = 86_400_000
_MOST_NEGATIVES, _LONGEST_NEGATIVE = 100, 100
_OPERATION, _DELETED = CHANGE_MARKS


class Roles(NamedTuple):
    """A column for each, with a row for each document."""

    ids: list[Any]
    labels: Floats  # [rows, outputs]
    times: list[Any]  # as they were given
    weights: Floats  # NaN where none is given
    label_weights: Floats  # the same, if the record proves to be a late label
    label_times: list[Any]  # when a row's own label became known, as it was given
    fields: list[Any]  # at the features' path, if anything is there
    updates: list[int]  # the rows that are, and so bring only a label


class RoleReader:
    """For events, or for the records that `--labels-topic` and `--labels-where` select."""

    def __init__(self, settings: ModelSettings, reads_labels: bool) -> None:
        self.reads_labels = reads_labels
        self.on_labels_topic = on_labels_topic = reads_labels and bool(settings.join.labels_topic)
        # For the cautions: the values that were read as false. It changes no result.
        self.negatives: Counter[str] = Counter()
        self.times = TimeReader(settings.events.time_format)
        self._settings = events = settings.events
        join, self._joins = settings.join, settings.join.label_window is not None
        self._missing = missing_values(events.missing)
        self.id_path = (reads_labels and join.labels_id) or events.id
        self.time_path = (reads_labels and join.labels_time) or events.time
        self._label_paths = () if reads_labels and join.implied_label else events.label
        own = self.id_path, self.time_path, *self._label_paths
        self._known_path = None if reads_labels else join.own_label_time
        self.paths = own if on_labels_topic else (*settings.paths, *own)
        # Debezium says what happened to a row beside its "after", or in the row once flattened.
        envelope, after, _ = f".{events.features}.".partition(".after.")
        self._operation_path = f"{envelope}.op".lstrip(".") if after else None

    def take(self, documents: list[Document], records: Records, faults: Faults) -> Roles:
        updates = self._updates(documents, faults)
        ids = take_scalars(documents, self.id_path)
        if not are_ids(ids):
            ids = faults.map(read_id, ids, records.keys.tolist())
        labels = np.ones((len(documents), len(self._settings.label)))
        for output, path in enumerate(self._label_paths):
            labels[:, output] = self._labels(take_scalars(documents, path), faults)
        times, named = take_scalars(documents, self.time_path), self._settings.weight
        label_times = take_scalars(documents, self._known_path) if self._known_path else []
        weights = take_scalars(documents, named) if named and named != "none" else []
        fields = take(documents, self._settings.features)
        if self._settings.interprets and not {dict, type(None)}.issuperset(map(type, fields)):
            fields = list(map(self._held_features, documents, fields))
        doubtful: list[int] = []
        if named is None and any(map(contains, documents, repeat("weight"))):
            weights, doubtful = self._unnamed_weights(documents, fields, labels)
        own = np.full(len(ids), np.nan)
        if weights.count(None) < len(weights):
            own[:] = faults.map(read_weight, weights, instead=np.nan)
        of_labels = own.copy() if doubtful else own
        for row in doubtful:
            with suppress(BadEventError):
                of_labels[row] = read_weight(as_scalar(documents[row]["weight"]))
        return Roles(ids, labels, times, own, of_labels, label_times, fields, updates)

    def _held_features(self, document: Document, value: Any) -> Any:
        """Among other fields, `features` is one of them unless it is an object or a vector. It is
        then put back, and None is returned."""
        held = value if type(value) is dict else as_object(value)
        if value is None or type(held) is dict:
            return held
        if type(held) is list and from_pairs(held):
            return from_pairs(held)
        is_vector = type(held) is list and not {int, float}.isdisjoint(map(type, held))
        if is_vector or not self._settings.may_be_flat or document.keys() <= {"weight"}:
            return value
        document[self._settings.features] = value
        return None

    def _unnamed_weights(
        self, documents: list[Document], fields: list[Any], labels: Floats
    ) -> tuple[list[Any], list[int]]:
        """Among flat features, a field called "weight" may be one of them. Such a one stays, and
        its row is returned if that may yet prove to be a late label."""
        may_be_label = np.asarray((labels >= 0).any(axis=1) & self._joins).tolist()
        holders, doubtful = documents.copy(), []
        for row, each in enumerate(documents):
            withdraws = self._joins and each.get("weight") in (0, "0")
            is_label = self.reads_labels or (len(each) == 1 and (may_be_label[row] or withdraws))
            if fields[row] is None and not is_label:
                holders[row] = {}
                doubtful += [row] * (may_be_label[row] and "weight" in each)
        return take_scalars(holders, "weight"), doubtful

    def read_label(self, value: Any) -> float:
        return read_label(value, self._settings.positive, self._missing)

    def times_ms(self, times: list[Any], records: Records, faults: Faults) -> Indices:
        """A record that says none has its timestamp."""
        times_ms = np.minimum(records.times_ms, LAST_EPOCH_MS)
        if None not in times:
            times_ms[:] = self.times.times_ms(times, faults)
        elif rows := [row for row, time in enumerate(times) if time is not None]:
            times_ms[rows] = self.times.times_ms([times[row] for row in rows], refused := Faults())
            for place, error in refused.items():
                faults.note(rows[place], error)
        for row in np.flatnonzero(times_ms == NO_TIME).tolist():
            fault = f"a label join needs a time, and there is none at {self._settings.time!r}"
            faults.note(row, BadEventError(Reason.BAD_TIME, f"{fault}; see --time"))
        return times_ms

    def known_ms(self, label_times: list[Any], times_ms: Indices) -> Indices:
        """When each row's own label became known, or 0 if it does not say. A time that cannot be
        read says nothing: to reject the row would lose just the positives. Nor does one that is
        earlier than its event's date."""
        known_ms = np.zeros(len(label_times), np.int64)
        rows = [row for row, each in enumerate(label_times) if each is not None]
        known_ms[rows] = self.times.times_ms([label_times[row] for row in rows], Faults())
        return np.where(known_ms > np.maximum(times_ms - _DAY_MS, 0), known_ms, 0)

    def why_no_late_label(self, has_label: bool, is_update: bool) -> BadEventError:
        """For a record with no features, which lacks a join, a label or an id."""
        if not self._joins:
            fault = f"{ONLY_A_LABEL}; --label-window joins it to its event"
            return BadEventError(Reason.LATE_LABEL, fault)
        if has_label:
            fault = f"a late label needs its event's id, at {self.id_path!r} or as key"
            return BadEventError(Reason.BAD_ID, fault + "; see --labels-id" * self.reads_labels)
        return BadEventError(
            Reason.UPDATED
            if (is_update or self.reads_labels) and not self.on_labels_topic
            else Reason.BAD_LABEL,
            "the record brings no features, and has no label at "
            + ", ".join(map(repr, self._settings.label))
            + "; if every such record is a positive, give --implied-label" * self.reads_labels,
        )

    def _labels(self, values: list[Any], faults: Faults) -> list[float]:
        are_hashable = {dict, list}.isdisjoint(map(type, values))
        remember = functools.lru_cache(None, typed=True)
        rule = remember(self.read_label) if are_hashable and len(values) > 8 else self.read_label
        labels = faults.map(rule, values, instead=np.nan)
        for value, count in Counter(compress(values, map(not_, labels))).items():
            text = as_text(value)[:_LONGEST_NEGATIVE]
            if text in self.negatives or len(self.negatives) < _MOST_NEGATIVES:
                self.negatives[text] += count
        return labels

    def _updates(self, documents: list[Document], faults: Faults) -> list[int]:
        features, marks = self._settings.features, {}
        for row, each in enumerate(documents):
            if _OPERATION not in each and type(inner := each.get(features)) is dict:
                each = inner
            if _OPERATION in each or _DELETED in each:
                marks[row] = [unwrapped(each.pop(mark, None)) for mark in CHANGE_MARKS]
        if self._operation_path:
            for row, operation in enumerate(take_scalars(documents, self._operation_path)):
                marks.setdefault(row, [None, None])[0] = operation
        for row, (operation, deleted) in marks.items():
            if operation in ("d", "t", "m") or deleted in ("true", True):
                fault = "a delete, truncation or message teaches nothing"
                faults.note(row, BadEventError(Reason.DELETED, fault))
            elif operation == "u" and not self._joins:
                fault = "an update would teach the same row twice"
                cure = "with --label-window it gives the inserted row its label"
                faults.note(row, BadEventError(Reason.UPDATED, f"{fault}; {cure}"))
        return [row for row, (operation, _) in marks.items() if operation == "u"]
