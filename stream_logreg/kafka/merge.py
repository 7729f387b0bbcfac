"""Partitions merged by time, so that a backlog is not learned one partition at a time.

The order depends only on the records, not on how they were fetched: nothing is released while a
partition that is not at its end might still hold an earlier record.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from stream_logreg.arrays import Indices
from stream_logreg.compiled import entry_point
from stream_logreg.events.records import NO_RECORDS, NO_TIME, Records

LONGEST_RUN = 100  # of wrong times that holds nothing up
_AGREEING = 3  # so that a stray time in the past pulls no others forward
LOOKAHEAD = LONGEST_RUN + _AGREEING

TimeOf = Callable[[Records], Indices]


class Backlog:
    """One partition's records that are fetched but not yet released."""

    def __init__(self, share_bytes: float = math.inf) -> None:
        self._share_bytes = share_bytes
        self._runs: deque[Records] = deque()  # none is empty
        self.count = self.size_bytes = 0
        self.at_end = False
        # A record is due at its own time, or earlier if the records that follow it agree on that. A
        # run of timestamps far in the future would otherwise hold up all that is behind it.
        self.due_ms = np.zeros(0, np.int64)
        self._recent_ms = np.zeros(_AGREEING, np.int64)
        self._settled = 0  # records that had nothing after them when the partition was at its end

    def extend(self, records: Records, time_of: TimeOf | None) -> None:
        """With no `time_of` there is no other partition, and no need to look at times."""
        if not len(records):
            return
        self._runs.append(records)
        if time_of:
            self.due_ms = np.append(self.due_ms, time_of(records))
            bring_forward(self.due_ms, self.count, self._recent_ms)
        self.count += len(records)
        self.size_bytes += records.size_bytes

    @property
    def next_offset(self) -> int:
        return int(self._runs[0].offsets[0])

    def note_end(self, at_end: bool) -> None:
        self.at_end = at_end
        self._settled = self.count if at_end else self._settled

    @property
    def ready(self) -> int:
        """How many records need not wait for those after them."""
        count = self.count
        # Records so large that the lookahead would not fit get one record's worth of it.
        lookahead = 1 if count <= LOOKAHEAD and self.size_bytes > self._share_bytes else LOOKAHEAD
        return max(self._settled, count - lookahead)

    @property
    def is_full(self) -> bool:
        return self.size_bytes > self._share_bytes and self.ready > 0

    @property
    def holds_up_others(self) -> bool:
        return not self.at_end and not self.ready

    def release(self, count: int) -> list[Records]:
        self.count, self.due_ms = self.count - count, self.due_ms[count:]
        self._settled, runs = max(self._settled - count, 0), []
        while count:
            run = self._runs.popleft()
            if len(run) > count:
                self._runs.appendleft(run[count:])
                run = run[:count]
            runs.append(run)
            count, self.size_bytes = count - len(run), self.size_bytes - run.size_bytes
        return runs


@entry_point
def bring_forward(due_ms: Indices, first: int, recent_ms: Indices) -> None:
    """From `first` on they are still the records' own times. One with none has the last one's."""
    for new in range(first, len(due_ms)):
        time_ms = agreed_ms = due_ms[new] = recent_ms[-1] if due_ms[new] == NO_TIME else due_ms[new]
        for place in range(_AGREEING - 1):
            recent_ms[place] = recent_ms[place + 1]
            agreed_ms = max(agreed_ms, recent_ms[place])
        recent_ms[-1] = time_ms
        if new:
            due_ms[new - 1] = min(due_ms[new - 1], time_ms)
        for place in range(new - _AGREEING - 1, max(new - LOOKAHEAD, 0) - 1, -1):
            if due_ms[place] <= agreed_ms:
                break
            due_ms[place] = agreed_ms


def merge(backlogs: Sequence[Backlog], limit: int) -> Records:
    """Release up to `limit` records, earliest first. Ties go to the earlier partition."""
    if len(backlogs) == 1:
        return Records.concatenate(
            backlogs[0].release(min(limit, backlogs[0].count)) or [NO_RECORDS]
        )
    if any(backlog.holds_up_others for backlog in backlogs):
        return NO_RECORDS
    # No record can pass one before it in its partition.
    due_ms = [np.maximum.accumulate(each.due_ms[: min(each.ready, limit)]) for each in backlogs]
    order = np.concatenate(due_ms).argsort(kind="stable")
    owners = np.repeat(np.arange(len(backlogs)), list(map(len, due_ms)))[order]
    # Past a partition's last ready record, its next one might be the earliest.
    is_open = np.array([not each.at_end for each in backlogs])
    lasts = np.cumsum(list(map(len, due_ms)))[is_open] - 1
    owners = owners[: min([limit, *np.flatnonzero(np.isin(order, lasts))[:1] + 1])]
    counts = np.bincount(owners, minlength=len(backlogs)).tolist()
    runs = [
        run for each, count in zip(backlogs, counts, strict=True) for run in each.release(count)
    ]
    return Records.concatenate([NO_RECORDS, *runs]).take(owners.argsort(kind="stable").argsort())
