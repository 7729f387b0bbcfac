"""Fields that all but give the label away, each judged alone on a sample of both classes."""

import re
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from stream_logreg.events.batch import Batch
from stream_logreg.events.packed import CROSS_MARK, unpack

_MAX_EVENTS, _MAX_BYTES = 1024, 2**20  # of a class, for all outputs together
_FEWEST, _AMPLE = 30, 200  # of each class
_MOST_ERRORS = 0.01  # the mean of the two classes' rates
# A field that is filled in afterwards is never there for one class, and often for the other.
_LEAST_FILLED = 0.5
_WORD, _LONGEST_TEXT = re.compile(r"[^\W\d_]+"), 1000


class _Sample:
    """Every n-th event of a class, where n doubles whenever they are too many."""

    def __init__(self, outputs: int) -> None:
        self.features: list[bytes] = []
        self.seen, self._stride, self._size_bytes, self._outputs = 0, 1, 0, outputs

    def add(self, features: Any) -> None:
        new = features[-self.seen % self._stride :: self._stride].tolist()
        self.features += new
        self.seen += len(features)
        self._size_bytes += sum(map(len, new))
        while len(self.features) > 2 * _FEWEST and (
            len(self.features) * self._outputs > _MAX_EVENTS
            or self._size_bytes * self._outputs > _MAX_BYTES
        ):
            self.features, self._stride = self.features[::2], 2 * self._stride
            self._size_bytes = sum(map(len, self.features))


class Leaks:
    def __init__(self, outputs: int) -> None:
        self._samples = [(_Sample(outputs), _Sample(outputs)) for _ in range(outputs)]

    def add(self, batch: Batch) -> None:
        for labels, samples in zip(batch.labels.T, self._samples, strict=True):
            for label, sample in enumerate(samples):
                sample.add(batch.features[batch.learns & (labels == label), 0])

    @property
    def is_ample(self) -> bool:
        """Whether it has seen so many of each class that more would add little."""
        return all(each.seen >= _AMPLE for pair in self._samples for each in pair)

    def fields(self, output: int) -> list[str]:
        counts = [len(each.features) for each in self._samples[output]]
        if min(counts) < _FEWEST:
            return []
        columns: dict[str, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
        for label, sample in enumerate(self._samples[output]):
            for event in map(unpack, sample.features):
                for name, value in event.items():
                    if value not in ("", []) and CROSS_MARK not in name:
                        columns[name][label].append(tuple(value) if type(value) is list else value)
        return sorted(name for name, values in columns.items() if _gives_away(values, counts))


def _gives_away(values: tuple[list[Any], list[Any]], counts: list[int]) -> bool:
    """`values` are those that each class has. The rest of its count have none."""
    filled = np.divide(list(map(len, values)), counts)
    if filled.max() < _LEAST_FILLED:
        return False
    if not filled.min() or _is_zero_until_filled(values, counts):
        return True
    # Its mere presence, or that of one of its words or tokens.
    tallies = [_tally_of_parts(each) for each in values]
    gaps = (
        tallies[0][part] / counts[0] - tallies[1][part] / counts[1]
        for part in tallies[0] | tallies[1]
    )
    if (1 - max(map(abs, gaps))) / 2 <= _MOST_ERRORS:
        return True
    absent_errors = min(1 - filled)
    errors = min(_errors_by_category(values, counts), _errors_by_threshold(values, counts))
    return bool((absent_errors + errors) / 2 <= _MOST_ERRORS)


def _is_zero_until_filled(values: tuple[list[Any], list[Any]], counts: list[int]) -> bool:
    """As a refund is. A flag may honestly be unset for a whole class."""
    sizes = [[each for each in own if each] for own in values]
    shares = np.divide(list(map(len, sizes)), counts)
    return bool(
        not shares.min() and shares.max() >= _LEAST_FILLED and len({*sizes[0], *sizes[1]}) > 2
    )


def _tally_of_parts(values: list[Any]) -> Counter[str | None]:
    """How many values have each word or token. All have None."""
    tally = Counter[str | None]({None: len(values)})
    for value, count in Counter(each for each in values if type(each) in (str, tuple)).items():
        for part in set(
            _WORD.findall(value[:_LONGEST_TEXT].lower()) if type(value) is str else value
        ):
            tally[part] += count
    return tally


def _errors_by_category(values: tuple[list[Any], list[Any]], counts: list[int]) -> float:
    """The sum of the two classes' rates. Each event is judged by the others alone."""
    tallies, errors = list(map(Counter, values)), 0.0
    for label, own in enumerate(tallies):
        others = tallies[1 - label]
        for value, count in own.items():
            lead = (count - 1) / counts[label] - others[value] / counts[1 - label]
            errors += count / counts[label] * (0 if lead > 0 else 1 if lead < 0 else 0.5)
    return errors


def _errors_by_threshold(values: tuple[list[Any], list[Any]], counts: list[int]) -> float:
    if not all({float, bool}.issuperset(map(type, each)) for each in values):
        return 1.0
    ordered = [np.sort(np.array(each, float)) for each in values]
    cuts = np.concatenate(ordered)
    below = [each.searchsorted(cuts, "right") / n for each, n in zip(ordered, counts, strict=True)]
    above = [len(each) / n - low for each, n, low in zip(ordered, counts, below, strict=True)]
    return float(min((below[0] + above[1]).min(), (above[0] + below[1]).min()))
