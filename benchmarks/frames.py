"""`OnlineModel` on a pandas frame, against its kernel alone and against row by row."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.rig import header, row
from stream_logreg import OnlineModel
from stream_logreg.api.frames import packed_rows
from stream_logreg.events.batch import Batch
from stream_logreg.events.event import Events

ROWS, FEW_ROWS, NUMBERS = 200_000, 5000, 20
MODELS = {"The default": {}, "Plain SGD": {"learning_rate": 0.01, "scale": False}}


def cpu_us(rows: int, work: Callable[[], object]) -> str:
    started_s = time.process_time()
    work()
    return f"{(time.process_time() - started_s) / rows * 1e6:.1f}"


def measure(settings: dict[str, object], X: pd.DataFrame, y: pd.Series) -> list[str]:
    kernel = OnlineModel(**settings)._pipeline
    features = packed_rows(X, kernel.parser.flattener.flatten_one, kernel.settings)
    whole = Batch.of(Events.of(features, y.to_numpy(float)[:, None]))
    batches = [whole.take(slice(at, at + 4096)) for at in range(0, len(X), 4096)]
    many, one, few = OnlineModel(**settings), OnlineModel(**settings), X[:FEW_ROWS]
    return [
        cpu_us(len(X), lambda: [kernel.model.run(each, kernel.model.learn) for each in batches]),
        cpu_us(len(X), partial(many.learn_many, X, y)),
        cpu_us(len(X), partial(many.predict_proba_many, X)),
        cpu_us(len(few), lambda: list(map(one.learn_one, few.to_dict("records"), y))),
    ]


def main() -> None:
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(ROWS, NUMBERS))).add_prefix("f")
    y = X @ rng.normal(size=NUMBERS) / 2 > rng.logistic(size=ROWS)
    columns = "The kernel's learning", "learn_many", "predict_proba_many", "learn_one"
    header(f"CPU µs a row of {NUMBERS} numbers", "Model", *columns)
    for name, settings in MODELS.items():
        measure(settings, X[:1000], y[:1000])  # to compile
        row(name, *measure(settings, X, y))


if __name__ == "__main__":
    main()
