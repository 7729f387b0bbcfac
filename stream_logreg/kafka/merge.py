"""Partitions merged by time, so that a backlog is not learned one partition at a time.

The order depends only on the records, not on how they were fetched: nothing is released while a
partition that is not at its end might still hold an earlier record.
"""

import heapq
import math
from collections import deque
from collections.abc import Callable, Sequence

from stream_logreg.events.records import Record, size_bytes

LONGEST_RUN = 100  # of wrong times that holds nothing up
_AGREEING = 3  # so that a stray time in the past pulls no others forward
LOOKAHEAD = LONGEST_RUN + _AGREEING

TimeOf = Callable[[Record], int | None]


class Backlog:
    """One partition's records that are fetched but not yet released."""

    def __init__(self, share_bytes: float = math.inf) -> None:
        self._share_bytes = share_bytes
        self.records: list[Record] = []
        self.size_bytes = 0
        self.at_end = False
        # A record is due at its own time, or earlier if the records that follow it agree on that. A
        # run of timestamps far in the future would otherwise hold up all that is behind it.
        self.due_ms: list[int] = []
        self._recent_ms = deque([0], _AGREEING)
        self._settled = 0  # records that had nothing after them when the partition was at its end

    def extend(self, records: list[Record], time_of: TimeOf | None) -> None:
        """With no `time_of` there is no other partition, and no need to look at times."""
        self.records += records
        self.size_bytes += size_bytes(records)
        if time_of is None or not records:
            return
        due, recent = self.due_ms, self._recent_ms
        for time_ms in map(time_of, records):
            recent.append(time_ms := recent[-1] if time_ms is None else time_ms)
            if due and due[-1] > time_ms:
                due[-1] = time_ms
            if len(due) > _AGREEING and due[-_AGREEING - 1] > (agreed_ms := max(recent)):
                for place in range(len(due) - _AGREEING - 1, max(len(due) - LOOKAHEAD, 0) - 1, -1):
                    if due[place] <= agreed_ms:
                        break
                    due[place] = agreed_ms
            due.append(time_ms)

    def note_end(self, at_end: bool) -> None:
        self.at_end = at_end
        self._settled = len(self.records) if at_end else self._settled

    @property
    def ready(self) -> int:
        """How many records need not wait for those after them."""
        count = len(self.records)
        # Records so large that the lookahead would not fit get one record's worth of it.
        lookahead = 1 if count <= LOOKAHEAD and self.size_bytes > self._share_bytes else LOOKAHEAD
        return max(self._settled, count - lookahead)

    @property
    def is_full(self) -> bool:
        return self.size_bytes > self._share_bytes and self.ready > 0

    @property
    def holds_up_others(self) -> bool:
        return not self.at_end and not self.ready

    def drop(self, count: int) -> None:
        if 2 * count > len(self.records):  # measure whichever part is smaller
            self.size_bytes = size_bytes(self.records[count:])
        else:
            self.size_bytes -= size_bytes(self.records[:count])
        del self.records[:count], self.due_ms[:count]
        self._settled = max(self._settled - count, 0)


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
