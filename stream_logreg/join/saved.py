"""A label join at rest: as its operators change it, and as it is stored."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices, Objects, StoredArray, Table, objects
from stream_logreg.events import notes, packed
from stream_logreg.events.fields import as_text
from stream_logreg.join import clocks, stream_clock, watch
from stream_logreg.join.delays import AGES
from stream_logreg.join.pool import AGELESS, ENTRY
from stream_logreg.join.state import (
    EVENTS,
    JUDGED,
    LABELS,
    MAX_PARTITIONS,
    NEVER,
    UNHEARD,
    JoinState,
    Rules,
)

Id = str | int | float
_MAX_TICKETS = 2**31


@dataclass(frozen=True, eq=False)
class Entries(Table):
    """Events that wait for their labels, labels that wait for their events, or bare ids. The oldest
    come first. `pool.ENTRY` says what the columns are."""

    ids: Objects
    features: Objects  # [entries, views]: packed, or None
    notes: Objects  # as an event's
    labels: Floats
    deadline_ms: Indices
    arrival: Indices
    time_ms: Indices
    weight: Floats
    ticket: NDArray[np.int32]
    withheld: Indices
    importance: NDArray[np.float32]
    stands_for: NDArray[np.float32]
    thinning: NDArray[np.float32]
    known_ms: Indices
    known_positives: Indices
    age: NDArray[np.int8]
    shared_ages: NDArray[np.int8]

    @property
    def id_texts(self) -> list[str]:
        return list(map(as_text, self.ids.tolist()))

    @property
    def identities(self) -> list[tuple[str, int]]:
        """By which an event is known again in another join."""
        return list(zip(self.id_texts, self.time_ms.tolist(), strict=True))


NUMBER_COLUMNS = [each.name for each in fields(Entries)][4:]


class StoredEntries(Struct, forbid_unknown_fields=True, omit_defaults=True):
    ids: list[Id | None]
    features: list[list[bytes]]  # for each view, if they have any
    columns: dict[str, StoredArray]
    notes: list[list[bytes | None]] = []


class StoredJoin(Struct, forbid_unknown_fields=True):
    """It names its fields, so a release with more of them can still read it."""

    state: dict[str, dict[str, StoredArray]]
    tables: tuple[StoredEntries, StoredEntries, StoredEntries]


class SavedJoin(NamedTuple):
    """A copy. Its methods change its state in place."""

    state: JoinState
    waiting: Entries
    early: Entries
    settled: Entries

    def with_features(self, features: Objects) -> Self:
        """Those of the waiting events, in any number of views."""
        early, settled = (
            replace(each, features=np.empty((len(each), features.shape[1]), object))
            for each in self[2:]
        )
        return type(self)(self.state, replace(self.waiting, features=features), early, settled)

    def note_gap(self, end_ms: int) -> None:
        watch.note_gap(self.state.watch[0], end_ms)

    def watch_from_now(self) -> None:
        """Labels have come, and are gone. Only a partition that gave none may yet begin late."""
        self.note_gap(clocks.furthest_ms(self.state))
        were_heard = np.append(True, self.state.partitions["records"][:, LABELS] > 0)
        self.state.first_labels["verdict"] = np.where(were_heard, JUDGED, UNHEARD)
        self.state.watch[0].in_doubt = 0

    def forget_runs(self) -> None:
        """Of positives, and which events they withhold."""
        self.state.runs[:], self.waiting.withheld[:] = 0, 0

    def expect_other_labels(self, since_ms: int) -> None:
        """Labels were read up to this time, or 0 if none were, and will now come from elsewhere."""
        state, own = self.state, self.state.watch[0]
        if own.has_opening and not since_ms:
            since_ms = max(own.needed_since_ms, 0)
        waited_ms = since_ms - self.waiting.time_ms.min(initial=since_ms)
        watch.open_at(state, since_ms or NEVER, int(waited_ms), own.longest_silence_ms)
        state.clocks[LABELS] = state.topics[LABELS] = state.partitions[:, LABELS] = 0
        state.partitions["is_skipped"] = False
        own.skipped = own.last_label_ms = own.observed = 0

    def expect_other_input(self, rules: Rules) -> None:
        """What comes next may take up where the last record left off, or begin at another time.
        Its first records tell which, and so whether the events that wait can be learned."""
        state, own = self.state, self.state.watch[0]
        end_ms, labels_ms = map(stream_clock.final_ms, state.clocks)
        pauses_ms = np.diff(np.sort(np.minimum(self.waiting.time_ms, end_ms)), append=end_ms)
        own.has_seam, own.is_bridged = bool(len(self.waiting) and end_ms), False
        own.seam_ms, own.usual_pause_ms = end_ms, pauses_ms.max(initial=0)
        self.expect_other_labels(min(end_ms, labels_ms) if rules.has_labels_topic else end_ms)
        state.topics[EVENTS] = state.partitions[:, EVENTS] = 0

    def stored(self) -> StoredJoin:
        state = {
            part: {name: StoredArray.of(array[name]) for name in array.dtype.names}
            for part, array in self.state._asdict().items()
        }
        waiting, early, settled = (
            StoredEntries(
                each.ids.tolist(),
                each.features.T.tolist() if each is self.waiting else [],
                {name: StoredArray.of(getattr(each, name)) for name in ("labels", *NUMBER_COLUMNS)},
                notes.stored(each.notes),
            )
            for each in self[1:]
        )
        return StoredJoin(state, (waiting, early, settled))

    @classmethod
    def of(cls, stored: StoredJoin, outputs: int, views: int) -> Self:
        """Raises `ValueError` unless compiled code can trust it."""
        partitions = max((each.shape[0] for each in stored.state["partitions"].values()), default=0)
        state = JoinState.new(outputs, min(partitions, MAX_PARTITIONS))
        for part, columns in stored.state.items():
            for name, column in columns.items():
                getattr(state, part)[name] = column.view()
        state.check()
        waiting, early, settled = (_entries(each, outputs, views) for each in stored.tables)
        tickets = waiting.ticket
        if len(np.unique(tickets[(tickets >= 0) & (tickets < _MAX_TICKETS)])) < len(tickets):
            raise ValueError("a waiting event has no ticket of its own")
        if len(stored.tables[0].features) != views and len(waiting):
            raise ValueError("its waiting events are for other models")
        packed.check(waiting.features.ravel().tolist())
        unheld: list[Any] = [replace(each, withheld=0 * each.withheld) for each in (early, settled)]
        return cls(state, waiting, *unheld)


def _entries(stored: StoredEntries, outputs: int, views: int) -> Entries:
    count = len(stored.ids)
    features = np.empty((count, views), object)
    for view, own in enumerate(stored.features[:views]):
        features[:, view] = objects(own)
    if stored.columns.keys() != {"labels", *NUMBER_COLUMNS}:
        raise ValueError("a join's entries have other columns")
    numbers = (stored.columns[n].view().reshape(count).astype(ENTRY[n]) for n in NUMBER_COLUMNS)
    labels = stored.columns["labels"].view().reshape(count, outputs).astype(np.float64)
    entries = Entries(
        objects(stored.ids), features, notes.restored(stored.notes, count), labels, *numbers
    )
    ages = np.append(entries.age, entries.shared_ages)
    if not ((ages >= AGELESS) & (ages <= AGES)).all():
        raise ValueError("an entry's age is out of range")
    return entries


def storable(ids: Objects) -> Objects:
    """As they came, so that an outcome's equals its prediction's, if MessagePack can hold them."""
    given = ids.tolist()
    if int not in map(type, given):
        return ids
    return objects([str(n) if type(n) is int and not -(2**63) <= n < 2**64 else n for n in given])
