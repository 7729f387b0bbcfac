"""An event's reasons: how much each of its fields moved its logit.

The loop notes a term, weight · x, for each feature, with the weights that make the prediction.
A field's share is the sum of its terms. A cross's term is divided evenly among its fields.
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.events.event import NO_TICKET
from stream_logreg.events.flatten import CROSS_MARK
from stream_logreg.features.examples import Examples, Vectors
from stream_logreg.features.names import CROSS, END, EQUALS, READING, SHARED, Names
from stream_logreg.features.scaling import scale
from stream_logreg.features.vocabulary import Vocabulary

# Names that came after `--max-features` was reached, and whose fields are not kept.
SHARED_BUCKETS = "(shared buckets)"
_MARK = ord(CROSS_MARK)
_START, _STOP, _LAST_EVENT, _PLACE = range(4)  # of a field
_FIELDS, _REASONS = range(2)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Contribution(Struct, gc=False):
    field: str
    share: float  # of the logit, in its units


class Explanation(NamedTuple):
    """Of one output's logit."""

    reasons: list[Contribution]  # the largest first, whatever their signs; none has a share of 0
    intercept: float  # the logit less the shares of all fields, listed or not


class _Work(NamedTuple):
    table: Indices  # [a power of 2], at most half full: a field's number + 1, by its name's hash
    fields: Indices  # [fields, 4]: its name's span in the vocabulary, and where it last stood
    sizes: Indices  # _FIELDS, _REASONS
    # Of the event in hand
    present: Indices
    sums: Floats  # [present, outputs]
    # The result
    ends: Indices  # [events, outputs]: of its reasons in the next two
    chosen: Indices
    shares: Floats


def explanations(
    names: Names, vectors: Vectors, terms: Floats, logits: Floats, count: int
) -> list[Explanation]:
    """For each event, and within it each output: the `count` largest shares.

    `terms` are [entries, outputs], and the names must be as they were when those were noted.
    A row that brings a late label is no prediction, and has no reasons.
    """
    starts, outputs = vectors.starts, logits.shape[1]
    wanted = (vectors.tickets == NO_TICKET) | np.isnan(vectors.labels).all(axis=1)
    room = 64
    while True:
        size = len(logits) * outputs * min(count, room)
        work = _Work(
            table=np.zeros(2 * room, np.int64),
            fields=np.empty((room, 4), np.int64),
            sizes=np.zeros(2, np.int64),
            present=np.empty(room, np.int64),
            sums=np.empty((room, outputs)),
            ends=np.zeros(logits.shape, np.int64),
            chosen=np.empty(size, np.int64),
            shares=np.empty(size),
        )
        intercepts = logits.copy()
        if _rank(names, (starts, vectors.rows, terms), wanted, count, work, intercepts):
            break
        room *= 8

    field_count, size = work.sizes.tolist()
    spans = work.fields[:field_count, :_LAST_EVENT].tolist()
    fields = [names.text[a:b].tobytes().decode() if a >= 0 else SHARED_BUCKETS for a, b in spans]
    chosen = map(fields.__getitem__, work.chosen[:size].tolist())
    reasons = list(map(Contribution, chosen, work.shares[:size].tolist()))
    ends = work.ends.ravel().tolist()
    lists = map(reasons.__getitem__, map(slice, [0, *ends], ends))
    return list(map(Explanation, lists, intercepts.ravel().tolist()))


def warm_up() -> None:
    """Compile now. A learner that did so at its first event would seem to be dead."""
    vectors, nothing = scale(Examples.featureless(0, 1), None, 0, 0.0), np.zeros((0, 1))
    explanations(Vocabulary(4).table, vectors, nothing, nothing, 1)


