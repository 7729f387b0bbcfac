"""What is published: a prediction for an accepted event, an outcome for one that is learned, and
a dead letter for a rejected one."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from stream_logreg.events.event import MAX_KEY_BYTES
from stream_logreg.events.records import Headers, Rejection

# With the key and the headers, this stays under the megabyte that brokers take by default.
MAX_DEAD_LETTER_BYTES = 960_000
_MAX_MESSAGE_LENGTH = 1000

_encoder = msgspec.json.Encoder()
encode_json = _encoder.encode
encode_json_lines = _encoder.encode_lines


class Prediction(msgspec.Struct, gc=False):
    """With several outputs, what each has its own of is keyed by output name."""

    id: Any
    probability: Any
    prediction: Any
    label: Any
    step: int
    partition: int
    offset: int
    model: str  # the name of the one that made it
    # These are left out unless they are set.
    carried: Any = msgspec.UNSET
    reasons: Any = msgspec.UNSET
    intercept: Any = msgspec.UNSET
    truncated: Any = msgspec.UNSET


class ScoredPrediction(Prediction, rename={"probability": "score"}):
    """From a model whose output is no probability."""

    probability: Any


class Outcome(msgspec.Struct, gc=False):
    """What was published for an event, and what it was then learned as."""

    id: Any
    probability: Any
    label: Any
    weight: float  # the event's own
    step: int  # its prediction's
    time: int | None  # its event's, in milliseconds since 1970
    # These are left out unless they are set.
    served_by: Any = msgspec.UNSET
    carried: Any = msgspec.UNSET
    truncated: Any = msgspec.UNSET


class ScoredOutcome(Outcome, rename={"probability": "score"}):
    probability: Any


def by_output(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(names, row, strict=True)) for row in rows]


def dead_letter(rejection: Rejection) -> tuple[bytes | None, bytes | None, Headers]:
    """The key, value and headers. Key and value are the original bytes, if they fit."""
    record = rejection.record
    key = record.key and record.key[:MAX_KEY_BYTES]
    value = record.value and record.value[:MAX_DEAD_LETTER_BYTES]
    headers = {
        "source_topic": record.topic,
        "source_partition": record.partition,
        "source_offset": record.offset,
        "reason": rejection.reason,
        "message": rejection.message[:_MAX_MESSAGE_LENGTH],
    }
    if (key, value) != (record.key, record.value):
        headers["truncated_from_bytes"] = len(record.key or b"") + len(record.value or b"")
    return key, value, [(name, str(text).encode()) for name, text in headers.items()]
