"""Scores' sums over consecutive blocks of labelled events, in bounded memory.

They give the curve of loss over time, and confidence intervals by the method of batch means.
Neighbouring events are alike, so an interval that took them as independent would be too narrow.
Long stretches of the stream are nearly independent, so the spread among them is used instead.
"""

import math
from collections.abc import Callable

import numpy as np
from msgspec import Struct

from stream_logreg.arrays import Floats, Indices, StoredArray
from stream_logreg.compiled import entry_point

WEIGHT = 1  # the column of the labels' weight, after that of their count
MAX_BLOCKS = 1024
STRETCHES = 20
_STUDENT_T = 2.093  # two-sided 95%, with STRETCHES − 1 degrees of freedom
_FEWEST_EVENTS = 100

# From [..., columns] to the weighted total of one thing.
Measure = Callable[[Floats], Floats]


class Difference(Struct):
    """Negative is better. The interval is of 95%, and is None if there are too few events."""

    mean: float
    low: float | None
    high: float | None
    significant: bool


class SavedTimeline(Struct, forbid_unknown_fields=True):
    count: int
    block_size: int
    blocks: StoredArray


class Timeline:
    """No sum depends on where batches were cut."""

    def __init__(self, outputs: int, columns: int) -> None:
        self.count = 0
        self._block_size = 1
        self._blocks = np.zeros((MAX_BLOCKS, outputs, columns))

    def add(self, terms: Floats) -> None:
        """`terms` is [events, outputs, columns]."""
        while len(terms):
            if self.count == MAX_BLOCKS * self._block_size:
                halved = self._blocks[::2] + self._blocks[1::2]
                self._blocks = np.vstack([halved, np.zeros_like(halved)])
                self._block_size *= 2
            room = MAX_BLOCKS * self._block_size - self.count
            now, terms = terms[:room], terms[room:]
            add_at(self._blocks, (self.count + np.arange(len(now))) // self._block_size, now)
            self.count += len(now)

    @property
    def total(self) -> Floats:
        total: Floats = self._blocks.sum(axis=0)
        return total

    def stretches(self, count: int) -> tuple[Indices, Floats]:
        """Cut into at most `count` of nearly one length: where each ends, and its sums."""
        used = -(-self.count // self._block_size)
        firsts = np.linspace(0, used, min(count, used), endpoint=False).astype(np.int64)
        ends = np.append(firsts[1:] * self._block_size, self.count)
        return ends, np.add.reduceat(self._blocks[:used], firsts)

    def save(self) -> SavedTimeline:
        used = self._blocks[: -(-self.count // self._block_size)]
        return SavedTimeline(self.count, self._block_size, StoredArray.of(used))

    def restore(self, saved: SavedTimeline) -> None:
        if not (saved.block_size > 0 and 0 <= saved.count <= MAX_BLOCKS * saved.block_size):
            raise ValueError("a challenger's timeline is longer than its blocks")
        self.count, self._block_size = saved.count, saved.block_size
        self._blocks[: saved.blocks.shape[0]] = saved.blocks.view()


def column(index: int) -> Measure:
    return lambda sums: sums[..., index]


def mean_of(measure: Measure, sums: Floats) -> Floats:
    """For sums of [..., outputs, columns]: each output's mean, added up, as the objective is."""
    weights = sums[..., WEIGHT]
    return np.asarray((measure(sums) / np.where(weights, weights, 1)).sum(axis=-1))


def difference_of(*pair: tuple[Timeline, Measure]) -> Difference:
    """The first mean less the second, over the same events."""
    first, second = (float(mean_of(measure, timeline.total)) for timeline, measure in pair)
    mean, margin = first - second, margin_of_difference(*pair)
    if margin is None:
        return Difference(mean, None, None, False)
    return Difference(mean, mean - margin, mean + margin, abs(mean) > margin)


def margin_of_difference(*pair: tuple[Timeline, Measure]) -> float | None:
    """Half the width of the 95% interval for the difference of two means over the same events."""
    residuals = []
    for timeline, measure in pair:
        if timeline.count < _FEWEST_EVENTS:
            return None
        _, sums = timeline.stretches(STRETCHES)
        totals, weights = measure(sums), sums[..., WEIGHT]
        whole = np.where(weights.any(axis=0), weights.sum(axis=0), 1)
        residuals.append(((totals - totals.sum(axis=0) / whole * weights) / whole).sum(axis=1))
    spread = np.subtract(*residuals)
    return _STUDENT_T * math.sqrt(STRETCHES / (STRETCHES - 1) * float(spread @ spread))


@entry_point
def add_at(sums: Floats, places: Indices, terms: Floats) -> None:
    for row, place in enumerate(places):
        for output in range(terms.shape[1]):
            for column in range(terms.shape[2]):
                sums[place, output, column] += terms[row, output, column]
