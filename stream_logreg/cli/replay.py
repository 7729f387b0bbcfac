"""`stream-logreg replay`"""

import logging
from contextlib import ExitStack
from pathlib import Path

from stream_logreg.cli import audit, common, terminal
from stream_logreg.cli.candidates import candidates_of
from stream_logreg.config.loading import Config
from stream_logreg.config.model import ModelSettings
from stream_logreg.config.process import ReplaySettings
from stream_logreg.config.sources import FileSettings
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.files.sinks import Sinks, refuse_overwriting, write_text
from stream_logreg.files.source import Source, open_file
from stream_logreg.kafka.topic_range import TopicRange
from stream_logreg.log.inputs import positions_at
from stream_logreg.pipeline import Outcome
from stream_logreg.replay import tables
from stream_logreg.replay.candidate import Candidate
from stream_logreg.replay.ranking import rank
from stream_logreg.replay.replay import Replay
from stream_logreg.replay.report import Report, build_report
from stream_logreg.store import files
from stream_logreg.store.format import Snapshot
from stream_logreg.store.provenance import Provenance, Recognizer

log = logging.getLogger(__name__)


def main(file: str | None, config: Config) -> None:
    common.require_input(file, config, "--topic")
    options = config(ReplaySettings)
    if options.audit:
        audit.main(file, config)
        return
    save_path = common.writable("--save", config.process.save)
    html_path = common.writable("--html", options.html)
    candidates = candidates_of(config)
    first = candidates[0]
    _refuse_conflicts(file, config, candidates)

    with ExitStack() as stack:
        source, read, description = _open(file, config, first.pipeline.settings, stack)
        for candidate in candidates:
            if save_path or candidate.pipeline.model.step:
                candidate.recognizer = Recognizer(candidate.provenance, read)
        sinks = stack.enter_context(Sinks(config.process, options.predictions))

        def publish(candidate: Candidate, outcome: Outcome) -> None:
            if candidate is first:
                sinks.write(candidate.pipeline, outcome)

        replay = Replay(candidates, options.slice, publish)
        replay.run(source, options.epochs, stack.enter_context(terminal.progress_bar("replay")))

    ranking = rank(candidates)
    report = build_report(replay, ranking, description | {"fields": source.fields})
    _show(report, config)
    _refuse_failure(replay)
    if save_path and first.recognizer:
        files.save(save_path, Snapshot(first.pipeline, first.recognizer.provenance))
    if html_path and ranking:
        # The plotting library takes a second to import.
        from stream_logreg.replay.page import render_page

        write_text(html_path, render_page(report, ranking, candidates))


def _refuse_conflicts(file: str | None, config: Config, candidates: list[Candidate]) -> None:
    options, save = config(ReplaySettings), config.process.save
    written = [options.predictions, options.html, config.process.rejects]
    refuse_overwriting([file], [*written, save])
    if options.epochs > 1 and (file == "-" or candidates[0].pipeline.join):
        raise SettingError("--epochs cannot go with standard input or with --label-window")
    if len(candidates) > 1 and (save or options.predictions):
        raise SettingError("--save and --predictions are for one model: replay that one alone")
    if file and (options.from_ or options.to):
        raise SettingError("--from and --to choose a range of a topic, not of a file")


def _open(
    file: str | None, config: Config, settings: ModelSettings, stack: ExitStack
) -> tuple[Source, Provenance, Report]:
    """The source, the range that it is of topics, and what the report says of it."""
    if file:
        return (
            open_file(file, settings, config(FileSettings)),
            Provenance(),
            {"source": Path(file).name},
        )
    options, topic = config(ReplaySettings), common.topic(config)
    cluster = stack.enter_context(common.linked(config)).cluster
    source = TopicRange(
        cluster, topic, settings, (options.from_, options.to), common.decoder(config)
    )
    ranges = {str(part): [source.starts[part], end] for part, end in source.ends.items()}
    ends, starts = (positions_at(each, source.topics) for each in (source.ends, source.starts))
    return source, Provenance(ends, starts), {"source": topic, "ranges": ranges}


def _show(report: Report, config: Config) -> None:
    for caution in report["cautions"]:
        log.warning("%s", caution)
    if config.process.json:
        terminal.print_json(report)
    elif report["ranking"]:
        terminal.say(tables.counts(report), report["verdict"])
        terminal.print_tables(
            tables.ranking_table(report),
            *tables.output_tables(report),
            *tables.slice_tables(report),
            *tables.input_tables(report),
        )
        terminal.say(*tables.notes(report))


def _refuse_failure(replay: Replay) -> None:
    first = replay.candidates[0]
    if not first.timeline.count:
        cause = replay.tally.why_nothing_was_learned(first.pipeline.settings)
        raise FatalError(f"nothing could be learned: {cause}")
    for candidate in replay.candidates:
        if not candidate.timeline.count:
            raise FatalError(f"{candidate.name} could learn nothing: replay it alone to see why")
        if candidate.differs_from_river:
            raise FatalError(f"{candidate.name} differs from river by more than 1e-9")
