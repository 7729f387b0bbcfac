"""Asking the cluster with librdkafka. Its admin client answers with futures."""

from collections.abc import Collection
from concurrent.futures import Future, wait
from typing import Any
from uuid import UUID

from confluent_kafka import (
    OFFSET_INVALID,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from stream_logreg.kafka.cluster import EARLIEST, LATEST, BaseCluster, spell_topic_id
from stream_logreg.kafka.failures import UNKNOWN_TOPIC, ClientError
from stream_logreg.kafka.handle import DEADLINE_S, REQUEST_TIMEOUT_MS
from stream_logreg.kafka.librdkafka.config import configure
from stream_logreg.kafka.librdkafka.handle import LISTEN_EVERY_S, LibrdkafkaHandle
from stream_logreg.kafka.librdkafka.producer import LibrdkafkaProducer
from stream_logreg.kafka.librdkafka.reader import LibrdkafkaReader
from stream_logreg.kafka.properties import Properties
from stream_logreg.kafka.protocol import Offsets, Partition, Topic

TIMEOUT = {"request_timeout": REQUEST_TIMEOUT_MS / 1000}


class LibrdkafkaCluster(BaseCluster[LibrdkafkaHandle]):
    new_handle, new_reader = LibrdkafkaHandle, LibrdkafkaReader
    configure = staticmethod(configure)

    def new_producer(
        self, handle: LibrdkafkaHandle, config: Properties, transactional_id: str | None
    ) -> LibrdkafkaProducer:
        return LibrdkafkaProducer(handle, config, transactional_id, self)

    def _connect(self) -> None:
        self._admin.open(AdminClient, self._properties.admin)
        answer = self._admin.client.describe_cluster(request_timeout=DEADLINE_S)
        while not wait([answer], LISTEN_EVERY_S).done:
            self._admin.serve_errors()
            if self._admin.all_brokers_down:
                raise ClientError("no broker could be reached")
        answer.result()

    def _describe(self, topics: list[str]) -> dict[str, Topic]:
        found = {}
        answers = self._admin.client.describe_topics(TopicCollection(topics), **TIMEOUT)
        for name, answer in answers.items():
            try:
                topic = self._await(answer)
            except KafkaException as error:
                failure = self._admin.normalize(error)
                if failure.code == UNKNOWN_TOPIC:
                    continue
                raise ClientError(
                    f"{name}: {failure}", failure.code, transient=failure.transient
                ) from None
            high = topic.topic_id.get_most_significant_bits() % 2**64
            low = topic.topic_id.get_least_significant_bits() % 2**64
            sizes = len(topic.partitions), len(topic.partitions[0].replicas)
            found[name] = Topic(spell_topic_id(UUID(int=high << 64 | low)), *sizes)
        return found

    def _config(self, topic: str) -> dict[str, str]:
        resource = ConfigResource(ResourceType.TOPIC, topic)
        found = self._await(self._admin.client.describe_configs([resource], **TIMEOUT)[resource])
        return {name: entry.value for name, entry in found.items() if entry.value is not None}

    def _set_config(self, topic: str, config: dict[str, str]) -> None:
        how = AlterConfigOpType.SET
        entries = [ConfigEntry(*pair, incremental_operation=how) for pair in config.items()]
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=entries)
        self._await(self._admin.client.incremental_alter_configs([resource], **TIMEOUT)[resource])

    def _broker_count(self) -> int:
        return len(self._await(self._admin.client.describe_cluster(**TIMEOUT)).nodes)

    def _create(
        self, topic: str, shape: tuple[int, int], config: dict[str, str], dry: bool
    ) -> None:
        wanted = NewTopic(topic, *shape, config=config)
        self._await(self._admin.client.create_topics([wanted], validate_only=dry, **TIMEOUT)[topic])

    def _list_offsets(
        self, partitions: Collection[Partition], time_ms: int, stable: bool
    ) -> Offsets:
        ends = {EARLIEST: OffsetSpec.earliest(), LATEST: OffsetSpec.latest()}  # type: ignore[no-untyped-call]
        spec = ends.get(time_ms) or OffsetSpec.for_timestamp(time_ms)
        answers = self._admin.client.list_offsets(
            {TopicPartition(*partition): spec for partition in partitions},
            isolation_level=IsolationLevel["READ_COMMITTED" if stable else "READ_UNCOMMITTED"],
            **TIMEOUT,
        )
        found = {
            Partition(asked.topic, asked.partition): self._await(answer).offset
            for asked, answer in answers.items()
        }
        if OFFSET_INVALID in found.values():  # how the client reports a leader that did not answer
            raise ClientError("a partition's leader did not answer", transient=True)
        return found

    def _group_offsets(self, group: str, partitions: Collection[Partition]) -> Offsets:
        wanted = ConsumerGroupTopicPartitions(group, [TopicPartition(*p) for p in partitions])
        answers = self._admin.client.list_consumer_group_offsets([wanted], **TIMEOUT)
        found = self._await(answers[group]).topic_partitions
        if errors := [partition.error for partition in found if partition.error]:
            raise KafkaException(errors[0])
        return {Partition(p.topic, p.partition): p.offset for p in found}

    def _trim(self, partition: Partition, before: int) -> None:
        answers = self._admin.client.delete_records([TopicPartition(*partition, before)], **TIMEOUT)
        for answer in answers.values():
            if self._await(answer).low_watermark < before:
                raise ClientError("the partition's leader did not answer", transient=True)

    def _await(self, answer: Future[Any]) -> Any:
        while not wait([answer], LISTEN_EVERY_S).done:
            self._admin.serve_errors()
        return answer.result()
