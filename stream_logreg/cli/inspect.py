"""`stream-logreg inspect`"""

from datetime import timedelta
from pathlib import Path
from typing import Any

from stream_logreg.cli import common, terminal
from stream_logreg.cli.groups import JsonSettings
from stream_logreg.live.follower import read_live
from stream_logreg.options import Given
from stream_logreg.settings import ModelSettings, flag, spell
from stream_logreg.state import files
from stream_logreg.state.codec import Snapshot, fingerprint
from stream_logreg.state.weights import strongest_weights


def main(file: str | None, given: Given) -> None:
    common.require_input(file, given, "--name")
    save_path = common.save_path(given)
    if file:
        snapshot = files.load(Path(file))
    else:
        with common.linked(given) as link:
            snapshot = read_live(link, common.address(given)).snapshot
    report = _describe(snapshot)
    if given(JsonSettings).json:
        terminal.print_json(report)
    else:
        _print(report, snapshot.pipeline.settings)
    if save_path:
        files.save(save_path, snapshot)


def _describe(snapshot: Snapshot) -> dict[str, Any]:
    pipeline, provenance = snapshot
    return {
        "step": pipeline.model.step,
        "fingerprint": fingerprint(pipeline.snapshot()),
        "features": len(pipeline.vocabulary.names),
        "pending": pipeline.join.pending if pipeline.join else 0,
        "settings": {
            name: spell(value) if isinstance(value, timedelta) else value
            for name, value in pipeline.settings.items()
        },
        "offsets": {name: position.offsets for name, position in provenance.topics.items()},
        "lanes": pipeline.model.lane_shares(),
        "weights": strongest_weights(pipeline, 20),
    }


def _print(report: dict[str, Any], settings: ModelSettings) -> None:
    terminal.say(
        f"step {report['step']:,}, {report['features']:,} features,"
        f" {report['pending']:,} events waiting, fingerprint {report['fingerprint']}"
    )
    defaults = dict(ModelSettings().items())
    changed = [
        f"{flag(name)} {spell(is_)}" for name, is_ in settings.items() if is_ != defaults[name]
    ]
    terminal.say(f"settings: {', '.join(changed) or 'the defaults'}")
    for topic, offsets in report["offsets"].items():
        terminal.say(f"next offsets in {topic}: {offsets}")
    terminal.print_table(
        ["feature", "output", "weight"], (list(w.values()) for w in report["weights"])
    )
