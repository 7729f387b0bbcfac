"""Reading with kafka-python. Partitions are assigned, so no group is ever joined."""

import time

from kafka import KafkaConsumer, TopicPartition

from stream_logreg.events.records import Record, Records
from stream_logreg.kafka.kafka_python.fetches import Fetches
from stream_logreg.kafka.kafka_python.handle import KafkaPythonHandle
from stream_logreg.kafka.properties import Properties
from stream_logreg.kafka.protocol import Offsets, Partition
from stream_logreg.kafka.reading import BufferedReader, Fetched

# A fetch that failed brings no news, and only a poll sends it again.
POLL_EVERY_S = 0.4


class KafkaPythonReader(BufferedReader):
    def __init__(self, handle: KafkaPythonHandle, config: Properties, starts: Offsets) -> None:
        self._config, self._open = config, handle.open
        super().__init__(handle, starts)

    def _assign(self, starts: Offsets, fetch_bytes: int | None) -> None:
        self._fetches, self._due = Fetches(starts), 0.0
        limit = {"fetch_max_bytes": fetch_bytes} if fetch_bytes else {}
        self._open(KafkaConsumer, self._config | limit, self._fetches)
        self._handle.client.assign([TopicPartition(*partition) for partition in starts])
        for partition, offset in starts.items():
            self._handle.client.seek(TopicPartition(*partition), offset)

    def _fetch(self, timeout_s: float) -> Fetched:
        # Waiting here and not in the consumer, whose every poll wakes two threads twice.
        news = self._fetches.news
        news.wait(min(timeout_s, max(0.0, self._due - time.monotonic())))
        if not news.is_set() and time.monotonic() < self._due:
            return {}
        news.clear()
        fetched = self._handle.call(self._doing, self._drain)
        self._due = 0.0 if fetched else time.monotonic() + POLL_EVERY_S
        return fetched

    def _drain(self) -> Fetched:
        consumer = self._handle.client
        try:
            polled = consumer.poll(timeout_ms=0)
        except Exception as error:
            # The consumer must not be polled again: after a decoding error it would spin.
            self._failure = self._fetches.find_undecodable(self._reached) or error
            return {}
        fetched = {
            Partition(topic, number): Records.of(
                [
                    Record(
                        topic,
                        number,
                        record.offset,
                        record.timestamp if (record.timestamp or 0) >= 0 else None,
                        record.key,
                        record.value,
                        record.headers or None,
                    )
                    for record in records
                ]
            )
            for (topic, number), records in polled.items()
        }
        # Asking for one position costs a pass over all partitions, so ask only where it can move.
        for partition, end in self._fetches.ends.items():
            if end > self._reached[partition]:
                position = consumer.position(TopicPartition(*partition), timeout_ms=0)
                self._reached[partition] = max(position, self._reached[partition])
        return fetched

    def _pause_client(self, pause: set[Partition], resume: set[Partition]) -> None:
        self._handle.client.pause(*(TopicPartition(*partition) for partition in pause))
        self._handle.client.resume(*(TopicPartition(*partition) for partition in resume))
        self._due = 0.0
