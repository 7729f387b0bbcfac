"""JSON Lines, from a file or from standard input, as batches of records."""

import bz2
import codecs
import gzip
import lzma
import os
import select
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import zstandard

from stream_logreg.errors import FatalError
from stream_logreg.events.records import Record

_READ_BYTES = 2**20
# A longer line is cut here, which keeps memory bounded and still leaves it too large to accept.
_MAX_LINE_BYTES = 2 * 2**20
_IDLE_S = 0.25

DECOMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstandard.open,
}


class LineFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.share_read = 0.0

    def batches(self) -> Iterator[list[Record]]:
        return split_lines(self._blocks())

    def _blocks(self) -> Iterator[bytes]:
        try:
            with self._path.open("rb") as raw:
                size = os.fstat(raw.fileno()).st_size
                decompress = DECOMPRESSORS.get(self._path.suffix.lower())
                file = decompress(raw) if decompress else raw
                while block := file.read(_READ_BYTES):
                    self.share_read = raw.tell() / size if size and raw.seekable() else 0.0
                    yield block
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
            cause = getattr(error, "strerror", None) or error
            raise FatalError(f"cannot read {self._path}: {cause}") from None


class StandardInput:
    share_read = 0.0

    def batches(self) -> Iterator[list[Record]]:
        """Lines are passed on as they come. While none do, empty batches keep the caller awake."""
        return split_lines(self._blocks())

    def _blocks(self) -> Iterator[bytes]:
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
        lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
    return [
        Record("", 0, number, None, None, line)
        for number, line in enumerate(lines, first)
        if line and not line.isspace()
    ]
