"""A fixed range of topics, read like a file: no group, no writes, the same order every time."""

from collections.abc import Iterator
from contextlib import closing

from stream_logreg.broker.protocol import Cluster, Offsets
from stream_logreg.clock import Clock
from stream_logreg.events.records import Record
from stream_logreg.settings import ModelSettings
from stream_logreg.sources.topics import Decode, TopicStream, partitions_of, require_topics

_WAIT_S = 0.25


class TopicRange:
    def __init__(
        self, cluster: Cluster, topic: str, settings: ModelSettings, decode: Decode | None = None
    ) -> None:
        self._cluster = cluster
        self._settings = settings
        self._decode = decode
        self.topics = require_topics(cluster, settings.input_topics(topic))
        partitions = partitions_of(self.topics)
        self.starts: Offsets = cluster.start_offsets(partitions)
        self.ends: Offsets = cluster.end_offsets(partitions)
        self.share_read = 0.0

    def batches(self) -> Iterator[list[Record]]:
        stream = TopicStream(
            self._cluster, Clock(), self._settings, self.starts, self.ends, self._decode
        )
        total = sum(stream.lag.values())
        with closing(stream):
            while not stream.finished:
                records, _ = stream.read(_WAIT_S)
                self.share_read = 1 - sum(stream.lag.values()) / total
                yield records
