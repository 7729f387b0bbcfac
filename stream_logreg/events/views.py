"""A run's features, packed once for each view: each way in which some model reads them."""

from collections.abc import Hashable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from stream_logreg.arrays import Indices, Mask, objects
from stream_logreg.config.model import EventSettings, ModelSettings
from stream_logreg.events.document import note_too_deep
from stream_logreg.events.event import Events
from stream_logreg.events.fields import as_object
from stream_logreg.events.flattener.flattener import Flattener
from stream_logreg.events.packed import NO_FEATURES, unpack
from stream_logreg.events.paths import Document
from stream_logreg.events.records import BadEventError, Faults, Reason
from stream_logreg.events.roles import Roles
from stream_logreg.events.selection import FLAGS, patterns_of
from stream_logreg.events.times import times_as_text

View = Hashable


def view_of(settings: ModelSettings) -> View:
    """Equal for models that can share packed features."""
    events = settings.events
    patterns = (frozenset(patterns_of(events, flag)) for flag in FLAGS)
    return settings.derives, () if settings.derives else events.cross, events.missing, *patterns


class ViewPacker:
    """Only the first view rejects a record. In another, that record has no features."""

    def __init__(self, views: Sequence[ModelSettings]) -> None:
        self.flatteners = list(map(Flattener, views))
        self.saw_ambiguous_weight = False  # a field of that name among flat features
        self._settings, self._joins = views[0].events, views[0].join.label_window is not None
        self._may_be_flat = self._settings.features == EventSettings().features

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
        texts = times_as_text(times) if is_timed else repeat(None)

        packed, has_features, refused = self.flatteners[0].flatten(fields, texts, max_bytes)
        count, rows = int(np.append(rows, len(events))[len(packed)]), rows[: len(packed)]
        events.features[rows, 0], events.is_flat[rows] = objects(packed), is_flat[rows]
        for place, error in refused.items():
            faults.note(int(rows[place]), error)
        for view, flattener in enumerate(self.flatteners[1:], 1):
            others = flattener.flatten(fields[: len(rows)], texts).features
            events.features[rows, view] = objects([each or NO_FEATURES for each in others])
        if is_flat.any():
            is_own = is_flat[rows]
            self._judge_flat(events, documents, rows[is_own], np.array(has_features, bool)[is_own])
        return count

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
            elif self._may_be_flat:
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
        events.features[late], events.is_flat[late] = None, False
        if self._settings.weight is None and self.flatteners[0].selection.keeps_field("weight"):
            self.saw_ambiguous_weight = self.saw_ambiguous_weight or any(
                "weight" in unpack(events.features[row, 0] or NO_FEATURES)
                for row, each in zip(rows.tolist(), flat, strict=True)
                if "weight" in each
            )
