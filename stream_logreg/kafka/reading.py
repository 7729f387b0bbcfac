"""The `Reader` of both clients: what was fetched waits here, by partition, until it is polled for.

Pausing is therefore free. A client is told to pause only once a partition's share of memory is
full, because librdkafka then throws away all that it has prefetched, and both clients resume only
after their waiting fetch returns.
"""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection, Iterator, Mapping

from stream_logreg.events.records import Records
from stream_logreg.kafka.failures import name_topics
from stream_logreg.kafka.fetch_quota import FetchQuota
from stream_logreg.kafka.handle import Handle
from stream_logreg.kafka.protocol import Offsets, Partition

# What each client asks of a broker. The first batch is always sent whole, however large.
FETCH_BYTES = 4 << 20
FETCH_WAIT_MS = 250

RUN_RECORDS = 2500
RUN_BYTES = 2 << 20  # a poll stops after the run that takes it past this
HELD_BYTES = 16 << 20

Fetched = dict[Partition, Records]


class BufferedReader(ABC):
    def __init__(self, handle: Handle, starts: Offsets) -> None:
        self._handle = handle
        self._doing = f"read {name_topics(partition.topic for partition in starts)}"
        # Written by `_fetch`: the offset below which all was fetched, and why no more can be.
        self._reached = dict(starts)
        self._failure: Exception | None = None
        self._positions = dict(starts)
        self._runs: dict[Partition, deque[Records]] = {}  # none is empty
        self._held_bytes = dict.fromkeys(starts, 0)
        self._paused: set[Partition] = set()
        self._full: set[Partition] = set()
        self._quota = FetchQuota(self._doing)
        self._fetch_bytes: int | None = None
        handle.on_delay = self._quota.note_delay
        handle.call(self._doing, lambda: self._assign(starts, None))

    @abstractmethod
    def _assign(self, starts: Offsets, fetch_bytes: int | None) -> None:
        """Open a client that fetches so much at a time, or else as it is configured to. Runs on
        the handle's thread."""

    @abstractmethod
    def _fetch(self, timeout_s: float) -> Fetched:
        """Take what the client has, waiting if that is nothing. May return early."""

    @abstractmethod
    def _pause_client(self, pause: set[Partition], resume: set[Partition]) -> None:
        """Runs on the handle's thread."""

    def poll(self, timeout_s: float) -> Mapping[Partition, Records]:
        deadline = time.monotonic() + timeout_s
        batch = self._take()
        while not batch:
            # Raised only now, so that the records before an undecodable one are not lost.
            if self._failure:
                raise self._handle.explain(self._doing, self._failure, time.monotonic())
            self._refill(max(0.0, deadline - time.monotonic()))
            batch = self._take()
            if time.monotonic() >= deadline:
                break
        return batch

    def position(self, partition: Partition) -> int:
        runs = self._runs.get(partition)
        return int(runs[0].offsets[0]) if runs else self._positions[partition]

    @property
    def is_throttled(self) -> bool:
        return self._quota.is_throttled

    def pause(self, partitions: Collection[Partition]) -> None:
        self._paused = set(partitions)

    def close(self) -> None:
        self._handle.close()
        self._paused = set(self._positions)

    def _take(self) -> Fetched:
        batch: Fetched = {}
        count = size = 0
        for partition in [partition for partition in self._runs if partition not in self._paused]:
            runs = self._runs.pop(partition)
            batch[partition] = runs.popleft()
            run_bytes = batch[partition].size_bytes
            if runs:
                self._runs[partition] = runs  # now last in line
            self._held_bytes[partition] -= run_bytes
            count += len(batch[partition])
            size += run_bytes
            if count >= RUN_RECORDS or size >= RUN_BYTES:
                break
        if self._full and not self._failure:
            self._set_full({p for p in self._full if self._held_bytes[p] > self._share() / 2})
        return batch

    def _refill(self, timeout_s: float) -> None:
        self._set_full(self._full | {p for p in self._runs if self._held_bytes[p] > self._share()})
        self._handle.check(self._doing)
        fetched = self._fetch(timeout_s)
        for partition, records in fetched.items():
            for run in _cut(records):
                self._runs.setdefault(partition, deque()).append(run)
                self._held_bytes[partition] += run.size_bytes
        if self._positions != self._reached:
            self._positions.update(self._reached)
            self._quota.note_progress()
        # What a client has prefetched is lost with it, and under a quota that is dear.
        may_reopen = not (self._failure or (fetched and self._quota.fetch_bytes))
        if may_reopen and self._quota.fetch_bytes != self._fetch_bytes:
            self._handle.call(self._doing, self._reopen)

    def _reopen(self) -> None:
        """A client's size of fetch is fixed when it is made."""
        self._handle.drop_client()
        self._fetch_bytes, self._full = self._quota.fetch_bytes, set()
        self._assign(dict(self._reached), self._fetch_bytes)

    def _share(self) -> float:
        return HELD_BYTES / len(self._held_bytes)

    def _set_full(self, full: set[Partition]) -> None:
        before, self._full = self._full, full
        if full != before:
            self._handle.call(self._doing, lambda: self._pause_client(full - before, before - full))


def _cut(records: Records) -> Iterator[Records]:
    """Runs that are small enough for one poll."""
    if len(records) == 1 or (len(records) <= RUN_RECORDS and records.size_bytes <= RUN_BYTES):
        yield records
    else:
        yield from _cut(records[: len(records) // 2])
        yield from _cut(records[len(records) // 2 :])
