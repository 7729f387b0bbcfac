"""`stream-logreg replay`"""

import functools
from contextlib import ExitStack

from stream_logreg.cli import common, terminal
from stream_logreg.cli.groups import (
    JsonSettings,
    LoadSettings,
    OutputSettings,
    ReplaySettings,
    SaveSettings,
)
from stream_logreg.cli.replay_tables import print_report
from stream_logreg.cli.sinks import Sinks, refuse_overwriting
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.evaluation.candidate import Candidate
from stream_logreg.evaluation.replay import replay
from stream_logreg.evaluation.report import build_report
from stream_logreg.live.inputs import positions_at
from stream_logreg.options import Given
from stream_logreg.sources.files import Source, open_file
from stream_logreg.sources.topic_range import TopicRange
from stream_logreg.state import files
from stream_logreg.state.codec import Snapshot
from stream_logreg.state.provenance import Provenance


def main(file: str | None, given: Given) -> None:
    common.require_input(file, given, "--topic")
    options, output = given(ReplaySettings), given(OutputSettings)
    save_path = common.save_path(given)
    written = [options.predictions, output.rejects]
    refuse_overwriting([file], [*written, given(SaveSettings).save])
    refuse_overwriting([given(LoadSettings).load], written)
    pipeline, provenance = common.first_model(given)
    if options.epochs > 1 and (file == "-" or pipeline.join):
        raise SettingError("--epochs cannot go with standard input or with --label-window")
    candidate = Candidate("default", pipeline, output.threshold, options.check_river)

    with ExitStack() as stack:
        source: Source
        if file:
            source = open_file(file, pipeline.settings)
        else:
            cluster = stack.enter_context(common.linked(given)).cluster
            source = TopicRange(cluster, common.topic(given), pipeline.settings)
            provenance = Provenance(positions_at(source.ends, source.topics))
        sinks = stack.enter_context(Sinks(output, options.predictions))
        progress = stack.enter_context(terminal.progress_bar("replay"))
        publish = functools.partial(sinks.write, pipeline)
        tally = replay(source, candidate, options.epochs, publish, progress)

    report = build_report(tally, [candidate])
    if given(JsonSettings).json:
        terminal.print_json(report)
    elif candidate.learned:
        print_report(report)
    if not candidate.learned:
        raise FatalError(f"nothing was learned: {tally.why_nothing_was_learned(pipeline.settings)}")
    if not candidate.agrees_with_river:
        raise FatalError("the model differs from river by more than 1e-9")
    if save_path:
        files.save(save_path, Snapshot(pipeline, provenance))
