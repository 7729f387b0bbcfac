"""Reading with kafka-python. Partitions are assigned, so no group is ever joined."""

import threading
import time
from collections.abc import Iterator
from itertools import chain

from kafka import KafkaConsumer, TopicPartition

from stream_logreg.kafka.kafka_python.batches import Run
from stream_logreg.kafka.kafka_python.fetches import unwrap
from stream_logreg.kafka.kafka_python.handle import KafkaPythonHandle
from stream_logreg.kafka.properties import Properties
from stream_logreg.kafka.protocol import Offsets, Partition, UndecodableError
from stream_logreg.kafka.reading import BufferedReader, Fetched

# A fetch that failed brings no news, and only a poll sends it again.
POLL_EVERY_S = 0.4


class KafkaPythonReader(BufferedReader):
    def __init__(self, handle: KafkaPythonHandle, config: Properties, starts: Offsets) -> None:
        self._config, self._open = config, handle.open
        super().__init__(handle, starts)

    def _assign(self, starts: Offsets, fetch_bytes: int | None) -> None:
        self._news, self._due = threading.Event(), 0.0
        # What has been fetched is decompressed only as it is needed.
        self._unread: dict[Partition, Iterator[Run]] = {}
        self._polled = dict(starts)
        limit = {"fetch_max_bytes": fetch_bytes} if fetch_bytes else {}
        self._open(KafkaConsumer, self._config | limit, self._news)
        self._handle.client.assign([TopicPartition(*partition) for partition in starts])
        for partition, offset in starts.items():
            self._handle.client.seek(TopicPartition(*partition), offset)

    def _fetch(self, timeout_s: float) -> Fetched:
        if not self._unread.keys() - self._full:
            # Waiting here and not in the consumer, whose every poll wakes two threads twice.
            self._news.wait(min(timeout_s, max(0.0, self._due - time.monotonic())))
            if not self._news.is_set() and time.monotonic() < self._due:
                return {}
            self._news.clear()
            has_polled = self._handle.call(self._doing, self._drain)
            self._due = 0.0 if has_polled else time.monotonic() + POLL_EVERY_S
        return self._decode()

    def _drain(self) -> bool:
        try:
            polled = self._handle.client.poll(timeout_ms=0)
        except Exception as error:
            self._failure = error  # the consumer must not be polled again: it might spin
            return False
        for place, records in polled.items():
            runs = unwrap(partition := Partition(*place), records, self._polled[partition])
            self._unread[partition] = chain(self._unread.get(partition, ()), runs)
            self._polled[partition] = records[-1].offset + 1
        return bool(polled)

    def _decode(self) -> Fetched:
        """A run of each partition that has room."""
        fetched = {}
        for partition in sorted(self._unread.keys() - self._full):
            try:
                records, self._reached[partition] = next(self._unread[partition])
            except UndecodableError as error:
                self._failure = error
                break
            if self._reached[partition] == self._polled[partition]:
                del self._unread[partition]
            if len(records):
                fetched[partition] = records
        return fetched

    def _pause_client(self, pause: set[Partition], resume: set[Partition]) -> None:
        self._handle.client.pause(*(TopicPartition(*partition) for partition in pause))
        self._handle.client.resume(*(TopicPartition(*partition) for partition in resume))
        self._due = 0.0
