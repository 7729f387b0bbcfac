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
_MAX_ROW_CHARACTERS = 4 * MAX_EVENT_BYTES


class Row(NamedTuple):
    line: int  # from 1
    cells: list[str]  # without the spaces around them
    text: str

    @property
    def extent(self) -> int:
        """Its width, less the blank cells at its end."""
        return max(place for place, cell in enumerate(self.cells, 1) if cell)


class RowReader:
    def __init__(self, path: Path, separator: str, given: FileSettings) -> None:
        self.separator = separator
        self.share_read = 0.0
        self._path = path
        self._quotes, self._encoding = given.quotes, given.encoding

    def rows(self) -> Generator[Row]:
        """Every row that is not blank."""
        csv.field_size_limit(max(csv.field_size_limit(), _MAX_ROW_CHARACTERS))
        taken: list[str] = []
        line = 1
        for cells in csv.reader(
            self._lines(taken),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self._quotes else csv.QUOTE_NONE,
            skipinitialspace=True,
        ):
            text = "".join(taken)
            if len(taken) > 1 and not self._closes_its_quotes(text):
                raise self._runs_on(line)
            if any(cells := list(map(str.strip, cells))):
                yield Row(line, cells, text)
            line += len(taken)
            taken.clear()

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

    def _lines(self, taken: list[str]) -> Iterator[str]:
        """Each is also put in `taken`, which the caller empties at the end of a row."""
        with opened(self._path) as file, decoding(str(self._path), self._encoding):
            # Bad bytes are let through as surrogates, so that the message can name their line.
            text = io.TextIOWrapper(file.content, self._encoding, "surrogateescape")
            lines = iter(lambda: text.readline(_MAX_ROW_CHARACTERS), "")
            row_size = 0
            for number, line in enumerate(lines, 1):
                if not line.isascii() and re.search("[\udc80-\udcff]", line):
                    raise wrong_encoding(f"line {number} of {self._path}", self._encoding)
                if "\0" in line:
                    what = f"line {number} of {self._path} has a NUL, so it is damaged or"
                    raise wrong_encoding(what, self._encoding)
                row_size = len(line) + (row_size if taken else 0)
                if row_size >= _MAX_ROW_CHARACTERS:
                    if taken:
                        raise self._runs_on(number - len(taken))
                    raise FatalError(f"line {number} of {self._path} is too long to be an event")
                if number % 256 == 0:
                    self.share_read = file.share_read
                taken.append(line)
                # Files that are joined end to end keep their byte-order marks.
                yield line.removeprefix("\ufeff")
        self.share_read = 1.0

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
