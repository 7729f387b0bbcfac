"""Finding crosses: the combinations of columns whose cells explain the recent errors.

With e = a − y and h = a(1 − a), a cross scores Σ ((Σe)² − Σe²) / (Σh + DAMPING) over its cells.
That is twice the loss that a weight for each cell would save on events that it was not fitted to.
Where the cross says nothing, it is 0 on average, with a variance that the same sums give.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_logreg.arrays import Floats, Indices
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.features.derived.crosses import MAX_ORDER
from stream_logreg.simd import load, store

DAMPING = 3.0
LEAST_SCORE, LEAST_DEVIATIONS = 1.0, 4.0
SHORTLIST, MOST_AT_ONCE = 40, 4
MAX_WORK = 30_000_000  # labels times candidates: some tenths of a second
_SUMS_BITS = 13
_ODD = 0x5851F42D4C957F2D

Cross = tuple[int, ...]  # columns, rising


class Errors(NamedTuple):
    """Each is [outputs, events], and is 0 where there was no label."""

    gradients: Floats
    curvatures: Floats


def search(cells: Indices, errors: Errors, known: list[Cross], room: int) -> list[Cross]:
    """`cells` is [columns, events], and is 0 where an event has none.

    A candidate is a column, or a known cross, with one more column. Once one is chosen, what it
    explains is taken out of the errors, so the next is no copy of it.
    """
    columns = [column for column, own in enumerate(cells) if _can_be_crossed(own)]
    singles = [(column,) for column in columns]
    candidates = {
        tuple(sorted((*base, column))): (base, column)
        for base in [*singles, *(each for each in known if len(each) < MAX_ORDER)]
        for column in columns
        if column not in base
    }
    candidates = {cross: parts for cross, parts in candidates.items() if cross not in known}
    latest = slice(-MAX_WORK // (len(errors.gradients) * len(candidates) or 1), None)
    cells = np.ascontiguousarray(cells[:, latest])
    terms = _terms_of(*(each[:, latest] for each in errors))
    bases = {base: cells_of(cells, base) for base in [*singles, *known]}
    sums, is_used = np.zeros((2**_SUMS_BITS + 1, 4)), np.zeros(2**_SUMS_BITS + 1, np.uint8)
    scratch = sums, is_used, *np.zeros((2, cells.shape[1]), np.uint64)

    def score(cross: Cross, takes_out: bool = False) -> float:
        base, column = candidates[cross]
        return _score(bases[base], cells[column], terms, scratch, takes_out)

    # What one member explains alone is for its own weights to learn.
    alone = {base: _score(each, each, terms, scratch, False) for base, each in bases.items()}
    scores = {
        cross: each
        for cross, (base, column) in candidates.items()
        if (each := score(cross)) > max(alone[base], alone[(column,)])
    }
    shortlist = sorted(scores, key=scores.__getitem__, reverse=True)[:SHORTLIST]
    chosen: list[Cross] = []
    while shortlist and len(chosen) < min(room, MOST_AT_ONCE):
        if score(best := max(shortlist, key=score), takes_out=True) < LEAST_SCORE:
            break
        shortlist.remove(best)
        chosen.append(best)
    return chosen


def _can_be_crossed(cells: Indices) -> bool:
    """Not if all events are in one cell, or if most are alone in theirs."""
    counts = np.unique(cells[cells != 0], return_counts=True)[1]
    return bool(2 * len(counts) <= counts.sum() and 0 < counts.max(initial=0) < len(cells))


def cells_of(cells: Indices, cross: Cross) -> Indices:
    combined: Indices = cells[cross[0]]
    for column in cross[1:]:
        is_whole = (combined != 0) & (cells[column] != 0)
        combined = np.where(is_whole, combined * _ODD + cells[column], 0)
    return combined


def _terms_of(gradients: Floats, curvatures: Floats) -> Floats:
    """[outputs, events, 4]: e, h, e² and e⁴."""
    squares = gradients * gradients
    return np.ascontiguousarray(np.stack([gradients, curvatures, squares, squares * squares], -1))


@compiled
def _take_out(terms: Floats, sums: Floats, places: Any) -> None:
    for event, place in enumerate(places):
        if place:
            terms[event, 0] -= terms[event, 1] * sums[place, 0] / (sums[place, 1] + DAMPING)
            terms[event, 2] = square = terms[event, 0] * terms[event, 0]
            terms[event, 3] = square * square


@entry_point
def _score(first: Indices, second: Indices, terms: Floats, scratch: Any, takes_out: bool) -> float:
    """0 unless it is beyond chance. It leaves the sums as it found them, at 0."""
    sums, is_used, places, used = scratch
    # Events that lack a member go to place 0, which counts for nothing.
    for event in range(len(places)):
        mixed = np.uint64((first[event] * _ODD + second[event]) * _ODD)
        place = (mixed >> np.uint64(64 - _SUMS_BITS)) + np.uint64(1)
        places[event] = place * np.uint64((first[event] != 0) & (second[event] != 0))
    score = variance = 0.0
    for output in range(len(terms)):
        own, count = terms[output], np.uint64(0)
        for event in range(len(places)):
            place = used[count] = places[event]
            count, is_used[place] = count + np.uint64(not is_used[place]), 1
            store(sums, (place, 0), load(sums, (place, 0)) + load(own, (event, 0)))
        if takes_out:
            _take_out(own, sums, places)
        for place in used[:count]:
            total, squares = sums[place, 0], sums[place, 2]
            share = (place != 0) / (sums[place, 1] + DAMPING)
            score += share * (total * total - squares)
            variance += 2 * share * share * (squares * squares - sums[place, 3])
            sums[place, 0] = sums[place, 1] = sums[place, 2] = sums[place, 3] = 0.0
            is_used[place] = 0
    return score if score > LEAST_DEVIATIONS * math.sqrt(max(variance, 0.0)) else 0.0
