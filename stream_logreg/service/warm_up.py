"""Compiling the loops at the start. A learner that did so at an event would seem to be dead."""

import functools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from operator import attrgetter

import numpy as np

from stream_logreg.changes import with_challenger
from stream_logreg.clock import Clock
from stream_logreg.config.candidates import config_of
from stream_logreg.config.model import EventSettings, JoinSettings, ModelSettings
from stream_logreg.events import packed
from stream_logreg.events.records import Records
from stream_logreg.features.derived.deriver import FIRST_SEARCH_STEP
from stream_logreg.kafka.merge import Backlog
from stream_logreg.kafka.protocol import Partition
from stream_logreg.metrics.inputs import MIN_LEARNED, references_of
from stream_logreg.model import reasons
from stream_logreg.pipeline import Pipeline
from stream_logreg.service.monitor import Monitor


@functools.cache
def warm_up() -> None:
    """For every kind of model, since a change or a challenger may bring any at any time. Once
    compiled, this takes some hundredths of a second."""
    events = [b'{"time": 1, "x": 1, "label": 1}', b'{"time": 1, "x": "2e0", "label": 0}']
    count = 2 * max(FIRST_SEARCH_STEP, MIN_LEARNED // 2)
    records = Records.of_lines(range(count), events * (count // 2))
    odd = Records.of_lines([0], [b'{"time": 1, "x": [{"y": "z"}], "x.#": 1}'])
    late = [
        b'{"time": 1, "id": %d, %s: 1}' % (n, name) for name in (b'"x"', b'"label"') for n in (0, 1)
    ]
    waiting = Records.of_lines(range(len(late)), late)
    packed.check([packed.NO_FEATURES])
    Backlog().extend(records, attrgetter("times_ms"))
    for derive in (True, False):
        settings = ModelSettings(
            EventSettings(derive=derive, entity=("x",)),
            join=JoinSettings(timedelta(hours=1), max_pending=1),
        )
        pipeline = with_challenger(
            Pipeline(settings), "other", config_of("other", {}), None, 0
        ).pipeline
        pipeline.step(records)
        pipeline.step(odd)
        ids = pipeline.step(waiting).events.ids
        assert pipeline.join
        list(pipeline.join.waiting_under(ids))
        with _unlogged():
            Monitor("", settings, 0.5, Clock()).count(pipeline, pipeline.step(records[:1]))
        pipeline.model.retain(np.ones(len(pipeline.model.vocabulary), bool))
        references_of(pipeline.model)
        Pipeline.restore(pipeline.save()).finish()


@contextmanager
def _unlogged() -> Iterator[None]:
    """What a monitor says of made-up events would be taken for news of the user's model."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


if __name__ == "__main__":  # `make kernels`, and the image's build
    from stream_logreg.kafka.kafka_python import batches, producer

    warm_up()
    reasons.warm_up()
    list(batches.read_runs(Partition("", 0), b"", [], 0))
    list(producer.framed([(0, None, None, None)], 0))
