"""JSON text as batches of records: an event to a line, one array of events, or events with
nothing between them."""

import codecs
import json
import os
import re
import select
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from stream_logreg.errors import FatalError
from stream_logreg.events.records import NO_RECORDS, Records
from stream_logreg.files.opening import decoding, opened, parts_of, wrong_encoding

_READ_BYTES = 2**20
# A longer line is cut here, which keeps memory bounded and still leaves it too large to accept.
_MAX_LINE_BYTES = 2 * 2**20
_IDLE_S = 0.25
_ARRAY_OR_INDENTED = re.compile(rb'\s*(\[\s*(\{|"\{|\]\s*\Z)|\{\r?\n\s*")')
_JOINT = re.compile(rb"\}[ \t\r]*\{")  # in JSON, only a string can hold it
_OBJECT_START = re.compile(r"\s*\{")
_BETWEEN_EVENTS = re.compile(r"[\s,\[\]]*")
# It only finds where an event ends, so it need not compute numbers.
_scan = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode


class JsonFile:
    """With no path, it is standard input. In a folder, offsets count on from part to part."""

    partitions = ()

    def __init__(self, path: Path | None, encoding: str) -> None:
        self._path = path
        self._encoding = encoding
        self.share_read = 0.0
        self.can_restart = bool(path and (path.is_file() or path.is_dir()))
        self.fields: dict[str, str] = {}

    def batches(self) -> Iterator[Records]:
        if not self._path:
            yield from self._split(_standard_input(), "the input")
            return
        parts, end = parts_of(self._path), 0
        for number, part in enumerate(parts):
            first = end
            for records in self._split(self._blocks(part, number, len(parts)), str(part)):
                yield (records := replace(records, offsets=records.offsets + first))
                end = int(records.offsets.max(initial=end - 1)) + 1

    def _split(self, blocks: Iterator[bytes], name: str) -> Iterator[Records]:
        if codecs.lookup(self._encoding).name != "utf-8":
            blocks = map(str.encode, _decoded(blocks, self._encoding))
        with decoding(name, self._encoding):
            while (first := next(blocks, None)) == b"":
                yield NO_RECORDS
            first = (first or b"").removeprefix(codecs.BOM_UTF8)
            if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise wrong_encoding(name, self._encoding)
            blocks = chain([first], blocks)
            line = first.partition(b"\n")[0]
            is_endless = len(line) == len(first) and _holds_several(line)
            if _ARRAY_OR_INDENTED.match(first) or is_endless:
                yield from split_values(_decoded(blocks, "utf-8"), name)
            else:
                yield from split_lines(blocks)

    def _blocks(self, path: Path, number: int, count: int) -> Iterator[bytes]:
        with opened(path) as file:
            while block := file.content.read(_READ_BYTES):
                self.share_read = (number + file.share_read) / count
                yield block


def _holds_several(line: bytes) -> bool:
    """Whether an object is followed by another, as Firehose writes them."""
    with suppress(ValueError, RecursionError):
        if (text := line.decode(errors="replace").lstrip()).startswith("{"):
            return text[_scan(text)[1] :].lstrip(" \t,").startswith("{")
    return False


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
        *lines, unfinished = (text := unfinished + block).split(b"\n")
        unfinished = unfinished[:_MAX_LINE_BYTES]
        numbers, first = np.arange(first, first + len(lines)), first + len(lines)
        if _JOINT.search(text):
            parts = list(map(_objects_in, lines))
            numbers, lines = numbers.repeat(list(map(len, parts))), list(chain(*parts))
        records = Records.of_lines(numbers, lines)
        is_blank = (records.sizes == 0) | np.fromiter(map(bytes.isspace, lines), bool, len(lines))
        yield records.take(~is_blank) if is_blank.any() else records


def _objects_in(line: bytes) -> list[bytes]:
    """Those that stand end to end, and then any rest. Most lines are returned whole."""
    found, at = [], 0
    with suppress(ValueError, RecursionError):
        text = line.decode() if _JOINT.search(line) else ""
        while start := _OBJECT_START.match(text, at):
            end = _scan(text, start.end() - 1)[1]
            found.append(text[at:end].encode())
            at = end
    return [*found, text[at:].encode()] if len(found) > 1 else [line]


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
                    f" {getattr(error, 'msg', 'it is nested too deep').removesuffix(' at')}"
                ) from None
            events.append(text[start:at].encode())
            count += 1
        text, lines = text[start:], lines + text.count("\n", 0, start)
        yield Records.of_lines(range(count - len(events), count), events)
    if open_arrays:
        raise FatalError(f"{source} is cut short: its array does not end")
