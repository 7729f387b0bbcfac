"""Streams, and ways to run them, that many tests share."""

import json
import math
import random

import numpy as np
from river import linear_model, optim

from stream_logreg.config.loading import Config
from stream_logreg.config.model import EventSettings, JoinSettings, LearningSettings
from stream_logreg.events.batch import Batch
from stream_logreg.events.event import Events
from stream_logreg.events.parser import Parser
from stream_logreg.events.records import Record, Records
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.format import fingerprint

PLAIN_SGD = ["--learning-rate", "0.01", "--no-scale"]


def settings(**given):
    return Config(EventSettings, LearningSettings, JoinSettings, keywords=given).model_settings()


def encoded(event):
    return event if event is None or isinstance(event, bytes) else json.dumps(event).encode()


def records(events, topic="events"):
    return Records.of([Record(topic, 0, at, None, None, encoded(e)) for at, e in enumerate(events)])


def features_of(event, **given):
    return Parser(settings(**given)).parse(records([event])).events.features[0, 0]


def meanings(parsed):
    """For each record: why it was rejected, or else its event."""
    events, found = parsed.events, {at: each.message for at, each in parsed.rejections.items()}
    columns = (column.tolist() for name, column in vars(events).items() if name != "places")
    found |= zip(events.places.tolist(), map(repr, zip(*columns, strict=True)), strict=True)
    return [found[at] for at in range(len(parsed.records))]


def batch_of(features, labels=None):
    """Of one output, whose labels are 1 unless they are given."""
    labels = np.array([1] * len(features) if labels is None else labels, float)
    return Batch.of(Events.of(features, labels.reshape(-1, 1)))


def learn(events, batch=10**9, **given):
    """The pipeline after these events, its predictions, and its rejections."""
    pipeline, predictions, rejections = Pipeline(settings(**given)), [], []
    stream = records(events)
    for first in range(0, len(stream), batch):
        result = pipeline.step(stream[first : first + batch])
        predictions += result.predictions(0.5)
        rejections += result.rejections
    return pipeline, predictions, rejections


def fingerprint_of(pipeline):
    return fingerprint(pipeline.model)


def model_of(events, **given):
    return fingerprint_of(learn(events, **given)[0])


def stream(count, seed=0, first=0, flipped=False):
    """Two numbers and a category, which decide the label up to some noise."""
    rng, events = random.Random(seed), []
    for number in range(first, first + count):
        x, y, colour = rng.gauss(0, 1), rng.gauss(5, 2), rng.choice(["red", "green", "blue"])
        logit = 3 * x - (y - 5) + {"red": 1, "green": 0, "blue": -1}[colour]
        label = int((rng.random() < 1 / (1 + math.exp(-logit))) != flipped)
        features = {"x": x, "y": y, "colour": colour}
        events.append({"id": f"e{number}", "features": features, "label": label})
    return events


def write_events(path, events):
    path.write_bytes(b"".join(encoded(event) + b"\n" for event in events))
    return path


def river_probabilities(events):
    """An independent run of the rule that `PLAIN_SGD` selects."""
    model = linear_model.LogisticRegression(optim.SGD(0.01), intercept_lr=0.01)
    probabilities = []
    for event in events:
        x = {}
        for name, value in event["features"].items():
            if isinstance(value, str | list):
                x |= {(name, token): 1 for token in ([value] if isinstance(value, str) else value)}
            else:
                x[name] = value
        probabilities.append(model.predict_proba_one(x)[True])
        model.learn_one(x, bool(event["label"]))
    return probabilities


def log_loss(predictions):
    losses = [
        -math.log(each["probability"] if each["label"] else 1 - each["probability"])
        for each in predictions
    ]
    return math.fsum(losses) / len(losses)
