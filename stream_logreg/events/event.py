"""A validated event, and the limits that every event is held to."""

from msgspec import Struct

from stream_logreg.events.records import Record

MAX_EVENT_BYTES = 512 * 1024
MAX_KEY_BYTES = 16 * 1024
MAX_ID_LENGTH = 1024
MAX_NAME_LENGTH = 200  # a longer field or category is shortened, not refused
MAX_DEPTH = 16
MAX_FEATURES = 20_000
# Large enough for a time in nanoseconds, small enough that sums of squares stay finite.
MAX_VALUE = 1e20
MAX_WEIGHT = 1e9

# One for each output: 1, 0, or NaN where absent.
Labels = tuple[float, ...]

NO_TICKET = -1


class Event(Struct, gc=False):
    record: Record | None  # None if it is only to be learned from, and needs no prediction
    id: str | int | float | None
    features: bytes | None  # flat and packed; None for a late label
    labels: Labels | None
    weight: float
    learns: bool
    # The rest is for a label join.
    time_ms: int = 0
    is_flat: bool = False  # its features stood beside its id, not under a member of their own
    on_labels_topic: bool = False
    ticket: int = NO_TICKET  # under which the models keep their forecasts until its label comes
