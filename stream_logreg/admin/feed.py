"""A file's events put on a topic, keyed by id."""

import itertools
import logging
import time
from collections.abc import Iterator
from contextlib import closing

from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.config.loading import Config
from stream_logreg.config.model import EventSettings, ModelSettings
from stream_logreg.config.process import FeedSettings
from stream_logreg.config.sources import FileSettings
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.events.document import read_documents
from stream_logreg.events.fields import as_text, read_id
from stream_logreg.events.paths import take_scalars
from stream_logreg.events.records import NO_RECORDS, Faults, Records
from stream_logreg.files.source import open_file
from stream_logreg.kafka.connect import connect
from stream_logreg.kafka.protocol import MAX_MESSAGE_BYTES, Message, Writer
from stream_logreg.kafka.stream import require_topics
from stream_logreg.log.address import input_topic
from stream_logreg.log.topics import ensure_topic

log = logging.getLogger(__name__)

_PACE_S = 0.01


def feed(file: str | None, config: Config) -> None:
    if file is None:
        raise SettingError("name the file to feed, or - for standard input")
    options, events = config(FeedSettings), config(EventSettings)
    topic = input_topic(config.process)
    batches = open_file(file, ModelSettings(events), config(FileSettings)).batches()
    # A file that cannot be read should fail before a topic is made for it.
    batches = itertools.chain([next(batches, NO_RECORDS)], batches)

    sent, too_large = 0, list[int]()
    with closing(connect(config(ConnectionSettings))) as cluster:
        if options.partitions:
            ensure_topic(cluster, topic, options.partitions, {})
        partitions = require_topics(cluster, [topic])[topic].partitions
        if options.partitions not in (None, partitions):
            log.warning("%r exists already, and keeps its %d partitions", topic, partitions)
        writer = cluster.writer()
        for records in batches:
            fits = records.sizes < MAX_MESSAGE_BYTES
            too_large += (records.offsets[~fits] + 1).tolist()
            _send(writer, topic, _messages(records.take(fits), events.id), options.rate)
            sent += int(fits.sum())
    log.info("fed %s events to %r", f"{sent:,}", topic)
    if too_large:
        raise FatalError(
            f"{len(too_large)} lines were not fed, being over {MAX_MESSAGE_BYTES:,} bytes;"
            f" the first is line {too_large[0]}"
        )


def _messages(records: Records, id_path: str) -> list[Message]:
    """A line that is no event is sent as it is, and the service gives the reason."""
    faults = Faults()
    given = take_scalars(read_documents(records, [id_path], faults), id_path)
    ids = faults.map(read_id, given, records.keys.tolist())
    keys = [None if each is None else as_text(each).encode() for each in ids]
    return [(None, key, value, None) for key, value in zip(keys, records.values, strict=True)]


def _send(writer: Writer, topic: str, messages: list[Message], rate: float | None) -> None:
    for group in _paced(messages, rate) if rate else [messages]:
        writer.send(topic, group)
    writer.flush()


def _paced(messages: list[Message], rate: float) -> Iterator[list[Message]]:
    started_s, size = time.monotonic(), max(1, round(rate * _PACE_S))
    for first in range(0, len(messages), size):
        group = messages[first : first + size]
        yield group
        time.sleep(max(0, started_s + (first + len(group)) / rate - time.monotonic()))
