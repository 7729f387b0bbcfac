"""One topic's time, read from its records and proof against wrong ones.

A window that closes cannot be opened again. So a small step is taken on trust, but a leap counts
only when the records after it agree: as many as the time that it passes over usually holds.
"""

from msgspec import Struct

IN_A_ROW = 100  # records that agree on a time, before they outweigh one that does not
# Chance does not explain a silence in which so many records were due.
MANY_DUE = 12
_FEW_DUE = 5
DAY_MS = 24 * 3600 * 1000
_YEAR_MS = 365 * DAY_MS


class StreamClock(Struct):
    now_ms: int = 0
    # The times of the latest records, while they have been far ahead of `now_ms`.
    leaps_ms: list[int] = []
    records_behind: int = 0
    leaping: int = 0  # all such records, of which the list holds the last
    leap_to_ms: int = 0  # the earliest of their times
    # The usual pace: so many records have come since then. Both forget all but two windows.
    records: int = 0
    counted_since_ms: int = 0

    def observe(self, time_ms: int, window_ms: int, witnesses: int) -> None:
        """`witnesses` is the fewest records in a row that must leap before the clock follows."""
        now_ms = self.now_ms
        if time_ms > now_ms + window_ms // 10:
            self.records_behind = 0
            self._observe_leap(time_ms, window_ms, witnesses)
            return
        if time_ms < now_ms - window_ms:
            self.records_behind += 1
            if self.records_behind >= IN_A_ROW:  # the clock was misled after all
                self.now_ms = self.counted_since_ms = time_ms
                self.records_behind = self.records = self.leaping = 0
                self.leaps_ms.clear()
            return

        self.records_behind = 0
        self.records += 1
        if time_ms > now_ms:
            self.now_ms = time_ms
            if time_ms - self.counted_since_ms > 2 * window_ms and self.records > 2 * IN_A_ROW:
                self.records //= 2
                self.counted_since_ms = (self.counted_since_ms + time_ms) // 2
        if self.leaps_ms:
            # One straggler ends a short run. A long one ends when it is outvoted.
            del self.leaps_ms[-1 if self.leaping >= IN_A_ROW else 0 :]

    def _observe_leap(self, time_ms: int, window_ms: int, witnesses: int) -> None:
        leaps_ms = self.leaps_ms
        self.leaping = self.leaping + 1 if leaps_ms else 1
        self.leap_to_ms = min(self.leap_to_ms, time_ms) if leaps_ms else time_ms
        leaps_ms.append(time_ms)
        del leaps_ms[:-IN_A_ROW]
        if self.leaping < (IN_A_ROW if self.is_wild(time_ms) else min(witnesses, IN_A_ROW)):
            return
        # Traffic may have fallen, so fewer are enough once they have gone on for a whole window.
        has_lasted = time_ms - self.leap_to_ms >= window_ms
        enough = (min if has_lasted else max)(self.due_in(window_ms), IN_A_ROW)
        span_ms = self.leap_to_ms - self.now_ms
        due = min(self.due_in(span_ms), enough, self.records)
        # A short lull is common, and if it is false it cuts off only the ends of a few windows.
        if due > max(self.leaping, IN_A_ROW if 4 * span_ms < window_ms else _FEW_DUE):
            return

        self.counted_since_ms = self.counted_since_ms or self.leap_to_ms
        self.now_ms = min(leaps_ms)
        for leap_ms in sorted(leaps_ms):
            if leap_ms <= self.now_ms + window_ms // 10:
                self.now_ms = leap_ms
        self.leaps_ms = [leap_ms for leap_ms in leaps_ms if leap_ms > self.now_ms]
        self.records += self.leaping - len(self.leaps_ms)
        self.leaping, self.leap_to_ms = len(self.leaps_ms), min(self.leaps_ms, default=0)

    def due_in(self, span_ms: int) -> int:
        """How many records so much time holds, at the usual pace."""
        return self.records * span_ms // max(self.now_ms - self.counted_since_ms, 1)

    @property
    def latest_ms(self) -> int:
        """The latest time that no later record has contradicted."""
        return self.leaps_ms[-1] if self.leaps_ms else self.now_ms

    @property
    def final_ms(self) -> int:
        """At the stream's end no witness can come, and only a leap of a year is doubted."""
        return self.now_ms if self.is_wild(self.latest_ms) else self.latest_ms

    def is_wild(self, time_ms: int) -> bool:
        return 0 < self.now_ms < time_ms - _YEAR_MS
