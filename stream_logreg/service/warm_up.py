"""Compiling the loops at the start. A learner that did so at an event would seem to be dead."""

from stream_logreg.clock import Clock
from stream_logreg.config.model import EventSettings, ModelSettings
from stream_logreg.events.event import Event
from stream_logreg.events.flatten import pack
from stream_logreg.features.derived.deriver import FIRST_SEARCH_STEP
from stream_logreg.metrics.inputs import FEWEST_LEARNED, references_of
from stream_logreg.pipeline import Pipeline
from stream_logreg.service.monitor import Monitor


def warm_up() -> None:
    """For both kinds of model, since a change or a challenger may bring either at any time."""
    number, quoted = (Event(None, None, pack({"x": x}), (1.0,), 1.0, True) for x in (1.0, "2e0"))
    for derive in (True, False):
        pipeline = Pipeline(settings := ModelSettings(EventSettings(derive=derive)))
        Monitor("", settings, 0.5, Clock()).count(pipeline, pipeline.predict_and_learn([number]))
        pipeline = Pipeline.restore(pipeline.save())
        pipeline.predict_and_learn([number, quoted] * max(FIRST_SEARCH_STEP, FEWEST_LEARNED // 2))
        references_of(pipeline.model)
