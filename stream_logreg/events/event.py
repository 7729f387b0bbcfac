"""A validated event, and the limits that every event is held to."""

from msgspec import Struct

from stream_logreg.events.records import Record

MAX_EVENT_BYTES = 512 * 1024
MAX_KEY_BYTES = 16 * 1024
MAX_ID_LENGTH = 1024
MAX_DEPTH = 16
MAX_FEATURES = 20_000
# Large enough for a time in nanoseconds, small enough that sums of squares stay finite.
MAX_VALUE = 1e20
MAX_WEIGHT = 1e9

# (field, value), or for a cross (field, value, field, value, ...). No two can be spelled alike.
Category = tuple[str, ...]
# The names of the numbers, their values, and the categories. No name appears twice.
Features = tuple[tuple[str, ...], tuple[float, ...], tuple[Category, ...]]
# One for each output: 1, 0, or NaN where absent.
Labels = tuple[float, ...]

NO_TICKET = -1


class Event(Struct, gc=False):
    record: Record | None  # None if it is only to be learned from, and needs no prediction
    id: str | int | float | None
    features: Features | None  # None for a late label
    labels: Labels | None
    weight: float
    learns: bool
    time_ms: int = 0  # read only for a label join
    ticket: int = NO_TICKET  # under which the model remembers its prediction until the label comes
