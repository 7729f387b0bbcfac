"""Creating a model's topics, and refusing a state topic that could lose it."""

from collections.abc import Mapping

from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.kafka.protocol import Cluster, Topic
from stream_logreg.log.address import Address

# The service trims the state log itself. The broker must never drop any of it.
_STATE_CONFIG = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# Trimming frees disk a segment at a time.
_STATE_SEGMENT = {"segment.bytes": str(64 * 2**20)}


def ensure_topic(cluster: Cluster, name: str, partitions: int, config: Mapping[str, str]) -> Topic:
    if name not in (found := cluster.describe([name])):
        replicas = min(3, cluster.broker_count())
        in_sync = {"min.insync.replicas": "2" if replicas == 3 else "1"}
        cluster.create(name, partitions, replicas, {**in_sync, **config})
        found = cluster.describe([name])
    if name not in found:
        raise UnavailableError(f"the new topic {name!r} is not visible yet")
    return found[name]


def ensure_state_topic(cluster: Cluster, address: Address) -> Topic:
    name = address.state.topic
    topic = ensure_topic(cluster, name, 1, _STATE_CONFIG | _STATE_SEGMENT)
    config = cluster.config(name)
    unsafe = [f"{key}={config[key]}" for key, safe in _STATE_CONFIG.items() if config[key] != safe]
    if unsafe:
        wanted = ",".join(f"{key}={value}" for key, value in _STATE_CONFIG.items())
        raise FatalError(
            f"the state topic {name!r} has {', '.join(unsafe)}, so the broker could delete the"
            f" model; run `kafka-configs.sh --bootstrap-server ... --alter --topic {name}"
            f" --add-config {wanted}`"
        )
    return topic


def ensure_output_topics(cluster: Cluster, address: Address, partitions: int) -> None:
    # A broker that compacts by default would refuse records with no key, and drop others.
    config = {"cleanup.policy": "delete"}
    ensure_topic(cluster, address.predictions, partitions, config)
    ensure_topic(cluster, address.dead_letters, 1, config)


def require_output_topics(cluster: Cluster, address: Address) -> dict[str, Topic]:
    found = cluster.describe([address.predictions, address.dead_letters])
    for name in (address.predictions, address.dead_letters):
        if name not in found:
            raise FatalError(
                f"the topic {name!r} was deleted, and what was published there is lost; to make"
                f" it again and go on, run `{address.command('skip')}`"
            )
    return found


def require_unchanged(cluster: Cluster, topics: dict[str, Topic]) -> None:
    """Clients carry on with a topic that was made again, and do not notice new partitions."""
    found = cluster.describe(topics)
    for name, topic in topics.items():
        if name not in found or found[name].id != topic.id:
            raise UnavailableError(f"the topic {name!r} was deleted")
        if found[name] != topic:
            raise UnavailableError(f"the topic {name!r} has gained partitions")
