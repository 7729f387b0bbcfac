"""Reading format 2, which release 0.2.0 wrote. It has a structure for each event and each entry of
a join, where the present format has columns. It is never written."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from stream_logreg.arrays import Floats, Objects, objects
from stream_logreg.config.model import EventSettings, LearningSettings, ModelSettings
from stream_logreg.events import notes
from stream_logreg.events.event import FLAT, NO_TICKET, Events
from stream_logreg.events.packed import NO_FEATURES
from stream_logreg.join.pool import AGELESS, EARLY, ENTRY
from stream_logreg.join.saved import Entries, Id, SavedJoin
from stream_logreg.join.state import IN_A_ROW, MAX_PARTITIONS, NEVER, JoinState
from stream_logreg.join.turn import NO_CUT

_LATER_COLUMNS = ("withheld", "importance", "known_ms", "known_positives", "shared_ages")
Labels = tuple[float, ...] | None


class Pending(Struct, array_like=True, gc=False):
    deadline_ms: int
    arrival: int
    id: str
    time_ms: int
    labels: Labels = None
    weight: float = 1.0
    ticket: int = NO_TICKET
    features: bytes = b""
    views: tuple[bytes, ...] = ()
    number: int | float | None = None  # the id, if that came as a number


class OldClock(Struct):
    now_ms: int = 0
    leaps_ms: list[int] = []
    records_behind: int = 0


class _Watermarks(Struct):
    known: list[int] = []
    reached_ms: dict[int, int] = {}
    moved_ms: dict[int, int] = {}
    claims: list[tuple[int, int]] = []
    elapsed_ms: int = 0


class OldClocks(Struct):
    events: OldClock
    labels: OldClock
    event_partitions: _Watermarks = msgspec.field(default_factory=_Watermarks)
    label_partitions: _Watermarks = msgspec.field(default_factory=_Watermarks)


class OldState(Struct):
    clock: OldClocks
    arrivals: int
    has_taught: bool
    labels_lost_until_ms: int = NEVER
    observed: tuple[bool, int] | None = None


class OldJoin(Struct):
    state: OldState
    waiting: list[Pending]
    early: list[Pending]
    settled: list[Pending]


class _Arrival(Struct, array_like=True, gc=False):
    time_ms: int
    partition: int = 0
    on_labels_topic: bool = False
    is_flat: bool = False
    cut_after: int | None = None


class _Commit(Struct, array_like=True):
    """A column that no event needs is empty."""

    features: list[bytes | None]
    labels: list[Labels]
    weights: list[float]
    views: list[tuple[bytes, ...]]
    ids: list[Id | None] = []
    arrivals: list[_Arrival] = []


def upgrade_settings(events: EventSettings) -> EventSettings:
    """A stored model goes on as it was, with no entities, and reads values as it did."""
    unchosen = ModelSettings(msgspec.structs.replace(events, entity=("none",), interpret=False))
    return unchosen.with_default_caps(["max_entities"]).events


def upgrade_learning(learning: LearningSettings) -> LearningSettings:
    """A stored model goes on waiting for the close."""
    return msgspec.structs.replace(learning, learn_early=False)


def read_commit(body: bytes, outputs: int, views: int) -> tuple[Events, int]:
    """Its events, and the `cut_after` of the last."""
    old = msgspec.msgpack.decode(body, type=_Commit)
    events = Events.blank(len(old.features), outputs, views)
    events.features[:] = _features(old.features, old.views or [()] * len(events), views)
    events.labels[:], events.weights[:] = _labels(old.labels, outputs), old.weights or 1.0
    if not old.arrivals:
        return events, NO_CUT
    events.ids[:] = objects(old.ids)
    *columns, are_flat, cuts = zip(*map(msgspec.structs.astuple, old.arrivals), strict=True)
    events.times_ms[:], events.partitions[:], events.on_labels_topic[:] = columns
    events.shapes[:] = np.multiply(are_flat, FLAT)
    return events, NO_CUT if cuts[-1] is None else cuts[-1]


def upgrade_join(old: OldJoin, outputs: int) -> SavedJoin:
    views = 1 + max((len(each.views) for each in old.waiting), default=0)
    tables = [_entries(each, outputs, views) for each in (old.waiting, old.early, old.settled)]
    tables[EARLY].weight[:] = np.nan  # a label gave its event none
    return SavedJoin(upgrade_state(old.state, outputs), *tables)


def upgrade_state(old: OldState, outputs: int) -> JoinState:
    clocks = old.clock.events, old.clock.labels
    topics = old.clock.event_partitions, old.clock.label_partitions
    numbers = [number for each in topics for number in (*each.known, *each.reached_ms)]
    if not 0 <= min(numbers, default=0) <= max(numbers, default=0) < MAX_PARTITIONS:
        raise ValueError("a partition is out of range")
    state = JoinState.new(outputs, max(numbers, default=-1) + 1)
    watch = state.watch[0]
    watch.arrivals, watch.has_taught = old.arrivals, old.has_taught
    watch.labels_lost_until_ms, watch.has_opening = old.labels_lost_until_ms, False
    watch.observed = 1 + old.observed[0] + 2 * old.observed[1] if old.observed else 0
    for at, (old_clock, old_topic) in enumerate(zip(clocks, topics, strict=True)):
        clock, topic, partitions = state.clocks[at], state.topics[at], state.partitions[:, at]
        leaps_ms, claims = old_clock.leaps_ms[-IN_A_ROW:], old_topic.claims[-IN_A_ROW:]
        clock.now_ms, clock.records_behind = old_clock.now_ms, old_clock.records_behind
        clock.leaps, clock.leaps_ms[: len(leaps_ms)] = len(leaps_ms), leaps_ms
        topic.known = len(old_topic.known)
        topic.elapsed_ms = old_topic.elapsed_ms
        topic.claims = len(claims)
        topic.claimants[: len(claims)], topic.claims_ms[: len(claims)] = np.reshape(
            claims, (-1, 2)
        ).T
        partitions["is_known"][old_topic.known] = True
        for number, reached_ms in old_topic.reached_ms.items():
            own = partitions[number]
            own.holds = True
            own.reached_ms = reached_ms
            own.moved_ms = old_topic.moved_ms.get(number, 0)
    return state


def _entries(old: list[Pending], outputs: int, views: int) -> Entries:
    def column(name: str, kind: Any = np.int64) -> Any:
        return np.array([getattr(each, name) for each in old], kind)

    return Entries(
        objects([each.id if each.number is None else each.number for each in old]),
        _features([each.features or None for each in old], [each.views for each in old], views),
        notes.restored([], len(old)),
        _labels([each.labels for each in old], outputs),
        deadline_ms=column("deadline_ms"),
        arrival=column("arrival"),
        time_ms=column("time_ms"),
        weight=column("weight", float),
        ticket=column("ticket", np.int32),
        stands_for=np.ones(len(old), np.float32),
        thinning=np.ones(len(old), np.float32),
        age=np.full(len(old), AGELESS, ENTRY["age"]),
        **{name: np.zeros(len(old), ENTRY[name]) for name in _LATER_COLUMNS},
    )


def _features(
    first: list[bytes | None], others: Iterable[tuple[bytes, ...]], views: int
) -> Objects:
    """An event that was only scored has no other views."""
    features = np.empty((len(first), views), object)
    for row, (own, rest) in enumerate(zip(first, others, strict=True)):
        if own is not None:
            features[row] = objects([own, *(rest or [NO_FEATURES] * (views - 1))])
    return features


def _labels(labels: list[Labels], outputs: int) -> Floats:
    return np.array([each or [np.nan] * outputs for each in labels]).reshape(len(labels), outputs)
