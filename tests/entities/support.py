"""A stream of card fraud, and what a pipeline says of it."""

import functools
import json

import numpy as np

from stream_logreg.model.entities.table import EVENTS
from stream_logreg.pipeline import Pipeline
from tests.model.synthetic import card_fraud
from tests.store.test_files import restored
from tests.support import records, settings

LATE = {"label_window": "12h", "missing_label": "negative"}
STREAM = card_fraud(0, 40_000)
FRAUDS = {each["id"] for each in STREAM if "label" in each}
PAYMENTS = [each for each in STREAM if "features" in each]
LABELLED = [each | {"label": int(each["id"] in FRAUDS)} for each in PAYMENTS]
SPLIT = 30_000  # records


@functools.cache
def _trained(**given):
    pipeline = Pipeline(settings(**LATE | given))
    return pipeline, said(pipeline, STREAM[:SPLIT])


def trained(**given):
    """A copy of the pipeline after the first records, and its probabilities for those, by id."""
    pipeline, probabilities = _trained(**given)
    return restored(pipeline), probabilities


def said(pipeline, stream):
    return {each.id: each.probability for each in pipeline.step(records(stream)).predictions(0.5)}


def served(pipeline, events, reasons=0):
    texts = [json.dumps(each).encode() for each in events]
    return pipeline.score(pipeline.parser.parse_to_score(texts), reasons)


def served_logits(pipeline, events):
    return served(pipeline, events).published.forecasts.logits[:, 0]


def loss_of(probabilities):
    return -np.mean([np.log(p if n in FRAUDS else 1 - p) for n, p in probabilities.items()])


def known(pipeline, **features):
    """Whether the entities of such an event have a history."""
    [explanation] = served(pipeline, [{"features": features}], 99).published.explanations
    return not any("never seen" in each.field for each in explanation.reasons)


def events_counted(pipeline):
    """For each value that has a history."""
    return pipeline.model.entities.save().learned["values"].view().view("f4")[:, EVENTS]
