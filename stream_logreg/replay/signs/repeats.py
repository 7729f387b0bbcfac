"""The share of events whose id has come before, however long ago."""

from collections import Counter

import numpy as np

from stream_logreg.arrays import Bytes, Indices, Objects
from stream_logreg.compiled import entry_point
from stream_logreg.features.names import EMPTY_KEY, key_of

_MAX_IDS = 2**14


class Repeats:
    """It follows a sample of the ids, chosen by their hashes, and halves that when it is full."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._spare_bits = 0
        self._events = 0  # of those ids

    def add(self, ids: Objects) -> None:
        texts = [str(each) for each in ids.tolist() if each is not None]
        text = np.frombuffer("\0".join([*texts, ""]).encode(errors="replace"), np.uint8)
        hashes = np.empty(len(text), np.int64)
        hashes = hashes[: _hash_each(text, hashes)]
        sampled = hashes[hashes >> 40 - self._spare_bits == 0].tolist()
        self._counts.update(sampled)
        self._events += len(sampled)
        while len(self._counts) > _MAX_IDS:
            self._spare_bits += 1
            limit = 2 ** (40 - self._spare_bits)
            self._counts = Counter({key: n for key, n in self._counts.items() if key < limit})
            self._events = self._counts.total()

    @property
    def count(self) -> int:
        """Of repeats in the sample."""
        return self._events - len(self._counts)

    @property
    def share(self) -> float:
        return self.count / max(self._events, 1)


@entry_point
def _hash_each(text: Bytes, hashes: Indices) -> int:
    """Of the texts that each end in a NUL, to 40 bits. Returns how many there are."""
    count = start = 0
    for at in range(len(text)):
        if not text[at]:
            mixed = key_of(EMPTY_KEY, text, start, at) * np.uint64(0x9E3779B97F4A7C15)
            hashes[count], count, start = mixed >> np.uint64(24), count + 1, at + 1
    return count
