"""Writing with kafka-python. Only a message's future tells whether it arrived."""

import random
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from kafka import KafkaProducer, OffsetAndMetadata, Serializer, TopicPartition
from kafka.errors import KafkaTimeoutError, UnknownError
from kafka.partitioner import murmur2
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.record import MemoryRecordsBuilder

from stream_logreg.events.messagepack import header_bytes
from stream_logreg.kafka.kafka_python import wire
from stream_logreg.kafka.kafka_python.batches import HEADER_BYTES, MAGIC
from stream_logreg.kafka.kafka_python.handle import KafkaPythonHandle
from stream_logreg.kafka.properties import Properties
from stream_logreg.kafka.protocol import Message, Offsets
from stream_logreg.kafka.writing import Producer

NULL = object()
FEW_MESSAGES = 8

_encode = msgspec.msgpack.Encoder().encode


class _Values(Serializer):  # type: ignore[misc]
    """The library refuses a message with neither key nor value, but looks before serializing."""

    def serialize(self, topic: str, headers: object, data: object) -> object:
        return None if data is NULL else data


class _RecordFutures(list[Any]):
    """A batch's futures, of which the first stands for all unless the library splits the batch.
    It then asks for each record's in turn, to tie it to the part that the record goes in."""

    def __init__(self, batch: Any) -> None:
        self._batch = batch
        self._add()

    def __len__(self) -> int:
        return int(self._batch.record_count)

    def __getitem__(self, index: Any) -> Any:
        if index:
            self._add()
        return super().__getitem__(index)

    def _add(self) -> None:
        self.append(FutureRecordMetadata(self._batch.produce_future, 0, -1, None, -1, -1, -1))


class _Client(KafkaProducer):  # type: ignore[misc]
    """The library's `close` flushes first, and if that fails it leaves its thread running."""

    def send_all(self, topic: str, messages: list[Message]) -> list[Iterable[Any]]:
        """Returns their futures, in groups."""
        count, by_partition = len(self.partitions_for(topic)), defaultdict(list)
        for message in messages:
            number = message[0]
            by_partition[_partition_for(message[1], count) if number is None else number].append(
                message
            )
        futures: list[Iterable[Any]] = []
        for number, own in by_partition.items():
            if len(own) > FEW_MESSAGES:
                futures += self._send_batches(TopicPartition(topic, number), own)
                continue
            # These may share a batch with those before and after them, which spares a request.
            for _, key, value, headers in own:
                pairs = [(name, data or b"") for name, data in headers or ()]
                futures.append(
                    [self.send(topic, NULL if value is None else value, key, pairs, number)]
                )
        return futures

    def _send_batches(self, place: Any, messages: list[Message]) -> list[_RecordFutures]:
        """Queue batches whose records are framed here. Sequence numbers, compression and the
        checksum stay the library's. This takes its private names, hence the pin on its release."""
        manager, accumulator, futures = self._transaction_manager, self._accumulator, []
        if manager and manager.is_transactional():
            manager.maybe_add_partition_to_transaction(place)
        for count, records_bytes in framed(messages, accumulator.config["batch_size"]):
            # With a size of 0 it counts as full, so the library adds nothing to it.
            records = MemoryRecordsBuilder(MAGIC, accumulator.config["compression_attrs"], 0)
            records.skip(count)
            builder = records._builder
            builder._buffer += records_bytes
            builder._num_records, builder._last_offset = count, count - 1
            builder._first_timestamp = builder._max_timestamp = round(time.time() * 1000)
            batch = ProducerBatch(place, records)
            batch._record_futures = _RecordFutures(batch)
            futures.append(batch._record_futures)
            with accumulator._tp_lock(place):
                accumulator._batches[place].append(batch)
                accumulator._incomplete.add(batch)
        self._sender.wakeup()
        return futures

    def deliver(self, wait_s: float) -> bool:
        try:
            # Raised when the topic takes only small batches, and one had to be split.
            with suppress(UnknownError):
                super().flush(wait_s)
        except KafkaTimeoutError:
            return False
        return True

    def flush(self, timeout: float | None = None) -> None:
        pass

    def close(self, timeout: float | None = None, null_logger: bool = False) -> None:
        super().close(0, null_logger)


def _partition_for(key: bytes | None, count: int) -> int:
    """Java's choice."""
    if key is None or count == 1:
        return random.randrange(count) if count > 1 else 0
    return int(murmur2(key) & 0x7FFFFFFF) % count


def framed(messages: list[Message], limit_bytes: int) -> Iterator[tuple[int, memoryview]]:
    """Each batch's count and records. They are valid until the next is asked for."""
    packed = np.frombuffer(_encode(messages), np.uint8)
    out, at = np.empty(wire.PACKED_GROWTH * len(packed), np.uint8), header_bytes(packed[0].item())
    while at < len(packed):
        count, size, at = wire.pack(packed, at, limit_bytes - HEADER_BYTES, out)
        yield count, out.data[:size]


class KafkaPythonProducer(Producer):
    def __init__(
        self, handle: KafkaPythonHandle, config: Properties, transactional_id: str | None
    ) -> None:
        self._sent: list[tuple[str, list[Any]]] = []
        config = config | {
            "transactional_id": transactional_id,
            "value_serializer": _Values(),
        }
        list(framed([(0, None, None, None)], 0))  # compiled now, and not within a transaction
        handle.call("connect a writer", lambda: handle.open(_Client, config))
        super().__init__(handle, transactional_id)

    def _enqueue(self, topic: str, messages: list[Message]) -> None:
        self._sent.append((topic, self._handle.client.send_all(topic, messages)))

    def _deliver(self, wait_s: float) -> bool:
        for topic, futures in self._sent:
            for future in chain.from_iterable(futures):
                while not future.is_done:
                    if not self._handle.client.deliver(wait_s):
                        return False
                if future.exception is not None:
                    failure = self._handle.normalize(future.exception)
                    raise type(failure)(f"{topic}: {failure}", failure.code)
        self._sent.clear()
        return True

    def _init_transactions(self) -> None:
        self._handle.client.init_transactions()

    def _add_offsets(self, group: str, offsets: Offsets) -> None:
        self._handle.client.send_offsets_to_transaction(
            {
                TopicPartition(*p): OffsetAndMetadata(offset, "", -1)
                for p, offset in offsets.items()
            },
            group,
        )

    def _commit(self) -> None:
        self._handle.client.commit_transaction()
