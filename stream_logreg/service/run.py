"""`run`: the service on a topic, or the same step and metrics on a file, with no state log."""

import functools
import logging
import math
import threading
from dataclasses import replace

from stream_logreg.admin.change import challengers_of, with_challengers
from stream_logreg.changes import Changed
from stream_logreg.clock import Clock
from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.config.loading import Config
from stream_logreg.config.process import RunSettings
from stream_logreg.config.sources import FileSettings
from stream_logreg.errors import FatalError
from stream_logreg.events.records import Records
from stream_logreg.events.setup import Setup
from stream_logreg.files.sinks import Sinks, refuse_overwriting, writable
from stream_logreg.files.source import open_file, play
from stream_logreg.kafka.connect import connect
from stream_logreg.model import reasons
from stream_logreg.pipeline import DEFAULT_NAME, Pipeline
from stream_logreg.result import StepResult
from stream_logreg.service.compiling import watching_compilation
from stream_logreg.service.http import serving
from stream_logreg.service.job import Job
from stream_logreg.service.lifecycle import Service
from stream_logreg.service.monitor import Monitor, Role
from stream_logreg.service.warm_up import warm_up
from stream_logreg.store import files
from stream_logreg.store.format import Snapshot
from stream_logreg.store.provenance import Provenance, Recognizer

log = logging.getLogger(__name__)


def run(file: str | None, config: Config, stop: threading.Event) -> None:
    """Returns at the input's end, if it has one, or once `stop` is set."""
    save_path = writable("--save", config.process.save)
    first = files.FirstModel(config)
    settings, job = first.peek().pipeline.settings, None
    if not file:
        _with_challengers(first.peek().pipeline, config)  # a bad one is refused at the start
        job = replace(Job.of(config, settings, first.peek().provenance), first_model=first.take)
    name = job.address.name if job else config.process.name or DEFAULT_NAME
    slices = config(RunSettings).slice
    monitor = Monitor(name, settings, config.threshold_for(settings), Clock(), slices)

    def should_abandon() -> bool:
        return stop.is_set() and not monitor.is_ready()  # one that is ready has a model to keep

    snapshot = None
    probes = {"/livez": monitor.is_alive, "/readyz": monitor.is_ready}
    with serving(config.process.listen, monitor.readings, probes) as url:
        log.info("metrics are at %s/metrics", url)
        with monitor.spot_check.running(), watching_compilation(should_abandon, monitor.turned):
            if job:
                warm_up()
                if job.reasons:
                    reasons.warm_up()
                connect_anew = functools.partial(connect, config(ConnectionSettings))
                snapshot = Service(job, connect_anew, monitor, Clock(), stop, first.release).run()
            else:
                snapshot = _run_file(file or "-", first.take(), config, monitor, stop)
            monitor.report_progress()
            if snapshot:
                monitor.advise(snapshot.pipeline, is_over=True)
            if save_path and snapshot:
                files.save(save_path, snapshot)
    if save_path and not snapshot:
        raise FatalError(f"stopped before the model was restored, so {save_path} is unwritten")


def _with_challengers(pipeline: Pipeline, config: Config) -> Changed:
    """Adds those that a loaded model does not have already."""
    wanted, known = challengers_of(config(RunSettings).candidate), pipeline.challengers
    new = {name: each for name, each in wanted.items() if name not in known}
    return with_challengers(pipeline, new, Clock().wall_ms())


def _run_file(
    file: str, first: Snapshot, config: Config, monitor: Monitor, stop: threading.Event
) -> Snapshot:
    options = config.process
    refuse_overwriting([file], [options.rejects, options.save])
    refuse_overwriting([options.load], [options.rejects])
    (pipeline, notes), provenance = _with_challengers(first.pipeline, config), first.provenance
    for note in notes:
        log.info("%s", note)
    pipeline.expect_other_input()
    source = open_file(file, pipeline.settings, config(FileSettings), options.carry)
    recognizer = Recognizer(provenance, Provenance())
    monitor.show_model(pipeline)

    fields = (*options.carry, *monitor.slice_fields)

    def prepare(time_formats: tuple[str, ...]) -> list[Setup]:
        if time_formats:
            pipeline.add_time_formats(time_formats)
        return [Setup(pipeline.settings, options.keep_going, pipeline.model.age)]

    def step(records: Records) -> StepResult:
        extras = options.reasons, fields, sinks.in_outcomes
        return pipeline.step(records, monitor.spot_check.tracing, math.inf, *extras)

    with Sinks(options, predictions="-") as sinks:
        for result in play(source, pipeline, prepare, step):
            monitor.become(Role.LEARNER)  # not before the first step, which may compile
            monitor.turned()
            if result:
                sinks.write(result)
                monitor.count(pipeline, result)
                if options.save or provenance.sample:
                    recognizer.add(result)
                for rejection in result.rejections:
                    log.warning("rejected %s: %s", rejection.record.place, rejection.reason)
            if stop.is_set():
                break
    if seen := recognizer.seen_before:
        log.warning("the loaded model had already read about %d of these events", seen)
    return Snapshot(pipeline, recognizer.provenance)
