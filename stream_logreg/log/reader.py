"""One model's state log, read as takeovers and whole commits."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple, Self

from stream_logreg.clock import Clock
from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.config.loading import Config
from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.events.records import NO_RECORDS
from stream_logreg.kafka.connect import connect
from stream_logreg.kafka.protocol import Cluster
from stream_logreg.kafka.stream import STALL_S
from stream_logreg.log.address import Address
from stream_logreg.log.entries import Chunk, Commit, SnapshotRef, Takeover, decode_entry
from stream_logreg.log.silence import Silence

logger = logging.getLogger(__name__)

POLL_S = 0.25
# Longer than a broker takes to abort the transaction of a learner that was killed.
OPEN_TRANSACTION_S = 30.0


class Committed(NamedTuple):
    commit: Commit
    payload: bytearray | None  # None if it has no chunks, or if reading began after the first


class StateLog(NamedTuple):
    """The way to one model's state topic, which need not exist."""

    cluster: Cluster
    address: Address
    clock: Clock = Clock()
    # Called often during long work. It may raise, to end that work.
    keep_alive: Callable[[], None] = lambda: None
    on_difference: Callable[[], None] = lambda: None  # of a replica from the learner

    @classmethod
    @contextmanager
    def open(cls, config: Config, sharded: bool = False) -> Iterator[Self]:
        address = Address.of(config, sharded)
        with closing(connect(config(ConnectionSettings))) as cluster:
            yield cls(cluster, address)

    def start_offset(self) -> int:
        return self.cluster.start_offsets([self.address.state])[self.address.state]

    def end_offset(self) -> int:
        return self.cluster.end_offsets([self.address.state])[self.address.state]

    def written_offset(self) -> int:
        return self.cluster.written_offsets([self.address.state])[self.address.state]

    def commits(self, start: int) -> Iterator[Committed]:
        """From an offset to the log's present end."""
        with closing(LogReader(self, start)) as reader:
            yield from reader.commits()

    def seek(self, snapshot: SnapshotRef) -> tuple[Commit, bytearray, "LogReader"]:
        """A snapshot's commit, its bytes, and a reader of what follows it."""
        offsets = [oldest := self.start_offset()]
        # In a log that was copied from another cluster, the recorded offset may lead nowhere.
        if oldest < snapshot.offset < self.end_offset():
            offsets.insert(0, snapshot.offset)
        for offset in offsets:
            reader = LogReader(self, offset)
            found = next((c for c in reader.commits() if c.commit.number >= snapshot.number), None)
            if found and found.commit.number == snapshot.number and found.payload:
                return found.commit, found.payload, reader
            reader.close()
        self.clock.sleep(1)  # a writer may trim the log before readers see its newer snapshots
        if (head := self.head()) and head.latest_snapshot == snapshot:
            raise self.damaged("its latest snapshot has been deleted")
        raise UnavailableError(f"commit {snapshot.number} has just left the log; see --history")

    def head(self) -> Commit | None:
        """The last commit. Reads the log's tail, and more of it only while that holds none."""
        if not self.cluster.describe([self.address.state.topic]):
            return None
        first, end = self.start_offset(), self.end_offset()
        last, start, span = None, end, 8
        while last is None and start > first:
            start, span = max(first, start - span), span * 4
            for committed in self.commits(start):
                last = committed.commit
        if last is None and first > 0 and end < self.written_offset():
            raise UnavailableError(
                f"the commits that {self.address.state} kept are not visible yet"
            )
        return last

    def require_head(self) -> Commit:
        """An open transaction hides all that comes after it, so this waits until none does."""
        if self.cluster.describe([self.address.state.topic]):
            self.await_open_transactions()
        if head := self.head():
            return head
        raise self.no_model()

    def await_open_transactions(self, still_s: float = math.inf) -> None:
        """Until those that are open now have ended, or nothing has been written for `still_s`."""
        started_s = moved_s = self.clock.monotonic_s()
        written = latest = self.written_offset()
        while self.end_offset() < written:
            now_s, before, latest = self.clock.monotonic_s(), latest, self.written_offset()
            moved_s = now_s if latest > before else moved_s
            if now_s - moved_s > still_s:
                return
            if now_s - started_s > OPEN_TRANSACTION_S:
                raise UnavailableError(self.describe_blockage(OPEN_TRANSACTION_S))
            self.clock.sleep(0.05)

    def describe_blockage(self, open_s: float) -> str:
        return (
            f"a transaction has been open on {self.address.state.topic!r} for {open_s:.0f} s, and"
            " hides any later commits; end it, or find it with `kafka-transactions.sh`"
        )

    def no_model(self) -> FatalError:
        return FatalError(
            f"there is no live model named {self.address.name!r}: the topic"
            f" {self.address.state.topic!r} is missing or empty. --name is the name that `run` was"
            " given, or else its --topic"
        )

    def damaged(self, fault: str) -> FatalError:
        return FatalError(
            f"the state topic {self.address.state.topic!r} is damaged: {fault}. Delete it, then run"
            f" `{self.address.command('reset')} --topic TOPIC`, with `--load FILE` if you saved the"
            " model"
        )


