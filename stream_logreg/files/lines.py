"""JSON Lines, from a file or from standard input, as batches of records."""

import codecs
import os
import re
import select
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from stream_logreg.errors import FatalError
from stream_logreg.events.records import Record
from stream_logreg.files.opening import NOT_UTF8, opened

_READ_BYTES = 2**20
# A longer line is cut here, which keeps memory bounded and still leaves it too large to accept.
_MAX_LINE_BYTES = 2 * 2**20
_IDLE_S = 0.25
_ONE_DOCUMENT = re.compile(rb'\s*(\[\s*\{|\{\r?\n\s+")')


class LineFile:
    """With no path, it is standard input."""

    partitions = ()

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self.share_read = 0.0
        self.fields: dict[str, str] = {}

    def batches(self) -> Iterator[list[Record]]:
        return split_lines(self._blocks(self._path) if self._path else _standard_input())

    def _blocks(self, path: Path) -> Iterator[bytes]:
        with opened(path) as file:
            block = file.content.read(_READ_BYTES)
            if _ONE_DOCUMENT.match(block.removeprefix(codecs.BOM_UTF8)):
                raise FatalError(
                    f"{path} is a JSON array or is indented, and events go one to a line;"
                    " convert it with `jq -c '.[]'` or `jq -c .`"
                )
            while block:
                self.share_read = file.share_read
                yield block
                block = file.content.read(_READ_BYTES)


def _standard_input() -> Iterator[bytes]:
    """Lines are passed on as they come. While none do, empty blocks keep the caller awake."""
    while True:
        if not select.select([sys.stdin], [], [], _IDLE_S)[0]:
            yield b""
        elif block := os.read(sys.stdin.fileno(), _READ_BYTES):
            yield block
        else:
            return


def split_lines(blocks: Iterable[bytes]) -> Iterator[list[Record]]:
    """A record's offset is its line's number, from 0. Blank lines are passed over."""
    unfinished, first = b"", 0
    for block in blocks:
        *lines, unfinished = (unfinished + block).split(b"\n")
        unfinished = unfinished[:_MAX_LINE_BYTES]
        yield _records(lines, first)
        first += len(lines)
    yield _records([unfinished], first)


def _records(lines: list[bytes], first: int) -> list[Record]:
    if lines and first == 0:
        if lines[0].startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise FatalError(f"the input {NOT_UTF8}")
        lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
    return [
        Record("", 0, number, None, None, line)
        for number, line in enumerate(lines, first)
        if line and not line.isspace()
    ]
