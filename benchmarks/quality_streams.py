"""The streams of the quality benchmark. Each is a list of events with `features` and a `label`."""

import gzip
import itertools
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from river import datasets
from sklearn import datasets as sklearn_datasets

from tests.model import synthetic

Streams = Iterator[tuple[str, list[dict]]]

# The public streams that have a table of their own, since nobody prepared their fields.
RAW = {"bandit", "card_default", "claims", "hotels", "nslkdd", "occupancy", "reviews", "shoppers"}


def in_folder(folder: Path) -> list[Path]:
    """Every `*.jsonl.gz` whose first record has both features and a label."""
    paths = []
    for path in sorted(folder.glob("*.jsonl.gz")):
        with gzip.open(path) as lines:
            if {"features", "label"} <= json.loads(next(lines, "{}")).keys():
                paths.append(path)
    return paths


def is_raw(path: Path) -> bool:
    return _name(path) in RAW


def read(paths: list[Path]) -> Streams:
    for path in paths:
        with gzip.open(path) as lines:
            yield _name(path), list(map(json.loads, lines))


def bundled() -> Streams:
    """Small, real data sets that ship with river and scikit-learn."""
    yield "bananas", _events(datasets.Bananas())
    yield "yeast, class 1", _events((x, y["Class1"]) for x, y in datasets.Yeast())
    yield "yeast, class 14", _events((x, y["Class14"]) for x, y in datasets.Yeast())
    yield "solar flare", _events((x, y["c-class-flares"] > 0) for x, y in datasets.SolarFlare())
    stocks = datasets.SP500Stocks()
    yield "S&P 500 rises", _events(({**x, "date": None}, y > 0) for x, y in stocks)
    hours = itertools.pairwise(datasets.WaterFlow())
    yield (
        "water flow rises",
        _events(
            ({"flow": flow, "hour": str(x["Time"].hour)}, later > flow)
            for (x, flow), (_, later) in hours
        ),
    )
    yield "breast cancer", _shuffled(*sklearn_datasets.load_breast_cancer(return_X_y=True))
    numbers, progress = sklearn_datasets.load_diabetes(return_X_y=True, scaled=False)
    yield "diabetes", _shuffled(numbers, progress > np.median(progress))


def generated() -> Streams:
    for seed in range(3):
        yield f"rare positives {seed + 1}", synthetic.rare_dense(seed)
    for seed in range(2):
        yield f"tf-idf {seed + 1}", synthetic.tf_idf(seed)


def radial() -> Streams:
    """30 dense features, and rare positives marked by their distance from the centre or from 0."""
    for seed, (length, count) in enumerate({"short": 5000, "long": 30_000}.items()):
        random = np.random.default_rng(seed)
        labels = random.random(count) < 0.004
        # Ten features tell: among the positives they are three times as wide.
        telling = labels[:, None] & (np.arange(30) < 10)
        wider = random.normal(size=(count, 30)) * np.where(telling, 3, 1)
        kinds = {
            "wider": wider,
            "wider, off-centre": wider + random.normal(scale=5, size=30),
            "wider, shifted": wider + telling * random.normal(scale=2, size=30),
            "magnitudes": np.abs(wider),
        }
        scales = 10 ** random.uniform(-2, 3, 30)
        # In these two the positives lie near 0, which favours a model that does not centre.
        noise, negative = random.normal(size=(count, 30)), ~labels[:, None]
        kinds["near 0"] = noise / 2 + negative * random.uniform(1, 3, 30)
        kinds["smaller"] = np.exp(noise) * np.where(negative, 1, 0.2)
        for kind, numbers in kinds.items():
            yield f"{kind}, {length}", _dense(numbers * scales, labels)


def _name(path: Path) -> str:
    return path.name.removesuffix(".jsonl.gz")


def _events(pairs) -> list[dict]:
    return [{"features": features, "label": int(label)} for features, label in pairs]


def _shuffled(numbers: np.ndarray, labels: np.ndarray) -> list[dict]:
    order = np.random.default_rng(0).permutation(len(labels))
    return _dense(numbers[order], labels[order])


def _dense(numbers: np.ndarray, labels: np.ndarray) -> list[dict]:
    rows = ({f"x{at}": value for at, value in enumerate(row)} for row in numbers.tolist())
    return _events(zip(rows, labels, strict=True))
