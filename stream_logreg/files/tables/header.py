"""Finding a table's separator and its header, in its first rows."""

import itertools
import logging
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from stream_logreg.config.sources import FileSettings
from stream_logreg.errors import FatalError
from stream_logreg.events.fields import quote
from stream_logreg.events.numbers import read_number
from stream_logreg.files.opening import parts_of
from stream_logreg.files.tables.rows import Row, RowReader

log = logging.getLogger(__name__)

# A comma comes last because it is the likeliest to be part of a cell.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 100


def find_header(path: Path, labels: tuple[str, ...], given: FileSettings) -> tuple[RowReader, Row]:
    """The reader whose separator splits the first rows most evenly, and the header among them."""
    readers = [RowReader(path, each, given) for each in given.separator or _SEPARATORS]
    samples = {reader: _sample(reader, given.header_line or 1) for reader in readers}
    names = {label.casefold() for label in labels}

    def merit(reader: RowReader) -> tuple[bool, int]:
        split = [row for row in samples[reader] if len(row.cells) > 1]
        widths = Counter(len(row.cells) for row in split)
        return any(_names_one(row, names) for row in split), max(widths.values(), default=0)

    reader = max(readers, key=merit)
    # A fault in the text comes first: it may be why no header would be found.
    with closing(reader.rows()) as rows:
        all(itertools.islice(rows, _SAMPLE_ROWS))
    sample = samples[reader]
    if not sample or (given.header_line and sample[0].line != given.header_line):
        where = f" on line {given.header_line}" if given.header_line else ": it is empty"
        raise FatalError(f"{path} has no header{where}")
    if not given.separator and not merit(reader)[1] and not _names_one(sample[0], names):
        raise FatalError(
            f"no comma, semicolon, tab or | splits line {sample[0].line} of {path},"
            f" {quote(sample[0].text.strip())}; give --separator"
        )
    header = sample[0] if given.header_line else _choose_header(sample, names)
    if header is not sample[0]:
        log.info("the header is on line %d; what is above it is taken as a title", header.line)
    for part in parts_of(path)[1:]:
        own = _sample(RowReader(part, reader.separator, given), header.line)
        if own and own[0].cells != header.cells:
            raise FatalError(f"{part} does not have the header of the folder's first file")
    return reader, header


def has_row_names(reader: RowReader, header: Row, labels: tuple[str, ...]) -> bool:
    """R writes a name before each row, and no heading above those. A last column that has lost its
    heading looks the same, but the labels are then under their own."""
    rows = [row.cells for row in _sample(reader, header.line + 1) if row.cells != header.cells]
    wider = [cells for cells in rows if len(cells) == len(header.cells) + 1]
    if len(wider) < max(0.9 * len(rows), 2) or not any(cells[-1] for cells in wider):
        return False
    variety = [len(set(column)) for column in zip(*wider, strict=True)]
    names = {label.casefold() for label in labels}
    places = [at for at, cell in enumerate(header.cells) if cell.casefold() in names]
    return variety[0] == len(wider) and all(variety[at + 1] <= variety[at] for at in places)


def _sample(reader: RowReader, first_line: int) -> list[Row]:
    sample: list[Row] = []
    # With the wrong separator, quotes may seem to be out of place.
    with closing(reader.rows()) as rows, suppress(FatalError):
        sample.extend(itertools.islice((r for r in rows if r.line >= first_line), _SAMPLE_ROWS))
    return sample


def _choose_header(sample: list[Row], labels: set[str]) -> Row:
    """The row that names the label, if it is above the data; else the first of full width."""
    extents = Counter(row.extent for row in sample)
    width = max(extents, key=lambda extent: (extents[extent], extent))
    for row in sample:
        if _names_one(row, labels) and row.extent >= width - 1 and row.extent >= min(width, 2):
            return row
        if row.extent >= max(width, 3) and _first_number(row):
            break
    header = next(row for row in sample if row.extent >= width)
    if number := _first_number(header):
        raise FatalError(
            f"line {header.line} should name the columns, but has the number {quote(number)} and"
            " no label's name; add a header, or give --label or --header-line"
        )
    return header


def _names_one(row: Row, names: set[str]) -> bool:
    return any(cell.casefold() in names for cell in row.cells)


def _first_number(row: Row) -> str | None:
    for cell in row.cells:
        if read_number(cell, "point") is not None or read_number(cell, "comma") is not None:
            return cell
    return None
