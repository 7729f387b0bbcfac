"""A stored model described: its settings, its history, its weights, and one event's logit."""

import os
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

import msgspec

from stream_logreg.config.base import spell
from stream_logreg.config.loading import Config
from stream_logreg.config.model import ModelSettings
from stream_logreg.config.process import InspectSettings
from stream_logreg.errors import SettingError
from stream_logreg.events.records import BadEventError
from stream_logreg.files.sinks import writable
from stream_logreg.kafka.places import show_moment
from stream_logreg.log.follower import read_live
from stream_logreg.log.past import state_at_text
from stream_logreg.log.reader import StateLog
from stream_logreg.log.replica import Replica
from stream_logreg.metrics.scores import LOSS_NAMES
from stream_logreg.pipeline import Pipeline
from stream_logreg.store import files
from stream_logreg.store.explain import describe_entities, explain, strongest_weights
from stream_logreg.store.format import Snapshot, fingerprint


def read_model(file: str | None, config: Config) -> tuple[Snapshot, Replica | None]:
    """A model file, or a live model as it is now or was `--at` some point."""
    at = config.process.at
    if file and at:
        raise SettingError("--at is for a live model: a file holds one state")
    if file:
        return files.load(Path(file)), None
    with StateLog.open(config) as log:
        replica = state_at_text(log, "--at", at) if at else read_live(log)
    return replica.snapshot, replica


def inspect_model(file: str | None, config: Config) -> tuple[dict[str, Any], ModelSettings]:
    """What `inspect --json` prints, and the model's settings. It also writes `--save`."""
    options, save_path = config(InspectSettings), writable("--save", config.process.save)
    snapshot, replica = read_model(file, config)
    pipeline, provenance = snapshot
    report = {
        "model": pipeline.name,
        "step": pipeline.step_count,
        "fingerprint": fingerprint(pipeline.model),
        "features": len(pipeline.model.vocabulary),
        "pending": pipeline.pending,
        "settings": {
            name: spell(value) if isinstance(value, timedelta) else value
            for name, value in pipeline.settings.items()
        },
        "offsets": {name: position.offsets for name, position in provenance.topics.items()},
        "lanes": pipeline.model.lane_shares(),
        "weights": strongest_weights(pipeline, options.top),
        "entities": describe_entities(pipeline, options.top),
        "challengers": [_challenger(pipeline, name) for name in pipeline.challengers],
        "overflowed": pipeline.overflowed,
        "changes": [
            {
                "time": show_moment(each.time_ms),
                "step": each.step,
                "kind": each.kind,
                "what": each.text,
            }
            for each in pipeline.changes
        ],
    }
    if replica:
        report |= {"commit": replica.head.number, "time": show_moment(replica.head.time_ms)}
        report["history"] = [
            {"time": show_moment(each.time_ms), "step": each.step, "commit": each.number}
            for each in replica.snapshots
        ]
    if options.event:
        try:
            report["event"] = explain(pipeline, _read_event(options.event))
        except (OSError, BadEventError) as error:
            raise SettingError(f"--event: {error}") from None
    if save_path:
        files.save(save_path, snapshot)
    return report, pipeline.settings


def _challenger(pipeline: Pipeline, name: str) -> dict[str, Any]:
    """Its figures are of the labels since it joined, and are None before the first."""
    each = pipeline.challengers[name]
    standing, loss = each.standing(pipeline.model), LOSS_NAMES[each.settings.learning.model]
    return {
        "name": name,
        "settings": each.settings.describe(),
        "since": show_moment(each.since_ms),
        "step": each.model.step,
        "fingerprint": fingerprint(each.model),
        "labels": each.timeline.count,
        "measure": standing and ("error_rate" if standing.by_errors else loss),
        "value": standing and standing.value,
        "published_value": standing and standing.published_value,
        "difference": standing and msgspec.to_builtins(standing.difference),
    }


def _read_event(given: str) -> bytes:
    if given.lstrip().startswith("{"):
        return os.fsencode(given)
    return sys.stdin.buffer.read() if given == "-" else Path(given).read_bytes()
