"""What an operator can do to a live model while instances run.

Each takes over the log as an instance would, makes one commit and resigns. The learner is fenced,
reads that commit as any other, and carries on from it. Nothing is erased, so a rollback undoes it.
"""

import secrets
from collections.abc import Callable
from typing import TypeVar

from msgspec import structs

from stream_logreg.admin.shards import refuse_another_count, refuse_other_family, refuse_unshardable
from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.kafka.protocol import Offsets, Partition
from stream_logreg.kafka.stream import require_topics
from stream_logreg.log.address import Address
from stream_logreg.log.entries import Commit, Kind
from stream_logreg.log.first_start import first_offsets
from stream_logreg.log.follower import Follower
from stream_logreg.log.inputs import is_still_held, offsets_in, own_partitions, positions_at
from stream_logreg.log.reader import StateLog
from stream_logreg.log.replica import Replica
from stream_logreg.log.topics import ensure_output_topics, ensure_state_topic
from stream_logreg.log.writer import LogWriter
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.format import Snapshot
from stream_logreg.store.provenance import Positions

ATTEMPTS = 5

Result = TypeVar("Result")


def rollback(log: StateLog, model: Snapshot, rewind: bool) -> Commit:
    """Make `model` the live one, and return the commit whose state it replaces."""
    replaced: list[Commit] = []
    if rewind and not is_still_held(log.cluster, model.provenance.topics):
        raise FatalError("--rewind: the input that followed that state is not in the topic")

    def replace(writer: LogWriter, replica: Replica | None) -> None:
        if replica is None:
            raise log.no_model()
        if differences := replica.pipeline.settings.differences(model.pipeline.settings):
            raise FatalError(
                f"{'; '.join(differences)}, so running instances would stop. To change settings,"
                f" run `{log.address.command('reset')} --load FILE`, and restart them with the new"
                " ones. `inspect --at ... --save FILE` writes an earlier state to a file"
            )
        replaced.append(replica.head)
        if not rewind:
            writer.commit_snapshot(Kind.REPLACE, _inheriting(model, replica), writer.inputs)
        elif offsets_in(model.provenance.topics).keys() == offsets_in(writer.inputs).keys():
            writer.commit_snapshot(Kind.REPLACE, model.pipeline, model.provenance.topics)
        else:
            raise FatalError("--rewind: that model did not read the live model's partitions")

    intervene(log, replace)
    return replaced[0]


def reset(log: StateLog, topic: str | None, model: Snapshot) -> tuple[bool, Positions]:
    """Make `model` the live one. Reading carries on where it stopped, if that is known.

    Returns whether there was a model before, and where reading resumes.
    """
    cluster, address, settings = log.cluster, log.address, model.pipeline.settings
    if topic:
        topics = require_topics(cluster, settings.input_topics(topic))
        if not log.head():
            refuse_unshardable(address, topics)
            refuse_other_family(log, topics)
        ensure_state_topic(cluster, address)

    def replace(writer: LogWriter, replica: Replica | None) -> tuple[bool, Positions]:
        events_topic = topic or (replica and replica.events_topic)
        if not events_topic:
            raise log.no_model()
        topics = require_topics(cluster, settings.input_topics(events_topic))
        if replica is None:
            ensure_output_topics(cluster, address, topics[events_topic].partitions)
        partitions = own_partitions(topics, writer.shard)
        offsets = first_offsets(cluster, partitions, topics, None, model.provenance.topics)
        offsets |= cluster.group_offsets(address.name, partitions)
        inputs = positions_at(offsets, topics)
        inputs |= {name: writer.inputs[name] for name in topics if name in writer.inputs}
        if inputs != model.provenance.topics:
            model.pipeline.forget_waiting_events()
        writer.commit_snapshot(Kind.REPLACE, _inheriting(model, replica), inputs)
        return replica is not None, inputs

    if address.shard and (head := log.head()):
        refuse_another_count(address, head.shard)
    return intervene(log, replace)


def _inheriting(model: Snapshot, replica: Replica | None) -> Pipeline:
    """The model, with the events that wait now in place of those that waited in its time."""
    settings = model.pipeline.settings
    if not replica or structs.replace(replica.pipeline.settings, join=settings.join) != settings:
        return model.pipeline
    saved, present = model.pipeline.save(), replica.pipeline.save()
    saved.join = present.join
    for ours, theirs in zip(saved.models.values(), present.models.values(), strict=True):
        ours.waiting = theirs.waiting
    return Pipeline.restore(saved)


def skip(log: StateLog, past: Offsets) -> dict[Partition, tuple[int, int]]:
    """Move the offsets to where input exists, and beyond `past`. Return each move.

    An output topic that was deleted is made again.
    """
    cluster, address = log.cluster, log.address

    def move(writer: LogWriter, replica: Replica | None) -> dict[Partition, tuple[int, int]]:
        if replica is None:
            raise log.no_model()
        topics = require_topics(cluster, writer.inputs)
        family = address.name.rpartition(".")[0] if writer.shard else address.name
        ensure_output_topics(cluster, Address(family), topics[replica.events_topic].partitions)
        partitions = own_partitions(topics, writer.shard)
        starts, ends = cluster.start_offsets(partitions), cluster.end_offsets(partitions)
        for partition, offset in past.items():
            if offset >= ends.get(partition, 0):
                raise FatalError(f"the model's input has no offset {offset} in {partition}")
        saved, offsets = offsets_in(writer.inputs), {}
        for partition in partitions:
            same_topic = writer.inputs[partition.topic].id == topics[partition.topic].id
            wanted = max(saved.get(partition, 0) if same_topic else 0, past.get(partition, -1) + 1)
            offsets[partition] = min(max(wanted, starts[partition]), ends[partition])
        writer.commit_note(Kind.SKIP, positions_at(offsets, topics))
        moves = {part: (saved.get(part, 0), offset) for part, offset in offsets.items()}
        return {partition: move for partition, move in moves.items() if move[0] != move[1]}

    return intervene(log, move)


def intervene(log: StateLog, act: Callable[[LogWriter, Replica | None], Result]) -> Result:
    """Take over, `act`, resign. A failed commit may have happened, so `act` must bear a repeat."""
    if not log.cluster.describe([log.address.state.topic]):
        raise log.no_model()
    attempt = 1
    while True:
        follower = Follower.at_end(log, log.head())
        try:
            writer = LogWriter(follower, secrets.token_hex(8))
            with writer.checking():
                result = act(writer, follower.replica)
            writer.commit_note(Kind.RESIGN)
        except UnavailableError:
            # Most likely the learner fenced us in turn, before it could see who had fenced it.
            if attempt == ATTEMPTS:
                raise
            follower.close()
            attempt += 1
        else:
            return result
