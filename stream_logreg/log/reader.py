"""Reading the state log as takeovers and whole commits."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

from stream_logreg.clock import Clock
from stream_logreg.errors import UnavailableError
from stream_logreg.kafka.protocol import Cluster, Partition
from stream_logreg.log.entries import Chunk, Commit, Takeover, decode_entry

log = logging.getLogger(__name__)

POLL_S = 0.25
STALL_S = 20.0


class Link(NamedTuple):
    """A connection, and what it takes to wait on one."""

    cluster: Cluster
    clock: Clock
    # Called often during long work. It may raise, to end that work.
    pulse: Callable[[], None] = lambda: None


class Committed(NamedTuple):
    commit: Commit
    payload: bytearray | None  # None if reading began after its first chunk


class LogReader:
    def __init__(self, link: Link, partition: Partition, start: int) -> None:
        self._link = link
        self._partition = partition
        self._reader = link.cluster.reader({partition: start})
        self._payload = bytearray()
        self._chunks: int | None = None
        self.moved_s = link.clock.monotonic_s()
        self.position = start

    def poll(self) -> list[Takeover | Committed]:
        self._link.pulse()
        found: list[Takeover | Committed] = []
        for record in self._reader.poll(POLL_S).get(self._partition, []):
            match entry := decode_entry(record):
                case None:
                    log.warning("passing over another program's record in %s", self._partition)
                case Takeover():
                    found.append(entry)
                case Chunk():
                    self._gather(entry)
                case Commit():
                    whole = entry.chunks == self._chunks
                    found.append(Committed(entry, self._payload if whole else None))
                    self._payload, self._chunks = bytearray(), None
        if (position := self._reader.position(self._partition)) > self.position:
            self.position, self.moved_s = position, self._link.clock.monotonic_s()
        return found

    def read_until(self, done: Callable[[], bool]) -> Iterator[Takeover | Committed]:
        """Read what is known to be there, so that silence is a failure."""
        started_s = self._link.clock.monotonic_s()
        while not done():
            yield from self.poll()
            if self._link.clock.monotonic_s() - max(self.moved_s, started_s) > STALL_S:
                raise UnavailableError(f"{self._partition} has given nothing for {STALL_S:g} s")

    def read_to(self, end: int) -> Iterator[Takeover | Committed]:
        return self.read_until(lambda: self.position >= end)

    def close(self) -> None:
        self._reader.close()

    def _gather(self, chunk: Chunk) -> None:
        if chunk.index == 0:
            # Any chunks before are of a snapshot whose writer died before its commit.
            self._payload, self._chunks = bytearray(), 0
        if chunk.index == self._chunks:
            self._payload += chunk.data
            self._chunks += 1


def start_of(link: Link, partition: Partition) -> int:
    return link.cluster.start_offsets([partition])[partition]


def end_of(link: Link, partition: Partition) -> int:
    return link.cluster.end_offsets([partition])[partition]


def commits_in(link: Link, partition: Partition, start: int) -> Iterator[Committed]:
    """Every commit from an offset to the log's present end."""
    end = end_of(link, partition)
    with closing(LogReader(link, partition, start)) as reader:
        yield from (found for found in reader.read_to(end) if isinstance(found, Committed))


def last_commit(link: Link, partition: Partition) -> Commit | None:
    """Reads the log's tail, and more of it only while that holds no commit."""
    first, start = start_of(link, partition), end_of(link, partition)
    last, reach = None, 8
    while last is None and start > first:
        start, reach = max(first, start - reach), reach * 4
        for committed in commits_in(link, partition, start):
            last = committed.commit
    return last
