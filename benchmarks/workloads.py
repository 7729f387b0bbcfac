"""The synthetic streams that speed is measured on. Each is the same every time."""

import itertools
import random
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime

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


def nested_form(value: bytes) -> bytes:
    """A numeric or click event's values, up to three objects deep. It needs `NESTED_FLAGS`."""
    event = msgspec.json.decode(value)
    fields = list(event["features"].items())
    data = {"a": dict(fields[:7]), "b": {"c": dict(fields[7:14]), "debug": {"build": 7}}}
    data |= fields[14:]
    return msgspec.json.encode({"meta": {"id": event["id"]}, "data": data, "y": event["label"]})


def ragged_form(value: bytes, number: int) -> bytes:
    """The same values, of which a third have one of two names, in any of several orders."""
    event, rng = msgspec.json.decode(value), random.Random(number % 1000)
    fields = [
        (name + "x" * (at % 3 == 0 and rng.random() < 0.5), own)
        for at, (name, own) in enumerate(event["features"].items())
    ]
    return msgspec.json.encode(event | {"features": dict(rng.sample(fields, len(fields)))})


def listed_form(value: bytes, number: int) -> bytes:
    """The same values, of which up to ten are in a list, and six in a list of objects."""
    event, count = msgspec.json.decode(value), 5 + number % 6
    names, values = list(event["features"]), list(event["features"].values())
    items = [{"a": a, "b": b} for a, b in zip(values[-6:-3], values[-3:], strict=True)]
    features = dict(zip(names[count:-6], values[count:-6], strict=True))
    return msgspec.json.encode(
        event | {"features": features | {"tags": values[:count], "items": items}}
    )


def orders(count: int) -> Iterator[tuple[bytes, bytes]]:
    """Raw events of about 340 bytes, ten a second: nested, with a timestamp and text. One in ten
    is followed ten minutes later by a positive label, which is one of the `count` records."""
    return itertools.islice(_orders(), count)


def _orders() -> Iterator[tuple[bytes, bytes]]:
    rng, labels = np.random.default_rng(0), deque[tuple[int, str]]()
    for number in itertools.count():
        moment = datetime.fromtimestamp(1_767_225_600 + number / 10, UTC)
        meta = {"id": f"order-{number}", "at": moment.isoformat(timespec="milliseconds")}
        if labels and labels[0][0] <= number:
            label = {"meta": meta | {"id": labels.popleft()[1]}, "fraud": True}
            yield label["meta"]["id"].encode(), msgspec.json.encode(label)
        ranks = rng.zipf(1.3, 12).tolist()
        amount, age = round(rng.lognormal(3, 1), 2), int(rng.integers(2000))
        order = {
            "amount": amount,
            "currency": ("EUR", "USD", "GBP")[ranks[0] % 3],
            "customer": {"country": f"C{ranks[1] % 50}", "age_days": age, "verified": age > 90},
            "device": {"os": f"os{ranks[2] % 8}", "geo": {"city": f"Città {ranks[3] % 5000}"}},
            "note": " ".join([f"word{rank % 20_000}" for rank in ranks[4:]]),
        }
        if rng.logistic() < (amount > 60) + (age < 90) + (2 in ranks[4:]) - 3.2:
            labels.append((number + 6000, meta["id"]))
        meta |= {"source": "checkout", "trace": f"{number * 2654435761:032x}"}
        yield meta["id"].encode(), msgspec.json.encode({"meta": meta, "order": order})


def payments(
    count: int, cards: int = 20_000, new_share: float = 0
) -> Iterator[tuple[bytes, bytes]]:
    """Ten a second, with `PAYMENT_FLAGS`. Only a card's history shows that it is stolen: it pays
    several times running, and more than usual. Each fraud's label comes ten minutes later, and is
    one of the `count` records. `new_share` of the payments are by cards that never come again."""
    return itertools.islice(_payments(cards, new_share), count)


def _payments(cards: int, new_share: float) -> Iterator[tuple[bytes, bytes]]:
    rng, labels = np.random.default_rng(0), deque[int]()
    usual = rng.normal(3, 1, cards)
    for first in itertools.count(0, _BLOCK):
        card, is_fraud = rng.integers(cards, size=_BLOCK), np.zeros(_BLOCK, bool)
        for start in rng.integers(_BLOCK - 500, size=20):
            burst = start + rng.integers(500, size=5)
            card[burst], is_fraud[burst] = card[start], True
        amounts = rng.lognormal(usual[card] + is_fraud, 0.4).round(2)
        is_new = (rng.random(_BLOCK) < new_share) & ~is_fraud
        card[is_new] = cards + first + np.flatnonzero(is_new)
        columns = card, rng.integers(2000, size=_BLOCK), amounts, is_fraud
        rows = zip(*(each.tolist() for each in columns), strict=True)
        for number, (own, shop, amount, label) in enumerate(rows, first):
            time_ms = 1_767_225_600_000 + 100 * number
            if labels and labels[0] + 6000 <= number:
                late = {"id": f"p{labels.popleft()}", "time": time_ms, "label": 1}
                yield late["id"].encode(), msgspec.json.encode(late)
            labels.extend([number] * label)
            features = {"card": f"c{own:08}", "shop": f"s{shop}", "amount": amount}
            features["entry"] = ("chip", "online", "wallet")[number % 3]
            event = {"id": f"p{number}", "time": time_ms, "features": features}
            yield event["id"].encode(), msgspec.json.encode(event)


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
ORDER_FLAGS = [
    *("--features", "order", "--id", "meta.id", "--time", "meta.at", "--label", "fraud"),
    *("--label-window", "1h", "--missing-label", "negative"),
]
PAYMENT_FLAGS = ORDER_FLAGS[-4:]
NESTED_FLAGS = ["--features", "data", "--id", "meta.id", "--label", "y", "--ignore", "b.debug"]
