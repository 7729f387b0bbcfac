"""The `Cluster` of both clients: its promises, built on single requests that each adapter makes."""

import base64
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Generic, TypeVar
from uuid import UUID
from weakref import WeakSet

from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.errors import UnavailableError
from stream_logreg.kafka.failures import (
    CONFIG_REFUSALS,
    TOO_FEW_BROKERS,
    TOPIC_EXISTS,
    UNKNOWN_TOPIC,
    ClientError,
    name_topics,
)
from stream_logreg.kafka.handle import Handle, close_all
from stream_logreg.kafka.pace import Pace
from stream_logreg.kafka.properties import ClientProperties, Properties
from stream_logreg.kafka.protocol import Offsets, Partition, Reader, Topic, Transactor, Writer
from stream_logreg.kafka.writing import Producer

T = TypeVar("T")
H = TypeVar("H", bound=Handle)

# The times that ask for a partition's two ends, in Kafka's ListOffsets request.
LATEST, EARLIEST = -1, -2


class BaseCluster(ABC, Generic[H]):
    # An adapter's other parts.
    configure: Callable[[ConnectionSettings], ClientProperties]
    new_handle: Callable[[], H]
    new_reader: Callable[[H, Properties, Offsets], Reader]
    new_producer: Callable[[H, Properties, str | None], Producer]

    def __init__(self, settings: ConnectionSettings) -> None:
        self._properties = self.configure(settings)
        self.pace = Pace()
        self.connection_flags = settings.as_flags()
        self._handles: WeakSet[Handle] = WeakSet()
        self._admin = self.new_handle()
        self._handles.add(self._admin)
        try:
            self._admin.call(f"connect to {','.join(settings.addresses())}", self._connect)
        except BaseException as error:
            self.close()
            if not isinstance(error, UnavailableError):
                raise
            # A broker that expects another protocol hangs up without saying so.
            hint = f"Is Kafka listening there, for {settings.security_protocol}?"
            raise UnavailableError(f"{error}. {hint}") from None
        self._admin.has_logged_in = True

    # The requests. They run on the admin handle's thread, and may be repeated.

    @abstractmethod
    def _connect(self) -> None: ...

    @abstractmethod
    def _describe(self, topics: list[str]) -> dict[str, Topic]: ...

    @abstractmethod
    def _config(self, topic: str) -> dict[str, str]: ...

    @abstractmethod
    def _broker_count(self) -> int: ...

    @abstractmethod
    def _set_config(self, topic: str, config: dict[str, str]) -> None: ...

    @abstractmethod
    def _create(
        self, topic: str, shape: tuple[int, int], config: dict[str, str], dry: bool
    ) -> None:
        """`shape` is its partitions and its replicas. A `dry` run only asks."""

    @abstractmethod
    def _list_offsets(
        self, partitions: Collection[Partition], time_ms: int, stable: bool
    ) -> Offsets:
        """If `stable`, short of open transactions. Negative where no record is that late."""

    @abstractmethod
    def _group_offsets(self, group: str, partitions: Collection[Partition]) -> Offsets:
        """Negative where the group has none."""

    @abstractmethod
    def _trim(self, partition: Partition, before: int) -> None: ...

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        names = sorted(set(topics))
        doing = f"describe {name_topics(names)}"
        return self._admin.insist(doing, lambda: self._describe(names)) if names else {}

    def config(self, topic: str) -> dict[str, str]:
        return self._ask("read the settings of", [topic], lambda: self._config(topic))

    def broker_count(self) -> int:
        return self._admin.insist("count the brokers", self._broker_count)

    def set_config(self, topic: str, config: Mapping[str, str]) -> None:
        self._ask("change the settings of", [topic], lambda: self._set_config(topic, dict(config)))

    def can_place(self, topic: str, replicas: int) -> bool:
        ask = partial(self._create, topic, (1, replicas), {}, True)
        # A policy sees a topic only once it is placed, and may want settings that this one lacks.
        code = self._refusal_of(topic, ask, TOO_FEW_BROKERS, TOPIC_EXISTS, *CONFIG_REFUSALS)
        return code != TOO_FEW_BROKERS

    def create(self, topic: str, partitions: int, replicas: int, config: Mapping[str, str]) -> None:
        def await_leaders() -> None:
            found = self._describe([topic]).get(topic)
            if not found:
                raise ClientError("the brokers do not know of it yet", transient=True)
            self._list_offsets([Partition(topic, n) for n in range(found.partitions)], LATEST, True)

        make = partial(self._create, topic, (partitions, replicas), dict(config), False)
        self._refusal_of(topic, make, TOPIC_EXISTS)
        self._admin.insist(f"create topic {topic}", await_leaders)

    def start_offsets(self, partitions: Collection[Partition]) -> Offsets:
        return self._offsets(partitions, EARLIEST)

    def end_offsets(self, partitions: Collection[Partition]) -> Offsets:
        return self._offsets(partitions, LATEST)

    def written_offsets(self, partitions: Collection[Partition]) -> Offsets:
        return self._offsets(partitions, LATEST, stable=False)

    def offsets_at(self, partitions: Collection[Partition], time_ms: int) -> Offsets:
        # The ends come first, or a record that arrived between the two requests would be skipped.
        ends = self.end_offsets(partitions)
        found = self._offsets(partitions, max(0, time_ms))
        return ends | {partition: offset for partition, offset in found.items() if offset >= 0}

    def group_offsets(self, group: str, partitions: Collection[Partition]) -> Offsets:
        if not partitions:
            return {}
        doing = f"read the offsets of group {group} in {name_topics(p.topic for p in partitions)}"
        found = self._admin.insist(doing, lambda: self._group_offsets(group, partitions))
        return {partition: offset for partition, offset in found.items() if offset >= 0}

    def trim(self, partition: Partition, before: int) -> None:
        if before > 0:  # to Kafka, −1 means everything
            self._ask("delete records of", [partition.topic], lambda: self._trim(partition, before))

    def reader(self, starts: Offsets) -> Reader:
        # Both clients would wait in silence for a topic that they may not see.
        if topics := sorted({partition.topic for partition in starts}):
            self._admin.insist(f"read {name_topics(topics)}", lambda: self._require(topics))
        return self._open(lambda handle: self.new_reader(handle, self._properties.consumer, starts))

    def writer(self) -> Writer:
        return self._open(partial(self._producer, None))

    def fence(self, transactional_id: str) -> Transactor:
        return self._open(partial(self._producer, transactional_id))

    def close(self) -> None:
        close_all(self._handles)

    def _producer(self, transactional_id: str | None, handle: H) -> Producer:
        handle.pace, handle.on_delay = self.pace, self.pace.note_delay
        config = self._properties.transactor if transactional_id else self._properties.writer
        return self.new_producer(handle, config, transactional_id)

    def _offsets(
        self, partitions: Collection[Partition], time_ms: int, stable: bool = True
    ) -> Offsets:
        if not partitions:
            return {}
        topics = sorted({partition.topic for partition in partitions})
        request = partial(self._list_offsets, partitions, time_ms, stable)
        return self._ask("list offsets of", topics, request)

    def _refusal_of(self, topic: str, create: Callable[[], None], *expected: int) -> int | None:
        """The code of the error that a request to create a topic met, if it is an expected one."""

        def attempt() -> int | None:
            try:
                create()
            except Exception as error:
                if (code := self._admin.normalize(error).code) not in expected:
                    raise
                return code
            return None

        return self._admin.insist(f"create topic {topic}", attempt)

    def _ask(self, verb: str, topics: list[str], request: Callable[[], T]) -> T:
        """Make a request about topics. If it fails, name any topic that is missing or denied."""

        def attempt() -> T:
            try:
                return request()
            except Exception:
                self._require(topics)
                raise

        return self._admin.insist(f"{verb} {name_topics(topics)}", attempt)

    def _require(self, topics: list[str]) -> None:
        if missing := set(topics) - self._describe(topics).keys():
            raise ClientError(f"{min(missing)} does not exist", UNKNOWN_TOPIC, transient=True)

    def _open(self, make: Callable[[H], T]) -> T:
        self._admin.check("open a client")
        handle = self.new_handle()
        handle.has_logged_in = True
        self._handles.add(handle)
        try:
            return make(handle)
        except BaseException:
            handle.close()
            raise


def spell_topic_id(topic_id: UUID) -> str:
    """As Kafka's own tools do.

    >>> spell_topic_id(UUID(int=2**128 - 1))
    '_____________________w'
    """
    return base64.urlsafe_b64encode(topic_id.bytes).decode().rstrip("=")
