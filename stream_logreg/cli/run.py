"""`stream-logreg run`"""

import functools
import logging
import threading

from stream_logreg.cli import common
from stream_logreg.clock import Clock
from stream_logreg.config.loading import Config
from stream_logreg.config.model import ModelSettings
from stream_logreg.config.process import (
    RunSettings,
)
from stream_logreg.config.sources import FileSettings
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.files.sinks import Sinks, refuse_overwriting
from stream_logreg.files.source import open_file
from stream_logreg.kafka.connect import connect
from stream_logreg.log.retention import History
from stream_logreg.pipeline import Outcome
from stream_logreg.service.http import serving
from stream_logreg.service.job import Job
from stream_logreg.service.lifecycle import Service
from stream_logreg.service.monitor import Monitor
from stream_logreg.service.offline import run_file
from stream_logreg.service.spot_check import warm_up
from stream_logreg.store import files
from stream_logreg.store.format import Snapshot
from stream_logreg.store.provenance import Provenance, Recognizer

log = logging.getLogger(__name__)


def main(file: str | None, config: Config) -> None:
    common.require_input(file, config, "--topic")
    stop = common.stop_on_signals()
    save_path = common.writable("--save", config.process.save)
    settings = common.first_model(config).pipeline.settings
    job = None if file else _job(config, settings)
    name = job.address.name if job else config.process.name or "default"
    monitor = Monitor(name, settings, config.threshold_for(settings), Clock())

    probes = {"/livez": monitor.is_alive, "/readyz": monitor.is_ready}
    with serving(config.process.listen, monitor.readings, probes) as url:
        log.info("metrics are at %s/metrics", url)
        if job:
            warm_up(settings)
            connect_anew = functools.partial(connect, common.connection(config))
            snapshot = Service(job, connect_anew, monitor, Clock(), stop).run()
        else:
            snapshot = _run_file(file or "-", config, monitor, stop)
        monitor.report_progress()

    if save_path:
        if snapshot is None:
            raise FatalError(f"stopped before the model was restored, so {save_path} is unwritten")
        files.save(save_path, snapshot)


def _job(config: Config, settings: ModelSettings) -> Job:
    run = config(RunSettings)
    if config.process.rejects:
        raise SettingError("--rejects is for files: from a topic they go to NAME.dead-letters")
    return Job(
        topic=common.topic(config),
        address=common.sharded_address(config),
        settings=settings,
        first_model=lambda: common.first_model(config),
        start=run.start,
        start_after=run.start_after,
        until_end=run.until_end,
        takeover_after_s=run.takeover_after.total_seconds(),
        history=History.parse(run.history),
        threshold=config.process.threshold,
        decode=common.decoder(config),
    )


def _run_file(file: str, config: Config, monitor: Monitor, stop: threading.Event) -> Snapshot:
    output = config.process
    refuse_overwriting([file], [output.rejects, config.process.save])
    refuse_overwriting([config.process.load], [output.rejects])
    pipeline, provenance = common.first_model(config)
    source = open_file(file, pipeline.settings, config(FileSettings))
    recognizer = Recognizer(provenance, Provenance())
    recognizes = config.process.save or provenance.sample

    with Sinks(output, predictions="-") as sinks:

        def publish(outcome: Outcome) -> None:
            sinks.write(pipeline, outcome)
            if recognizes:
                recognizer.add(outcome.batch.events)

        run_file(source, pipeline, publish, monitor, Clock(), stop)
    if seen := recognizer.seen_before:
        log.warning("the loaded model had already read about %d of these events", seen)
    return Snapshot(pipeline, recognizer.provenance)
