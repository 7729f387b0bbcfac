"""The stream's own time, read from its records and proof against a few wrong ones.

A clock that believed one timestamp far in the future would close every window at once, and for
good. So a small step is taken on trust, but a leap counts only when the records after it agree.
"""

from msgspec import Struct

MAX_WITNESSES = 100
_YEAR_MS = 365 * 24 * 3600 * 1000


class StreamClock(Struct):
    now_ms: int = 0
    # The times of the latest records, while each has been far ahead of `now_ms`.
    leaps_ms: list[int] = []
    records_behind: int = 0

    def observe(self, time_ms: int, window_ms: int, witnesses: int) -> None:
        """`witnesses` is how many records in a row must leap before the clock follows them."""
        step_ms = window_ms // 10
        self.records_behind = self.records_behind + 1 if time_ms < self.now_ms - window_ms else 0
        if self.records_behind >= MAX_WITNESSES:
            # The clock was misled after all.
            self.now_ms, self.records_behind = time_ms, 0

        if time_ms <= self.now_ms + step_ms:
            self.now_ms = max(self.now_ms, time_ms)
            self.leaps_ms.clear()
            return
        self.leaps_ms.append(time_ms)
        if len(self.leaps_ms) >= witnesses:
            self.now_ms = min(self.leaps_ms)
            for leap_ms in sorted(self.leaps_ms):
                if leap_ms <= self.now_ms + step_ms:
                    self.now_ms = leap_ms
            self.leaps_ms = [leap_ms for leap_ms in self.leaps_ms if leap_ms > self.now_ms]

    @property
    def latest_ms(self) -> int:
        """The latest time that no later record has contradicted."""
        return self.leaps_ms[-1] if self.leaps_ms else self.now_ms

    @property
    def final_ms(self) -> int:
        """At the stream's end no witness can come, and only a lone leap of a year is doubted."""
        is_lone = len(self.leaps_ms) == 1 and self.now_ms
        return (
            self.now_ms if is_lone and self.latest_ms - self.now_ms > _YEAR_MS else self.latest_ms
        )
