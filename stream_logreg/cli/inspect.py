"""`stream-logreg inspect`"""

import os
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

from stream_logreg.cli import common, terminal
from stream_logreg.config.base import spell
from stream_logreg.config.loading import Config
from stream_logreg.config.process import InspectSettings
from stream_logreg.errors import SettingError
from stream_logreg.events.event import MAX_FEATURES
from stream_logreg.events.records import BadEventError, Record
from stream_logreg.features.vocabulary import Vocabulary
from stream_logreg.kafka.places import show_moment
from stream_logreg.log.replica import Replica
from stream_logreg.pipeline import Pipeline
from stream_logreg.replay.tables import Table, weights_table
from stream_logreg.store import files
from stream_logreg.store.export import contributions, strongest_weights
from stream_logreg.store.format import Snapshot, fingerprint


def main(file: str | None, config: Config) -> None:
    options, save_path = config(InspectSettings), common.writable("--save", config.process.save)
    snapshot, replica = common.read_model(file, config)
    report = _describe(snapshot, options.top) | (_history(replica) if replica else {})
    if options.event:
        report["event"] = _explain(snapshot.pipeline, options.event)
    if config.process.json:
        terminal.print_json(report)
    else:
        _print(report, snapshot.pipeline.settings.describe())
    if save_path:
        files.save(save_path, snapshot)


def _describe(snapshot: Snapshot, top: int) -> dict[str, Any]:
    pipeline, provenance = snapshot
    return {
        "step": pipeline.model.step,
        "fingerprint": fingerprint(pipeline.snapshot()),
        "features": len(pipeline.vocabulary),
        "pending": pipeline.join.pending if pipeline.join else 0,
        "settings": {
            name: spell(value) if isinstance(value, timedelta) else value
            for name, value in pipeline.settings.items()
        },
        "offsets": {name: position.offsets for name, position in provenance.topics.items()},
        "lanes": pipeline.model.lane_shares(),
        "weights": strongest_weights(pipeline, top),
    }


def _history(replica: Replica) -> dict[str, Any]:
    return {
        "commit": replica.head.number,
        "time": show_moment(replica.head.time_ms),
        "history": [
            {"time": show_moment(mark.time_ms), "step": mark.step, "commit": mark.number}
            for mark in replica.marks
        ],
    }


def _explain(pipeline: Pipeline, event: str) -> dict[str, Any]:
    try:
        if event.lstrip().startswith("{"):
            text = os.fsencode(event)
        else:
            text = sys.stdin.buffer.read() if event == "-" else Path(event).read_bytes()
        parsed = pipeline.parser.parse_to_score(Record("", 0, 0, 0, None, text))
    except (OSError, BadEventError) as error:
        raise SettingError(f"--event: {error}") from None
    batch, verdicts = pipeline.score([parsed])
    terms, [logits] = contributions(pipeline, batch.examples), verdicts.logits.tolist()
    # A new vocabulary takes every name, and so lists the event's.
    parsed.learns, own = True, Vocabulary(MAX_FEATURES)
    own.examples([parsed], len(pipeline.outputs))
    unknown = set(map(str, own.names())) - {term["feature"] for term in terms}
    named_logits = dict(zip(pipeline.outputs, logits, strict=True))
    return {"logits": named_logits, "terms": terms, "unknown": sorted(unknown)}


def _print(report: dict[str, Any], settings: str) -> None:
    terminal.say(
        f"step {report['step']:,}, {report['features']:,} features,"
        f" {report['pending']:,} events waiting, fingerprint {report['fingerprint']}",
        f"settings: {settings}",
        *(f"next offsets in {topic}: {offsets}" for topic, offsets in report["offsets"].items()),
    )
    tables = []
    if "history" in report:
        terminal.say(f"commit {report['commit']}, of {report['time']}")
        rows = [list(mark.values()) for mark in report["history"]]
        tables.append(Table("Retained snapshots", ["time", "step", "commit"], rows))
    if event := report.get("event"):
        terminal.print_tables(*tables, weights_table(event["terms"], "Terms of the logit"))
        if event["unknown"]:
            terminal.say(f"not known to the model: {', '.join(event['unknown'])}")
        terminal.say(*(f"logit of {name}: {logit:.6g}" for name, logit in event["logits"].items()))
    else:
        terminal.print_tables(*tables, weights_table(report["weights"]))
