"""Delimited text as rows of cells, each with the line that it starts on.

Python's own csv module does the splitting. It tells the line, and keeps every cell of a ragged row.
The parts of a folder are read as one file, and its lines count on from part to part.
"""

import csv
import io
import itertools
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from stream_logreg.config.sources import FileSettings
from stream_logreg.errors import FatalError
from stream_logreg.events.event import MAX_EVENT_BYTES
from stream_logreg.files.opening import decoding, opened, parts_of, wrong_encoding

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
        self._is_usual = _row_pattern(separator, r'[^"]|""').fullmatch
        self._is_escaped = _row_pattern(separator, r'[^"\\]|\\.').fullmatch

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
        parts = parts_of(self._path)
        for number, path in enumerate(parts):
            for lines, share_read in self._lines_of(path):
                self.share_read = (number + share_read) / len(parts)
                yield lines
        self.share_read = 1.0

    def _lines_of(self, path: Path) -> Iterator[tuple[list[str], float]]:
        with opened(path) as file, decoding(str(path), self._encoding):
            # Bad bytes are let through as surrogates, so that the message can name their line.
            text, first = io.TextIOWrapper(file.content, self._encoding, "surrogateescape"), 1
            while part := text.read(BLOCK_CHARACTERS) + text.readline(_MAX_ROW_CHARACTERS):
                # Files that are joined end to end keep their byte-order marks.
                part = part.removeprefix("\ufeff").replace("\n\ufeff", "\n")
                if "\0" in part or not part.isascii():
                    self._refuse_bad_bytes(path, part, first)
                lines = io.StringIO(part).readlines()
                first += len(lines)
                if lines and len(lines[-1]) >= _MAX_ROW_CHARACTERS:
                    raise FatalError(f"line {first - 1} of {path} is too long to be an event")
                has_escapes = self._quotes and r"\"" in part
                yield list(map(self._unescaped, lines)) if has_escapes else lines, file.share_read

    def _unescaped(self, line: str) -> str:
        """Spark and MySQL put a backslash before a quote. That is meant only if the line is no row
        otherwise."""
        if r"\"" not in line or self._is_usual(line) or not self._is_escaped(line):
            return line
        return re.sub(r'\\(["\\])', lambda each: '""' if each[1] == '"' else "\\", line)

    def _refuse_bad_bytes(self, path: Path, text: str, first_line: int) -> None:
        if bad := re.search("[\0\udc80-\udcff]", text):
            line = first_line + text.count("\n", 0, bad.start())
            nul = " has a NUL, so it is damaged or" * (bad[0] == "\0")
            raise wrong_encoding(f"line {line} of {path}{nul}", self._encoding)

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
            " close it, or give --no-quotes if quotes are plain text in this file. In a cell of"
            " several lines, double a quote, and do not escape it by a backslash"
        )


def _row_pattern(separator: str, inside_quotes: str) -> re.Pattern[str]:
    cell = rf'(?: *+"(?:{inside_quotes})*+" *+|[^"{re.escape(separator)}]*+)'
    return re.compile(rf"{cell}(?:{re.escape(separator)}{cell})*+\n?")
