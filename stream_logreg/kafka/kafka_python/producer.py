"""Writing with kafka-python. Only each message's own future tells whether it arrived."""

from contextlib import suppress
from typing import Any

from kafka import KafkaProducer, OffsetAndMetadata, Serializer, TopicPartition
from kafka.errors import KafkaTimeoutError, UnknownError
from kafka.partitioner import DefaultPartitioner, murmur2

from stream_logreg.kafka.kafka_python.handle import KafkaPythonHandle
from stream_logreg.kafka.properties import Properties
from stream_logreg.kafka.protocol import Message, Offsets
from stream_logreg.kafka.writing import Producer

NULL = object()


class _Values(Serializer):  # type: ignore[misc]
    """The library refuses a message with neither key nor value, but looks before serializing."""

    def serialize(self, topic: str, headers: object, data: object) -> object:
        return None if data is NULL else data


class _Partitioner(DefaultPartitioner):  # type: ignore[misc]
    """Java's choice, without the default's sorting of all partitions for each message."""

    def partition(self, topic: str, key: bytes | None, *rest: Any) -> int:
        count = len(rest[-1].partitions_for_topic(topic))
        if count == 1:
            return 0
        if key is None:
            return int(super().partition(topic, key, *rest))
        return int(murmur2(key) & 0x7FFFFFFF) % count


class _Client(KafkaProducer):  # type: ignore[misc]
    """The library's `close` flushes first, and if that fails it leaves its thread running."""

    def send_all(self, topic: str, messages: list[Message]) -> list[Any]:
        """Half of `send` is checks of the topic, the partition and the transaction. So only the
        first message for each partition takes that way, and the rest join its batches."""
        futures: list[Any] = []
        checked: dict[int | None, TopicPartition] = {}
        for partition, key, value, headers in messages:
            pairs = [(name, data or b"") for name, data in headers] if headers else []
            if place := checked.get(partition):
                future, _, is_new_batch, _ = self._accumulator.append(
                    place, None, key, value, pairs
                )
                if is_new_batch:
                    self._sender.wakeup()
            else:
                future = self.send(topic, NULL if value is None else value, key, pairs, partition)
                if partition is not None and not future.failed():
                    checked[partition] = TopicPartition(topic, partition)
            futures.append(future)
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


class KafkaPythonProducer(Producer):
    def __init__(
        self, handle: KafkaPythonHandle, config: Properties, transactional_id: str | None
    ) -> None:
        self._sent: list[tuple[str, list[Any]]] = []
        config = config | {
            "transactional_id": transactional_id,
            "partitioner": _Partitioner(),
            "value_serializer": _Values(),
        }
        handle.call("connect a writer", lambda: handle.open(_Client, config))
        super().__init__(handle, transactional_id)

    def _enqueue(self, topic: str, messages: list[Message]) -> None:
        self._sent.append((topic, self._handle.client.send_all(topic, messages)))

    def _deliver(self, wait_s: float) -> bool:
        for topic, futures in self._sent:
            for future in futures:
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
