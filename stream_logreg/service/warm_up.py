"""Compiling the loops at the start. A learner that did so at an event would seem to be dead."""

import functools

from stream_logreg.changes import with_challenger
from stream_logreg.clock import Clock
from stream_logreg.config.candidates import config_of
from stream_logreg.config.model import EventSettings, ModelSettings
from stream_logreg.events.event import Event
from stream_logreg.events.flatten import pack
from stream_logreg.features import packed
from stream_logreg.features.derived.deriver import FIRST_SEARCH_STEP
from stream_logreg.metrics.inputs import MIN_LEARNED, references_of
from stream_logreg.pipeline import Pipeline
from stream_logreg.service.monitor import Monitor


@functools.cache
def warm_up() -> None:
    """For both kinds of model, since a change or a challenger may bring either at any time.
    Once compiled, the second takes some hundredths of a second."""
    number, quoted = (Event(None, None, pack({"x": x}), (1.0,), 1.0, True) for x in (1.0, "2e0"))
    packed.check([pack({})])
    for derive in (True, False):
        pipeline = Pipeline(settings := ModelSettings(EventSettings(derive=derive)))
        Monitor("", settings, 0.5, Clock()).count(pipeline, pipeline.predict_and_learn([number]))
        pipeline = with_challenger(pipeline, "other", config_of("other", {}), None, 0).pipeline
        pipeline.predict_and_learn([number, quoted] * max(FIRST_SEARCH_STEP, MIN_LEARNED // 2))
        references_of(pipeline.model)
