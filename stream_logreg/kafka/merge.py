"""Partitions merged by time, so that a backlog is not learned one partition at a time.

The order depends only on the records, not on how they were fetched: nothing is released while a
partition that is not at its end might still hold an earlier record.
"""

import heapq
from collections.abc import Callable, Sequence

from stream_logreg.events.records import Record, size_bytes

TimeOf = Callable[[Record], int | None]


class Backlog:
    """One partition's records that are fetched but not yet released."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.size_bytes = 0
        self.at_end = False
        # A record is due at its own time or its successor's, whichever is earlier. One timestamp
        # far in the future would otherwise hold up all that is behind it.
        self.due_ms: list[int] = []
        self._last_ms = 0

    def extend(self, records: list[Record], time_of: TimeOf | None) -> None:
        """With no `time_of` there is no other partition, and no need to look at times."""
        self.records += records
        self.size_bytes += size_bytes(records)
        if time_of is None or not records:
            return
        times_ms = []
        for time_ms in map(time_of, records):
            self._last_ms = self._last_ms if time_ms is None else time_ms
            times_ms.append(self._last_ms)
        if self.due_ms:
            self.due_ms[-1] = min(self.due_ms[-1], times_ms[0])
        self.due_ms += map(min, times_ms, times_ms[1:])
        self.due_ms.append(self._last_ms)

    @property
    def ready(self) -> int:
        """How many records have a due time that can no longer change."""
        return len(self.records) if self.at_end else max(len(self.records) - 1, 0)

    @property
    def holds_up_others(self) -> bool:
        return not self.at_end and not self.ready

    def drop(self, count: int) -> None:
        whole = count >= len(self.records)
        self.size_bytes = 0 if whole else self.size_bytes - size_bytes(self.records[:count])
        del self.records[:count], self.due_ms[:count]


def merge(backlogs: Sequence[Backlog], limit: int) -> list[Record]:
    """Release up to `limit` records, earliest first. Ties go to the earlier partition."""
    if len(backlogs) == 1:
        records = backlogs[0].records[:limit]
        backlogs[0].drop(limit)
        return records
    if any(backlog.holds_up_others for backlog in backlogs):
        return []

    records = []
    taken = [0] * len(backlogs)
    ready = [backlog.ready for backlog in backlogs]
    heads = [(backlog.due_ms[0], place) for place, backlog in enumerate(backlogs) if ready[place]]
    heapq.heapify(heads)
    while heads and len(records) < limit:
        _, place = heapq.heappop(heads)
        backlog, first = backlogs[place], taken[place]
        last = min(ready[place], first + limit - len(records))
        end = first + 1 if heads else last
        while end < last and (backlog.due_ms[end], place) < heads[0]:
            end += 1
        records += backlog.records[first:end]
        taken[place] = end
        if end < ready[place]:
            heapq.heappush(heads, (backlog.due_ms[end], place))
        elif not backlog.at_end:
            break
    for backlog, count in zip(backlogs, taken, strict=True):
        backlog.drop(count)
    return records
