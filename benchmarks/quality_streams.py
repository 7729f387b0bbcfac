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


def in_folder(folder: Path) -> Streams:
    """Every `*.jsonl.gz` whose first record has both features and a label."""
    for path in sorted(folder.glob("*.jsonl.gz")):
        with gzip.open(path) as lines:
            first = json.loads(next(lines))
            if "features" in first and "label" in first:
                yield path.name.removesuffix(".jsonl.gz"), [first, *map(json.loads, lines)]


def bundled() -> Streams:
    """Real data that ships with river and scikit-learn. No constant of `auto` was chosen on it."""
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


def _events(pairs) -> list[dict]:
    return [{"features": features, "label": int(label)} for features, label in pairs]


def _shuffled(numbers: np.ndarray, labels: np.ndarray) -> list[dict]:
    order = np.random.default_rng(0).permutation(len(labels))
    rows = ({f"x{at}": value for at, value in enumerate(row)} for row in numbers[order].tolist())
    return _events(zip(rows, labels[order], strict=True))
