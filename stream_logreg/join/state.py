"""What a label join stores, and what it gives back."""

from collections import Counter
from enum import StrEnum
from typing import NamedTuple

import msgspec

from stream_logreg.events.event import Event
from stream_logreg.join.positives import Positives
from stream_logreg.join.waiting import Pending
from stream_logreg.join.watch import Watch


def stored_id(given: str | int | float | None) -> str | int | float | None:
    """As it came, so that an outcome's equals its prediction's, if MessagePack can hold it."""
    return str(given) if type(given) is int and not -(2**63) <= given < 2**64 else given


class JoinOutcome(StrEnum):
    JOINED = "joined"  # events that got a label in time
    EXPIRED = "expired"  # events whose window closed with no label
    UNMATCHED = "unmatched"  # labels that came too late, or whose event never came
    EVICTED = "evicted"  # events that --max-pending left no place for, and that are not learned
    UNWATCHED = "unwatched"  # events that are not learned, since labels of their time may be lost
    ONLY_POSITIVES = "only_positives"  # events that are not learned, since few negatives come
    SELF_LABELLED = "self_labelled"  # events that came with a label, and so count as joined
    DUPLICATE = "duplicate"  # events and labels that repeat an id within its window
    NO_ID = "no_id"  # unlabelled events that no label can find


class JoinState(Watch, forbid_unknown_fields=True):
    """All that a join remembers, but its entries."""

    nesting: int = 0  # recent events that had a member for their features, less those that had none
    has_taught: bool = False
    # The topic and partition of a record at which a step was cut, and which the clock has seen.
    observed: tuple[bool, int] | None = None
    positives: Positives = msgspec.field(default_factory=Positives)


class SavedJoin(msgspec.Struct, forbid_unknown_fields=True):
    state: JoinState
    waiting: list[Pending]
    early: list[Pending]
    settled: list[Pending]


class Joined(NamedTuple):
    rows: list[Event]  # to score and to learn, in order
    counts: Counter[JoinOutcome]
    taken: list[Event]  # of those given, from the first
