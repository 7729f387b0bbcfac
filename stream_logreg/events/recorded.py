"""The latest events that `serve --record` has sent, so that one which comes twice is read once.

A request is retried, or a write that seemed to fail had happened. A join would know the id only
while its window is open, and an outage can be longer than that.
"""

from collections import OrderedDict
from collections.abc import Iterable

import numpy as np

from stream_logreg.arrays import Indices, Mask
from stream_logreg.events.event import SERVED, Events
from stream_logreg.events.notes import read_served

MAX_REMEMBERED = 100_000


class Recorded:
    """It holds hashes, and only of events that the state log holds, so followers have the same."""

    def __init__(self, keys: Iterable[int] = ()) -> None:
        self._numbers = OrderedDict((key, number) for number, key in enumerate(keys))
        self._count = len(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def keys(self) -> Indices:
        """The oldest first."""
        return np.fromiter(self._numbers, np.int64, len(self._numbers))

    def repeats(self, events: Events, joins: bool) -> Mask:
        """Which of these have come before. It changes nothing, and does not depend on how the
        events are cut into batches."""
        found, new, count = np.zeros(len(events), bool), dict[int, int](), self._count
        for row, key in _keys_of(events, joins):
            number = new.get(key, self._numbers.get(key))
            found[row] = number is not None and count - number <= MAX_REMEMBERED
            if not found[row]:
                new[key], count = count, count + 1
        return found

    def add(self, events: Events, joins: bool) -> None:
        """None of them repeats another."""
        for _, key in _keys_of(events, joins):
            self._numbers[key], self._count = self._count, self._count + 1
            if len(self._numbers) > MAX_REMEMBERED:
                self._numbers.popitem(last=False)


def _keys_of(events: Events, joins: bool) -> list[tuple[int, int]]:
    """With their rows. Another event with the same id is no repeat."""
    if not any(served := events.notes[:, SERVED]):
        return []
    is_logged = joins | (events.has_labels & (events.weights > 0))
    [rows] = (served.astype(bool) & is_logged).nonzero()
    return [(row, read_served(served[row]).request) for row in rows.tolist()]
