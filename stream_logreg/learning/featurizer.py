"""Events into the flat arrays that the kernel reads. This is the hottest Python loop."""

import itertools
import math
import struct
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_logreg.events.event import Event
from stream_logreg.learning.examples import Examples, Floats
from stream_logreg.learning.vocabulary import Vocabulary


def featurize(events: list[Event], vocabulary: Vocabulary, outputs: int) -> Examples:
    known = vocabulary.slots.get
    number_starts, number_slots = array("q", [0]), array("q")
    category_starts, category_slots = array("q", [0]), array("q")
    number_values: list[float] = []
    # Most events have the same numbers as the one before, and so need no look-ups for them.
    last_names: tuple[str, ...] = ()
    last_slots = array("q")

    for event in events:
        assert event.features is not None
        names, values, categories = event.features
        slots: list[Any] = list(map(known, categories)) if categories else []
        if names != last_names:
            found: list[Any] = list(map(known, names))
            if None not in found:
                last_names, last_slots = names, array("q", found)
        if names == last_names and None not in slots:
            number_slots += last_slots
            number_values += values
        else:
            numbers, slots = vocabulary.resolve(event.features, event.learns)
            number_slots.extend(numbers)
            number_values += numbers.values()
        category_slots.fromlist(slots)
        number_starts.append(len(number_values))
        category_starts.append(len(category_slots))

    absent = (math.nan,) * outputs
    labels = [event.labels or absent if event.learns else absent for event in events]
    return Examples(
        number_starts=np.asarray(number_starts, np.int64),
        number_slots=np.asarray(number_slots, np.int64),
        number_values=_floats(number_values),
        category_starts=np.asarray(category_starts, np.int64),
        category_slots=np.asarray(category_slots, np.int64),
        labels=_floats(list(itertools.chain.from_iterable(labels))).reshape(-1, outputs),
        weights=_floats([event.weight for event in events]),
        tickets=np.array([event.ticket for event in events], np.int64),
        slot_count=len(vocabulary.names),
    )


def _floats(values: Sequence[float]) -> Floats:
    """`np.array(values)`, at a third of its cost."""
    floats = np.empty(len(values))
    struct.Struct(f"{len(values)}d").pack_into(floats.data, 0, *values)
    return floats
