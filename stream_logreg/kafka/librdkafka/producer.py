"""Writing with librdkafka. It reports only the messages that fail.

It does not split a batch that a topic refuses. So a topic that takes less than `batch.size` is sent
one batch's worth at a time.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError, TopicPartition

from stream_logreg.errors import FatalError
from stream_logreg.kafka.failures import ClientError
from stream_logreg.kafka.handle import DEADLINE_S
from stream_logreg.kafka.librdkafka.handle import LISTEN_EVERY_S, LibrdkafkaHandle, translate
from stream_logreg.kafka.properties import Properties
from stream_logreg.kafka.protocol import Cluster, Message, Offsets
from stream_logreg.kafka.writing import LARGEST_MESSAGE_BYTES, Producer, largest_batch_bytes

ANY_PARTITION = -1
# What befalls the other messages of a transaction once one has failed.
PURGED = {KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT}
# The most that Kafka's format adds to each. A batch's includes the frame of its codec.
BATCH_FRAMING_BYTES, RECORD_FRAMING_BYTES, HEADER_FRAMING_BYTES = 256, 36, 10


class LibrdkafkaProducer(Producer):
    def __init__(
        self,
        handle: LibrdkafkaHandle,
        config: Properties,
        transactional_id: str | None,
        cluster: Cluster,
    ) -> None:
        self._lost: ClientError | None = None
        self._serve_errors = handle.serve_errors
        self._groups: dict[str, Any] = {}
        config = config | {"on_delivery": self._on_lost}
        if transactional_id is not None:
            config["transactional.id"] = transactional_id
        handle.call("connect a writer", lambda: handle.open(confluent_kafka.Producer, config))
        self._cluster, self._batch_bytes = cluster, int(config["batch.size"])
        self._limits_bytes: dict[str, int] = {}
        super().__init__(handle, transactional_id)

    def send(self, topic: str, messages: Iterable[Message]) -> None:
        batch = list(messages)
        if not batch or (limit_bytes := self._limit_bytes(topic)) >= self._batch_bytes:
            super().send(topic, batch)
            return
        for part in _parts(batch, limit_bytes - BATCH_FRAMING_BYTES):
            super().send(topic, part)
            self.flush()

    def _limit_bytes(self, topic: str) -> int:
        known = self._limits_bytes
        if topic not in known:
            with self._step(f"write to topic {topic}{self._as}"):
                try:
                    known[topic] = largest_batch_bytes(self._cluster, topic)
                except FatalError:  # only the state topic's settings are sure to be readable
                    known[topic] = min(known.values(), default=LARGEST_MESSAGE_BYTES)
        return known[topic]

    def _on_lost(self, error: KafkaError, message: Any) -> None:
        if self._lost is None or self._lost.code in PURGED:
            failure = translate(error)
            self._lost = ClientError(f"{message.topic()}: {failure}", failure.code)

    def _enqueue(self, topic: str, messages: list[Message]) -> None:
        produce = self._handle.client.produce
        try:
            for partition, key, value, headers in messages:
                number = ANY_PARTITION if partition is None else partition
                if headers:
                    produce(topic, value, key, number, headers=list(headers))
                else:
                    produce(topic, value, key, number)
        except confluent_kafka.KafkaException:
            self._raise_if_lost()  # the cause, of which this is only the effect
            raise
        finally:
            del produce
        self._raise_if_lost()

    def _deliver(self, wait_s: float) -> bool:
        with self._running_callbacks():
            waiting = self._handle.client.flush(wait_s)
        self._raise_if_lost()
        return not waiting

    def _raise_if_lost(self) -> None:
        with self._running_callbacks():
            self._handle.client.poll(0)  # which also frees the messages that have arrived
        if self._in_transaction and self._lost and self._lost.code in PURGED:
            # This cannot succeed inside a transaction, and raises whatever made that one fail.
            self._handle.client.begin_transaction()
        if self._lost:
            raise self._lost

    @contextmanager
    def _running_callbacks(self) -> Iterator[None]:
        """The binding runs delivery callbacks with a fatal error already raised. That trips them,
        and may lose the error, but the client repeats it when asked to begin a transaction."""
        try:
            yield
        except SystemError as error:
            if self._transactional:
                self._handle.client.begin_transaction()
            if isinstance(error.__cause__, confluent_kafka.KafkaException):
                raise error.__cause__ from None
            raise ClientError("the client lost the cause of its failure") from None

    def _init_transactions(self) -> None:
        try:
            # Unless a broker is connected already, the client waits half a second before asking.
            self._await_connection()
            self._handle.client.init_transactions(DEADLINE_S)
        finally:
            self._handle.client.poll(0)  # to hear why, if it timed out

    def _await_connection(self) -> None:
        started = time.monotonic()
        while self._handle.time_left_s(started):
            with suppress(confluent_kafka.KafkaException):
                self._handle.client.cluster_id(LISTEN_EVERY_S)
                return
            self._serve_errors()
        raise ClientError(f"no answer in {DEADLINE_S:.0f} s")

    def _add_offsets(self, group: str, offsets: Offsets) -> None:
        if group not in self._groups:
            self._groups[group] = _group_metadata(group)
        positions = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        self._handle.client.send_offsets_to_transaction(positions, self._groups[group], DEADLINE_S)

    def _commit(self) -> None:
        self._handle.client.commit_transaction(DEADLINE_S)


def _parts(messages: list[Message], room_bytes: int) -> Iterator[list[Message]]:
    """Runs of messages that fit the room uncompressed. One that does not is a run of its own."""
    start = used_bytes = 0
    for index, (_, key, value, headers) in enumerate(messages):
        size_bytes = RECORD_FRAMING_BYTES + len(key or b"") + len(value or b"")
        for name, data in headers or ():
            size_bytes += HEADER_FRAMING_BYTES + len(name.encode()) + len(data or b"")
        if used_bytes and used_bytes + size_bytes > room_bytes:
            yield messages[start:index]
            start, used_bytes = index, 0
        used_bytes += size_bytes
    yield messages[start:]


def _group_metadata(group: str) -> Any:
    """Only a consumer can name a group. This one is given no brokers."""
    consumer = confluent_kafka.Consumer({"group.id": group, "log_level": 0})
    try:
        return consumer.consumer_group_metadata()
    finally:
        consumer.close()
