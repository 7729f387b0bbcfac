"""The records inside a record batch, in compiled code: Kafka's bytes to MessagePack, and back.

A record is its length, a byte of attributes, its time and offset less the batch's, its key, its
value, and its headers. Numbers are zigzag varints, and a length of −1 means null.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logreg.arrays import Bytes, Element, Indices, record_type
from stream_logreg.buffers import byte_at, copy, read_big_endian
from stream_logreg.compiled import compiled, entry_point
from stream_logreg.events import messagepack as msgpack
from stream_logreg.events.messagepack import MAX_HEADER_BYTES

LEAST_RECORD_BYTES = 7
# Unpacked, a header of no name and no value grows the most. Packed, so does a message of none.
UNPACKED_GROWTH, PACKED_GROWTH = 6, 4
_BROKEN = 2**62  # in place of an offset: beyond any end, so that each later test fails too
_BYTES_8 = 0xC4

# `end` is where its records end in the buffer. Those of the batch before end where they start.
BATCH = record_type(
    end="i8", count="i8", offset="i8", last_delta="i8", time_ms="i8", has_one_time="i8"
)


class Unpacked(NamedTuple):
    offsets: Indices
    times_ms: Indices
    texts: Bytes  # a list of each record's key and value in turn
    headers: Bytes  # a list of each record's headers, or nil


@compiled
def _read_varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    bits = np.uint64(0)
    for place in range(at, min(at + 10, end)):
        bits |= np.uint64(byte_at(data, place) & 0x7F) << np.uint64(7 * (place - at))
        if byte_at(data, place) < 0x80:
            return int(np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1))), place + 1
    return 0, _BROKEN


@compiled
def _unpack_bytes(data: Bytes, at: int, end: int, out: Bytes, written: int) -> tuple[int, int]:
    length, at = _read_varint(data, at, end)
    if not -1 <= length <= end - at:
        return _BROKEN, written
    if length < 0:
        out[written] = msgpack.NIL
        return at, written + 1
    written = msgpack.write_long_header(msgpack.BYTES_32, length, out, written)
    return at + length, copy(data, at, at + length, out, written)


@compiled
def _unpack_headers(data: Bytes, at: int, end: int, out: Bytes, written: int) -> tuple[int, int]:
    count, at = _read_varint(data, at, end)
    if not 0 <= count <= (end - at) // 2:
        return _BROKEN, written
    if not count:
        out[written] = msgpack.NIL
        return at, written + 1
    written = msgpack.write_header(msgpack.LIST, count, out, written)
    for _ in range(count):
        if at >= end or data[at] & 1:  # a name cannot be null
            return _BROKEN, written
        at, written = _unpack_bytes(
            data, at, end, out, msgpack.write_header(msgpack.LIST, 2, out, written)
        )
        at, written = _unpack_bytes(data, at, end, out, written)
    return at, written


@entry_point
def unpack(data: Bytes, batches: NDArray[Element], out: Unpacked) -> tuple[int, int, int, int]:
    """Takes any bytes. Returns how many of the batches are sound, from the first; their records;
    and where `out`'s two lists end."""
    at, records, texts, headers = 0, 0, MAX_HEADER_BYTES, MAX_HEADER_BYTES
    done = 0, records, texts, headers
    for batch in batches:
        last_delta = -1
        for _ in range(batch.count):
            length, at = _read_varint(data, at, batch.end)
            if not LEAST_RECORD_BYTES - 1 <= length <= batch.end - at:
                at = _BROKEN
                break
            end = at + length
            time_ms, at = _read_varint(data, at + 1, end)
            delta, at = _read_varint(data, at, end)
            at, texts = _unpack_bytes(data, at, end, out.texts, texts)
            at, texts = _unpack_bytes(data, at, end, out.texts, texts)
            at, headers = _unpack_headers(data, at, end, out.headers, headers)
            if at != end or not last_delta < delta <= batch.last_delta:
                at = _BROKEN
                break
            out.offsets[records] = batch.offset + delta
            out.times_ms[records] = batch.time_ms + (0 if batch.has_one_time else time_ms)
            records, last_delta = records + 1, delta
        if at != batch.end:
            break
        done = done[0] + 1, records, texts, headers
    msgpack.write_long_header(msgpack.LIST_32, 2 * done[1], out.texts, 0)
    msgpack.write_long_header(msgpack.LIST_32, done[1], out.headers, 0)
    return done


@compiled
def _write_varint(value: int, out: Bytes, at: int) -> int:
    bits = value << 1 ^ value >> 63
    while bits >= 0x80:
        out[at], bits, at = bits & 0x7F | 0x80, bits >> 7, at + 1
    out[at] = bits
    return at + 1


@compiled
def _pack_bytes(messages: Bytes, at: int, out: Bytes, written: int) -> tuple[int, int]:
    """From nil, bytes or a text."""
    tag = byte_at(messages, at)
    if tag == msgpack.NIL:
        return at + 1, _write_varint(-1, out, written)
    if msgpack.is_text(tag):
        length, at = msgpack.header(messages, at)
    else:
        size = 1 << tag - _BYTES_8
        length, at = read_big_endian(messages, at + 1, size), at + 1 + size
    return at + length, copy(messages, at, at + length, out, _write_varint(length, out, written))


@entry_point
def pack(messages: Bytes, at: int, limit: int, out: Bytes) -> tuple[int, int, int]:
    """From what msgspec made of `Message`s, as many records as fit the limit, and at least one.
    Returns how many they are, their size, and where the next message starts."""
    count = size = 0
    while at < len(messages):
        # The record is written past the room for its length, and then moved up to that.
        start = size + MAX_HEADER_BYTES
        out[start] = out[start + 1] = 0  # its attributes, and the time of its batch
        end, after = _write_varint(count, out, start + 2), msgpack.skip(messages, at + 1)
        after, end = _pack_bytes(messages, after, out, end)
        after, end = _pack_bytes(messages, after, out, end)
        is_bare = messages[after] == msgpack.NIL
        headers, after = (0, after + 1) if is_bare else msgpack.header(messages, after)
        end = _write_varint(headers, out, end)
        for _ in range(headers):
            after, end = _pack_bytes(messages, after + 1, out, end)
            after, end = _pack_bytes(messages, after, out, end)
        if count and end > limit:
            break
        size = copy(out, start, end, out, _write_varint(end - start, out, size))
        count, at = count + 1, after
    return count, size, at
