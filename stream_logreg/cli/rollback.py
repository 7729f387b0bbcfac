"""`stream-logreg rollback`"""

from pathlib import Path

from stream_logreg.admin.interventions import rollback
from stream_logreg.cli import common, terminal
from stream_logreg.config.loading import Config
from stream_logreg.config.process import RollbackSettings
from stream_logreg.errors import SettingError
from stream_logreg.kafka.places import show_moment
from stream_logreg.log.past import Point, state_at
from stream_logreg.store import files


def main(file: str | None, config: Config) -> None:
    options, address = config(RollbackSettings), common.address(config)
    file = file or config.process.load
    if bool(file) == bool(options.to):
        raise SettingError("give either --to TIME|STEP, or a model file to make live")
    with common.linked(config) as link:
        if options.to:
            point = Point.parse("--to", options.to, link.clock.wall_ms())
            past = state_at(link, address, point)
            model = past.snapshot
            origin = f"commit {past.head.number}, of {show_moment(past.head.time_ms)}"
        else:
            origin = file or ""
            model = files.load(Path(origin))
        replaced = rollback(link, address, model, options.rewind)
    terminal.say(
        f"{address.name} was at step {replaced.step:,}, and is now at step"
        f" {model.pipeline.model.step:,}, from {origin}.",
        "It reads its input again from there."
        if options.rewind
        else "It carries on from its present offsets.",
        f"To undo this: {address.command('rollback')} --to commit:{replaced.number}"
        + " --rewind" * options.rewind,
    )
