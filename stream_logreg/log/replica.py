"""A model rebuilt from the state log, commit by commit."""

from stream_logreg.errors import FatalError
from stream_logreg.log.address import Address
from stream_logreg.log.entries import Commit, Kind, SnapshotRef
from stream_logreg.log.reader import Committed
from stream_logreg.store.format import Snapshot, decode_change, decode_snapshot
from stream_logreg.store.provenance import Provenance


class Replica:
    """The state as of `head`."""

    def __init__(self, address: Address, first: Commit, payload: bytearray) -> None:
        self._address = address
        self.head = first
        self.marks: list[SnapshotRef] = first.marks
        self.pipeline = decode_snapshot(payload, self._source(first)).pipeline

    @classmethod
    def advance(
        cls, replica: "Replica | None", address: Address, committed: Committed
    ) -> "Replica | None":
        """Apply a commit. Until the first whole snapshot there is nothing to apply it to."""
        commit, payload = committed
        if replica is not None:
            replica.apply(committed)
        elif commit.holds_snapshot and payload is not None:
            replica = cls(address, commit, payload)
        return replica

    def apply(self, committed: Committed) -> None:
        commit, payload = committed
        if commit.number != self.head.number + 1 or (commit.chunks and payload is None):
            raise damaged(self._address, f"commit {self.head.number + 1} is missing or not whole")
        if commit.kind is Kind.LEARN and payload:
            self.pipeline.apply(decode_change(payload, self._source(commit)))
        elif commit.kind is Kind.REPLACE and payload:
            self.pipeline = decode_snapshot(payload, self._source(commit)).pipeline
        if commit.holds_snapshot:
            self.marks = commit.marks
        self.head = commit

    @property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.pipeline, Provenance(self.head.inputs))

    @property
    def events_topic(self) -> str:
        [topic] = self.head.inputs.keys() - {self.pipeline.settings.join.labels_topic}
        return topic

    def _source(self, commit: Commit) -> str:
        return f"commit {commit.number} of {self._address.state.topic!r}"


def damaged(address: Address, fault: str) -> FatalError:
    return FatalError(
        f"the state topic {address.state.topic!r} is damaged: {fault}. Delete it, then run"
        f" `{address.command('reset')} --topic ...`, with `--load FILE` if you saved the model"
    )
