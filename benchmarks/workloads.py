"""The synthetic streams that speed is measured on. Each is the same every time."""

from collections.abc import Iterator

import msgspec
import numpy as np

NUMBERS = 20
# Of the 22 categorical fields, as in click logs: a few are huge and most are small.
CARDINALITIES = [400_000, 300_000, 200_000, 60_000, 20_000, 10_000, 5000, 3000, 1000, 500, 200]
CARDINALITIES += [100, 50, 40, 30, 24, 20, 12, 10, 7, 5, 2]
_BLOCK = 10_000


def numeric(count: int) -> Iterator[tuple[bytes, bytes]]:
    """Keys and values: 20 numbers in about 295 bytes."""
    rng = np.random.default_rng(0)
    names, truth = [f"f{index}" for index in range(NUMBERS)], rng.normal(size=NUMBERS) / 2
    for first in range(0, count, _BLOCK):
        rows = rng.normal(size=(min(_BLOCK, count - first), NUMBERS)).round(4)
        yield from _events(first, names, rows.tolist(), rows @ truth, rng)


def clicks(count: int) -> Iterator[tuple[bytes, bytes]]:
    """22 categories out of a million, whose popularity falls as the square root of their rank."""
    rng = np.random.default_rng(0)
    names = [f"c{index}" for index in range(len(CARDINALITIES))]
    truths = [rng.normal(size=size) / 4 for size in CARDINALITIES]
    for first in range(0, count, _BLOCK):
        size = min(_BLOCK, count - first)
        ranks = (rng.random((size, len(names))) ** 2 * CARDINALITIES).astype(int)
        logits = sum(truth[column] for truth, column in zip(truths, ranks.T, strict=True)) - 3
        rows = [[f"{rank * 2654435761 % 2**32:08x}" for rank in row] for row in ranks.tolist()]
        yield from _events(first, names, rows, np.asarray(logits), rng)


def late_clicks(count: int) -> Iterator[bytes]:
    """A thousand a second, of five categories. One in a hundred gets a label, a minute later."""
    for number in range(count):
        time_ms = 1_700_000_000_000 + number
        features = {f"c{size}": str(number * 7919 % size) for size in (30_011, 499, 101, 31, 7)}
        yield msgspec.json.encode({"id": f"click-{number}", "time": time_ms, "features": features})
        if number % 100 == 0 and number >= 60_000:
            yield msgspec.json.encode(
                {"id": f"click-{number - 60_000}", "time": time_ms, "label": 1}
            )


def visits(count: int) -> Iterator[bytes]:
    """A unique id, a timestamp, and eight words out of a vocabulary that has no end."""
    rng = np.random.default_rng(0)
    for first in range(0, count, _BLOCK):
        ranks = rng.zipf(1.3, (min(_BLOCK, count - first), 8))
        labels = rng.logistic(size=len(ranks)) < (ranks == 2).sum(axis=1) - 2
        for number, (words, label) in enumerate(
            zip(ranks.tolist(), labels.tolist(), strict=True), first
        ):
            features = {"visit": f"v-{number:x}", "seen": 1_700_000_000_000 + 900 * number}
            features["query"] = " ".join([f"w{word}" for word in words])
            yield msgspec.json.encode({"features": features, "label": label})


def _events(
    first: int,
    names: list[str],
    rows: list[list[object]],
    logits: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[tuple[bytes, bytes]]:
    labels = (rng.logistic(size=len(rows)) < logits).astype(int).tolist()
    for number, (row, label) in enumerate(zip(rows, labels, strict=True), first):
        event = {"id": str(number), "features": dict(zip(names, row, strict=True)), "label": label}
        yield str(number).encode(), msgspec.json.encode(event)


WORKLOADS = {"numeric": numeric, "clicks": clicks}
