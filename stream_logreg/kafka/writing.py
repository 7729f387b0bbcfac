"""The `Writer` and `Transactor` of both clients: the order of a commit's steps, and their checks.

After any failure a producer refuses all further work. Both clients can recover by taking a new
epoch, and what they then committed would be a transaction with its first part missing.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from stream_logreg.errors import UnavailableError
from stream_logreg.kafka.failures import ClientError, name_topics
from stream_logreg.kafka.handle import DEADLINE_S, Handle
from stream_logreg.kafka.protocol import Cluster, Message, Offsets

LINGER_MS = 20  # a flush does not wait for it
# Before compression. What a `Writer` sends is input, which must fit through a consumer quota.
WRITER_BATCH_BYTES = 64 << 10
# The broker is the judge of size: it knows the topic's limit, and measures after compression.
LARGEST_MESSAGE_BYTES = 64 << 20


def largest_batch_bytes(cluster: Cluster, topic: str) -> int:
    """What the topic takes in one record batch. Raises `FatalError` without DescribeConfigs."""
    return int(cluster.config(topic).get("max.message.bytes", LARGEST_MESSAGE_BYTES))


class Producer(ABC):
    """With a transactional id it is a `Transactor`, and without one a `Writer`."""

    def __init__(self, handle: Handle, transactional_id: str | None) -> None:
        self._handle = handle
        self._transactional = transactional_id is not None
        self._as = f" as {transactional_id}" if self._transactional else ""
        self._unflushed_topics: set[str] = set()
        self._in_transaction = False
        self._failed = False
        if self._transactional:
            handle.call(f"take the transactional id {transactional_id}", self._init_transactions)

    @abstractmethod
    def _enqueue(self, topic: str, messages: list[Message]) -> None:
        """Runs on the caller's thread. The steps below run on the handle's."""

    @abstractmethod
    def _deliver(self, wait_s: float) -> bool:
        """Whether the brokers have acknowledged every message by then. Raises if one is lost."""

    @abstractmethod
    def _init_transactions(self) -> None: ...

    @abstractmethod
    def _add_offsets(self, group: str, offsets: Offsets) -> None: ...

    @abstractmethod
    def _commit(self) -> None: ...

    def send(self, topic: str, messages: Iterable[Message]) -> None:
        # Outside the step, so that what a generator raises is not taken for the client's failure.
        batch = list(messages)
        with self._step(f"write to topic {topic}{self._as}"):
            if batch:
                self._open_transaction()
                self._unflushed_topics.add(topic)
                self._enqueue(topic, batch)

    def flush(self) -> None:
        doing = f"write to {name_topics(self._unflushed_topics)}{self._as}"
        with self._step(doing if self._unflushed_topics else f"write{self._as}"):
            if self._unflushed_topics:
                self._handle.call(doing, self._await_delivery)
                self._unflushed_topics.clear()

    def commit(self, group: str, offsets: Offsets) -> None:
        # 1. Every message has arrived. kafka-python would commit a transaction that had lost some.
        self.flush()
        # 2. The group's offsets join the transaction.
        if offsets:
            topics = name_topics(partition.topic for partition in offsets)
            with self._step(doing := f"commit offsets of group {group} in {topics}{self._as}"):
                self._open_transaction()
                self._handle.call(doing, lambda: self._add_offsets(group, offsets))
        # 3. The coordinator decides. If this fails, only the log can tell which way.
        if self._in_transaction:
            with self._step(doing := f"commit{self._as}"):
                self._handle.call(doing, self._commit)
                self._in_transaction = False

    def close(self) -> None:
        self._handle.close()

    def _await_delivery(self) -> None:
        started = time.monotonic()
        while not self._deliver(self._handle.time_left_s(started)):
            if not self._handle.time_left_s(started):
                raise ClientError(f"no answer in {DEADLINE_S:.0f} s")

    def _open_transaction(self) -> None:
        if self._transactional and not self._in_transaction:
            if self._handle.pace:
                self._handle.pace.wait()  # now, while no transaction's timeout is running
            self._handle.client.begin_transaction()  # local, and alike in both clients
            self._in_transaction = True

    @contextmanager
    def _step(self, doing: str) -> Iterator[None]:
        self._handle.check(doing)
        if self._failed:
            raise UnavailableError(f"cannot {doing}: an earlier call failed")
        started = time.monotonic()
        self._failed = True  # until the step ends well, so that an interrupt counts too
        try:
            yield
        except Exception as error:
            raise self._handle.explain(doing, error, started) from None
        self._failed = False
