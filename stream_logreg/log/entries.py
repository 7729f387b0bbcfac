"""The records of the state log: `Takeover`, or any number of `Chunk`s and then a `Commit`."""

import re
from enum import StrEnum

import msgspec
from msgspec import Struct

from stream_logreg.errors import FatalError
from stream_logreg.events.records import Record
from stream_logreg.log.address import OutputTopics
from stream_logreg.store.format_1 import upgrade_entry
from stream_logreg.store.provenance import Positions


class Kind(StrEnum):
    LEARN = "learn"  # the chunks hold the events that changed the state
    SNAPSHOT = "snapshot"  # the chunks hold the whole state, which has not changed
    REPLACE = "replace"  # the chunks hold a whole new state: a first start, or an operator's
    HEARTBEAT = "heartbeat"
    SKIP = "skip"  # an operator moved the input offsets
    RESIGN = "resign"  # a standby may take over at once, unless a successor is named
    # As RESIGN, from a new model whose settings do not fit its input. Other settings replace it.
    REFUSED = "refused"


class SnapshotRef(Struct, frozen=True):
    """Where a snapshot is."""

    offset: int  # at or a little before its first chunk
    number: int  # its commit's
    step: int
    time_ms: int
    log_bytes: int  # written to the log before it, ever
    size_bytes: int


class Takeover(Struct, frozen=True, tag="takeover/1"):
    token: str


class Chunk(Struct, frozen=True, tag="chunk/1"):
    index: int
    data: memoryview


class Commit(Struct, frozen=True, tag="commit/2", omit_defaults=True):
    """Makes the chunks before it count. Their bytes carry their own checksum."""

    number: int
    kind: Kind
    token: str  # its writer's
    time_ms: int
    step: int
    chunks: int
    inputs: Positions  # where reading resumes after this commit
    shard: tuple[int, int] | None  # I and N of `--shard I/N`
    log_bytes: int
    latest_snapshot: SnapshotRef
    outputs: OutputTopics = OutputTopics()  # from this commit on
    work_s: float = 0.0  # what it may take to repeat the commits since that snapshot
    records: int = 0  # of the input, since the commit before
    digest: int | None = None  # of the step, or of the whole state for a snapshot
    rule_version: int = 0  # under which that was computed
    # In a commit that holds a snapshot: the places where the log can later be cut, oldest first.
    snapshots: list[SnapshotRef] = []
    successor: str | None = None  # as a command resigns: the token of the learner that it fenced

    @property
    def holds_snapshot(self) -> bool:
        return self.kind in (Kind.SNAPSHOT, Kind.REPLACE)


Entry = Takeover | Chunk | Commit

encode_entry = msgspec.msgpack.Encoder().encode
# How an entry of any release begins: a map whose first key is "type", with a value like "chunk/1".
_ANY_TAG = re.compile(rb"(?s)(.|...)\xa4type.[a-z]+/\d")
_decoder = msgspec.msgpack.Decoder(Entry)


def decode_entry(record: Record) -> Entry | None:
    """None for another program's record. A gap in the commits' numbers would show any loss."""
    try:
        entry: Entry = _decoder.decode(upgrade_entry(record.value or b""))
    except msgspec.DecodeError as error:
        if not _ANY_TAG.match(record.value or b""):
            return None
        raise FatalError(
            f"offset {record.offset} of {record.topic!r} needs a newer stream-logreg: {error}"
        ) from None
    return entry
