"""`stream-logreg export`"""

from stream_logreg.cli import common, terminal
from stream_logreg.config.loading import Config
from stream_logreg.store.export import export


def main(file: str | None, config: Config) -> None:
    snapshot, _ = common.read_model(file, config)
    terminal.print_json(export(snapshot.pipeline))
