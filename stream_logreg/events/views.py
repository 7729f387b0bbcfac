"""A run's features, packed once for each view: each way in which some model reads them."""

import functools
from collections.abc import Hashable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from stream_logreg.arrays import Indices, Mask, lengths, objects
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.document import note_too_deep
from stream_logreg.events.event import FLAT, NESTED, SIZE_BITS, Events, shape_of
from stream_logreg.events.fields import as_object, as_text
from stream_logreg.events.flattener.flattener import Flattener
from stream_logreg.events.numbers import read_number
from stream_logreg.events.packed import NO_FEATURES, unpack
from stream_logreg.events.paths import Document
from stream_logreg.events.records import BadEventError, Faults, Reason
from stream_logreg.events.roles import Roles
from stream_logreg.events.selection import FLAGS, patterns_of
from stream_logreg.events.times import TimeReader

View = Hashable
# An epoch time that is earlier may be a duration, or count from the start of its data.
FIRST_REAL_TIME = "1973-03"


def view_of(settings: ModelSettings) -> View:
    """Equal for models that can share packed features."""
    events = settings.events
    patterns = (frozenset(patterns_of(events, flag)) for flag in FLAGS)
    crosses = () if settings.derives else events.cross
    return settings.derives, events.interprets, crosses, events.missing, *patterns


class ViewPacker:
    """Only the first view rejects a record. In another, that record has no features."""

    def __init__(self, views: Sequence[ModelSettings]) -> None:
        self.flatteners = list(map(Flattener, views))
        self.saw_ambiguous_weight = False  # a field of that name among flat features
        self._settings, self._joins = views[0].events, views[0].join.label_window is not None
        self._shape_of = functools.lru_cache(16)(shape_of)
        self._times = TimeReader(self._settings.time_format)

    def pack(
        self,
        events: Events,
        documents: list[Document],
        roles: Roles,
        faults: Faults,
        max_bytes: float,
    ) -> int:
        """Fill in the features of the first rows, to about `max_bytes`, and return how many those
        are. A late label is left with none."""
        is_flat = np.array([each is None for each in roles.fields])
        fields = self._fields_of(documents, roles, is_flat, events.has_labels, faults)
        rows = np.flatnonzero([each is not None for each in fields])
        times = roles.times
        if len(rows) < len(fields):
            fields, times = (objects(each)[rows].tolist() for each in (fields, times))
        is_timed = any(each.time_name for each in self.flatteners) and times.count(None) < len(
            times
        )
        texts: Any = self._times.minutes(times) if is_timed else repeat(None)
        with_times = fields
        if is_timed and not self._joins and (None in texts or min(texts) < FIRST_REAL_TIME):
            with_times = list(map(self._with_time, fields, is_flat[rows].tolist(), times, texts))
        given = [with_times if f.time_name and f.interprets else fields for f in self.flatteners]

        packed, has_features, refused = self.flatteners[0].flatten(given[0], texts, max_bytes)
        count, rows = int(np.append(rows, len(events))[len(packed)]), rows[: len(packed)]
        events.features[rows, 0], events.shapes[rows] = objects(packed), FLAT * is_flat[rows]
        for place, error in refused.items():
            faults.note(int(rows[place]), error)
        for view, flattener in enumerate(self.flatteners[1:], 1):
            others = flattener.flatten(given[view][: len(rows)], texts).features
            events.features[rows, view] = objects([each or NO_FEATURES for each in others])
        if is_flat.any():
            is_own = is_flat[rows]
            self._judge_flat(events, documents, rows[is_own], np.array(has_features, bool)[is_own])
        return count

    def _with_time(self, fields: Any, is_flat: bool, time: Any, minute: str | None) -> Any:
        """In a flat event, a `time` that is none is a feature. One that may be none is both."""
        if not is_flat or time is None or (minute and minute >= FIRST_REAL_TIME):
            return fields
        is_number = minute and minute >= "1970" and read_number(as_text(time), "point") is not None
        name = self._settings.feature_name(self._settings.time)
        return fields | {name: {"value": time} if is_number else time}

    def _fields_of(
        self,
        documents: list[Document],
        roles: Roles,
        is_flat: Mask,
        has_labels: Mask,
        faults: Faults,
    ) -> list[Any]:
        """Each record's features, as an object or a list, or else None. With nothing at their path,
        they stand beside its id."""
        path, fields = self._settings.features, roles.fields.copy()
        beside = [
            {} if flat else each for each, flat in zip(documents, is_flat.tolist(), strict=True)
        ]
        unusual = [row for row, own in enumerate(fields) if type(own) is not dict or len(own) == 1]
        for row in roles.updates:
            beside[row] = {}
        note_too_deep(beside, faults)
        for row in set(unusual).difference(roles.updates):
            if fields[row] is not None:
                fields[row] = as_object(fields[row])
                if type(fields[row]) not in (dict, list):
                    subject, fault = f"{path!r} is ", ", not an object; see --features"
                    error = BadEventError.quoting(Reason.BAD_FEATURE, subject, fields[row], fault)
                    faults.note(row, error)
            elif self._settings.may_be_flat:
                fields[row] = documents[row]
            elif not (self._joins and (has_labels[row] or roles.label_weights[row] == 0)):
                fault = f"the event has nothing at --features {path}"
                faults.note(row, BadEventError(Reason.BAD_FEATURE, fault))
        for row in (*faults, *roles.updates):
            fields[row] = None
        return fields

    def _judge_flat(
        self, events: Events, documents: list[Document], rows: Indices, has_features: Mask
    ) -> None:
        """A flat record that brings a label and nothing else is a late label."""
        flat = [documents[row] for row in rows.tolist()]
        is_empty = np.fromiter(map(len, flat), np.int64, len(flat)) == 0
        if self._joins:
            late = rows[~has_features & (events.has_labels[rows] | is_empty)]
        else:
            late = rows[is_empty & events.has_labels[rows]]
        events.features[late], events.shapes[late] = None, NESTED
        if self._joins:  # one that has other fields may be a late label too
            labelled = rows[has_features & events.has_labels[rows]]
            names = (tuple(documents[row]) for row in labelled.tolist())
            sizes = np.minimum(lengths(events.features[labelled, 0]), 2**SIZE_BITS - 1)
            events.shapes[labelled] = np.fromiter(map(self._shape_of, names), np.int64) + sizes
        if self._settings.weight is None and self.flatteners[0].selection.keeps_field("weight"):
            self.saw_ambiguous_weight = self.saw_ambiguous_weight or any(
                "weight" in unpack(events.features[row, 0] or NO_FEATURES)
                for row, each in zip(rows.tolist(), flat, strict=True)
                if "weight" in each
            )
