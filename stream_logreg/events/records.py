"""What goes into the step and what comes out of it, whether or not Kafka carries it."""

import reprlib
from collections.abc import Sequence
from enum import StrEnum
from typing import Any, Self

from msgspec import Struct

from stream_logreg.errors import StreamLogregError

Headers = Sequence[tuple[str, bytes | None]]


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

    @property
    def place(self) -> str:
        if self.topic:
            return f"offset {self.offset} of {self.topic}[{self.partition}]"
        return f"line {self.offset + 1}"


class RowRecord(Record, kw_only=True):
    """A table's row, with the cells that `--carry` names, which its event may lack."""

    carried: dict[str, Any]


class Rejection(Struct, frozen=True):
    record: Record
    reason: Reason
    message: str
    redacted: str  # the message, with no value from the event


def size_bytes(records: list[Record]) -> int:
    """The memory that they take, roughly."""
    size = 200 * len(records)
    for record in records:
        size += len(record.value or b"") + len(record.key or b"")
        if record.headers:
            size += sum(len(name) + len(data or b"") for name, data in record.headers)
    return size
