"""A join's entries in compiled code: found by id, and kept in order by heaps.

An entry is in one of three tables, at a slot of its own. Slot 0 stands for none. An id is known by
128 bits of keyed hashes, which decide no result, so they need not be the same in two processes.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Element, Floats, Indices, record_type
from stream_logreg.compiled import compiled, entry_point, subroutine

# Events that are scored and not yet learned; labels with no event yet; and ids that are done with,
# which are kept to recognise duplicates.
WAITING, EARLY, SETTLED = range(3)
# The heaps. To the first two add the table.
BY_DUE_TIME, BY_AGE, WITHHELD, FREE_TICKETS, _HEAPS = 0, 3, 6, 7, 8
NO_SLOT = 0
AGELESS = -1  # in place of an age, for an entry that has none to pass
AT_THE_CLOSE = 2**62  # in place of a time

IdHash = tuple[int, int]

ENTRY = record_type(
    key=("i8", 2),
    deadline_ms="i8",
    arrival="i8",  # unique, so entries with one deadline expire in the order that they came
    time_ms="i8",
    known_ms="i8",  # when the labels that it brought become known; 0 once they are
    known_positives="i8",  # a bit for each output, as of the last age that it passed
    withheld="i8",  # if its labels are withheld: its place among the withholdings
    event="i8",  # which of the events that this pool has been given brought it
    weight="f8",  # of an early label: the one that it gives its event, or NaN
    # Once it has been through a round of eviction.py. The last two are as in a `Batch`.
    importance="f4",
    stands_for="f4",
    thinning="f4",
    next="i4",  # in its bucket, or among the free slots
    ticket="i4",  # a small number, under which the models keep a waiting event's forecast
    size_bytes="i4",  # of its features in the first view, so that no challenger can evict events
    places=("i4", 3),  # in its heaps
    table="i1",
    age="i1",  # the next one that it passes: see delays.py
    shared_ages="i1",  # how many it had passed when it last gave a share
)
_ITEM = record_type(key="i8", tie="i8", slot="i8")
_TOTALS = record_type(slots="i8", first_free="i8", entered="i8", tickets="i8", feature_bytes="i8")


class Pool(NamedTuple):
    entries: NDArray[Element]
    labels: Floats  # [slots, outputs]
    buckets: NDArray[np.int32]  # a power of 2
    heaps: NDArray[Element]  # [heaps, slots]
    sizes: Indices  # of the heaps
    totals: NDArray[Element]  # [1]

    @classmethod
    def of(cls, capacity: int, outputs: int) -> Self:
        """Its slots and tickets must stay below the capacity. What is unused takes no memory."""
        entries, labels = np.zeros(capacity, ENTRY), np.empty((capacity, outputs))
        buckets = np.zeros(1 << capacity.bit_length(), np.int32)
        heaps, sizes = np.zeros((_HEAPS, capacity), _ITEM), np.zeros(_HEAPS, np.int64)
        return cls(entries, labels, buckets, heaps, sizes, np.zeros(1, _TOTALS))

    def grown(self, capacity: int) -> Self:
        """A larger copy, in which each entry has the slot that it had."""
        new, used = self.of(capacity, self.labels.shape[1]), slice(self.totals[0].slots + 1)
        new.entries[used], new.labels[used] = self.entries[used], self.labels[used]
        new.sizes[:], new.totals[:] = self.sizes, self.totals
        for heap, size in enumerate(self.sizes):
            new.heaps[heap, :size] = self.heaps[heap, :size]
        _link_all(new)
        return new


@entry_point
def _link_all(pool: Pool) -> None:
    for slot in range(1, pool.totals[0].slots + 1):
        if pool.entries[slot].table >= 0:
            _link(pool, slot)


@compiled
def _link(pool: Pool, slot: int) -> None:
    bucket = pool.entries[slot].key[0] & len(pool.buckets) - 1
    pool.entries[slot].next, pool.buckets[bucket] = pool.buckets[bucket], slot


@compiled
def count(pool: Pool, table: int) -> int:
    return int(pool.sizes[BY_AGE + table])


@compiled
def first(pool: Pool, heap: int) -> int:
    return int(pool.heaps[heap, 0].slot) if pool.sizes[heap] else NO_SLOT


@compiled
def first_due(pool: Pool, table: int, now_ms: int) -> int:
    is_due = pool.sizes[BY_DUE_TIME + table] and pool.heaps[BY_DUE_TIME + table, 0].key <= now_ms
    return first(pool, BY_DUE_TIME + table) if is_due else NO_SLOT


@compiled
def find(pool: Pool, table: int, key: IdHash) -> int:
    slot = pool.buckets[key[0] & len(pool.buckets) - 1]
    while slot != NO_SLOT:
        entry = pool.entries[slot]
        if entry.key[0] == key[0] and entry.key[1] == key[1] and entry.table == table:
            break
        slot = entry.next
    return int(slot)


@entry_point
def find_waiting(pool: Pool, keys: Indices, slots: Indices) -> None:
    """Fill `slots`, which has a place for each row of `keys`."""
    for row in range(len(slots)):
        slots[row] = find(pool, WAITING, (keys[row, 0], keys[row, 1]))


@compiled
def has_label(labels: Floats) -> bool:
    for label in labels:  # noqa: SIM110
        if not math.isnan(label):
            return True
    return False


@compiled
def new_slot(pool: Pool) -> int:
    totals = pool.totals[0]
    slot = totals.first_free
    if slot == NO_SLOT:
        slot = totals.slots = totals.slots + 1
    else:
        totals.first_free = pool.entries[slot].next
    return int(slot)


@compiled
def free_slot(pool: Pool, slot: int) -> None:
    """Of an entry that has left its table."""
    pool.entries[slot].next, pool.totals[0].first_free = pool.totals[0].first_free, slot


@compiled
def new_ticket(pool: Pool) -> int:
    """The lowest that no waiting event holds, so a restored join gives out the same ones."""
    if not pool.sizes[FREE_TICKETS]:
        pool.totals[0].tickets += 1
        return int(pool.totals[0].tickets - 1)
    ticket = pool.heaps[FREE_TICKETS, 0].key
    _remove_at(pool, FREE_TICKETS, 0)
    return int(ticket)


@subroutine
def enter(pool: Pool, table: int, slot: int, due_ms: int) -> None:
    """`due_ms` is when it next needs attention."""
    entry, totals = pool.entries[slot], pool.totals[0]
    entry.table = table
    _link(pool, slot)
    totals.entered += 1
    push(pool, BY_DUE_TIME + table, due_ms, entry.arrival, slot)
    push(pool, BY_AGE + table, totals.entered, 0, slot)
    if table == WAITING:
        totals.feature_bytes += entry.size_bytes


@subroutine
def leave(pool: Pool, slot: int) -> None:
    """Take an entry out of its table. It keeps its slot."""
    entry = pool.entries[slot]
    bucket = entry.key[0] & len(pool.buckets) - 1
    before = pool.buckets[bucket]
    if before == slot:
        pool.buckets[bucket] = entry.next
    else:
        while pool.entries[before].next != slot:
            before = pool.entries[before].next
        pool.entries[before].next = entry.next
    remove(pool, BY_DUE_TIME + entry.table, slot)
    remove(pool, BY_AGE + entry.table, slot)
    if entry.table == WAITING:
        pool.totals[0].feature_bytes -= entry.size_bytes
    entry.table = -1


@compiled
def postpone(pool: Pool, slot: int, due_ms: int) -> None:
    """Of a waiting event."""
    entry, heap = pool.entries[slot], BY_DUE_TIME + WAITING
    item, place = (due_ms, entry.arrival, slot), _place_of(heap)
    _sift(pool.heaps[heap, : pool.sizes[heap]], pool.entries, place, entry.places[place], item)


@compiled
def push(pool: Pool, heap: int, key: int, tie: int, slot: int) -> None:
    pool.sizes[heap] += 1
    size = pool.sizes[heap]
    _sift(pool.heaps[heap, :size], pool.entries, _place_of(heap), size - 1, (key, tie, slot))


@compiled
def remove(pool: Pool, heap: int, slot: int) -> None:
    _remove_at(pool, heap, pool.entries[slot].places[_place_of(heap)])


@compiled
def _remove_at(pool: Pool, heap: int, at: int) -> None:
    pool.sizes[heap] -= 1
    size = pool.sizes[heap]
    last = pool.heaps[heap, size]
    if at < size:
        _sift(
            pool.heaps[heap, :size],
            pool.entries,
            _place_of(heap),
            at,
            (last.key, last.tie, last.slot),
        )


@compiled
def _place_of(heap: int) -> int:
    return heap // BY_AGE


@subroutine
def _sift(
    heap: NDArray[Element],
    entries: NDArray[Element],
    place: int,
    at: int,
    item: tuple[int, int, int],
) -> None:
    """Put an item in the hole at `at`, and move it up or down to where it belongs."""
    key, tie, slot = item
    while True:
        other = (at - 1) >> 1
        if not (at and (key, tie) < (heap[other].key, heap[other].tie)):
            other = 2 * at + 1
            if other + 1 < len(heap):
                left, right = heap[other], heap[other + 1]
                other += (right.key, right.tie) < (left.key, left.tie)
            if other >= len(heap) or (key, tie) <= (heap[other].key, heap[other].tie):
                break
        heap[at] = heap[other]
        entries[heap[at].slot].places[place], at = at, other
    heap[at].key, heap[at].tie, heap[at].slot = item
    entries[slot].places[place] = at
