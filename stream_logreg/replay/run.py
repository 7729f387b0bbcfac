"""`replay`, from its settings to its report and the files that it writes."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from stream_logreg.clock import Clock
from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.config.loading import Config
from stream_logreg.config.process import ReplaySettings
from stream_logreg.config.sources import FileSettings, RegistrySettings
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.files.sinks import Sinks, refuse_overwriting, writable, write_text
from stream_logreg.files.source import Source, open_file
from stream_logreg.kafka.connect import connect
from stream_logreg.kafka.topic_range import TopicRange
from stream_logreg.log.address import input_topic
from stream_logreg.log.first_labels import first_label_times
from stream_logreg.log.inputs import positions_at
from stream_logreg.registry import registry_decoder
from stream_logreg.replay.candidate import Candidate
from stream_logreg.replay.candidates import candidates_of
from stream_logreg.replay.cautions import why_nothing_was_learned
from stream_logreg.replay.ranking import rank
from stream_logreg.replay.replay import Replay
from stream_logreg.replay.report import Report, build_report
from stream_logreg.replay.river_check import TOLERANCE
from stream_logreg.store import files
from stream_logreg.store.format import Snapshot
from stream_logreg.store.provenance import Provenance, Recognizer


def run_replay(
    file: str | None, config: Config, show_progress: Callable[[float], None]
) -> tuple[Report, FatalError | None]:
    """The report, and what went wrong after the input was read. The report is then still true."""
    options = config(ReplaySettings)
    save_path, html_path = writable("--save", config.process.save), writable("--html", options.html)
    candidates = candidates_of(config)
    first = candidates[0]
    _refuse_conflicts(file, config, candidates)

    with ExitStack() as stack:
        source, read, description = _open(file, config, first, stack)
        for candidate in candidates:
            if save_path or candidate.model.age:
                candidate.recognizer = Recognizer(candidate.provenance, read)
        sinks = stack.enter_context(Sinks(config.process, options.predictions))
        replay = Replay(candidates, options.slice)
        replay.run(source, sinks, options.epochs, config.process.keep_going, show_progress)

    ranking = rank(candidates)
    report = build_report(replay, ranking, description | {"fields": source.fields})
    try:
        _refuse_failure(replay, config.process.keep_going)
        if save_path and first.recognizer:
            files.save(save_path, Snapshot(first.pipeline, first.recognizer.provenance))
        if html_path and ranking:
            # The plotting library takes a second to import.
            from stream_logreg.replay.page import render_page

            write_text(html_path, render_page(report, ranking, candidates))
    except FatalError as error:
        return report, error
    return report, None


def _refuse_conflicts(file: str | None, config: Config, candidates: list[Candidate]) -> None:
    options, process, save = config(ReplaySettings), config.process, config.process.save
    written = [options.predictions, options.html, process.outcomes, process.rejects, save]
    refuse_overwriting([file], written)
    if options.predictions and process.reasons and not candidates[0].is_ours:
        raise SettingError("--reasons: river gives none, so name another candidate first")
    if options.epochs > 1 and (file == "-" or candidates[0].pipeline.join):
        raise SettingError("--epochs cannot go with standard input or with --label-window")
    if len(candidates) > 1 and save:
        raise SettingError("--save is for one model: replay that one alone")
    if file and (options.from_ or options.to):
        raise SettingError("--from and --to choose a range of a topic, not of a file")


def _open(
    file: str | None, config: Config, first: Candidate, stack: ExitStack
) -> tuple[Source, Provenance, Report]:
    """The source, the range that it is of topics, and what the report says of it. The
    first candidate is made ready for it."""
    pipeline, settings = first.pipeline, first.pipeline.settings
    if file:
        pipeline.expect_other_input()
        opened = open_file(file, settings, config(FileSettings), config.process.carry)
        return opened, Provenance(), {"source": Path(file).name}
    options, topic = config(ReplaySettings), input_topic(config.process)
    cluster = stack.enter_context(closing(connect(config(ConnectionSettings))))
    decode = registry_decoder(config(RegistrySettings))
    source = TopicRange(
        cluster, topic, lambda: pipeline.settings, (options.from_, options.to), decode
    )
    ranges = {str(part): [source.starts[part], end] for part, end in source.ends.items()}
    ends, starts = (positions_at(each, source.topics) for each in (source.ends, source.starts))
    if starts != first.provenance.topics:
        pipeline.expect_other_input()
    pipeline.first_labels_ms = first_label_times(cluster, Clock(), pipeline, source.starts, decode)
    return source, Provenance(ends, starts), {"source": topic, "ranges": ranges}


def _refuse_failure(replay: Replay, keep_going: bool) -> None:
    first = replay.candidates[0]
    if replay.signs.is_mostly_out_of_order and not keep_going:
        raise FatalError(
            "--label-window needs a file in order of time: sort it, or give --keep-going"
        )
    if not first.timeline.count:
        cause = why_nothing_was_learned(replay.counts, first.pipeline)
        raise FatalError(f"nothing could be learned: {cause}")
    for candidate in replay.candidates:
        if not candidate.timeline.count:
            raise FatalError(f"{candidate.name} could learn nothing: replay it alone to see why")
        if candidate.river_check and candidate.river_check.largest_difference > TOLERANCE:
            raise FatalError(f"{candidate.name} differs from river by more than 1e-9")
