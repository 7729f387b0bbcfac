"""CSV and TSV, in two passes: the first types the columns, and the second makes the events.

Every row below the header becomes a record, unless it is blank or repeats the header. A row that
cannot be an event keeps its text and says why, so it is counted and reported like any reject.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from stream_logreg.config.model import EventSettings
from stream_logreg.config.sources import FileSettings
from stream_logreg.errors import FatalError
from stream_logreg.events.numbers import MISSING, is_missing, read_number
from stream_logreg.events.records import BadEventError, Reason, Record, Records
from stream_logreg.files.tables.cells import BOOLEANS, Look
from stream_logreg.files.tables.columns import (
    BATCH_CELLS,
    BATCH_CHARACTERS,
    Column,
    EventWriter,
    bad_row,
    carried_places,
    not_a_number,
    plan_columns,
)
from stream_logreg.files.tables.rows import Row, find_header
from stream_logreg.files.tables.survey import NUMBERS, Survey

# A cell's value in the event, or None if it has none. It may raise `BadEventError`.
Read = Callable[[str], object]


class DelimitedFile:
    partitions = ()

    def __init__(
        self, path: Path, events: EventSettings, settings: FileSettings, carry: Sequence[str]
    ) -> None:
        self._events = events
        self._settings = settings
        self._reader, self._header = find_header(path, events.label, settings)
        self._least_cells = self._header.extent
        columns = plan_columns(self._header.cells, events)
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
        self._readers: list[tuple[int, str, Read]] = []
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
        for rows in self._chunks():
            yield Records.of([self._record(row) for row in rows])

    def _chunks(self) -> Iterator[list[Row]]:
        chunk: list[Row] = []
        size, most_rows = 0, BATCH_CELLS // len(self._header.cells)
        for row in self._reader.rows():
            if row.line > self._header.line and row.cells != self._header.cells:
                self._reader.refuse_swallowed_rows(row, self._header)
                chunk.append(row)
                size += len(row.text)
                if len(chunk) >= most_rows or size >= BATCH_CHARACTERS:
                    yield chunk
                    chunk, size = [], 0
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
            place: Survey(column.title, self._events.missing)
            for place, column in enumerate(columns)
            if column.role != "ignored"
        }
        for chunk in self._chunks():
            rows = [row for row in chunk if self._fits(row)]
            lines = [row.line for row in rows]
            for place, cells in enumerate(zip(*(row.cells for row in rows), strict=True)):
                if place in surveys:
                    surveys[place].add(lines, cells)
        return surveys

    def _read(self, kind: str, column: Column, survey: Survey) -> Read:
        declared = frozenset(["", *self._events.missing])
        # Among two-letter codes NA is one of them: Namibia, or North America.
        is_code = survey.width == 2 and not survey.has_only(*NUMBERS)
        absent = declared | (MISSING - {"NA"} if is_code else MISSING)
        if kind == "boolean":
            return lambda cell: None if cell in declared else BOOLEANS.get(cell.lower())
        if kind in ("id", "category") and survey.has_only(Look.WHOLE, Look.POINT):
            # pandas writes whole numbers as 7.0 once their column has a blank.
            spell = _whole_id if kind == "id" else str
            return lambda cell: None if cell in absent else spell(cell.removesuffix(".0"))
        if kind not in ("number", "label", "weight"):
            return lambda cell: None if cell in absent else cell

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

        return read

    def _record(self, row: Row) -> Record:
        cells = row.cells
        try:
            if not self._fits(row):
                raise BadEventError(
                    Reason.MALFORMED,
                    f"the row has {len(cells)} cells and the header {self._least_cells}; keep a"
                    " blank cell's separator, and quote a cell that holds one",
                )
            values = {
                name: value
                for place, name, read in self._readers
                if (value := read(cells[place])) is not None
            }
        except BadEventError as error:
            return bad_row(row.line - 1, row.text.removesuffix("\n"), error)
        carried = {
            key: (cells[place] or None) if column.role == "ignored" else values.get(column.name)
            for key, place, column in self._carried
        }
        return self._writer.record(row.line - 1, values, carried)


def _whole_id(cell: str) -> int | str:
    return int(cell) if cell.isdecimal() and len(cell) <= 18 else cell


def _require_empty(column: Column, survey: Survey) -> None:
    if examples := survey.examples(*Look):
        raise FatalError(
            f"{column.title} has no name, but holds {examples[0]};"
            f" name it in the header, or give --ignore '{column.title}'"
        )
