"""An event's reasons: how much each of its fields moved its logit.

The loop notes a term for each feature, with the weights that make the prediction: weight · x, less
what would stand in if the field were absent.
A field's share is the sum of its terms. A cross's term is divided evenly among its fields.
"""

import itertools
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices
from stream_logreg.compiled import entry_point
from stream_logreg.events.batch import SCORE
from stream_logreg.features.examples import Examples, Vectors
from stream_logreg.features.names import Names, fields_of
from stream_logreg.features.scaling import scale
from stream_logreg.features.vocabulary import Vocabulary
from stream_logreg.model.layout import Terms

# Names that came after `--max-features` was reached, and whose fields are not kept.
SHARED_BUCKETS = "(shared buckets)"


class Contribution(Struct, gc=False):
    field: str
    share: float  # of the logit, in its units


class Explanation(NamedTuple):
    """Of one output's logit."""

    reasons: list[Contribution]  # the largest first, whatever their signs; none has a share of 0
    intercept: float  # the logit less the shares of all fields, listed or not


class _Fields(NamedTuple):
    """Which fields each row of the model's table is read from."""

    starts: Indices  # [rows]: in `numbers`. Set only for the rows that are in use
    counts: Indices  # [rows], alike
    numbers: Indices
    places: Indices  # [fields]: where in the shares each last stood


class _Shares(NamedTuple):
    """One for each field of each event, in the events' order."""

    events: Indices
    fields: Indices
    values: Floats  # [those, outputs]


def explanations(
    names: Names, vectors: Vectors, terms: Terms, logits: Floats, count: int
) -> list[Explanation]:
    """For each event, and within it each output: the `count` largest shares.

    The names must be as they were when the terms were noted.
    A row that brings a late label is no prediction, and has no reasons.
    """
    fields, (events, numbers, values) = _shares(names, *_with_new_values(vectors, terms))
    ranks = np.arange(len(events)) - np.searchsorted(events, np.arange(len(logits)))[events]
    by_output = []
    for own, own_logits in zip(values.T, logits.T, strict=True):
        intercepts = own_logits - np.bincount(events, own, len(logits))
        sizes = np.bincount(events, own != 0, len(logits)).astype(np.int64).clip(max=count)
        chosen = np.lexsort((-np.abs(own), events))[ranks < sizes[events]]
        named = map(fields.__getitem__, numbers[chosen].tolist())
        reasons = list(map(Contribution, named, own[chosen].tolist()))
        ends = sizes.cumsum().tolist()
        lists = map(reasons.__getitem__, map(slice, [0, *ends], ends))
        by_output.append(map(Explanation, lists, intercepts.tolist()))
    return list(itertools.chain.from_iterable(zip(*by_output, strict=True)))


def warm_up() -> None:
    """Compile now. A learner that did so at its first event would seem to be dead."""
    vectors, nothing = scale(Examples.featureless(0, 1), None, 0, 0.0), np.zeros((0, 1))
    explanations(Vocabulary(4).table, vectors, Terms.blank(0, 1), nothing, 1)


def _with_new_values(vectors: Vectors, terms: Terms) -> tuple[Vectors, Floats]:
    """Each becomes an entry of its event, after the intercept."""
    if not terms.of_new:
        return vectors, terms.of_entries
    places, values = map(np.concatenate, zip(*terms.of_new, strict=True))
    firsts, rows = places.T
    vectors = vectors._replace(
        rows=np.insert(vectors.rows[: vectors.starts[-1]], firsts + 1, rows),
        starts=vectors.starts + np.searchsorted(firsts, vectors.starts),
    )
    return vectors, np.insert(terms.of_entries, firsts + 1, values, axis=0)


def _shares(names: Names, vectors: Vectors, terms: Floats) -> tuple[list[str], _Shares]:
    """The names of the fields, by number, and their shares."""
    rows = vectors.rows[vectors.starts[0] : vectors.starts[-1]].view(np.int64)
    in_use = np.zeros(vectors.slot_count + 1, np.bool_)
    in_use[rows] = True
    slots = np.flatnonzero(in_use[1:])  # row 0 is the intercept's
    named, counts, numbers = fields_of(names, slots)
    by_row = np.empty((2, len(in_use)), np.int64)
    by_row[:, 0], by_row[:, slots + 1] = 0, (counts.cumsum() - counts, counts)
    fields = _Fields(by_row[0], by_row[1], numbers, np.full(len(named), -1))

    most = min(fields.counts[rows].sum(), len(named) * vectors.events)
    sums = np.zeros((most, terms.shape[1]))
    shares = _Shares(np.empty(most, np.int64), np.empty(most, np.int64), sums)
    wanted = (vectors.lessons.kinds & SCORE).astype(bool)
    size = _add_up((vectors.starts, vectors.rows, terms), wanted, fields, shares)
    titles = [SHARED_BUCKETS if each is None else each for each in named]
    return titles, _Shares(shares.events[:size], shares.fields[:size], sums[:size])


@entry_point
def _add_up(
    entries: tuple[Indices, NDArray[np.uint64], Floats],
    wanted: NDArray[np.bool_],
    fields: _Fields,
    shares: _Shares,
) -> int:
    """Returns how many shares there are."""
    (starts, rows, terms), size = entries, 0
    for event in range(len(wanted)):
        first = size
        for entry in range(starts[event] + 1, starts[event + 1] if wanted[event] else 0):
            start, count = fields.starts[rows[entry]], fields.counts[rows[entry]]
            for at in range(start, start + count):
                field = fields.numbers[at]
                if fields.places[field] < first:
                    fields.places[field] = size
                    shares.events[size], shares.fields[size] = event, field
                    size += 1
                for output in range(terms.shape[1]):
                    shares.values[fields.places[field], output] += terms[entry, output] / count
    return size
