"""Writes the present format's fixtures, once: `python -m tests.store.make_fixtures`."""

import json
from pathlib import Path

import msgspec

from stream_logreg import OnlineModel
from stream_logreg.store import files
from stream_logreg.store.format import FORMAT_VERSION, Snapshot
from tests.log.support import STATE, QuickClock, learn
from tests.simulation.memory import MemoryKafka
from tests.support import settings, stream

FORMATS = Path(__file__).parent / "formats"
PROBE = {"x": 0.5, "y": 4.0, "colour": "red", "shop": "s3"}
MODELS = {
    "default": {},
    "ftrl": {"optimizer": "ftrl", "l1": 0.1, "max_features": 8, "cross": "colour:shop"},
    "join": {"label_window": "20s", "missing_label": "negative", "batch_size": 7},
    "outputs": {"model": "adaline", "label": ["label", "other"]},
}


def events(first, count):
    made = stream(count, first, first)
    for at, event in enumerate(made, first):
        event["features"]["shop"] = f"s{at % 9}"
        event |= {"time": 1_700_000_000 + at, "other": at % 2}
    return made


def main():
    folder, expected = FORMATS / str(FORMAT_VERSION), {}
    folder.mkdir()
    for name, given in MODELS.items():
        kafka = MemoryKafka(QuickClock())
        kafka.connect().create("events", 1, 1, {})
        for first in (0, 30):
            pipeline = learn(kafka, events(first, 30), settings(**given))
        files.save(folder / f"{name}.model", Snapshot(pipeline))
        log = [record.value for record in kafka.committed(STATE.topic)]
        (folder / f"{name}.log").write_bytes(msgspec.msgpack.encode(log))

        model = OnlineModel.load(folder / f"{name}.model")
        pending = pipeline.pending
        expected[name] = {"step": model.step, "pending": pending, "score": model.score_one(PROBE)}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
