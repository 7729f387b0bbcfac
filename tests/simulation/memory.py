"""Kafka's contract in memory, for the simulation. It proves nothing about a real client."""

import uuid
from dataclasses import dataclass, field

from kafka.partitioner import murmur2

from stream_logreg.clock import Clock
from stream_logreg.errors import UnavailableError
from stream_logreg.events.records import Record, Records
from stream_logreg.kafka.pace import Pace
from stream_logreg.kafka.protocol import Partition, Topic

DEFAULT_CONFIG = {"cleanup.policy": "delete", "retention.ms": "604800000", "retention.bytes": "-1"}


@dataclass
class Transaction:
    committed: bool | None = None  # None while it is open
    logs: list = field(default_factory=list)


@dataclass
class Log:
    """One partition. A slot is (record, transaction); a marker has no record."""

    slots: list = field(default_factory=list)
    start: int = 0
    # For each transaction that has no marker here yet, its first offset.
    unmarked: dict = field(default_factory=dict)

    @property
    def stable_end(self):
        return min(self.unmarked.values(), default=len(self.slots))

    def visible(self, start, end):
        return [
            record
            for record, transaction in self.slots[start:end]
            if record and (transaction is None or transaction.committed)
        ]

    def mark(self, transaction):
        if self.unmarked.pop(id(transaction), None) is not None:
            self.slots.append((None, transaction))


class MemoryKafka:
    """`later` runs an action at some later time, as a broker writes its markers."""

    def __init__(self, clock=None, later=lambda action: action(), poll_size=lambda: 1000):
        self.clock = clock or Clock()
        self.later = later
        self.poll_size = poll_size
        self.topics = {}
        self.configs = {}
        self.logs = {}
        self.groups = {}
        self.holders = {}
        self.appended = []  # every (record, transaction), in the order they were written

    def connect(self):
        return MemoryCluster(self)

    def log(self, partition):
        if partition not in self.logs:
            raise UnavailableError(f"{partition} does not exist")
        return self.logs[partition]

    def delete(self, topic):
        for number in range(self.topics.pop(topic).partitions):
            del self.logs[Partition(topic, number)]

    def append(self, topic, messages, transaction=None):
        for number, key, value, headers in messages:
            if number is None:
                count = self.topics[topic].partitions if topic in self.topics else 1
                number = (murmur2(key or b"") & 0x7FFFFFFF) % count
            log = self.log(Partition(topic, number))
            if transaction and id(transaction) not in log.unmarked:
                log.unmarked[id(transaction)] = len(log.slots)
                transaction.logs.append(log)
            now_ms = self.clock.wall_ms()
            record = Record(topic, number, len(log.slots), now_ms, key, value, headers or None)
            log.slots.append((record, transaction))
            self.appended.append((record, transaction))

    def decide(self, transaction, committed):
        transaction.committed = committed
        for log in transaction.logs:
            self.later(lambda log=log: log.mark(transaction))

    def committed(self, topic):
        return [
            record
            for record, transaction in self.appended
            if record.topic == topic and (transaction is None or transaction.committed)
        ]


class MemoryCluster:
    connection_flags = ""

    def __init__(self, kafka):
        self.kafka = kafka
        self.pace = Pace()

    def describe(self, topics):
        return {name: self.kafka.topics[name] for name in topics if name in self.kafka.topics}

    def config(self, topic):
        self.kafka.log(Partition(topic, 0))
        return self.kafka.configs[topic]

    def broker_count(self):
        return 1

    def can_place(self, topic, replicas):
        return replicas <= 1

    def set_config(self, topic, config):
        self.kafka.configs[topic] |= config

    def written_offsets(self, partitions):
        return {partition: len(self.kafka.log(partition).slots) for partition in partitions}

    def create(self, topic, partitions, replicas, config):
        if topic not in self.kafka.topics:
            self.kafka.topics[topic] = Topic(uuid.uuid4().hex, partitions)
            self.kafka.configs[topic] = DEFAULT_CONFIG | dict(config)
            self.kafka.logs |= {Partition(topic, number): Log() for number in range(partitions)}

    def start_offsets(self, partitions):
        return {partition: self.kafka.log(partition).start for partition in partitions}

    def end_offsets(self, partitions):
        return {partition: self.kafka.log(partition).stable_end for partition in partitions}

    def offsets_at(self, partitions, time_ms):
        found = self.end_offsets(partitions)
        for partition, end in found.items():
            log = self.kafka.log(partition)
            later = (each.offset for each in log.visible(log.start, end) if each.time_ms >= time_ms)
            found[partition] = next(later, end)
        return found

    def group_offsets(self, group, partitions):
        offsets = self.kafka.groups.get(group, {})
        return {partition: offsets[partition] for partition in partitions if partition in offsets}

    def trim(self, partition, before):
        log = self.kafka.log(partition)
        log.start = max(log.start, before)

    def reader(self, starts):
        return MemoryReader(self.kafka, starts)

    def writer(self):
        return MemoryWriter(self.kafka)

    def fence(self, transactional_id):
        earlier = self.kafka.holders.get(transactional_id)
        if earlier and earlier.transaction:
            self.kafka.decide(earlier.transaction, committed=False)
        holder = MemoryTransactor(self.kafka, transactional_id)
        self.kafka.holders[transactional_id] = holder
        return holder

    def close(self):
        pass


class MemoryReader:
    is_throttled = False

    def __init__(self, kafka, starts):
        self.kafka = kafka
        self.positions = dict(starts)
        self.paused = set()

    def poll(self, timeout_s):
        before = dict(self.positions)
        found = self._fetch()
        if self.positions == before:
            self.kafka.clock.sleep(timeout_s)
            found = self._fetch()
        return found

    def _fetch(self):
        found = {}
        for partition, position in self.positions.items():
            log = self.kafka.log(partition)
            if not log.start <= position <= len(log.slots):
                raise UnavailableError(f"offset {position} of {partition} is out of range")
            if partition not in self.paused:
                end = max(position, min(log.stable_end, position + self.kafka.poll_size()))
                self.positions[partition] = end
                if records := log.visible(position, end):
                    found[partition] = Records.of(records)
        return found

    def position(self, partition):
        return self.positions[partition]

    def pause(self, partitions):
        self.paused = set(partitions)

    def close(self):
        pass


class MemoryWriter:
    def __init__(self, kafka):
        self.kafka = kafka

    def send(self, topic, messages):
        self.kafka.append(topic, messages)

    def flush(self):
        pass

    def close(self):
        pass


class MemoryTransactor:
    def __init__(self, kafka, transactional_id):
        self.kafka = kafka
        self.id = transactional_id
        self.transaction = None

    def send(self, topic, messages):
        self.kafka.append(topic, messages, self._open())

    def flush(self):
        pass

    def commit(self, group, offsets):
        self.kafka.decide(self._open(), committed=True)
        self.kafka.groups.setdefault(group, {}).update(offsets)
        self.transaction = None

    def close(self):
        pass

    def _open(self):
        if self.kafka.holders[self.id] is not self:
            raise UnavailableError("fenced by a newer holder of the transactional id")
        self.transaction = self.transaction or Transaction()
        return self.transaction
