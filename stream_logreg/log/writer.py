"""Taking over the state log, and committing to it.

Safety rests on Kafka's fencing alone. After any error a writer must be dropped together with the
model in memory, which may be ahead of the log.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from stream_logreg.errors import FatalError
from stream_logreg.kafka.fetch_quota import SMALL_BYTES
from stream_logreg.kafka.pace import RecentTotal
from stream_logreg.kafka.protocol import Message
from stream_logreg.kafka.writing import largest_batch_bytes
from stream_logreg.log.entries import (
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
from stream_logreg.log.retention import History, Tail
from stream_logreg.log.takeover import COMMAND_PREFIX
from stream_logreg.model.rule import RULE_VERSION
from stream_logreg.pipeline import Pipeline
from stream_logreg.result import StepResult
from stream_logreg.store import format
from stream_logreg.store.provenance import Positions, Provenance

CHUNK_BYTES = 512 * 1024
# A chunk is this share of the bytes written lately, so a quota that lets a follower read those in
# ten minutes lets every chunk through. Small chunks cost a round trip each.
_CHUNK_SHARE = 1 / 64
# Of the largest size. Few at first, so that the first to meet a quota ends within its timeout.
CHUNKS_IN_A_TRANSACTION = 2
_MOST_CHUNKS = 16
# What a commit takes besides its events, roughly: in the log, and of a follower's time.
_COMMIT_BYTES = 500
_COMMIT_WORK_S = 0.0005
_STILL_S = 5.0  # over two of a learner's heartbeats


class LogWriter:
    def __init__(self, follower: Follower, token: str, history: History | None = None) -> None:
        """Become the log's one writer. `follower` then holds every commit that came before.

        The token must be new. With no `history`, the writer trims nothing.
        """
        self._log, self._token, self._history = follower.log, token, history
        self._address = follower.log.address
        self._written = RecentTotal()
        if token.startswith(COMMAND_PREFIX):
            # Behind another program's transaction it could not finish, nor the learner come back.
            self._log.await_open_transactions(_STILL_S)
        # 1. No earlier writer can commit from here on, and its open transaction is decided.
        self._transactor = follower.log.cluster.fence(self._address.name)
        # 2. The log shows transactions in order, so once this is seen all before it has been seen.
        self._announce()
        # 3. That includes commits whose writer never heard the outcome.
        follower.read_through_takeover(token)
        follower.close()
        self._successor = follower.tenure.successor

        head = follower.replica.head if follower.replica else None
        self.shard = head.shard if head else self._address.shard
        self.inputs: Positions = head.inputs if head else {}
        # Each commit repeats these, so that they outlast any trimming and any new state.
        self.outputs = head.outputs if head else self._address.output_topics
        self.log_bytes = head.log_bytes if head else 0
        self._number, self._step = (head.number, head.step) if head else (0, 0)
        self._work_s = head.work_s if head else 0.0
        self._snapshots = follower.replica.snapshots if follower.replica else []

    def commit_step(
        self,
        pipeline: Pipeline,
        result: StepResult,
        took_s: float,
        inputs: Positions,
        outputs: Mapping[str, Iterable[Message]],
    ) -> None:
        """One transaction. docs/exactly-once.md says what a failure after each step leaves."""
        # 1. The predictions and the dead letters.
        for topic, messages in outputs.items():
            self._transactor.send(topic, messages)
        # 2. The events that changed the state.
        chunks = self._send_chunks(format.encode_events(result), may_commit=False)
        # 3. The commit record and the offsets, and then Kafka's commit.
        self._step, self._work_s = pipeline.step_count, self._work_s + took_s
        digest = format.step_digest(pipeline, result) if chunks else None
        self._commit(Kind.LEARN, inputs, chunks, records=len(result.records), digest=digest)

    def commit_note(self, kind: Kind, inputs: Positions | None = None) -> None:
        """A commit that leaves the model as it is."""
        self._commit(kind, inputs or self.inputs, 0)

    def hand_back(self) -> None:
        """Resign in favour of the learner that this command fenced, so no standby races it."""
        self._commit(Kind.RESIGN, self.inputs, 0, successor=self._successor)

    def commit_snapshot(
        self, kind: Kind, pipeline: Pipeline, inputs: Positions, is_first: bool = False
    ) -> None:
        """Takes several transactions if it is large. Until the last, its chunks do not count.

        If it `is_first`, no earlier state is retained."""
        payload, digest = format.encode_with_digest(format.Snapshot(pipeline, Provenance(inputs)))
        offset = self._log.end_offset()
        self._step, self._work_s, now_ms = pipeline.step_count, 0.0, self._log.clock.wall_ms()
        new = SnapshotRef(
            offset, self._number + 1, self._step, now_ms, self.log_bytes, len(payload)
        )
        chunks = self._send_chunks(payload, may_commit=True)

        kept = [new] if is_first else [*self._snapshots, new]
        self._snapshots = self._history.retained(kept) if self._history else kept
        self._commit(kind, inputs, chunks, digest=digest, snapshots=self._snapshots)
        if self._history:
            self.trim()

    def trim(self) -> None:
        """Delete what is before the oldest snapshot that is retained."""
        # Never past the latest, even if the older offsets came with a copied log.
        offset = min(self._snapshots[0].offset, self._snapshots[-1].offset)
        self._log.cluster.trim(self._address.state, offset)

    @property
    def tail(self) -> Tail:
        latest = self._snapshots[-1]
        size_bytes = self.log_bytes - latest.log_bytes - latest.size_bytes
        return Tail(size_bytes, self._work_s, self._log.clock.wall_ms() - latest.time_ms)

    @contextmanager
    def checking(self, refusal: type[Exception] = FatalError) -> Iterator[None]:
        """For checks that send nothing. One that fails is believed only if this is still the
        writer: to one that was fenced meanwhile, its successor's progress looks like damage.
        A check fails by `FatalError`, or by the `refusal`."""
        try:
            yield
        except (FatalError, refusal):
            if self._snapshots:
                self.commit_note(Kind.RESIGN)
            else:
                self._announce()
            raise

    def _commit(self, kind: Kind, inputs: Positions, chunks: int, **more: Any) -> None:
        self._number, self.inputs = self._number + 1, inputs
        self.log_bytes += _COMMIT_BYTES
        self._work_s += _COMMIT_WORK_S
        commit = Commit(
            number=self._number,
            kind=kind,
            token=self._token,
            time_ms=self._log.clock.wall_ms(),
            step=self._step,
            chunks=chunks,
            inputs=inputs,
            shard=self.shard,
            log_bytes=self.log_bytes,
            latest_snapshot=self._snapshots[-1],
            outputs=self.outputs,
            work_s=self._work_s,
            rule_version=RULE_VERSION,
            **more,
        )
        self._send([commit])
        # The log's offsets are the truth. The group's are there for lag tools.
        self._transactor.commit(self._address.name, offsets_in(inputs))

    def _announce(self) -> None:
        self._send([Takeover(self._token)])
        self._transactor.commit(self._address.name, {})

    def _send_chunks(self, payload: bytes, may_commit: bool) -> int:
        """Returns their number. If it `may_commit`, they take as many transactions as they need."""
        pace, now_s = self._log.cluster.pace, self._log.clock.monotonic_s()
        self.log_bytes += len(payload)
        self._written.add(len(payload), now_s)
        readable_bytes = max(SMALL_BYTES, self._written.at(now_s) * _CHUNK_SHARE)
        view, index, sent, committed = memoryview(payload), 0, 0, 0
        while sent < len(payload):
            # A broker that has taken so much with no delay will soon take half as much again.
            proven = 0 if pace.resume_s else min(committed / 2, _MOST_CHUNKS * CHUNK_BYTES)
            allowed = max(CHUNKS_IN_A_TRANSACTION * CHUNK_BYTES * pace.share, proven)
            if may_commit and sent - committed >= allowed:
                self._transactor.commit(self._address.name, {})
                committed = sent
            elif index and readable_bytes < CHUNK_BYTES:
                self._transactor.flush()  # or the client would join the chunks in one batch
            size = math.ceil(min(readable_bytes, CHUNK_BYTES * pace.share))
            if size > SMALL_BYTES:  # so that a takeover seldom waits for the topic's settings
                size = min(size, self._largest_chunk_bytes)
            self._send([Chunk(index, view[sent : sent + size])])
            index, sent = index + 1, sent + size
        return index

    @cached_property
    def _largest_chunk_bytes(self) -> int:
        """Half of what the topic takes, which leaves ample room for framing."""
        return largest_batch_bytes(self._log.cluster, self._address.state.topic) // 2

    def _send(self, entries: Iterable[Entry]) -> None:
        messages = [(0, None, encode_entry(entry), None) for entry in entries]
        self._transactor.send(self._address.state.topic, messages)
