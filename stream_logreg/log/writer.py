"""Taking over the state log, and committing to it.

Safety rests on Kafka's fencing alone. After any error a writer must be dropped together with the
model in memory, which may be ahead of the log.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from stream_logreg.errors import FatalError
from stream_logreg.kafka.merge import Runs
from stream_logreg.kafka.protocol import Message, Transactor
from stream_logreg.log.address import Address
from stream_logreg.log.entries import (
    CHUNK_BYTES,
    Chunk,
    Commit,
    Entry,
    Kind,
    SnapshotRef,
    Takeover,
    encode_entry,
)
from stream_logreg.log.follower import Follower
from stream_logreg.log.inputs import offsets_in
from stream_logreg.log.reader import end_of
from stream_logreg.log.retention import History
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.format import Snapshot, encode_change, encode_snapshot
from stream_logreg.store.provenance import Positions, Provenance

CHUNKS_IN_A_TRANSACTION = 16
# Below this, reading changes is so quick that a snapshot would save nothing.
MIN_BYTES_BETWEEN_SNAPSHOTS = 256 * 1024
# What a commit takes besides its payload, roughly. It makes heartbeats count toward a snapshot.
_COMMIT_BYTES = 400


def take_over(follower: Follower, token: str, history: History | None = None) -> "LogWriter":
    """Become the log's one writer. `follower` then holds every commit that came before.

    The token must be new. With no `history`, the writer trims nothing.
    """
    address = follower.address
    # 1. No earlier writer can commit from here on, and its open transaction is decided.
    transactor = follower.link.cluster.fence(address.name)
    # 2. The log shows transactions in order, so once this is seen all before it has been seen.
    _announce(transactor, address, token)
    # 3. That includes commits whose writer never heard the outcome.
    follower.read_through_takeover(token)
    follower.close()
    return LogWriter(follower, transactor, token, history)


class LogWriter:
    def __init__(
        self, follower: Follower, transactor: Transactor, token: str, history: History | None
    ) -> None:
        self._link = follower.link
        self._address = follower.address
        self._transactor = transactor
        self._token = token
        self._history = history
        replica = follower.replica
        self.shard = replica.head.shard if replica else follower.address.shard
        self.inputs: Positions = replica.head.inputs if replica else {}
        self.log_bytes = replica.head.log_bytes if replica else 0
        self._number = replica.head.number if replica else 0
        self._step = replica.head.step if replica else 0
        self._marks = replica.marks if replica else []

    @contextmanager
    def checking(self) -> Iterator[None]:
        """For checks that send nothing. One that fails is believed only if this is still the
        writer: to one that was fenced meanwhile, its successor's progress looks like damage."""
        try:
            yield
        except FatalError:
            if self._marks:
                self.commit_note(Kind.RESIGN)
            else:
                _announce(self._transactor, self._address, self._token)
            raise

    def commit_step(
        self,
        pipeline: Pipeline,
        inputs: Positions,
        order: Runs,
        outputs: Mapping[str, Iterable[Message]],
    ) -> None:
        """One transaction: the outputs, what changed in the model, and the offsets."""
        for topic, messages in outputs.items():
            self._transactor.send(topic, messages)
        payload = encode_change(pipeline.take_changes())
        chunks = _chunks(payload)
        self._send(chunks)
        self._step = pipeline.model.step
        self.log_bytes += len(payload)
        self._commit(Kind.LEARN, inputs, len(chunks), order)

    def commit_note(self, kind: Kind, inputs: Positions | None = None) -> None:
        """A commit that leaves the model as it is."""
        self._commit(kind, inputs or self.inputs, 0, [])

    @property
    def snapshot_is_due(self) -> bool:
        latest = self._marks[-1]
        since_bytes = self.log_bytes - latest.log_bytes - latest.size_bytes
        return since_bytes > max(latest.size_bytes, MIN_BYTES_BETWEEN_SNAPSHOTS)

    def commit_snapshot(self, kind: Kind, pipeline: Pipeline, inputs: Positions) -> None:
        """Takes several transactions if it is large. Until the last, its chunks do not count."""
        payload = encode_snapshot(Snapshot(pipeline, Provenance(inputs)))
        offset = end_of(self._link, self._address.state)
        self._step, now_ms = pipeline.model.step, self._link.clock.wall_ms()
        mark = SnapshotRef(
            offset, self._number + 1, self._step, now_ms, self.log_bytes, len(payload)
        )
        chunks = _chunks(payload)
        for first in range(0, len(chunks), CHUNKS_IN_A_TRANSACTION):
            if first:
                self._transactor.commit(self._address.name, {})
            self._send(chunks[first : first + CHUNKS_IN_A_TRANSACTION])

        history = self._history
        self._marks = history.retained(self._marks, mark) if history else [*self._marks, mark]
        self.log_bytes += len(payload)
        self._commit(kind, inputs, len(chunks), [])
        if history:
            # Never past this snapshot, even if the older marks came with a copied log.
            self._link.cluster.trim(self._address.state, min(self._marks[0].offset, offset))

    def _commit(self, kind: Kind, inputs: Positions, chunks: int, order: Runs) -> None:
        self._number += 1
        self.inputs = inputs
        self.log_bytes += _COMMIT_BYTES + 3 * len(order)
        commit = Commit(
            number=self._number,
            kind=kind,
            token=self._token,
            time_ms=self._link.clock.wall_ms(),
            step=self._step,
            chunks=chunks,
            inputs=inputs,
            shard=self.shard,
            order=order,
            log_bytes=self.log_bytes,
            latest_snapshot=self._marks[-1],
            marks=self._marks if kind in (Kind.SNAPSHOT, Kind.REPLACE) else [],
        )
        self._send([commit])
        # The log's offsets are the truth. The group's are there for lag tools.
        self._transactor.commit(self._address.name, offsets_in(inputs))

    def _send(self, entries: Iterable[Entry]) -> None:
        self._transactor.send(self._address.state.topic, map(_message, entries))


def _announce(transactor: Transactor, address: Address, token: str) -> None:
    transactor.send(address.state.topic, [_message(Takeover(token))])
    transactor.commit(address.name, {})


def _chunks(payload: bytearray) -> list[Chunk]:
    view = memoryview(payload)
    starts = range(0, len(view), CHUNK_BYTES)
    return [Chunk(index, view[start : start + CHUNK_BYTES]) for index, start in enumerate(starts)]


def _message(entry: Entry) -> Message:
    return 0, None, encode_entry(entry), None
