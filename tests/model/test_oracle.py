"""The compiled `auto` equals the plain one."""

import math

import numpy as np
import pytest

from stream_logreg.config.model import EventSettings, LearningSettings
from stream_logreg.model.model import Model
from tests.model.oracle import Auto
from tests.model.support import examples_of, logistic_stream, model_with, ragged_stream, rows_of

STREAMS = {
    "dense": lambda: examples_of(*logistic_stream(2000)),
    "rare positives": lambda: examples_of(*logistic_stream(2000, intercept=-5.0)),
    "wide": lambda: examples_of(*logistic_stream(300, [1.0] * 100)),
    "ragged and weighted": lambda: ragged_stream(2000, outputs=1),
    "heavy weights": lambda: examples_of(
        *logistic_stream(2000), weights=np.where(np.arange(2000) % 500 == 499, 1e6, 1)
    ),
    "late labels": lambda: ragged_stream(2000, outputs=1, late=True),
}


def plain_logits(examples, derived=()):
    auto, waiting = Auto(derived), {}
    columns = examples.lessons.labels[:, 0], examples.lessons.weights, examples.lessons.tickets
    for x, y, weight, ticket in zip(rows_of(examples), *columns, strict=True):
        logit, published = waiting.pop(ticket, None) or auto.predict(x)
        if not math.isnan(y):
            auto.learn(x, y, weight, published)
        elif ticket >= 0:
            waiting[ticket] = logit, published
        yield logit


@pytest.mark.parametrize("stream", STREAMS)
def test_every_logit_is_the_oracles(stream):
    examples = STREAMS[stream]()
    ours = model_with(scale=False).process(examples).logits[:, 0]
    assert np.ptp(ours) > 1
    assert ours == pytest.approx(list(plain_logits(examples)), rel=0, abs=1e-9)


@pytest.mark.parametrize("stream", ["ragged and weighted", "late labels"])
def test_so_is_every_logit_of_the_lanes_for_derived_features(stream):
    """The categories, whose slots start at 4, stand in for those."""
    examples, model = STREAMS[stream](), Model(LearningSettings(scale=False), EventSettings())
    vectors = model.scaled(examples)
    first_categories = vectors.starts[:-1] + 1 + np.diff(examples.number_starts)
    ours = model.learn(vectors._replace(derived_starts=first_categories)).logits[:, 0]
    assert ours == pytest.approx(list(plain_logits(examples, range(4, 44))), rel=0, abs=1e-9)
