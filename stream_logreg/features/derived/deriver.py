"""What a model that derives features keeps, and does, besides its weights.

Crosses are sought at fixed steps, and names are dropped when the vocabulary is full. Neither
depends on the clock, or on where batches were cut.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Floats, Indices, Mask, copy_into
from stream_logreg.events.batch import LEARN, Batch
from stream_logreg.features import scaling
from stream_logreg.features.derived import profile, text
from stream_logreg.features.derived.crosses import (
    FIRST_FOUND_TAG,
    MAX_COLUMNS,
    MAX_FOUND,
    MAX_ORDER,
    NO_MEMBER,
    Crosses,
)
from stream_logreg.features.derived.encode import (
    AGE,
    HISTORY_ROWS,
    MAX_ENTRIES,
    SEARCH_AGE,
    UNFINISHED,
    Encoding,
    encode,
)
from stream_logreg.features.derived.readings import (
    DATE,
    MAX_DATES,
    MAX_READINGS,
    READING_RECORD,
    ValueReader,
)
from stream_logreg.features.derived.search import Errors, cells_of, search
from stream_logreg.features.examples import Lessons, Vectors
from stream_logreg.features.vocabulary import Vocabulary

# Searches are at doubling steps, and then at this interval. Each reads the events just before it.
FIRST_SEARCH_STEP, LONGEST_INTERVAL, HISTORY_EVENTS = 256, 2**18, 2**14
_SPELLED_BYTES = 8  # at most, for each packed byte


class Scale(NamedTuple):
    """Of a number, as a model has learned it."""

    mean: float
    deviation: float
    log_mean: float | None = None  # of the log₂ of its sizes, zeros and the stand-in aside
    stand_in: float | None = None


class Deriver:
    def __init__(
        self,
        vocabulary: Vocabulary,
        asked: list[list[str]],
        outputs: int,
        scale: bool,
        limit: float,
        reads_intervals: bool,
    ) -> None:
        self._vocabulary = vocabulary
        self._counters = np.array([0, FIRST_SEARCH_STEP, 0, 0], np.int64)
        # What is large here takes no memory until it is written.
        self._reader = ValueReader(
            readings=np.empty(MAX_READINGS + 1, READING_RECORD),
            spellings=np.empty(0, np.uint8),
            dates=np.zeros(MAX_DATES * reads_intervals, DATE),
            used=np.zeros(4, np.int64),
            profiles=np.zeros(1, profile.PROFILE),
            folds=text.folds(),
            scale=scale,
            limit=limit,
        )
        self._crosses = _crosses_of(asked)
        self._history = np.empty((HISTORY_EVENTS, MAX_COLUMNS), np.int32)
        self._errors = np.empty((HISTORY_EVENTS, 3, outputs))  # gradient, curvature, weight
        self._entries = np.empty(MAX_ENTRIES, np.uint64), np.empty(MAX_ENTRIES)

    def encode(self, batch: Batch) -> Iterator[Vectors]:
        """The batch, a part at a time. Each must be learned, and `note`d, before the next."""
        (packed, packed_starts), row, at = batch.packed(), 0, 0
        if len(self._reader.spellings) < _SPELLED_BYTES * len(packed):
            spellings = np.empty(2 * _SPELLED_BYTES * len(packed), np.uint8)
            self._reader = self._reader._replace(spellings=spellings)
        starts = np.zeros(len(batch) + 1, np.int64)
        lessons = Lessons.of(batch)
        whole = Vectors(
            starts, starts[1:].copy(), *self._entries, lessons, 0, packed, packed_starts
        )
        while row < len(batch):
            self._fit_profiles()
            names, starts[row] = self._vocabulary.table, 0
            state = Encoding(names, self._reader, self._crosses, self._counters, self._history)
            rest = whole.cut(row, len(batch))
            count, at, needs_room = encode(state, packed, at, rest)
            if needs_room:
                self._vocabulary.grow()
            if count:
                yield rest.cut(0, count)._replace(slot_count=len(self._vocabulary))
            row += count

    def note(self, vectors: Vectors, answers: Floats) -> Mask | None:
        """`answers` are the probabilities that the model gave. If a search is due, it is made.

        Returns which slots to keep, if crosses were given up because their fields are gone.
        """
        counters, lessons = self._counters, vectors.lessons
        if counters[HISTORY_ROWS]:
            rows = np.flatnonzero(lessons.kinds & LEARN)[-counters[HISTORY_ROWS] :]
            labels, given, end = lessons.labels[rows], answers[rows], counters[HISTORY_ROWS]
            is_absent, errors = np.isnan(labels), self._errors[end - len(rows) : end]
            weights = lessons.weights[rows] * lessons.stands_for[rows]
            errors[:, 2] = weights = np.where(is_absent, 0, weights[:, np.newaxis])
            errors[:, 0] = np.where(is_absent, 0, given - labels) * weights
            errors[:, 1] = given * (1 - given) * weights
        return self._search() if self.is_search_due else None

    def retain(self, kept: Mask) -> None:
        """Drop the other names. Those that are kept move up, in their order."""
        profiles, numbers = self._reader.profiles, self.number_slots()
        slots, staying = np.where(kept, kept.cumsum() - 1, -1), numbers[kept[numbers]]
        moved, profiles[numbers] = profiles[staying], 0
        profiles[slots[staying]] = moved
        cells = self._history[: self._counters[HISTORY_ROWS]]
        cells[:] = np.append(0, slots + 1)[cells]
        self._vocabulary.retain(kept)

    def forget_number(self, slots: Indices, value: float) -> Indices:
        """It stops being an extreme of these numbers. Returns those that had no other value."""
        profiles = self._reader.profiles
        means = profiles["sizes"][:, scaling.MEAN]
        for name in ("lowest", "highest", "stand_in"):
            own = slots[profiles[name][slots] == value]
            profiles[name][own] = math.inf if name == "stand_in" else means[own]
        return np.asarray(slots[means[slots] == value])

    @property
    def is_search_due(self) -> bool:
        return bool(self._finished == self._counters[SEARCH_AGE])

    @property
    def _finished(self) -> int:
        """A search reads whole errors, so it goes by the events that were learned to the end."""
        return int(self._counters[AGE] - self._counters[UNFINISHED])

    def number_slots(self) -> Indices:
        return np.flatnonzero(
            self._reader.profiles["sizes"][: len(self._vocabulary), scaling.COUNT]
        )

    def describe(self, slot: int) -> dict[str, Any]:
        """How a number is read, as `export` gives it."""
        own = self._reader.profiles[slot]
        *scales, trends, has_stand_in = profile.describe(own, int(self._counters[AGE]))
        return dict(zip(("center", "factor", "log_center", "log_factor"), scales, strict=True)) | {
            "varies": bool(own.sizes[scaling.VARIANCE] > scaling.SMALLEST_VARIANCE),
            "trends": trends,
            "stand_in": float(own.stand_in) if has_stand_in else None,
        }

    def steady_scale(self, slot: int) -> Scale | None:
        """None for what is no number or has never varied, and for what is expected to move: a clock
        or a row number, and a flag, which may be set for a season."""
        if not 0 <= slot < len(self._reader.profiles):
            return None
        own, known = self._reader.profiles[slot], self.describe(slot)
        mean, has_logs = float(own.sizes[scaling.MEAN]), bool(known["log_factor"])
        if not known["varies"] or known["trends"] or (mean > 0 and not has_logs):
            return None
        # A profile takes the logarithms of positive values only.
        is_positive = own.lowest >= 0 or known["stand_in"] is not None
        log_mean = known["log_center"] if has_logs and is_positive else None
        return Scale(mean, math.sqrt(own.sizes[scaling.VARIANCE]), log_mean, known["stand_in"])

    @property
    def limit(self) -> float:
        return scaling.limit_at(int(self._counters[AGE]), self._reader.limit)

    @property
    def size_bytes(self) -> int:
        return sum(each.nbytes for each in self._window())

    def save(self) -> dict[str, NDArray[Any]]:
        numbers, (history, errors) = self.number_slots(), self._window()
        return {
            "counters": self._counters,
            "number_slots": numbers,
            "profiles": profile.as_floats(self._reader.profiles[numbers]),
            "columns": self._crosses.columns,
            "found": self._crosses.found,
            "history": history,
            "errors": errors,
        }

    def restore(self, saved: dict[str, NDArray[Any]]) -> None:
        """The vocabulary must have been restored."""
        are_columns = ((saved["found"] >= NO_MEMBER) & (saved["found"] < MAX_COLUMNS)).all()
        if not (are_columns and 0 <= saved["counters"][HISTORY_ROWS] <= HISTORY_EVENTS):
            raise ValueError("its crosses or their history are out of range")
        self._fit_profiles()
        copy_into(self._counters, saved["counters"])
        profiles = saved["profiles"]  # of format 2 have fewer columns
        profile.as_floats(self._reader.profiles)[saved["number_slots"], : profiles.shape[1]] = (
            profiles
        )
        self._crosses.columns[:], self._crosses.found[:] = saved["columns"], saved["found"]
        self._history[: len(saved["history"])] = 0
        history, errors = self._window()
        history[:], errors[:] = saved["history"], saved["errors"]

    def _window(self) -> tuple[NDArray[np.int32], Floats]:
        rows, columns = self._counters[HISTORY_ROWS], np.count_nonzero(self._crosses.columns)
        return self._history[:rows, :columns], self._errors[:rows]

    def _fit_profiles(self) -> None:
        """Only the rows of numbers are ever written, so the others take no memory."""
        if len(self._reader.profiles) <= self._vocabulary.capacity:
            profiles = np.zeros(self._vocabulary.capacity + 1, profile.PROFILE)
            numbers = self.number_slots()
            profiles[numbers] = self._reader.profiles[numbers]
            self._reader = self._reader._replace(profiles=profiles)

    def _search(self) -> Mask | None:
        (history, terms), (columns, found, *_) = self._window(), self._crosses
        cells, weights = np.array(history.T, np.int64, order="C"), terms[:, 2]
        mean_weight = math.fsum(weights.flat) / np.count_nonzero(weights)
        errors = Errors(terms[:, 0].T / mean_weight, terms[:, 1].T / mean_weight)
        crosses = {at: tuple(each[each >= 0].tolist()) for at, each in enumerate(found)}
        gone = [at for at, each in crosses.items() if each and not cells_of(cells, each).any()]
        free = [at for at, each in crosses.items() if not each]
        crosses = {at: each for at, each in crosses.items() if each and at not in gone}
        if free:
            crosses |= zip(
                free, search(cells, errors, [*crosses.values()], len(free)), strict=False
            )

        # The next search takes the fields that it finds then, after those that crosses need.
        needed = sorted({column for each in crosses.values() for column in each})
        columns[:] = np.pad(columns[needed], (0, MAX_COLUMNS - len(needed)))
        found[:] = NO_MEMBER
        for at, each in crosses.items():
            found[at, : len(each)] = list(map(needed.index, each))
        self._counters[SEARCH_AGE] += min(self._finished, LONGEST_INTERVAL)
        self._counters[HISTORY_ROWS] = 0
        return (
            ~self._vocabulary.is_cross_of([FIRST_FOUND_TAG + at for at in gone]) if gone else None
        )


def _crosses_of(asked: list[list[str]]) -> Crosses:
    members = [[name.encode() for name in cross] for cross in asked]
    order = max([MAX_ORDER, *map(len, members)])
    spans, patterns = np.zeros((len(members), order, 2), np.int64), b""
    for cross, own in enumerate(members):
        for place, pattern in enumerate(own):
            spans[cross, place] = len(patterns), len(patterns := patterns + pattern)
    return Crosses(
        columns=np.zeros(MAX_COLUMNS, np.uint64),
        found=np.full((MAX_FOUND, MAX_ORDER), NO_MEMBER),
        patterns=np.frombuffer(patterns, np.uint8).copy(),
        asked=spans,
        cells=np.zeros(MAX_COLUMNS, np.int64),
        members=np.zeros(order, np.int64),
    )
