"""A look at each fetch response before kafka-python decodes it.

The library crashes on a transaction marker that compaction has emptied, and does not say where it
was when a record would not decode. The first is mended here, and the second found out.
"""

import struct
import threading
from typing import Any

from crc32c import crc32c
from kafka.protocol.consumer import FetchResponse
from kafka.record import MemoryRecords

from stream_logreg.kafka.protocol import Offsets, Partition, UndecodableError

# Of a record batch's header: base offset, length, magic, attributes, last offset's delta, records.
HEADER = struct.Struct(">qi4xb4xhi30xi")
LENGTH_END, CRC_AT, ATTRIBUTES_AT = 12, 17, 21
CONTROL = 0x20


class Fetches:
    """Written by the client's network thread. The keys never change, so others may read."""

    def __init__(self, starts: Offsets) -> None:
        self.news = threading.Event()  # set when the consumer has a response to look at
        self.ends = dict(starts)  # the offset after the last batch that has arrived
        self._latest = dict.fromkeys(starts, b"")

    def inspect(self, response: Any) -> None:
        if not isinstance(response, FetchResponse):
            return
        for topic in response.responses:
            for fetched in topic.partitions:
                partition = Partition(topic.topic, fetched.partition_index)
                if fetched.records:
                    fetched.records, self.ends[partition] = _mend(fetched.records)
                self._latest[partition] = fetched.records or b""

    def find_undecodable(self, positions: Offsets) -> UndecodableError | None:
        for partition, data in self._latest.items():
            batches = MemoryRecords(data)
            while (batch := batches.next_batch()) is not None:
                offset = batch.base_offset
                try:
                    if not batch.validate_crc():
                        raise ValueError("the batch fails its checksum")
                    for record in batch:
                        offset = record.offset + 1
                except Exception as error:
                    if batch.next_offset > positions[partition]:
                        cause = f"{error}; --client librdkafka may be able to"
                        offset = max(offset, positions[partition])
                        return UndecodableError(partition, offset, cause, batch.next_offset)
        return None


def _mend(data: bytes) -> tuple[bytes, int]:
    """Turn empty markers into empty batches of data. Also returns the offset that follows."""
    mended = None
    start, end_offset = 0, 1 << 63  # older formats are not walked, and so never known to be passed
    while start + HEADER.size <= len(data):
        base_offset, length, magic, attributes, delta, count = HEADER.unpack_from(data, start)
        end = start + LENGTH_END + length
        if end > len(data) or end <= start:
            break  # the broker cuts the last batch short
        end_offset = base_offset + delta + 1 if magic == 2 else 1 << 63
        if magic == 2 and attributes & CONTROL and count == 0:
            mended = mended or bytearray(data)
            struct.pack_into(">h", mended, start + ATTRIBUTES_AT, 0)
            struct.pack_into(
                ">I", mended, start + CRC_AT, crc32c(mended[start + ATTRIBUTES_AT : end])
            )
        start = end
    return bytes(mended) if mended else data, end_offset
