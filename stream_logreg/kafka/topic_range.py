"""A fixed range of topics, read like a file: no group, no writes, the same order every time."""

from collections.abc import Callable, Iterator
from contextlib import closing

from stream_logreg.clock import Clock
from stream_logreg.config.model import ModelSettings
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.events.records import Records
from stream_logreg.kafka.places import locate
from stream_logreg.kafka.protocol import Cluster
from stream_logreg.kafka.stream import Decode, TopicStream, partitions_of, require_topics


class TopicRange:
    """`bounds` are `--from` and `--to`, which is not included. Both are fixed when it is made.
    `settings` gives the model's as they are when a reading begins."""

    can_restart = True

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        settings: Callable[[], ModelSettings],
        bounds: tuple[str | None, str | None],
        decode: Decode | None,
    ) -> None:
        self._cluster = cluster
        self._settings = settings
        self._decode = decode
        self.share_read = 0.0
        self.fields: dict[str, str] = {}
        self.topics = require_topics(cluster, settings().input_topics(topic))
        self.partitions = partitions = partitions_of(self.topics)
        now_ms = Clock().wall_ms()
        oldest, newest = cluster.start_offsets(partitions), cluster.end_offsets(partitions)

        first, last = bounds
        starts = locate(cluster, "--from", first, topic, oldest, now_ms) if first else oldest
        ends = locate(cluster, "--to", last, topic, newest, now_ms) if last else newest
        for partition, offset in starts.items():
            if offset < oldest[partition]:
                raise FatalError(f"--from {first}: {partition} begins at {oldest[partition]}")
        if first and last and all(starts[each] >= ends[each] for each in ends) and starts != ends:
            raise SettingError(f"--from {first} is after --to {last}")
        self.ends = {partition: min(ends[partition], newest[partition]) for partition in ends}
        self.starts = {partition: min(starts[partition], newest[partition]) for partition in ends}

    def batches(self) -> Iterator[Records]:
        stream = TopicStream(
            self._cluster, Clock(), self._settings(), self.starts, self.ends, self._decode
        )
        total = max(sum(stream.lag.values()), 1)
        with closing(stream):
            for records in stream.batches():
                self.share_read = 1 - sum(stream.lag.values()) / total
                yield records
