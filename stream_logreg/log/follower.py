"""Keeping a model in step with its state log, as a standby, `serve` or a command does."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any, Self

from stream_logreg.log.entries import Commit, SnapshotRef, Takeover
from stream_logreg.log.reader import Committed, LogReader, StateLog
from stream_logreg.log.replica import Replica
from stream_logreg.log.takeover import Holder, Tenure


class Follower:
    def __init__(self, log: StateLog, start: SnapshotRef | int | None) -> None:
        """Reads the log as far as the snapshot `start`. Given an offset, or None for the log's
        first, it has no model until it meets a snapshot."""
        self.log = log
        self.lock: AbstractContextManager[Any] = nullcontext()  # held while the model changes
        self.replica: Replica | None = None
        self.tenure = Tenure()
        self._tokens_seen: set[str] = set()
        if isinstance(start, SnapshotRef):
            commit, payload, self._reader = log.seek(start)
            self.replica, self.tenure = Replica(log, commit, payload), self.tenure.after(commit)
        else:
            self._reader = LogReader(log, log.start_offset() if start is None else start)

    @classmethod
    def at_end(cls, log: StateLog, head: Commit | None) -> Self:
        """From the snapshot that `head` names, through the log's end."""
        follower = cls(log, head.latest_snapshot if head else None)
        follower.catch_up()
        return follower

    @classmethod
    def after(cls, log: StateLog, token: str, time_ms: int) -> Self:
        """For what was written since about this time, when `token` was the writer's."""
        state = log.address.state
        follower = cls(log, log.cluster.offsets_at([state], time_ms)[state])
        follower.tenure = Tenure(Holder.LEARNER, token)
        return follower

    def replicas(self) -> Iterator[Replica]:
        """Read to the log's present end, and give the one replica after each commit."""
        return self._fold(self._reader.read_to_end())

    def catch_up(self) -> None:
        list(self.replicas())

    def poll(self) -> None:
        list(self._fold(self._reader.poll()))

    def read_through_takeover(self, token: str) -> None:
        list(self._fold(self._reader.read_until(lambda: token in self._tokens_seen)))

    @property
    def silence_s(self) -> float:
        """How long no entry has come. Only `is_silent` shows that none was written."""
        return self._reader.silence.waited_s

    def is_silent(self, patience_s: float) -> bool:
        """Whether no instance or command has written for so long. Ask after each poll.

        It may read on. True also promises that the broker is there.
        """
        silence = self._reader.silence
        is_due = silence.waited_s >= patience_s
        if is_due or (silence.waited_s and silence.waited_s - silence.sampled_s >= patience_s / 10):
            silence.sample(self.log.written_offset())
        if is_due:
            self.catch_up()
        return self._reader.silence.proven_s(self._reader.position) >= patience_s

    def close(self) -> None:
        self._reader.close()

    def _fold(self, entries: Iterable[Takeover | Committed]) -> Iterator[Replica]:
        for entry in entries:
            if isinstance(entry, Takeover):
                self.tenure = self.tenure.after(entry)
                self._tokens_seen.add(entry.token)
                continue
            commit, payload = entry
            self.tenure = self.tenure.after(commit)
            if self.replica:
                self.replica.apply(entry, self.lock)
            elif commit.holds_snapshot and payload:
                self.replica = Replica(self.log, commit, payload)
            if self.replica:
                yield self.replica


def read_live(log: StateLog) -> Replica:
    """A live model as it is now. This writes nothing."""
    with closing(Follower.at_end(log, log.require_head())) as follower:
        assert follower.replica
        return follower.replica
