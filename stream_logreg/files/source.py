"""The one way in for files: each format becomes records whose values are JSON."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Protocol

from stream_logreg.config.model import ModelSettings
from stream_logreg.config.sources import FileSettings
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.events.date_survey import DateSurvey, describe_formats
from stream_logreg.events.document import other_format
from stream_logreg.events.records import Records
from stream_logreg.events.setup import Setup, gathered
from stream_logreg.files.json_text import JsonFile
from stream_logreg.files.opening import format_suffix, opened, parts_of
from stream_logreg.files.tables.delimited import DelimitedFile
from stream_logreg.files.tables.parquet import ParquetFile
from stream_logreg.pipeline import Pipeline
from stream_logreg.result import StepResult

log = logging.getLogger(__name__)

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

    @property
    def can_restart(self) -> bool:
        """Whether `batches` may be called again."""

    def batches(self) -> Iterator[Records]:
        """Every record, in order. A batch may be empty. Raises `FatalError` if it cannot go on."""


def play(
    source: Source,
    pipeline: Pipeline,
    prepare: Callable[[tuple[str, ...]], list[Setup]],
    step: Callable[[Records], StepResult],
    split: Callable[[Records], Iterable[Records]] | None = None,
) -> Iterator[StepResult | None]:
    """The result of the pipeline's `step` for each batch, or for each part that it is `split` into.
    While the source is idle it is None. `prepare` must give the models the time formats that the
    data has shown, and returns what is to judge the first records."""
    first = next(batches := gathered(source.batches()))
    batches = chain([first], batches)
    if formats := _time_formats(source, first, pipeline.settings):
        log.info("%s", describe_formats(formats))
    setups = prepare(formats)
    if formats and source.can_restart:  # a topic's partitions are merged by those times
        batches = gathered(source.batches())
    pipeline.partitions = source.partitions
    for flattener in pipeline.parser.views.flatteners:
        flattener.selection.note_columns(source.fields)
    for records in batches:
        for setup in setups:
            setup.judge(records, pipeline.model.age)
        parts = split(records) if split else [records]
        yield from map(step, parts) if len(records) else [None]


def _time_formats(source: Source, first: Records, settings: ModelSettings) -> tuple[str, ...]:
    """A history may begin with a fortnight of dates that could be read in two ways."""
    (survey := DateSurvey(settings)).add(first)
    if survey.needs_more and source.can_restart:
        survey = DateSurvey(settings)
        for records in source.batches():
            survey.add(records)
            if survey.formats and not survey.needs_more:
                break
    return survey.formats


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
    parts = [path] if name == "-" else parts_of(path)
    suffix = _suffix_of(path, parts)
    for folder in (each for each in parts[0].relative_to(path).parent.parts if "=" in each):
        log.warning("a folder's name is not read, so %r is no field", folder.partition("=")[0])
    if suffix in _PARQUET:
        return ParquetFile(path, settings, file_settings, carry)
    is_file = name != "-" and parts[0].is_file()
    if is_file:
        with opened(parts[0]) as file:
            if refusal := other_format(file.content.read(2**16)):
                raise FatalError(f"cannot read {parts[0]}: {refusal}")
    if suffix in _DELIMITED or (file_settings.separator and suffix not in _JSON):
        if name == "-" or (path.exists() and not is_file):
            raise SettingError("a table is read twice to type its columns, so it must be a file")
        return DelimitedFile(path, settings, file_settings, carry)
    if settings.events.numeric and file_settings.decimal == "comma":
        raise SettingError("--decimal comma is for tables: in JSON, --numeric reads a point")
    return JsonFile(None if name == "-" else path, file_settings.encoding)


def _suffix_of(path: Path, parts: list[Path]) -> str:
    """The parts' own, or else the folder's."""
    kinds = {format_suffix(each): each for each in parts}
    known = kinds.keys() & {*_JSON, *_DELIMITED, *_PARQUET}
    if known and len(kinds) > 1:
        one, other, *_ = (each.name for each in kinds.values())
        raise FatalError(f"the folder {path} holds files of two kinds: {one} and {other}")
    return known.pop() if known else format_suffix(path)
