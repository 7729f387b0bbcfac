"""Creating a model's topics, and refusing a state topic that could lose it."""

import logging
from collections.abc import Mapping
from itertools import combinations

from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.kafka.protocol import DEFAULT_REPLICAS, Cluster, RefusedConfigError, Topic
from stream_logreg.log.address import Address, OutputTopics
from stream_logreg.store.provenance import NO_TOPIC_ID, is_same_topic

logger = logging.getLogger(__name__)

REPLICAS = 3
# The service trims the state log itself. The broker must never drop any of it.
_KEEPS_ALL = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# Nor may it lose what it has acknowledged.
_NO_UNCLEAN_LEADER = {"unclean.leader.election.enable": "false"}
_TWO_IN_SYNC = {"min.insync.replicas": "2"}
# A broker that compacts by default would refuse records with no key, and drop others.
_UNCOMPACTED = {"cleanup.policy": "delete"}
# Trimming frees disk a segment at a time.
_SEGMENT = {"segment.bytes": str(64 * 2**20)}


def ensure_topic(
    cluster: Cluster,
    name: str,
    partitions: int,
    required: Mapping[str, str],
    wanted: Mapping[str, str] | None = None,
) -> Topic:
    """Describe the topic, creating it first if it is missing.

    A new topic has three replicas, or as many as the cluster has brokers. It has the `required`
    settings, and as many of the `wanted` as the cluster accepts.
    """
    if name not in (found := cluster.describe([name])):
        replicas = next((n for n in range(REPLICAS, 1, -1) if cluster.can_place(name, n)), 1)
        if replicas < REPLICAS and not cluster.can_place(name, DEFAULT_REPLICAS):
            raise UnavailableError(f"too few brokers are up to create {name!r} with its replicas")
        in_sync = _TWO_IN_SYNC if replicas == REPLICAS else {}
        _create(cluster, name, (partitions, replicas), required, {**in_sync, **(wanted or {})})
        found = cluster.describe([name])
    if name not in found:
        raise UnavailableError(f"the new topic {name!r} is not visible yet")
    return found[name]


def _create(
    cluster: Cluster,
    name: str,
    shape: tuple[int, int],
    required: Mapping[str, str],
    wanted: Mapping[str, str],
) -> None:
    # Each service words its refusal in its own way, so only trying shows which setting it means.
    for count in range(len(wanted) + 1):
        for left_out in combinations(wanted, count):
            kept = {key: value for key, value in wanted.items() if key not in left_out}
            try:
                cluster.create(name, *shape, {**kept, **required})
            except RefusedConfigError as error:
                if kept:
                    continue
                raise RefusedConfigError(f"{error}; the topic needs {_spell(required)}") from None
            if left_out:
                logger.warning(
                    "the cluster refused %s for %r, which has the cluster's default in its place",
                    _spell({key: wanted[key] for key in left_out}),
                    name,
                )
            return


def ensure_state_topic(cluster: Cluster, address: Address) -> Topic:
    """Create the state topic if it is missing, and check the settings in force on it.

    Raises `FatalError` if retention could delete the model. Settings under which a broker's
    failure could lose it are corrected. If that is refused, a new model is not started.
    """
    name = address.state.topic
    is_new = not cluster.describe([name])
    topic = ensure_topic(cluster, name, 1, _KEEPS_ALL, _NO_UNCLEAN_LEADER | _SEGMENT)
    config = cluster.config(name)
    retention = {key: config.get(key, "(not reported)") for key in _KEEPS_ALL}
    if unsafe := {key: value for key, value in retention.items() if value != _KEEPS_ALL[key]}:
        raise FatalError(
            f"the state topic {name!r} has {_spell(unsafe)}, so the broker could delete the model;"
            f" {_advice(name, _KEEPS_ALL)}"
        )

    cure = {key: safe for key, safe in _NO_UNCLEAN_LEADER.items() if config.get(key, safe) != safe}
    if topic.replicas >= REPLICAS and config.get("min.insync.replicas") == "1":
        cure |= _TWO_IN_SYNC
    try:
        if cure:
            cluster.set_config(name, cure)
            logger.info(
                "set %s on %r, so that a broker's loss spares the model", _spell(cure), name
            )
    except FatalError as error:
        risk = f"a broker's loss could lose the model: {error}; {_advice(name, cure)}"
        # Stopping would not make a model safer that is there already, or a topic that is not ours.
        is_forbidden = isinstance(error, RefusedConfigError)
        # An earlier start may have made it, and stopped here.
        is_ours = is_new or _SEGMENT.items() <= config.items()
        if (is_ours or is_forbidden) and not any(cluster.written_offsets([address.state]).values()):
            raise FatalError(risk) from None
        logger.warning("%s", risk)
    if topic.replicas < REPLICAS and topic.replicas < cluster.broker_count():
        logger.warning(
            "the state topic %r has fewer replicas than it could, and is the model's only copy;"
            " give it up to three with `kafka-reassign-partitions.sh`, and start again",
            name,
        )
    return topic


def _spell(config: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in config.items())


def _advice(topic: str, config: Mapping[str, str]) -> str:
    tool = f"kafka-configs.sh --bootstrap-server ... --alter --topic {topic}"
    return f"run `{tool} --add-config {_spell(config)}`"


def ensure_output_topics(cluster: Cluster, address: Address, partitions: int) -> None:
    for name in address.outputs:
        ensure_topic(cluster, name, 1 if name == address.dead_letters else partitions, _UNCOMPACTED)


def switch_outputs(
    cluster: Cluster, address: Address, last: OutputTopics, partitions: int
) -> OutputTopics:
    """Return the output topics to use in place of `last`, and create those that are new."""
    before = address.with_default_outputs().following(last)
    after = address.following(last)
    if after.output_topics != last:
        for name in after.outputs:
            if name not in before.outputs:
                ensure_topic(cluster, name, partitions, _UNCOMPACTED)
        logger.warning(
            "from now on the model publishes %s; until now it published %s",
            after.describe_outputs(),
            before.describe_outputs(),
        )
    return after.output_topics


def require_output_topics(cluster: Cluster, address: Address) -> dict[str, Topic]:
    found = cluster.describe(address.outputs)
    for name in address.outputs:
        if name not in found:
            raise FatalError(
                f"the topic {name!r} was deleted, and what was published there is lost; to make"
                f" it again and go on, run `{address.command('skip')}`"
            )
    return found


def require_unchanged(cluster: Cluster, topics: dict[str, Topic]) -> None:
    """Raise `UnavailableError` if a topic is gone, made again or grown. Clients would carry on."""
    found = cluster.describe(topics)
    for name, topic in topics.items():
        if name not in found:
            # A broker that has just started may not have heard of it yet.
            raise UnavailableError(f"the broker does not list the topic {name!r}")
        if not is_same_topic(found[name].id, topic.id):
            raise UnavailableError(f"the topic {name!r} was deleted")
        if topic.id == NO_TOPIC_ID != found[name].id:
            # Starting again saves the id, without which a later deletion would go unseen.
            raise UnavailableError(f"the topic {name!r} has gained an id in a broker's upgrade")
        if found[name].partitions != topic.partitions:
            raise UnavailableError(f"the topic {name!r} has gained partitions")
