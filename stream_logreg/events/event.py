"""Validated events, and the limits that every event is held to."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_logreg.arrays import Floats, Indices, Mask, Objects, Table, objects

MAX_EVENT_BYTES = 512 * 1024
MAX_KEY_BYTES = 16 * 1024
MAX_ID_LENGTH = 1024
MAX_NAME_LENGTH = 200  # a longer field or category is shortened, not refused
MAX_DEPTH = 16
MAX_FEATURES = 20_000
MAX_NAMES_LENGTH = 1000 * MAX_FEATURES  # of all an event's names, before they are shortened
# Large enough for a time in nanoseconds, small enough that sums of squares stay finite.
MAX_VALUE = 1e20
EXACT_WHOLE = 2.0**53  # from here on, a float cannot tell whole numbers apart
MAX_TEXT_LENGTH = 16_000  # words are taken from no more of a text
MAX_WEIGHT = 1e9

NO_TICKET = NO_PLACE = -1
SERVED, CARRIED, NOTES = range(3)  # the columns of its notes, and their count
NESTED, FLAT = 0, -1  # whether its features had a member of their own, or stood beside its id
SIZE_BITS = 24  # the low ones of a shape


def shape_of(names: Iterable[str]) -> int:
    """A hash of a record's names. Its size in bytes is to be added."""
    return zlib.crc32("\0".join(sorted(names)).encode(errors="replace")) + 1 << SIZE_BITS


@dataclass(frozen=True, eq=False)
class Events(Table):
    """In the order that they came. One with no features is a late label, and one with no id
    either tells a join of a partition."""

    ids: Objects  # str, int, float or None
    features: Objects  # [events, views]: packed, or None
    labels: Floats  # [events, outputs]: 1, 0, or NaN where absent
    weights: Floats
    label_weights: Floats  # the weight that it gives its event, if it is a late label. Or NaN
    places: Indices  # of their records in the batch, if they have any
    # When and where each came, as a label join needs to know.
    times_ms: Indices
    known_ms: Indices  # when its own label became known, or 0 if it does not say
    partitions: Indices
    on_labels_topic: Mask
    shapes: Indices  # `NESTED`, `FLAT`, or the `shape_of` a flat record that has a label
    notes: Objects  # [events, NOTES]: see notes.py

    @classmethod
    def blank(cls, count: int, outputs: int, views: int) -> Self:
        ids, features = np.empty(count, object), np.empty((count, views), object)
        labels, weights = np.empty((count, outputs)), np.empty(count)
        places, times_ms, known_ms, partitions, shapes = np.zeros((5, count), np.int64)
        labels[:], weights[:], places[:] = np.nan, 1, NO_PLACE
        arrivals = times_ms, known_ms, partitions, np.zeros(count, bool), shapes
        label_weights, notes = np.full(count, np.nan), np.empty((count, NOTES), object)
        return cls(ids, features, labels, weights, label_weights, places, *arrivals, notes)

    @classmethod
    def of(cls, features: list[bytes], labels: Floats) -> Self:
        """Events that no record brought, in one view."""
        events = cls.blank(len(labels), labels.shape[1], 1)
        events.features[:, 0], events.labels[:] = objects(features), labels
        return events

    @property
    def has_features(self) -> Mask:
        return self.features[:, 0].astype(bool)

    @property
    def has_labels(self) -> Mask:
        return np.asarray((self.labels >= 0).any(axis=1))
