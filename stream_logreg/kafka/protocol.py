"""All that the project asks of a Kafka client.

Every call has a deadline, which a quota's delays put off, and raises only:

- `UnavailableError` when it failed or timed out, fencing and an offset out of range included.
  Its effect is then unknown, and the object it was called on is good only for `close()`.
- `FatalError` when the broker will always say no: a wrong password, an untrusted certificate, a
  missing permission. Also when the client itself fails. The message names the cause and never
  holds a secret.

`close()` never raises, returns within about a second, and may be called twice.
No call ever creates a topic, except `create`.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, Protocol

from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.events.records import Headers, Records
from stream_logreg.kafka.pace import Pace

# Key, value and headers together. Brokers take 1 MiB by default, framing included.
MAX_MESSAGE_BYTES = 1_000_000
DEFAULT_REPLICAS = -1  # as many as the cluster gives a topic by default


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


class Topic(NamedTuple):
    id: str  # differs once the topic is deleted and made again; spelled alike by every client
    partitions: int
    replicas: int = 1  # of its first partition, those that are down included


Offsets = dict[Partition, int]

# Partition, key, value, headers. With no partition, the key picks one as Java's client would.
# A header whose value is None may arrive with an empty one.
Message = tuple[int | None, bytes | None, bytes | None, Headers | None]


class RefusedConfigError(FatalError):
    """The cluster, or its policy, does not take these settings for a topic."""


class UndecodableError(UnavailableError):
    """The client could not decode what the broker holds at this offset.

    A batch is decoded from its start, so reading can go on only at `next_offset`.
    """

    def __init__(
        self, partition: Partition, offset: int, cause: str, next_offset: int | None = None
    ) -> None:
        super().__init__(f"cannot decode {partition} at offset {offset}: {cause}")
        self.partition = partition
        self.offset = offset
        self.next_offset = offset + 1 if next_offset is None else next_offset


class Reader(Protocol):
    """Reads committed records from fixed partitions. It joins no group and commits nothing."""

    def poll(self, timeout_s: float) -> Mapping[Partition, Records]:
        """Return a few thousand records or a few MB at most, in offset order in each partition.

        Waits only while there is nothing to return. An empty result proves nothing: the broker
        may be down.
        """

    def position(self, partition: Partition) -> int:
        """The offset below which every record has been returned. Does not block.

        Polling moves it past markers, aborted records and gaps, so it reaches the partition's end.
        """

    @property
    def is_throttled(self) -> bool:
        """Whether a quota holds its fetches back. The broker is there, and waiting is the cure."""

    def pause(self, partitions: Collection[Partition]) -> None:
        """Stop reading exactly these partitions, and resume any other. Cheap if nothing changes."""

    def close(self) -> None: ...


class Writer(Protocol):
    """Writes without transactions, each message once and in order."""

    def send(self, topic: str, messages: Iterable[Message]) -> None:
        """Queue messages. The queue has no bound but the caller's."""

    def flush(self) -> None:
        """Returning promises that every in-sync replica has all that was sent."""

    def close(self) -> None: ...


class Transactor(Protocol):
    """Writes in transactions. There is no abort: close it, and the next one's fencing aborts."""

    def send(self, topic: str, messages: Iterable[Message]) -> None:
        """Add messages to the open transaction, opening one if there is none."""

    def flush(self) -> None:
        """Wait until what was sent has arrived. What follows goes into other record batches."""

    def commit(self, group: str, offsets: Offsets) -> None:
        """Commit what was sent, and the group's offsets (which may be empty), all or nothing.

        Returning promises that it is committed. Raising promises nothing either way. With nothing
        to commit, no broker is asked, and so returning does not show that the id is still held.
        """

    def close(self) -> None:
        """Never commits."""


class Cluster(Protocol):
    """A connection. Its own calls never queue behind a reader's waiting fetch."""

    # Its writers report a quota's delays here. It may be replaced before the first is made.
    pace: Pace
    connection_flags: str  # for a command in a message

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        """Those of the topics that exist, from one fresh request."""

    def config(self, topic: str) -> dict[str, str]:
        """The topic's settings in force, broker defaults included."""

    def set_config(self, topic: str, config: Mapping[str, str]) -> None:
        """Change these of the topic's settings, and no others. See `RefusedConfigError`."""

    def broker_count(self) -> int:
        """Of those that are up."""

    def can_place(self, topic: str, replicas: int) -> bool:
        """Whether there are brokers for so many replicas of a new topic. This creates nothing."""

    def create(self, topic: str, partitions: int, replicas: int, config: Mapping[str, str]) -> None:
        """Returning promises that the topic exists, whoever made it, and has leaders.

        After a `RefusedConfigError`, nothing was made.
        """

    def start_offsets(self, partitions: Collection[Partition]) -> Offsets: ...

    def end_offsets(self, partitions: Collection[Partition]) -> Offsets:
        """The last stable offsets: where a reader stops until open transactions end."""

    def written_offsets(self, partitions: Collection[Partition]) -> Offsets:
        """The high watermarks, which lie past open transactions too."""

    def offsets_at(self, partitions: Collection[Partition], time_ms: int) -> Offsets:
        """The first offset with that time or a later one, else the end offset."""

    def group_offsets(self, group: str, partitions: Collection[Partition]) -> Offsets:
        """The group's committed offsets, for those partitions that have one."""

    def trim(self, partition: Partition, before: int) -> None:
        """Delete the records below an offset."""

    def reader(self, starts: Offsets) -> Reader: ...

    def writer(self) -> Writer: ...

    def fence(self, transactional_id: str) -> Transactor:
        """Become the one holder of the id.

        Returning promises that no earlier holder can commit again, and that its open transaction
        is decided, although readers may not see the outcome yet.
        """

    def close(self) -> None:
        """Also closes every reader, writer and transactor that it made."""
