"""CSV and TSV, in two passes: the first types the columns, and the second makes the events.

Every row below the header becomes a record, unless it is blank, a ruler or the header again. A row
that cannot be an event keeps its text and says why, so it is counted and reported like any reject.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import compress, repeat
from operator import is_
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stream_logreg.config.model import ModelSettings
from stream_logreg.config.sources import FileSettings
from stream_logreg.errors import FatalError
from stream_logreg.events.numbers import MISSING, is_missing, plain_numbers, read_number
from stream_logreg.events.records import BadEventError, Faults, Reason, Records
from stream_logreg.files.tables.cells import BOOLEANS, Look
from stream_logreg.files.tables.columns import (
    Column,
    EventWriter,
    bad_row,
    carried_places,
    not_a_number,
    plan_columns,
    with_bad_rows,
)
from stream_logreg.files.tables.header import find_header, has_row_names
from stream_logreg.files.tables.rows import Block, Row
from stream_logreg.files.tables.survey import NUMBERS, Survey

_RULER = re.compile(r"(?=.*(--|==))[-=+:|,; \t]+\n?")

# A cell's value in the event, or None if it has none. It may raise `BadEventError`.
Read = Callable[[str], object]


class _Reader(NamedTuple):
    read: Read
    # The same for a whole column at once. It gives None if any cell needs a closer look.
    read_usual: Callable[[Sequence[str]], list[Any] | None] = lambda cells: None


class _Chunk(NamedTuple):
    """A block's rows that become records."""

    block: Block
    places: list[int]  # of those that have the header's width
    columns: list[tuple[str, ...]]  # their cells
    ragged: list[int]

    @property
    def lines(self) -> list[int]:
        return [self.block.first_line + self.block.starts[at] for at in self.places]