class LogReader:
    """Its iterators may be left unfinished: the next one goes on with the next entry."""

    def __init__(self, log: StateLog, start: int) -> None:
        self._log = log
        self._partition = log.address.state
        self._reader = log.cluster.reader({self._partition: start})
        self.position = start
        self._found: deque[Takeover | Committed] = deque()
        self._payload = bytearray()
        self._chunks: int | None = None
        self.silence = Silence()
        self._stalled_s = 0.0  # spent in polls that brought nothing, though no quota held them back

    def poll(self) -> Iterator[Takeover | Committed]:
        """What comes within a moment."""
        if not self._found:
            self._fetch()
        while self._found:
            yield self._found.popleft()

    def read_until(self, done: Callable[[], bool]) -> Iterator[Takeover | Committed]:
        """For entries that are known to be there. Raises `UnavailableError` if none comes."""
        self._stalled_s = 0.0
        while self._found or not done():
            yield from self.poll()
            if self._stalled_s > STALL_S:
                if self._log.end_offset() <= self.position < self._log.written_offset():
                    raise UnavailableError(self._log.describe_blockage(STALL_S))
                raise UnavailableError(f"{self._partition} has given nothing for {STALL_S:g} s")

    def read_to_end(self) -> Iterator[Takeover | Committed]:
        end = self._log.end_offset()
        return self.read_until(lambda: self.position >= end)

    def commits(self) -> Iterator[Committed]:
        return (found for found in self.read_to_end() if isinstance(found, Committed))

    def close(self) -> None:
        self._reader.close()

    def _fetch(self) -> None:
        self._log.keep_alive()
        started_s = self._log.clock.monotonic_s()
        records = self._reader.poll(POLL_S).get(self._partition, NO_RECORDS)
        waited_s = self._log.clock.monotonic_s() - started_s
        self.silence.waited_s += waited_s
        for entry in map(decode_entry, records):
            self.silence = Silence() if entry else self.silence
            match entry:
                case None:
                    logger.warning("passing over another program's record in %s", self._partition)
                case Takeover():
                    self._found.append(entry)
                case Chunk():
                    self._gather(entry)
                case Commit():
                    is_whole = entry.chunks == self._chunks
                    self._found.append(Committed(entry, self._payload if is_whole else None))
                    self._payload, self._chunks = bytearray(), None
        before, self.position = self.position, self._reader.position(self._partition)
        is_stalled = self.position == before and not self._reader.is_throttled
        self._stalled_s = self._stalled_s + waited_s if is_stalled else 0.0

    def _gather(self, chunk: Chunk) -> None:
        if chunk.index == 0:
            # Any chunks before are of a snapshot whose writer died before its commit.
            self._payload, self._chunks = bytearray(), 0
        if chunk.index == self._chunks:
            self._payload += chunk.data
            self._chunks += 1
