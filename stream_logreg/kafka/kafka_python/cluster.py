"""Asking the cluster with kafka-python. Its admin client leaves some errors in the answer."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from kafka import IsolationLevel, KafkaAdminClient, TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.errors import KafkaError, for_code

from stream_logreg.kafka.cluster import BaseCluster, spell_topic_id
from stream_logreg.kafka.failures import TOPIC_DENIED, UNKNOWN_TOPIC, ClientError
from stream_logreg.kafka.kafka_python.config import configure
from stream_logreg.kafka.kafka_python.handle import KafkaPythonHandle
from stream_logreg.kafka.kafka_python.producer import KafkaPythonProducer
from stream_logreg.kafka.kafka_python.reader import KafkaPythonReader
from stream_logreg.kafka.protocol import Offsets, Partition, Topic


class _Admin(KafkaAdminClient):  # type: ignore[misc]
    def live_brokers(self) -> Any:
        """From Metadata. The library's `describe_cluster` crashes on Kafka 3.6 and older."""
        return self._manager.run(self._get_cluster_metadata, [])["brokers"]


class KafkaPythonCluster(BaseCluster[KafkaPythonHandle]):
    new_handle, new_reader = KafkaPythonHandle, KafkaPythonReader
    new_producer, configure = KafkaPythonProducer, staticmethod(configure)

    def _connect(self) -> None:
        self._admin.open(_Admin, self._properties.admin)

    def _describe(self, topics: list[str]) -> dict[str, Topic]:
        found = {}
        for topic in self._admin.client.describe_topics(topics):
            if not topic["error_code"]:
                # Brokers before 2.8 have no topic ids.
                topic_id = UUID(str(topic.get("topic_id") or UUID(int=0)))
                sizes = len(topic["partitions"]), len(topic["partitions"][0]["replica_nodes"])
                found[topic["name"]] = Topic(spell_topic_id(topic_id), *sizes)
            elif topic["error_code"] != UNKNOWN_TOPIC:
                raise for_code(topic["error_code"])(topic["name"])
        return found

    def _config(self, topic: str) -> dict[str, str]:
        resource = ConfigResource(ConfigResourceType.TOPIC, topic)
        found = self._admin.client.describe_configs([resource], config_filter="all")["topic"][topic]
        if not found:  # the library drops the error; if the topic exists, it was this one
            raise ClientError("DescribeConfigs", TOPIC_DENIED)
        return {name: entry["value"] for name, entry in found.items() if entry["value"] is not None}

    def _set_config(self, topic: str, config: dict[str, str]) -> None:
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, config)
        answer = self._admin.client.alter_configs([resource], raise_on_unknown=False)["topic"][
            topic
        ]
        if answer != "OK":
            raise KafkaError(answer)

    def _broker_count(self) -> int:
        return len(self._admin.client.live_brokers())

    def _create(
        self, topic: str, shape: tuple[int, int], config: dict[str, str], dry: bool
    ) -> None:
        wanted = {"num_partitions": shape[0], "replication_factor": shape[1], "configs": config}
        options = {"validate_only": dry, "raise_errors": False}
        [answer] = self._admin.client.create_topics({topic: wanted}, **options)["topics"]
        if answer["error_code"]:
            raise for_code(answer["error_code"])(answer["error_message"])

    def _list_offsets(
        self, partitions: Collection[Partition], time_ms: int, stable: bool
    ) -> Offsets:
        times = {TopicPartition(*partition): time_ms for partition in partitions}
        level = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        found = self._admin.client.list_partition_offsets(times, level)
        return {Partition(*partition): answer.offset for partition, answer in found.items()}

    def _group_offsets(self, group: str, partitions: Collection[Partition]) -> Offsets:
        wanted = [TopicPartition(*partition) for partition in partitions]
        found = self._admin.client.list_group_offsets({group: wanted})[group]
        return {Partition(*partition): answer.offset for partition, answer in found.items()}

    def _trim(self, partition: Partition, before: int) -> None:
        self._admin.client.delete_records({TopicPartition(*partition): before})
