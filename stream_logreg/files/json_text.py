"""JSON text as batches of records: an event to a line, or a file that is one array of events."""

import codecs
import json
import os
import re
import select
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from stream_logreg.errors import FatalError
from stream_logreg.events.records import NO_RECORDS, Records
from stream_logreg.files.opening import decoding, opened, wrong_encoding

_READ_BYTES = 2**20
# A longer line is cut here, which keeps memory bounded and still leaves it too large to accept.
_MAX_LINE_BYTES = 2 * 2**20
_IDLE_S = 0.25
_ARRAY_OR_INDENTED = re.compile(rb'\s*(\[\s*(\{|"\{|\]\s*\Z)|\{\r?\n\s*")')
_BETWEEN_EVENTS = re.compile(r"[\s,\[\]]*")
# It only finds where an event ends, so it need not compute numbers.
_scan = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode


class JsonFile:
    """With no path, it is standard input."""

    partitions = ()

    def __init__(self, path: Path | None, encoding: str) -> None:
        self._path = path
        self._encoding = encoding
        self.share_read = 0.0
        self.fields: dict[str, str] = {}

    def batches(self) -> Iterator[Records]:
        blocks = self._blocks(self._path) if self._path else _standard_input()
        if codecs.lookup(self._encoding).name != "utf-8":
            blocks = map(str.encode, _decoded(blocks, self._encoding))
        with decoding(name := str(self._path or "the input"), self._encoding):
            while (first := next(blocks, None)) == b"":
                yield NO_RECORDS
            first = (first or b"").removeprefix(codecs.BOM_UTF8)
            if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise wrong_encoding(name, self._encoding)
            blocks = chain([first], blocks)
            if _ARRAY_OR_INDENTED.match(first):
                yield from split_values(_decoded(blocks, "utf-8"), name)
            else:
                yield from split_lines(blocks)

    def _blocks(self, path: Path) -> Iterator[bytes]:
        with opened(path) as file:
            while block := file.content.read(_READ_BYTES):
                self.share_read = file.share_read
                yield block


def _decoded(blocks: Iterable[bytes], encoding: str) -> Iterator[str]:
    return map(codecs.getincrementaldecoder(encoding)().decode, blocks)


def _standard_input() -> Iterator[bytes]:
    """Lines are passed on as they come. While none do, empty blocks keep the caller awake."""
    while True:
        if not select.select([sys.stdin], [], [], _IDLE_S)[0]:
            yield b""
        elif block := os.read(sys.stdin.fileno(), _READ_BYTES):
            yield block
        else:
            return


def split_lines(blocks: Iterable[bytes]) -> Iterator[Records]:
    """A record's offset is its line's number, from 0. Blank lines are passed over."""
    unfinished, first = b"", 0
    for block in chain(blocks, [b"\n"]):
        *lines, unfinished = (unfinished + block).split(b"\n")
        unfinished = unfinished[:_MAX_LINE_BYTES]
        records = Records.of_lines(np.arange(first, first + len(lines)), lines)
        is_blank = (records.sizes == 0) | np.fromiter(map(bytes.isspace, lines), bool, len(lines))
        yield records.take(~is_blank) if is_blank.any() else records
        first += len(lines)


def split_values(blocks: Iterable[str], source: str) -> Iterator[Records]:
    """The events of an array, or indented ones. A record's offset is its place, from 0.

    Past a fault in the syntax no event's start can be found, so that stops the reading.
    """
    text, count, lines, open_arrays = "", 0, 0, 0
    for block in chain(blocks, [None]):
        text, at, events = text + (block or ""), 0, []
        while between := _BETWEEN_EVENTS.match(text, at):
            open_arrays += between[0].count("[") - between[0].count("]")
            if (start := between.end()) == len(text):
                break
            try:
                at = _scan(text, start)[1]
            except (json.JSONDecodeError, RecursionError) as error:
                if block is not None and len(text) - start < _MAX_LINE_BYTES:
                    break  # the next block may complete it
                line = lines + text.count("\n", 0, start) + 1
                raise FatalError(
                    f"event {count + 1} of {source}, on line {line}, is too long or is not JSON:"
                    f" {getattr(error, 'msg', 'it is nested too deep')}"
                ) from None
            events.append(text[start:at].encode())
            count += 1
        text, lines = text[start:], lines + text.count("\n", 0, start)
        yield Records.of_lines(range(count - len(events), count), events)
    if open_arrays:
        raise FatalError(f"{source} is cut short: its array does not end")
