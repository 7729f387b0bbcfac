"""How much of a file is out of the order of time, by more than a join can make up for."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stream_logreg.events.event import Events

_AGREEING = 5  # records in a row that make a time reached, so that a wrong one does not


class Disorder:
    def __init__(self) -> None:
        self._recent_ms = np.zeros(_AGREEING - 1, np.int64)
        self._reached_ms = 0
        # Of events, and of late labels, which may be few and yet all be out of place.
        self._records, self._behind = np.zeros((2, 2), np.int64)

    def add(self, events: Events, window_ms: int) -> None:
        if not len(events):
            return
        times_ms = np.append(self._recent_ms, events.times_ms)
        agreed_ms = sliding_window_view(times_ms, _AGREEING).min(axis=1)
        reached_ms = np.maximum.accumulate(np.maximum(agreed_ms, self._reached_ms))
        self._recent_ms, self._reached_ms = times_ms[1 - _AGREEING :], reached_ms[-1]
        is_label = ~events.has_features
        self._records += np.bincount(is_label, minlength=2)
        self._behind += np.bincount(is_label[events.times_ms < reached_ms - window_ms], minlength=2)

    def worst(self) -> tuple[str, int, float]:
        """Of events and labels, those that are the more often behind: how many are, and what
        share."""
        shares = self._behind / np.maximum(self._records, 1)
        kind = int(shares.argmax())
        return ("events", "labels")[kind], int(self._behind[kind]), float(shares[kind])
