"""`stream-logreg export`"""

from stream_logreg.cli import common, terminal
from stream_logreg.options import Given
from stream_logreg.state.weights import export


def main(file: str | None, given: Given) -> None:
    snapshot, _ = common.read_model(file, given)
    terminal.print_json(export(snapshot.pipeline))
