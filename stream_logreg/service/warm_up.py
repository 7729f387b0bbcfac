"""Compiling the loops at the start. A learner that did so at an event would seem to be dead."""

import functools
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event as numba_events

from stream_logreg.changes import with_challenger
from stream_logreg.clock import Clock
from stream_logreg.config.candidates import config_of
from stream_logreg.config.model import EventSettings, ModelSettings
from stream_logreg.events.event import Event
from stream_logreg.events.flatten import pack
from stream_logreg.features.derived.deriver import FIRST_SEARCH_STEP
from stream_logreg.metrics.inputs import MIN_LEARNED, references_of
from stream_logreg.pipeline import Pipeline
from stream_logreg.service.monitor import Monitor

log = logging.getLogger(__name__)


class _Announcer(numba_events.Listener):
    """numba tells it of compilations, and not of code that it finds on disk."""

    has_spoken = False

    def on_start(self, event: object) -> None:
        if not self.has_spoken:
            self.has_spoken = True
            log.info("compiling for this processor, which takes up to a minute after an install")

    def on_end(self, event: object) -> None:
        pass


_ANNOUNCER = _Announcer()


@contextmanager
def announcing_compilation() -> Iterator[None]:
    with numba_events.install_listener("numba:compile", _ANNOUNCER):
        yield


@functools.cache
@announcing_compilation()
def warm_up() -> None:
    """For both kinds of model, since a change or a challenger may bring either at any time.
    Once compiled, the second takes some hundredths of a second."""
    number, quoted = (Event(None, None, pack({"x": x}), (1.0,), 1.0, True) for x in (1.0, "2e0"))
    for derive in (True, False):
        pipeline = Pipeline(settings := ModelSettings(EventSettings(derive=derive)))
        Monitor("", settings, 0.5, Clock()).count(pipeline, pipeline.predict_and_learn([number]))
        pipeline = with_challenger(pipeline, "other", config_of("other", {}), None, 0).pipeline
        pipeline.predict_and_learn([number, quoted] * max(FIRST_SEARCH_STEP, MIN_LEARNED // 2))
        references_of(pipeline.model)
