"""Our model on raw events, through the whole pipeline from JSON bytes on."""

import json
from collections.abc import Iterator

from stream_logreg.config.loading import Config
from stream_logreg.config.model import EventSettings, JoinSettings, LearningSettings
from stream_logreg.events.records import Records
from stream_logreg.pipeline import Pipeline

BATCH_RECORDS = 5000


def predict(events: list[dict], delay_events: int = 0, **settings: object) -> list[float]:
    """The probability that is published for each event. Exits if a record is rejected.

    With `delay_events`, each label is a record of its own, which comes that many events later.
    """
    if delay_events:
        settings["label_window"] = "1h"
    return publish(list(_late(events, delay_events)) if delay_events else events, settings)


def publish(messages: list[dict], settings: dict[str, object]) -> list[float]:
    config = Config(EventSettings, LearningSettings, JoinSettings, keywords=settings)
    pipeline = Pipeline(config.model_settings())
    records = Records.of_lines(range(len(messages)), [json.dumps(m).encode() for m in messages])
    # With no time of their own it stands still, so no window closes and the clock tells nothing.
    records.times_ms[:] = 0
    probabilities = []
    for start in range(0, len(records), BATCH_RECORDS):
        result = pipeline.step(records[start : start + BATCH_RECORDS])
        if result.rejections:
            raise SystemExit(
                f"an event was rejected, so losses cannot be compared: {result.rejections[0]}"
            )
        probabilities += [each.probability for each in result.predictions(0.5)]
    return probabilities


def _late(events: list[dict], delay: int) -> Iterator[dict]:
    for at, event in enumerate(events):
        yield {"id": str(at), "features": event["features"]}
        if at >= delay:
            yield {"id": str(at - delay), "label": events[at - delay]["label"]}
