"""A step's result as the messages of each output topic."""

from collections.abc import Iterable, Sequence

from msgspec import UNSET, structs

from stream_logreg.events.fields import as_text
from stream_logreg.events.predictions import (
    Outcome,
    Prediction,
    dead_letter,
    encode_json,
    encode_json_lines,
)
from stream_logreg.events.records import Headers
from stream_logreg.kafka.protocol import Message
from stream_logreg.log.address import Address
from stream_logreg.outputs import PredictionMaker
from stream_logreg.result import StepResult

# With the key and the headers, this stays under the megabyte that brokers take by default.
MAX_VALUE_BYTES = 900_000
MAX_TRACE_HEADER_BYTES = 8192
_TRACE_HEADERS = ("traceparent", "tracestate")  # of W3C Trace Context


def messages_of(
    result: StepResult, maker: PredictionMaker, address: Address, partitions: int
) -> dict[str, Iterable[Message]]:
    """`partitions` is how many the predictions topic has."""
    records, values = result.records.take(result.answered), _values_of(maker.of(result))
    messages: dict[str, Iterable[Message]] = {
        # Mirroring the input's partition keeps its order, and spares hashing the key.
        address.predictions: zip(
            (records.partitions % partitions).tolist(),
            records.keys.tolist(),
            values,
            [headers and _trace(headers) for headers in records.headers.tolist()],
            strict=True,
        ),
        address.dead_letters: [(0, *dead_letter(each)) for each in result.rejections],
    }
    if address.outcomes:
        outcomes = result.outcomes()
        # The record of an event that waited is gone, and with it its key and its partition.
        messages[address.outcomes] = [
            (None, None if each.id is None else as_text(each.id).encode(), value, None)
            for each, value in zip(outcomes, _values_of(outcomes), strict=True)
        ]
    return messages


def _values_of(items: Sequence[Prediction | Outcome]) -> list[bytes]:
    """One that would not fit in a record loses its extras."""
    values = encode_json_lines(items).splitlines()
    if max(map(len, values), default=0) <= MAX_VALUE_BYTES:
        return values
    extras = {key: UNSET for key in ("carried", "reasons", "intercept") if hasattr(items[0], key)}
    return [
        value
        if len(value) <= MAX_VALUE_BYTES
        else encode_json(structs.replace(each, **extras, truncated=True))
        for value, each in zip(values, items, strict=True)
    ]


def _trace(headers: Headers) -> Headers | None:
    """As in Kafka's own clients, the last header of a name is the one that counts."""
    last = {name: value for name, value in headers if name in _TRACE_HEADERS}
    fitting = [each for each in last.items() if 0 < len(each[1] or b"") <= MAX_TRACE_HEADER_BYTES]
    return fitting or None
