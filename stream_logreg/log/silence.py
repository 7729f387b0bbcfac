"""Telling a state log that nobody writes from one whose commits cannot be read yet.

An open transaction, of any program, hides all that follows it, and a quota holds it back. The high
watermark is subject to neither.
"""

import math


class Silence:
    """The time since a reader last met an entry. It is counted in polls alone, so that a reader
    that was busy or frozen blames nobody."""

    def __init__(self) -> None:
        self.waited_s = 0.0
        self.sampled_s = -math.inf
        self._moved_s = 0.0  # when the latest high watermark was first seen
        self._last_seen_s: dict[int, float] = {}  # for each high watermark

    def sample(self, high_watermark: int) -> None:
        if high_watermark not in self._last_seen_s:
            self._moved_s = self.waited_s
        self.sampled_s = self._last_seen_s[high_watermark] = self.waited_s

    def proven_s(self, position: int) -> float:
        """For how long no entry can have been written, given that there is none below `position`.

        Either nothing at all was written, or all that was has been read.
        """
        read = (seen_s for offset, seen_s in self._last_seen_s.items() if offset <= position)
        return max(0.0, self.sampled_s - self._moved_s, *read)
