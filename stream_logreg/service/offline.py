"""`run FILE`: the service's step and metrics with no broker, and so with no state log."""

import logging
import threading
from collections.abc import Callable

from stream_logreg.clock import Clock
from stream_logreg.files.source import Source
from stream_logreg.pipeline import Outcome, Pipeline
from stream_logreg.service.monitor import Monitor, Role
from stream_logreg.service.spot_check import SpotCheck

log = logging.getLogger(__name__)


def run_file(
    source: Source,
    pipeline: Pipeline,
    publish: Callable[[Outcome], None],
    monitor: Monitor,
    clock: Clock,
    stop: threading.Event,
) -> None:
    spot_check = SpotCheck(pipeline.model, clock, monitor)
    monitor.show_model(pipeline)
    monitor.become(Role.LEARNER)
    for records in source.batches():
        monitor.turned()
        if records:
            outcome = pipeline.step(records, spot_check.process)
            publish(outcome)
            monitor.count(pipeline, outcome)
            for rejection in outcome.batch.rejections:
                log.warning("rejected line %d: %s", rejection.record.offset + 1, rejection.reason)
        if stop.is_set():
            return
