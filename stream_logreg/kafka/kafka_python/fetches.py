"""Getting whole record batches past kafka-python, which would decode each record in Python.

In each fetch response, a partition's batches are put inside one record, a carrier, which has the
last offset and the leader's epoch of the last of them. The library then keeps its positions and
retries as usual. The formats from before Kafka 0.11 are left to it.
"""

import struct
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any

import msgspec
from kafka.protocol.consumer import FetchResponse
from kafka.record.default_records import DefaultRecordBatchBuilder

from stream_logreg.events.records import Record, Records
from stream_logreg.kafka.kafka_python import batches
from stream_logreg.kafka.kafka_python.batches import MAGIC, PREFIX, Run
from stream_logreg.kafka.protocol import Partition


def wrap(response: Any) -> None:
    """Changes a fetch response in place, and leaves any other as it is."""
    for topic in response.responses if isinstance(response, FetchResponse) else ():
        for fetched in topic.partitions:
            spans = batches.spans(fetched.records or b"")
            # Batches of another format than the first are fetched again.
            for is_new, alike in islice(groupby(spans, lambda span: span[2] == MAGIC), 1):
                *_, (start, end, _) = alike
                data, aborted = fetched.records[:end], fetched.aborted_transactions or ()
                fetched.records = _carrier(data, start, aborted) if is_new else data


def _carrier(data: bytes, last: int, aborted: Any) -> bytearray:
    builder = DefaultRecordBatchBuilder(MAGIC, 0, False, -1, -1, -1, batch_size=0)
    key = msgspec.msgpack.encode([(each.first_offset, each.producer_id) for each in aborted])
    builder.append(0, 0, key, data, [])
    carrier: bytearray = builder.build()
    # The checksum covers neither of these.
    struct.pack_into(">q", carrier, 0, batches.next_offset_of(data, last) - 1)
    struct.pack_into(">i", carrier, batches.LENGTH_END, PREFIX.unpack_from(data, last)[2])
    return carrier


def unwrap(partition: Partition, polled: list[Any], first: int) -> Iterator[Run]:
    """What the library gave of a partition, which was read from the offset `first`."""
    for is_carrier, group in groupby(polled, lambda each: each.checksum is None):
        own = list(group)
        for each in own if is_carrier else ():
            yield from batches.read_runs(
                partition, each.value, msgspec.msgpack.decode(each.key), first
            )
            first = each.offset + 1
        if not is_carrier:
            old = [Record(*partition, r.offset, _time_ms(r.timestamp), r.key, r.value) for r in own]
            yield Run(Records.of(old), first := own[-1].offset + 1)


def _time_ms(timestamp: int | None) -> int | None:
    return None if timestamp is None or timestamp < 0 else timestamp
