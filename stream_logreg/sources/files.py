"""The one way in for files: each format becomes records whose values are JSON."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from stream_logreg.errors import SettingError
from stream_logreg.events.records import Record
from stream_logreg.settings import ModelSettings
from stream_logreg.sources.lines import LineFile, StandardInput


class Source(Protocol):
    @property
    def share_read(self) -> float:
        """From 0 to 1, for a progress bar."""

    def batches(self) -> Iterator[list[Record]]:
        """Every record, in order. A batch may be empty. Raises `FatalError` if it cannot go on."""


def open_file(name: str, settings: ModelSettings) -> Source:
    if settings.join.labels_topic:
        raise SettingError("--labels-topic needs --brokers: in a file, labels stand among events")
    return StandardInput() if name == "-" else LineFile(Path(name))
