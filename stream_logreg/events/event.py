"""A validated event, and the limits that every event is held to."""

from msgspec import Struct

from stream_logreg.events.records import Record

MAX_EVENT_BYTES = 512 * 1024
MAX_KEY_BYTES = 16 * 1024
MAX_ID_LENGTH = 1024
MAX_NAME_LENGTH = 200  # a longer field or category is shortened, not refused
MAX_DEPTH = 16
MAX_FEATURES = 20_000
MAX_NAMES_LENGTH = 1000 * MAX_FEATURES  # of all an event's names, before they are shortened
# Large enough for a time in nanoseconds, small enough that sums of squares stay finite.
MAX_VALUE = 1e20
EXACT_WHOLE = 2.0**53  # from here on, a float cannot tell whole numbers apart
MAX_TEXT_LENGTH = 16_000  # words are taken from no more of a text
MAX_WEIGHT = 1e9

# One for each output: 1, 0, or NaN where absent.
Labels = tuple[float, ...]

NO_TICKET = -1


class Arrival(Struct, array_like=True, omit_defaults=True, gc=False):
    """When and where an event came, as a label join needs to know."""

    time_ms: int
    partition: int = 0
    on_labels_topic: bool = False
    is_flat: bool = False  # its features stood beside its id, not under a member of their own
    # Set if a step ended at this event, which is still to come: how many windows it closed first.
    cut_after: int | None = None


class Event(Struct, gc=False):
    record: Record | None  # None if it is only to be learned from, and needs no prediction
    id: str | int | float | None
    features: bytes | None  # flat and packed; None for a late label
    labels: Labels | None
    weight: float
    learns: bool  # a join clears this for an event that it does not teach at once
    arrival: Arrival | None = None
    ticket: int = NO_TICKET  # from a join: the models keep their forecasts under it
    views: tuple[bytes, ...] = ()  # its features for challengers that read it otherwise


def teaches(labels: Labels | None, weight: float) -> bool:
    return labels is not None and weight > 0
