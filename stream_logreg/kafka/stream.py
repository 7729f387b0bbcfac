"""Topics read as one stream, in bounded memory."""

import math
from collections.abc import Callable, Collection, Iterator
from operator import attrgetter

import numpy as np

from stream_logreg.clock import Clock
from stream_logreg.config.model import ModelSettings
from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.events.parser import Parser
from stream_logreg.events.records import NO_RECORDS, Records
from stream_logreg.kafka.merge import Backlog, TimeOf, merge
from stream_logreg.kafka.pace import SlowStart
from stream_logreg.kafka.protocol import Cluster, Offsets, Partition, Topic

MAX_BATCH_RECORDS = 20_000
MAX_BATCH_BYTES = 8 * 2**20
MAX_BACKLOG_BYTES = 48 * 2**20
# How long a record waits for others to share its transaction. It is most of a prediction's delay.
LINGER_S = 0.05
ENDS_EVERY_S = 2.0
STALL_S = 20.0
_BATCH_WAIT_S = 0.25

# Gives the records with `decoded` filled in, for values that are not plain JSON.
Decode = Callable[[Records], Records]


class TopicStream:
    """Reads from `starts`: up to `ends` if they are given, else for ever."""

    def __init__(
        self,
        cluster: Cluster,
        clock: Clock,
        settings: ModelSettings,
        starts: Offsets,
        ends: Offsets | None = None,
        decode: Decode | None = None,
    ) -> None:
        self._cluster = cluster
        self._clock = clock
        self._decode = decode
        self._time_of = _merge_time(settings) if len(starts) > 1 else None
        self._bounded = ends is not None
        self._ends = cluster.end_offsets(starts) if ends is None else ends
        self._ends_due_s = clock.monotonic_s() + ENDS_EVERY_S
        self._reader = cluster.reader(starts)
        self._backlogs = {each: Backlog(MAX_BACKLOG_BYTES / len(starts)) for each in sorted(starts)}
        self._fetched = dict(starts)
        self._slow_start = SlowStart()
        self._given_back = NO_RECORDS
        self._moved_s = dict.fromkeys(starts, clock.monotonic_s())
        self._note_positions()

    def read(self, wait_s: float) -> Records:
        """The next batch, which is empty if nothing came within `wait_s`."""
        if len(records := self._given_back):
            self._given_back = NO_RECORDS
            return records
        if not self._held()[0] and not self.finished:
            self._poll(wait_s)
        deadline_s = self._clock.monotonic_s() + LINGER_S
        while self._wants_more() and (remaining_s := deadline_s - self._clock.monotonic_s()) > 0:
            self._poll(remaining_s)
        # A partition may be passed over only if it was at its end after the others were fetched.
        merging = self._time_of and self._held()[0]
        if not self._bounded and (merging or self._clock.monotonic_s() > self._ends_due_s):
            self._ends = self._cluster.end_offsets(self._backlogs)
            self._ends_due_s = self._clock.monotonic_s() + ENDS_EVERY_S
            self._note_positions()
        return self._release()

    def batches(self) -> Iterator[Records]:
        """To the `ends`. A batch may be empty."""
        while not self.finished:
            yield self.read(_BATCH_WAIT_S)

    def give_back(self, records: Records) -> None:
        """The end of the last batch counts as unread, and is the next one."""
        self._given_back = records

    @property
    def will_repeat(self) -> bool:
        """Whether the next batch is one that was given back."""
        return bool(len(self._given_back))

    @property
    def offsets(self) -> Offsets:
        """For each partition, the offset below which `read` has returned every record."""
        offsets, back = {}, self._given_back
        for partition, backlog in self._backlogs.items():
            offsets[partition] = backlog.next_offset if backlog.count else self._fetched[partition]
            if len(own := np.flatnonzero(back.partitions == partition.number)):
                own = own[back.topics[own] == partition.topic]
                offsets[partition] = int(back.offsets[own].min(initial=offsets[partition]))
        return offsets

    @property
    def lag(self) -> Offsets:
        return {part: max(self._ends[part] - offset, 0) for part, offset in self.offsets.items()}

    @property
    def finished(self) -> bool:
        is_read = all(each.at_end and not each.count for each in self._backlogs.values())
        return self._bounded and is_read and not self.will_repeat

    def close(self) -> None:
        self._reader.close()

    def _release(self) -> Records:
        """As many as a transaction should take now."""
        (count, size_bytes), now_s = self._held(), self._clock.monotonic_s()
        usual = max(1, min(MAX_BATCH_RECORDS, count * MAX_BATCH_BYTES / (size_bytes or 1)))
        share = min(self._cluster.pace.share, self._slow_start.share(now_s))
        records = merge(list(self._backlogs.values()), math.ceil(usual * share))
        self._slow_start.note(len(records) / usual, now_s)
        return records

    def _held(self) -> tuple[int, int]:
        """How many records are fetched and not yet read, and their bytes."""
        backlogs = self._backlogs.values()
        count = sum(backlog.count for backlog in backlogs)
        return count, sum(backlog.size_bytes for backlog in backlogs)

    def _wants_more(self) -> bool:
        backlogs = self._backlogs.values()
        count, size_bytes = self._held()
        if not count or (self._bounded and all(backlog.at_end for backlog in backlogs)):
            return False
        if count < MAX_BATCH_RECORDS and size_bytes < MAX_BATCH_BYTES:
            return True
        return any(backlog.holds_up_others for backlog in backlogs)

    def _poll(self, timeout_s: float) -> None:
        paused = [
            partition
            for partition, backlog in self._backlogs.items()
            if backlog.is_full or (self._bounded and backlog.at_end)
        ]
        self._reader.pause(paused)
        for partition, records in self._reader.poll(timeout_s).items():
            if self._bounded:
                records = records[: records.offsets.searchsorted(self._ends[partition])]
            if self._decode:
                records = self._decode(records)
            self._backlogs[partition].extend(records, self._time_of)
        self._note_positions()

        for partition, backlog in self._backlogs.items():
            if not backlog.holds_up_others or self._reader.is_throttled:
                self._moved_s[partition] = self._clock.monotonic_s()
            elif self._clock.monotonic_s() - self._moved_s[partition] > STALL_S:
                raise UnavailableError(f"{partition} has given nothing for {STALL_S:g} s")

    def _note_positions(self) -> None:
        for partition, backlog in self._backlogs.items():
            position, end = self._reader.position(partition), self._ends[partition]
            if self._bounded:
                position = min(position, end)
            if position > self._fetched[partition]:
                self._fetched[partition] = position
                self._moved_s[partition] = self._clock.monotonic_s()
            backlog.note_end(position >= end)


def _merge_time(settings: ModelSettings) -> TimeOf:
    return Parser(settings).times_ms if settings.join.label_window else attrgetter("times_ms")


def require_topics(cluster: Cluster, names: Collection[str]) -> dict[str, Topic]:
    topics = cluster.describe(names)
    for name in names:
        if name not in topics:
            raise FatalError(
                f"the topic {name!r} does not exist; check its name, or create it with"
                f" `stream-logreg feed FILE {cluster.connection_flags} --topic {name}"
                " --partitions 1`"
            )
    return topics


def partitions_of(topics: dict[str, Topic]) -> list[Partition]:
    return [
        Partition(name, number)
        for name, topic in sorted(topics.items())
        for number in range(topic.partitions)
    ]
