"""The one way in for files: each format becomes records whose values are JSON."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from stream_logreg.config.model import ModelSettings
from stream_logreg.config.sources import FileSettings
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.events.document import other_format
from stream_logreg.events.records import Records
from stream_logreg.events.setup import Setup, gathered
from stream_logreg.files.json_text import JsonFile
from stream_logreg.files.opening import DECOMPRESSORS, opened
from stream_logreg.files.tables.delimited import DelimitedFile
from stream_logreg.files.tables.parquet import ParquetFile
from stream_logreg.pipeline import Pipeline
from stream_logreg.result import StepResult

_JSON = (".jsonl", ".ndjson", ".json")
_DELIMITED = (".csv", ".tsv", ".tab", ".psv")
_PARQUET = (".parquet", ".pq")
_NO_SETTINGS = FileSettings()


class Source(Protocol):
    @property
    def share_read(self) -> float:
        """From 0 to 1, for a progress bar."""

    @property
    def fields(self) -> dict[str, str]:
        """How each column of a table is read, as in "number". Empty where there are no columns."""

    @property
    def partitions(self) -> Iterable[tuple[str, int]]:
        """Each as (topic, number). A file has none."""

    def batches(self) -> Iterator[Records]:
        """Every record, in order. A batch may be empty. Raises `FatalError` if it cannot go on."""


def play(
    source: Source,
    pipeline: Pipeline,
    setups: Iterable[Setup],
    step: Callable[[Records], StepResult],
    split: Callable[[Records], Iterable[Records]] | None = None,
) -> Iterator[StepResult | None]:
    """The result of the pipeline's `step` for each batch, or for each part that it is `split` into.
    While the source is idle it is None."""
    pipeline.partitions = source.partitions
    for flattener in pipeline.parser.views.flatteners:
        flattener.selection.note_columns(source.fields)
    for records in gathered(source.batches()):
        for setup in setups:
            setup.judge(records, pipeline.model.age)
        parts = split(records) if split else [records]
        yield from map(step, parts) if len(records) else [None]


def open_file(
    name: str,
    settings: ModelSettings,
    file_settings: FileSettings = _NO_SETTINGS,
    carry: Sequence[str] = (),
) -> Source:
    """The name gives the format. A table that is ambiguous fails here, before its first record.
    Its records keep the cells that `carry` names."""
    if settings.join.labels_topic:
        raise SettingError("--labels-topic needs --brokers: in a file, labels stand among events")
    path = Path(name)
    plain = Path(path.stem) if path.suffix.lower() in (*DECOMPRESSORS, ".gzip") else path
    suffix = plain.suffix.lower()
    if suffix in _PARQUET:
        return ParquetFile(path, settings, file_settings, carry)
    if name != "-" and path.is_file():
        with opened(path) as file:
            if refusal := other_format(file.content.read(2**16)):
                raise FatalError(f"cannot read {path}: {refusal}")
    if suffix in _DELIMITED or (file_settings.separator and suffix not in _JSON):
        if name == "-" or (path.exists() and not path.is_file()):
            raise SettingError("a table is read twice to type its columns, so it must be a file")
        return DelimitedFile(path, settings, file_settings, carry)
    if settings.events.numeric and file_settings.decimal == "comma":
        raise SettingError("--decimal comma is for tables: in JSON, --numeric reads a point")
    return JsonFile(None if name == "-" else path, file_settings.encoding)
