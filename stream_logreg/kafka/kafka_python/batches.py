"""Kafka's record batches as `Records`, without an object for each record on the way."""

import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyzstd
from crc32c import crc32c
from kafka.codec import lz4_decode, snappy_decode

from stream_logreg.arrays import objects
from stream_logreg.events.records import Records
from stream_logreg.kafka.kafka_python import wire
from stream_logreg.kafka.protocol import Partition, UndecodableError
from stream_logreg.kafka.reading import RUN_BYTES, RUN_RECORDS

MAX_BATCH_BYTES = 128 << 20  # once it is decompressed
# Of any format: the offset, the length of the rest, the leader's epoch, and the format's number.
PREFIX = struct.Struct(">qiib")
LENGTH_END, MAGIC = 12, 2
_HEADER = struct.Struct(">q9xIhiqqq6xi")
HEADER_BYTES, _CHECKED_FROM = _HEADER.size, 21
_CODEC, _LOG_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20

# LZ4 and Snappy cannot make over 255 bytes of one. The others are stopped past the limit.
_DECOMPRESSORS: dict[int, Callable[[Any], Any]] = {
    0: lambda data: data,
    1: lambda data: zlib.decompressobj(31).decompress(data, MAX_BATCH_BYTES + 1),
    2: lambda data: snappy_decode(bytes(data)),
    3: lz4_decode,
    4: lambda data: pyzstd.EndlessZstdDecompressor().decompress(data, MAX_BATCH_BYTES + 1),
}
_decode_texts = msgspec.msgpack.Decoder().decode

Aborted = Sequence[tuple[int, int]]  # each such transaction's first offset, and its producer


class Run(NamedTuple):
    records: Records
    next_offset: int  # all below it has now been read


def spans(data: bytes | memoryview) -> Iterator[tuple[int, int, int]]:
    """Each whole batch's start, end and format. A broker cuts the last one short."""
    start = 0
    while start + PREFIX.size <= len(data):
        _, length, _, magic = PREFIX.unpack_from(data, start)
        end = start + LENGTH_END + length
        if not start + (HEADER_BYTES if magic == MAGIC else PREFIX.size) <= end <= len(data):
            return
        yield start, end, magic
        start = end


def next_offset_of(data: bytes | memoryview, start: int) -> int:
    offset, _, _, last_delta, *_ = _HEADER.unpack_from(data, start)
    return int(offset + last_delta + 1)


def read_runs(partition: Partition, data: bytes, aborted: Aborted, first: int) -> Iterator[Run]:
    """The committed records from the offset `first` on, a few MB at a time. It raises
    `UndecodableError` only after giving all that came before."""
    view, to_abort, aborting = memoryview(data), sorted(aborted, reverse=True), set()
    run, next_offset = _Pending(partition, first), first
    for start, end, _ in spans(view):
        header = _HEADER.unpack_from(view, start)
        offset, checksum, flags, last_delta, first_ms, last_ms, producer, count = header
        next_offset = offset + last_delta + 1
        while to_abort and to_abort[-1][0] < next_offset:
            aborting.add(to_abort.pop()[1])
        try:
            if crc32c(view[start + _CHECKED_FROM : end]) != checksum:
                raise ValueError("the batch fails its checksum")
            if flags & _CONTROL:  # a producer's marker ends its transaction, either way
                aborting.discard(producer)
                continue
            if flags & _TRANSACTIONAL and producer in aborting:
                continue
            body = _decompressed(flags & _CODEC, view[start + HEADER_BYTES : end]) if count else b""
        except Exception as error:  # each codec has classes of its own
            yield from run.finish(offset)
            raise _undecodable(partition, max(offset, first), error, next_offset) from None
        has_one_time = flags & _LOG_APPEND_TIME
        run.add(
            body, count, offset, last_delta, last_ms if has_one_time else first_ms, has_one_time
        )
        if run.size_bytes >= RUN_BYTES or run.count >= RUN_RECORDS:
            yield from run.finish(next_offset)
            run = _Pending(partition, first)
    yield from run.finish(next_offset)


def _decompressed(codec: int, data: memoryview) -> Any:
    if codec not in _DECOMPRESSORS:
        raise ValueError(f"its codec, number {codec}, is unknown")
    if len(body := _DECOMPRESSORS[codec](data)) > MAX_BATCH_BYTES:
        raise ValueError(f"the batch unpacks to over {MAX_BATCH_BYTES >> 20} MiB")
    return body


class _Pending:
    """Batches that are decompressed, and will be unpacked together."""

    def __init__(self, partition: Partition, first: int) -> None:
        self._partition, self._first = partition, first
        self._bodies: list[Any] = []
        self._batches: list[tuple[int, ...]] = []
        self.size_bytes = self.count = 0

    def add(self, body: Any, count: int, *rest: int) -> None:
        """The rest is that of a `wire.BATCH`."""
        self.size_bytes, self.count = self.size_bytes + len(body), self.count + count
        self._bodies.append(body)
        self._batches.append((self.size_bytes, count, *rest))

    def finish(self, next_offset: int) -> Iterator[Run]:
        offsets, times_ms = np.empty((2, self.size_bytes // wire.LEAST_RECORD_BYTES), np.int64)
        texts, headers = np.empty((2, wire.UNPACKED_GROWTH * self.size_bytes + 16), np.uint8)
        data = np.frombuffer(b"".join(self._bodies), np.uint8)
        batches = np.array(self._batches, wire.BATCH)
        out = wire.Unpacked(offsets, times_ms, texts, headers)
        sound, count, texts_end, headers_end = wire.unpack(data, batches, out)

        both = objects(_decode_texts(texts.data[:texts_end]))
        own = _decode_texts(headers.data[:headers_end])
        named = objects([each and _with_names(each) for each in own] if any(own) else own)
        columns = both[::2], both[1::2], named
        records = Records.of_partition(*self._partition, offsets[:count], times_ms[:count], columns)
        records = records[records.offsets.searchsorted(self._first) :]
        if sound == len(batches):
            yield Run(records, max(next_offset, self._first))
            return
        _, _, offset, last_delta, *_ = self._batches[sound]
        yield Run(records, at := max(offset, self._first))
        raise _undecodable(self._partition, at, "the batch is malformed", offset + last_delta + 1)


def _with_names(headers: list[list[Any]]) -> list[tuple[str, bytes | None]]:
    return [(name.decode(errors="replace"), value) for name, value in headers]


def _undecodable(partition: Partition, offset: int, cause: object, end: int) -> UndecodableError:
    return UndecodableError(partition, offset, str(cause), max(end, offset + 1))
