"""Delimited text as rows of cells, each with the line that it starts on; and finding the header.

Python's own csv module does the splitting. It tells the line, and keeps every cell of a ragged row.
"""

import csv
import io
import itertools
import logging
import re
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from stream_logreg.config.sources import FileSettings
from stream_logreg.errors import FatalError
from stream_logreg.events.event import MAX_EVENT_BYTES
from stream_logreg.events.fields import quote
from stream_logreg.events.numbers import read_number
from stream_logreg.files.opening import decoding, opened, wrong_encoding

log = logging.getLogger(__name__)

# A comma comes last because it is the likeliest to be part of a cell.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 100
BLOCK_CHARACTERS = 2**18
_MAX_ROW_CHARACTERS = 4 * MAX_EVENT_BYTES


class Row(NamedTuple):
    line: int  # from 1
    cells: list[str]  # without the spaces around them
    text: str

    @property
    def extent(self) -> int:
        """Its width, less the blank cells at its end."""
        return max(place for place, cell in enumerate(self.cells, 1) if cell)


class Block(NamedTuple):
    first_line: int
    lines: list[str]
    starts: list[int]  # of each row among the lines, and then where the last ends
    cells: list[list[str]]  # of each row, with any spaces around them

    def row(self, at: int) -> Row:
        start, end = self.starts[at : at + 2]
        cells = list(map(str.strip, self.cells[at]))
        return Row(self.first_line + start, cells, "".join(self.lines[start:end]))


class RowReader:
    def __init__(self, path: Path, separator: str, given: FileSettings) -> None:
        self.separator = separator
        self.share_read = 0.0
        self._path = path
        self._quotes, self._encoding = given.quotes, given.encoding

    def rows(self) -> Generator[Row]:
        """Every row that is not blank."""
        with closing(self.blocks()) as blocks:
            for block in blocks:
                yield from (
                    row for row in map(block.row, range(len(block.cells))) if any(row.cells)
                )

    def blocks(self) -> Generator[Block]:
        """Every row, so many at a time. Those before a fault are given before it is raised."""
        csv.field_size_limit(max(csv.field_size_limit(), _MAX_ROW_CHARACTERS))
        block, last = Block(1, [], [0], []), 0

        def lines() -> Iterator[list[str]]:
            for more in self._lines():
                if sum(map(len, block.lines[block.starts[-1] :])) >= _MAX_ROW_CHARACTERS:
                    raise csv.Error
                block.lines.extend(more)
                yield more

        reader = csv.reader(
            itertools.chain.from_iterable(lines()),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self._quotes else csv.QUOTE_NONE,
            skipinitialspace=True,
        )
        try:
            for cells in reader:
                start, end = block.starts[-1], reader.line_num - block.first_line + 1
                if not start:
                    last = len(block.lines)
                if end > start + 1 and not self._closes_its_quotes("".join(block.lines[start:end])):
                    raise csv.Error
                block.cells.append(cells)
                block.starts.append(end)
                if end >= last:
                    yield block
                    block = Block(block.first_line + end, block.lines[end:], [0], [])
        except csv.Error:
            yield block
            raise self._runs_on(block.first_line + block.starts[-1]) from None
        yield block

    def refuse_swallowed_rows(self, row: Row, header: Row) -> None:
        """Two stray quotes make one well-formed cell of all the rows between them."""
        if "\n" not in row.text.rstrip():
            return
        # A comma before a space is prose, unless the header is written so too.
        prose = "" if ", " in header.text else ", "
        lines = [line.replace(prose, "") for line in row.text.split("\n") if line.strip()]
        widths = [line.count(self.separator) + 1 for line in lines]
        width = len(header.cells)
        if widths[0] >= width > 1 and 2 * widths.count(width) > len(widths):
            last = row.line + row.text.rstrip().count("\n")
            raise FatalError(
                f"a quote on line {row.line} of {self._path} runs to line {last}, over lines that"
                " look like rows; close it, or give --no-quotes if quotes are plain text in this"
                " file. If they are one cell, use Parquet or JSON Lines"
            )

    def _lines(self) -> Iterator[list[str]]:
        with opened(self._path) as file, decoding(str(self._path), self._encoding):
            # Bad bytes are let through as surrogates, so that the message can name their line.
            text, first = io.TextIOWrapper(file.content, self._encoding, "surrogateescape"), 1
            while part := text.read(BLOCK_CHARACTERS) + text.readline(_MAX_ROW_CHARACTERS):
                # Files that are joined end to end keep their byte-order marks.
                part = part.removeprefix("\ufeff").replace("\n\ufeff", "\n")
                if "\0" in part or not part.isascii():
                    self._refuse_bad_bytes(part, first)
                lines = io.StringIO(part).readlines()
                first, self.share_read = first + len(lines), file.share_read
                if lines and len(lines[-1]) >= _MAX_ROW_CHARACTERS:
                    raise FatalError(f"line {first - 1} of {self._path} is too long to be an event")
                yield lines
        self.share_read = 1.0

    def _refuse_bad_bytes(self, text: str, first_line: int) -> None:
        if bad := re.search("[\0\udc80-\udcff]", text):
            line = first_line + text.count("\n", 0, bad.start())
            nul = " has a NUL, so it is damaged or" * (bad[0] == "\0")
            raise wrong_encoding(f"line {line} of {self._path}{nul}", self._encoding)

    def _closes_its_quotes(self, text: str) -> bool:
        """A stray quote would swallow the rows below it. The strict reader can tell, but it cannot
        be used throughout, because it also refuses spaces after a quoted cell."""
        tidy = text if self.separator == " " else re.sub('" +', '"', text)
        try:
            next(csv.reader([tidy], delimiter=self.separator, skipinitialspace=True, strict=True))
        except csv.Error:
            return False
        return True

    def _runs_on(self, line: int) -> FatalError:
        return FatalError(
            f"a quote on line {line} of {self._path} is not closed at the end of a cell;"
            " close it, or give --no-quotes if quotes are plain text in this file"
        )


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
    return reader, header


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