@compiled
def _field_number(text: NDArray[np.uint8], start: int, stop: int, work: _Work) -> int:
    """Of the field so spelled. Negative if it is new, and there is no room for it."""
    key, mask = np.uint64(0), len(work.table) - 1
    for at in range(start, stop):
        key = (key + np.uint64(text[at])) * _MIXER
    place = int(np.int64(key >> np.uint64(32))) & mask
    while work.table[place]:
        number = int(work.table[place]) - 1
        other, other_stop = work.fields[number, _START], work.fields[number, _STOP]
        is_same = other_stop - other == stop - start and (other < 0) == (start < 0)
        for offset in range(stop - start if is_same else 0):
            is_same &= text[start + offset] == text[other + offset]
        if is_same:
            return number
        place = (place + 1) & mask
    number = int(work.sizes[_FIELDS])
    if number == len(work.fields):
        return -1
    work.sizes[_FIELDS] = work.table[place] = number + 1
    work.fields[number, _START], work.fields[number, _STOP] = start, stop
    work.fields[number, _LAST_EVENT] = -1
    return number


@compiled
def _next_field(text: NDArray[np.uint8], start: int) -> tuple[int, int]:
    """Where the field that starts here stops, and where the name's next one starts, or -1."""
    stop = start
    while text[stop] < CROSS and text[stop] != _MARK:
        stop += 1
    at = stop
    if text[at] == EQUALS or text[at] == READING:
        while text[at] != CROSS and text[at] != END:
            at += 1
    return stop, -1 if text[at] == END else at + 1


@compiled
def _choose(work: _Work, present: int, output: int, count: int) -> float:
    """Append the largest shares, by insertion. Returns the sum of all of them."""
    first, total = work.sizes[_REASONS], 0.0
    for place in range(present):
        share, at = work.sums[place, output], work.sizes[_REASONS]
        total += share
        if at - first == count:
            at -= 1
            if abs(share) <= abs(work.shares[at]):
                continue
        elif share == 0:
            continue
        work.sizes[_REASONS] = at + 1
        while at > first and abs(share) > abs(work.shares[at - 1]):
            work.chosen[at], work.shares[at] = work.chosen[at - 1], work.shares[at - 1]
            at -= 1
        work.chosen[at], work.shares[at] = work.present[place], share
    return float(total)


@compiled
def _add(names: Names, slot: int, term: Floats, event: int, present: int, work: _Work) -> int:
    """Add a term to its fields' sums. Returns how many fields are present, or -1 for no room."""
    text, start = names.text, int(names.starts[slot])
    is_shared = text[start] == SHARED
    start += 3 if text[start] == CROSS else 0  # past the tag
    members, following = 1, -1 if is_shared else _next_field(text, start)[1]
    while following >= 0:
        members, following = members + 1, _next_field(text, following)[1]
    for _ in range(members):
        stop, following = (-1, -1) if is_shared else _next_field(text, start)
        number = _field_number(text, -1 if is_shared else start, stop, work)
        if number < 0:
            return -1
        field, start = work.fields[number], following
        is_first = field[_LAST_EVENT] != event
        if is_first:
            field[_LAST_EVENT], field[_PLACE], work.present[present] = event, present, number
            present += 1
        for output in range(len(term)):
            before = 0.0 if is_first else work.sums[field[_PLACE], output]
            work.sums[field[_PLACE], output] = before + term[output] / members
    return present


@entry_point
def _rank(
    names: Names,
    entries: tuple[Indices, NDArray[np.uint64], Floats],
    wanted: NDArray[np.bool_],
    count: int,
    work: _Work,
    intercepts: Floats,
) -> bool:
    """False if there are more fields than `work` has room for."""
    starts, rows, terms = entries
    for event in range(len(wanted)):
        present = 0
        for entry in range(starts[event] + 1, starts[event + 1] if wanted[event] else 0):
            present = _add(
                names, int(np.int64(rows[entry])) - 1, terms[entry], event, present, work
            )
            if present < 0:
                return False
        for output in range(terms.shape[1]):
            intercepts[event, output] -= _choose(work, present, output, count)
            work.ends[event, output] = work.sizes[_REASONS]
    return True
