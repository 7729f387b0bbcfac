"""What goes into the step, whether or not Kafka carries it, and why a record may be rejected."""

import reprlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from operator import attrgetter
from typing import Any, Self, overload

import numpy as np
from msgspec import Struct

from stream_logreg.arrays import Indices, Objects, Table, lengths, objects
from stream_logreg.errors import StreamLogregError

Headers = Sequence[tuple[str, bytes | None]]
NO_TIME = -1
OVERHEAD_BYTES = 200  # of a record in memory, roughly


class Reason(StrEnum):
    """Why a record was rejected. The codes appear in dead letters and as a metric's label."""

    MALFORMED = "malformed"
    TOO_LARGE = "too_large"
    TOO_DEEP = "too_deep"
    TOO_MANY_FEATURES = "too_many_features"
    BAD_FEATURE = "bad_feature"
    BAD_LABEL = "bad_label"
    BAD_WEIGHT = "bad_weight"
    BAD_ID = "bad_id"
    BAD_TIME = "bad_time"
    LATE_LABEL = "late_label"
    DELETED = "deleted"
    UPDATED = "updated"


NO_FAULT = (Reason.DELETED, Reason.UPDATED)  # a change stream has these by nature
_KINDS = {str: "text", int: "number", float: "number", list: "list", dict: "object"}


class BadEventError(StreamLogregError, ValueError):
    """An event that cannot be used. It has changed nothing.

    Its message may quote the event, for the sender or the dead letter. A log gets `redacted`.
    """

    def __init__(self, reason: Reason, message: str, redacted: str | None = None) -> None:
        """With no `redacted`, the message must hold no value from the event."""
        super().__init__(message)
        self.reason, self.redacted = reason, redacted or message

    @classmethod
    def quoting(cls, reason: Reason, before: str, value: object, after: str = "") -> Self:
        """
        >>> error = BadEventError.quoting(Reason.BAD_TIME, "the time ", "noon", " is not ISO 8601")
        >>> str(error), error.redacted
        ("the time 'noon' is not ISO 8601", 'the time <text> is not ISO 8601')
        """
        kind = _KINDS.get(type(value), "value")
        return cls(reason, before + reprlib.repr(value) + after, f"{before}<{kind}>{after}")

    def copy(self) -> Self:
        """One with no traceback, which would keep its whole batch alive."""
        return type(self)(self.reason, str(self), self.redacted)


class Record(Struct, gc=False):
    """One Kafka record, or one line of a file (no topic, partition 0, lines counted from 0)."""

    topic: str
    partition: int
    offset: int
    time_ms: int | None
    key: bytes | None
    value: bytes | None
    headers: Headers | None = None
    # Set by a source whose values are not plain JSON: the value as JSON, or why it has no such
    # form. `value` stays as it came, for the dead letter.
    decoded: bytes | BadEventError | None = None
    # Of a table's row: the cells that `--carry` names, which its event may lack.
    cells: dict[str, Any] | None = None

    @property
    def place(self) -> str:
        if self.topic:
            return f"offset {self.offset} of {self.topic}[{self.partition}]"
        return f"line {self.offset + 1}"


@dataclass(frozen=True, eq=False)
class Records(Table):
    """A column for each field of `Record`. Indexing it gives one of those."""

    topics: Objects
    partitions: Indices
    offsets: Indices
    times_ms: Indices  # or `NO_TIME`
    keys: Objects
    values: Objects
    headers: Objects
    decoded: Objects
    cells: Objects
    sizes: Indices  # of each one's key, value and headers, in bytes

    @classmethod
    def of(cls, records: Sequence[Record]) -> Self:
        def column(name: str) -> Objects:
            return objects(list(map(attrgetter(name), records)))

        times_ms = [NO_TIME if each.time_ms is None else each.time_ms for each in records]
        partitions = column("partition").astype(np.int64)
        offsets = column("offset").astype(np.int64)
        keys, values, headers = column("key"), column("value"), column("headers")
        return cls(
            topics=column("topic"),
            partitions=partitions,
            offsets=offsets,
            times_ms=np.array(times_ms, np.int64),
            keys=keys,
            values=values,
            headers=headers,
            decoded=column("decoded"),
            cells=column("cells"),
            sizes=_sizes(keys, values, headers),
        )

    @classmethod
    def of_partition(
        cls, topic: str, number: int, offsets: Any, times_ms: Any, texts: Sequence[Objects]
    ) -> Self:
        """`texts` are the keys, the values and the headers."""
        keys, values, headers = texts
        topics, decoded, cells = np.empty((3, len(offsets)), object)
        partitions, own_offsets, own_times_ms = np.empty((3, len(offsets)), np.int64)
        topics[:], partitions[:], own_offsets[:] = topic, number, offsets
        own_times_ms[:], sizes = np.maximum(times_ms, NO_TIME), _sizes(keys, values, headers)
        return cls(
            topics,
            partitions,
            own_offsets,
            own_times_ms,
            keys,
            values,
            headers,
            decoded,
            cells,
            sizes,
        )

    @classmethod
    def of_lines(cls, numbers: Any, lines: Sequence[bytes]) -> Self:
        keys, headers = np.empty((2, len(lines)), object)
        return cls.of_partition("", 0, numbers, NO_TIME, (keys, objects(lines), headers))

    @overload
    def __getitem__(self, rows: int) -> Record: ...
    @overload
    def __getitem__(self, rows: slice) -> Self: ...
    def __getitem__(self, rows: int | slice) -> Record | Self:
        if isinstance(rows, slice):
            return self.take(rows)
        topic, partition, offset, time_ms, *rest, _ = [
            each.item(rows) for each in vars(self).values()
        ]
        return Record(topic, partition, offset, None if time_ms == NO_TIME else time_ms, *rest)

    def __iter__(self) -> Iterator[Record]:
        return map(self.__getitem__, range(len(self)))

    @property
    def size_bytes(self) -> int:
        """The memory that they take, roughly."""
        return OVERHEAD_BYTES * len(self) + int(self.sizes.sum())


def _sizes(keys: Objects, values: Objects, headers: Objects) -> Indices:
    sizes = lengths(keys) + lengths(values)
    for row in np.flatnonzero(headers).tolist():
        sizes[row] += sum([len(name) + len(data or b"") for name, data in headers[row]])
    return sizes


NO_RECORDS = Records.of([])


class Rejection(Struct, frozen=True):
    record: Record
    reason: Reason
    message: str
    redacted: str  # the message, with no value from the event

    @classmethod
    def of(cls, record: Record, error: BadEventError) -> Self:
        return cls(record, error.reason, str(error), error.redacted)


class Faults(dict[int, BadEventError]):
    """For each row of a run that cannot be used, the first reason that was found."""

    def note(self, row: int, error: BadEventError) -> None:
        self.setdefault(row, error.copy())

    def map(self, rule: Callable[..., Any], *columns: list[Any], instead: Any = None) -> list[Any]:
        """The rule's result for each row. One that it refuses is noted, and gets `instead`."""
        results: list[Any] = []
        remaining = map(rule, *columns)
        while True:
            try:
                results.extend(remaining)
                return results
            except BadEventError as error:
                self.note(len(results), error)
                results.append(instead)
