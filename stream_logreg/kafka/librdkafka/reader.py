"""Reading with librdkafka. Errors and the ends of partitions arrive among the messages."""

from itertools import groupby
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from stream_logreg.arrays import objects
from stream_logreg.events.records import Records
from stream_logreg.kafka.handle import DEADLINE_S
from stream_logreg.kafka.librdkafka.handle import LibrdkafkaHandle, translate
from stream_logreg.kafka.properties import Properties
from stream_logreg.kafka.protocol import Offsets, Partition, UndecodableError
from stream_logreg.kafka.reading import RUN_RECORDS, BufferedReader, Fetched

UNDECODABLE = {KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED}
# The client looks for the coordinator of its unused group, and reconnects by itself.
HARMLESS = {KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError._TRANSPORT}


class LibrdkafkaReader(BufferedReader):
    def __init__(self, handle: LibrdkafkaHandle, config: Properties, starts: Offsets) -> None:
        self._config, self._open = config, handle.open
        super().__init__(handle, starts)

    def _assign(self, starts: Offsets, fetch_bytes: int | None) -> None:
        # The client refuses a limit for a fetch that is below its limit for a message.
        limits = dict.fromkeys(("fetch.max.bytes", "message.max.bytes"), fetch_bytes)
        self._open(Consumer, self._config | (limits if fetch_bytes else {}))
        self._assigned = [TopicPartition(*p, offset) for p, offset in starts.items()]
        self._handle.client.assign(self._assigned)

    def _fetch(self, timeout_s: float) -> Fetched:
        return self._handle.call(
            self._doing, lambda: self._consume(timeout_s), timeout_s + DEADLINE_S
        )

    def _consume(self, timeout_s: float) -> Fetched:
        # `consume` waits until it has all that was asked for, so the waiting is for one message.
        messages = self._handle.client.consume(RUN_RECORDS, 0)
        if not messages and (first := self._handle.client.poll(timeout_s)) is not None:
            messages = [first, *self._handle.client.consume(RUN_RECORDS - 1, 0)]
        if any(map(Message.error, messages)):
            messages = self._without_events(messages)
        runs: dict[Partition, list[Any]] = {}
        for topic, of_topic in groupby(messages, Message.topic):
            for number, run in groupby(of_topic, Message.partition):
                runs.setdefault(Partition(str(topic), number or 0), []).extend(run)
        fetched = {partition: _records(partition, run) for partition, run in runs.items()}
        for partition, records in fetched.items():
            self._advance(partition, int(records.offsets[-1]) + 1)
        if not self._failure:  # the client's position has passed the markers too
            for found in self._handle.client.position(self._assigned):
                self._advance(Partition(found.topic, found.partition), found.offset)
        return fetched

    def _pause_client(self, pause: set[Partition], resume: set[Partition]) -> None:
        self._handle.client.pause([TopicPartition(*partition) for partition in pause])
        self._handle.client.resume([TopicPartition(*partition) for partition in resume])

    def _advance(self, partition: Partition, offset: int) -> None:
        self._reached[partition] = max(offset, self._reached[partition])

    def _without_events(self, messages: list[Any]) -> list[Any]:
        """The records up to the first failure."""
        kept = []
        for message in messages:
            error = message.error()
            if error is None:
                kept.append(message)
                continue
            partition = Partition(message.topic(), message.partition())
            if error.code() == KafkaError._PARTITION_EOF:
                self._advance(partition, message.offset())
            elif error.code() in UNDECODABLE and partition in self._reached:
                self._failure = UndecodableError(partition, message.offset(), error.str())
                break
            elif error.code() not in HARMLESS:
                self._failure = translate(error)
                break
        return kept


def _records(partition: Partition, messages: list[Any]) -> Records:
    keys, values = (list(map(each, messages)) for each in (Message.key, Message.value))
    texts = objects(keys), objects(values), objects([each or None for each in _headers(messages)])
    times_ms = [time_ms for _, time_ms in map(Message.timestamp, messages)]
    return Records.of_partition(*partition, list(map(Message.offset, messages)), times_ms, texts)


def _headers(messages: list[Any]) -> list[Any]:
    """Each message's headers, or none at all where a key is not UTF-8.

    The binding then builds a list with a hole in it, which crashes the interpreter when touched.
    Called through `map`, it raises; called a second time, it would hand over that list.
    """
    found: list[Any] = []
    remaining = map(Message.headers, messages)
    while len(found) < len(messages):
        try:
            found.extend(remaining)
        except (SystemError, UnicodeError):
            found.append(None)
    return found