class DelimitedFile:
    partitions, can_restart = (), True

    def __init__(
        self, path: Path, model: ModelSettings, settings: FileSettings, carry: Sequence[str]
    ) -> None:
        self._events = events = model.events
        self._settings, self._conditions = settings, (*events.where, *model.join.labels_where)
        self._reader, self._header = find_header(path, events.label, settings)
        self._titles = self._header.cells  # as a repeated header has them
        if has_row_names(self._reader, self._header, events.label):
            self._header = self._header._replace(cells=["", *self._titles])
        self._least_cells = self._header.extent
        columns = plan_columns(self._header.cells, model)
        self._carried = [
            (key, place, columns[place])
            for key, place in carried_places(carry, columns, events).items()
        ]
        surveys = self._survey(columns)
        self._marks = {
            mark
            for place, survey in surveys.items()
            if columns[place].role in ("", "number") and survey.has_only(*NUMBERS)
            for mark in survey.marks
        }
        self._writer = EventWriter(columns, events, nested=False)

        self.fields: dict[str, str] = {}
        self._readers: list[tuple[int, str, _Reader]] = []
        for place, column in enumerate(columns):
            kind = column.role or surveys[place].kind()
            if not column.role and not self._header.cells[place]:
                _require_empty(column, surveys[place])
                continue
            self.fields[column.title] = kind
            if kind not in ("ignored", "empty"):
                self._readers.append((place, column.name, self._read(kind, column, surveys[place])))

    @property
    def share_read(self) -> float:
        return self._reader.share_read

    def batches(self) -> Iterator[Records]:
        self._reader.share_read = 0.0
        return map(self._records, self._chunks())

    def _chunks(self) -> Iterator[_Chunk]:
        header, width = self._header, len(self._header.cells)
        for block in self._reader.blocks():
            lines = [block.first_line + start for start in block.starts]
            rows, chunk = block.cells.copy(), _Chunk(block, [], [], [])
            # These may be blank, ragged, a header, above or just below one, or of several lines.
            firsts = "", self._titles[0]
            for at, (cells, line, next_line) in enumerate(
                zip(rows, lines, lines[1:], strict=False)
            ):
                if (
                    len(cells) == width
                    and header.line + 1 < line == next_line - 1
                    and cells[0].strip() not in firsts
                ):
                    chunk.places.append(at)
                elif (
                    any((row := block.row(at)).cells)
                    and row.cells != self._titles
                    and line > header.line
                    and not (line == header.line + 1 and _RULER.fullmatch(row.text))
                ):
                    self._reader.refuse_swallowed_rows(row, header)
                    (chunk.places if self._fits(row) else chunk.ragged).append(at)
                    rows[at] = row.cells
            chunk.columns.extend(zip(*map(rows.__getitem__, chunk.places), strict=True))
            if chunk.places or chunk.ragged:
                yield chunk

    def _fits(self, row: Row) -> bool:
        """Give the row the header's width, if it differs only by blank cells at the end."""
        cells, width = row.cells, len(self._header.cells)
        if len(cells) != width:
            if len(cells) < self._least_cells or any(cells[width:]):
                return False
            cells[:] = (cells + [""] * width)[:width]
        return True

    def _survey(self, columns: list[Column]) -> dict[int, Survey]:
        surveys = {
            place: Survey(column.title, self._events.missing, self._header.line)
            for place, column in enumerate(columns)
            if column.role != "ignored"
        }
        for chunk in self._chunks():
            lines = chunk.lines
            for place, cells in enumerate(chunk.columns):
                if place in surveys:
                    surveys[place].add(lines, cells)
        return surveys

    def _read(self, kind: str, column: Column, survey: Survey) -> _Reader:
        declared = frozenset(["", *self._events.missing])
        # Among two-letter codes NA is one of them: Namibia, or North America.
        is_code = survey.width == 2 and not survey.has_only(*NUMBERS)
        selected = {each for each in MISSING if f"{column.name}={each}" in self._conditions}
        absent = declared | (MISSING - selected - ({"NA"} if is_code else set()))
        if kind == "boolean":
            return _Reader(lambda cell: None if cell in declared else BOOLEANS.get(cell.lower()))
        if kind in ("id", "category") and survey.has_only(Look.WHOLE, Look.POINT):
            # pandas writes whole numbers as 7.0 once their column has a blank.
            spell = _whole_id if kind == "id" else str
            return _Reader(lambda cell: None if cell in absent else spell(cell.removesuffix(".0")))
        if kind not in ("number", "label", "weight"):
            return _Reader(lambda cell: None if cell in absent else cell, partial(_texts, absent))

        decimal = survey.decimal(self._settings.decimal, self._marks, self._reader.separator)
        positive = self._events.positive if kind == "label" else None

        def read(cell: str) -> object:
            if cell in declared:
                return None
            if cell == positive:
                return cell
            if (number := read_number(cell, decimal)) is not None:
                return number
            # Under --positive, a label such as "none" is a class like any other.
            if cell in absent or (positive is None and is_missing(cell)):
                return None
            if kind != "number":
                return cell  # for the parser to judge
            raise not_a_number(column.title, cell)

        return (
            _Reader(read, partial(_numbers, declared - {""}))
            if (kind, decimal) == ("number", "point")
            else _Reader(read)
        )

    def _records(self, chunk: _Chunk) -> Records:
        faults, count = Faults(), len(chunk.places)
        columns = chunk.columns or [()] * len(self._header.cells)
        values = {name: _read_column(columns[at], read, faults) for at, name, read in self._readers}
        events = list(map(dict, map(zip, repeat(list(values)), _rows(values.values(), count))))
        for name, column in values.items():
            for event in compress(events, map(is_, column, repeat(None))) if None in column else ():
                del event[name]
        carried = {
            key: [cell.strip() or None for cell in columns[place]]
            if column.role == "ignored"
            else values.get(column.name, [None] * count)
            for key, place, column in self._carried
        }
        cells = [
            dict(zip(carried, each, strict=True)) for each in zip(*carried.values(), strict=True)
        ]
        records = self._writer.records(np.subtract(chunk.lines, 1), events, cells)

        errors = {chunk.places[row]: error for row, error in faults.items()}
        errors |= {at: self._why_ragged(chunk.block.cells[at]) for at in chunk.ragged}
        rows = ((chunk.block.row(at), error) for at, error in errors.items())
        bad = [bad_row(row.line - 1, row.text.removesuffix("\n"), error) for row, error in rows]
        return (
            with_bad_rows(records.take(np.delete(np.arange(count), list(faults))), bad)
            if bad
            else records
        )

    def _why_ragged(self, cells: list[str]) -> BadEventError:
        return BadEventError(
            Reason.MALFORMED,
            f"the row has {len(cells)} cells and the header {self._least_cells}; keep a"
            " blank cell's separator, and quote a cell that holds one: no backslash escapes it",
        )


def _texts(absent: frozenset[str], cells: Sequence[str]) -> list[Any] | None:
    texts = list(map(str.strip, cells))
    return texts if absent.isdisjoint(texts) else None


def _numbers(declared: frozenset[str], cells: Sequence[str]) -> list[Any] | None:
    return (
        None
        if declared and not declared.isdisjoint(map(str.strip, cells))
        else plain_numbers(cells)
    )


def _rows(columns: Collection[list[Any]], count: int) -> Iterable[tuple[Any, ...]]:
    return zip(*columns, strict=True) if columns else repeat((), count)


def _read_column(cells: Sequence[str], reader: _Reader, faults: Faults) -> list[Any]:
    if (usual := reader.read_usual(cells)) is not None:
        return usual
    distinct, refused = list(set(cells)), Faults()
    values = dict(
        zip(distinct, refused.map(reader.read, list(map(str.strip, distinct))), strict=True)
    )
    errors = {distinct[at]: error for at, error in refused.items()}
    for row, cell in enumerate(cells if errors else ()):
        if cell in errors:
            faults.note(row, errors[cell])
    return list(map(values.__getitem__, cells))


def _whole_id(cell: str) -> int | str:
    return int(cell) if cell.isdecimal() and len(cell) <= 18 else cell


def _require_empty(column: Column, survey: Survey) -> None:
    if examples := survey.examples(*Look):
        raise FatalError(
            f"{column.title} has no name, but holds {examples[0]};"
            f" name it in the header, or give --ignore '{column.title}'"
        )
