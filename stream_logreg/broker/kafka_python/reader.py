"""Reading with kafka-python. Partitions are assigned, so no group is ever joined."""

from kafka import KafkaConsumer, TopicPartition

from stream_logreg.broker.kafka_python.config import Config
from stream_logreg.broker.kafka_python.fetches import Fetches
from stream_logreg.broker.kafka_python.handle import KafkaPythonHandle
from stream_logreg.broker.protocol import Offsets, Partition
from stream_logreg.broker.reading import BufferedReader, Fetched
from stream_logreg.events.records import Record


class KafkaPythonReader(BufferedReader):
    def __init__(self, handle: KafkaPythonHandle, config: Config, starts: Offsets) -> None:
        super().__init__(handle, starts)
        self._fetches = Fetches(starts)

        def assign() -> None:
            handle.open(KafkaConsumer, config, self._fetches.inspect)
            handle.client.assign([TopicPartition(*partition) for partition in starts])
            for partition, offset in starts.items():
                handle.client.seek(TopicPartition(*partition), offset)

        handle.call(self._doing, assign)

    def _fetch(self, timeout_s: float) -> Fetched:
        consumer = self._handle.client
        try:
            polled = consumer.poll(timeout_ms=timeout_s * 1000)
        except Exception as error:
            # The consumer must not be polled again: after a decoding error it would spin.
            self._failure = self._fetches.find_undecodable(self._reached) or error
            return {}
        fetched = {
            Partition(topic, number): [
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
            for (topic, number), records in polled.items()
        }
        # Asking for one position costs a pass over all partitions, so ask only where it can move.
        for partition, end in self._fetches.ends.items():
            if end > self._reached[partition]:
                position = consumer.position(TopicPartition(*partition), timeout_ms=0)
                self._reached[partition] = max(position, self._reached[partition])
        return fetched

    def _throttle(self, pause: set[Partition], resume: set[Partition]) -> None:
        self._handle.client.pause(*(TopicPartition(*partition) for partition in pause))
        self._handle.client.resume(*(TopicPartition(*partition) for partition in resume))
