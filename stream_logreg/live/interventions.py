"""What an operator can do to a live model while instances run.

Each takes over the log as an instance would, makes one commit and resigns. The learner is fenced,
reads that commit as any other, and carries on from it. Nothing is erased, so a rollback undoes it.
"""

import secrets
from collections.abc import Callable
from typing import TypeVar

from stream_logreg.broker.protocol import Offsets, Partition
from stream_logreg.errors import FatalError, UnavailableError
from stream_logreg.live.address import Address
from stream_logreg.live.entries import Commit, Kind
from stream_logreg.live.follower import Follower, no_model, require_model
from stream_logreg.live.founding import first_offsets
from stream_logreg.live.inputs import offsets_in, own_partitions, positions_at
from stream_logreg.live.log_reader import Link
from stream_logreg.live.log_writer import LogWriter, take_over
from stream_logreg.live.replica import Replica
from stream_logreg.live.topics import ensure_state_topic
from stream_logreg.pipeline import Pipeline, State
from stream_logreg.sources.topics import require_topics
from stream_logreg.state.codec import Snapshot, is_about_waiting_events

ATTEMPTS = 5

Result = TypeVar("Result")


def rollback(link: Link, address: Address, model: Snapshot, rewind: bool) -> Commit:
    """Make `model` the live one, and return the commit whose state it replaces."""
    replaced: list[Commit] = []

    def replace(writer: LogWriter, replica: Replica | None) -> None:
        if replica is None:
            raise no_model(address)
        if differences := replica.pipeline.settings.differences(model.pipeline.settings):
            raise FatalError(
                f"{'; '.join(differences)}, so running instances would stop. To change settings,"
                f" run `{address.command('reset')} --load FILE`, and restart them with the new"
                " ones. `inspect --at ... --save FILE` writes an earlier state to a file"
            )
        replaced.append(replica.head)
        if not rewind:
            writer.commit_snapshot(Kind.REPLACE, _inheriting(model, replica), writer.inputs)
        elif offsets_in(model.provenance.topics).keys() == offsets_in(writer.inputs).keys():
            writer.commit_snapshot(Kind.REPLACE, model.pipeline, model.provenance.topics)
        else:
            raise FatalError("--rewind: that model did not read the live model's partitions")

    intervene(link, address, replace)
    return replaced[0]


def reset(link: Link, address: Address, topic: str | None, model: Snapshot) -> None:
    """Make `model` the live one. Reading carries on where it stopped, if that is known."""
    cluster = link.cluster
    if topic:
        require_topics(cluster, model.pipeline.settings.input_topics(topic))
        ensure_state_topic(cluster, address)

    def replace(writer: LogWriter, replica: Replica | None) -> None:
        events_topic = topic or (replica and replica.events_topic)
        if not events_topic:
            raise no_model(address)
        topics = require_topics(cluster, model.pipeline.settings.input_topics(events_topic))
        partitions = own_partitions(topics, writer.shard)
        offsets = first_offsets(cluster, partitions, topics, None, model.provenance.topics)
        offsets |= cluster.group_offsets(address.name, partitions)
        inputs = positions_at(offsets, topics)
        inputs |= {name: writer.inputs[name] for name in topics if name in writer.inputs}
        writer.commit_snapshot(Kind.REPLACE, _inheriting(model, replica), inputs)

    intervene(link, address, replace)


def _inheriting(model: Snapshot, replica: Replica | None) -> Pipeline:
    """The model, with the events that wait now in place of those that waited in its time."""
    if replica is None or replica.pipeline.join is None:
        return model.pipeline
    names, arrays, _ = model.pipeline.snapshot()
    heir = Pipeline(model.pipeline.settings)
    if replica.pipeline.settings == heir.settings:
        present = replica.pipeline.snapshot()
        said = {name: a for name, a in present.arrays.items() if is_about_waiting_events(name)}
        heir.apply(State(names, arrays | said, present.join))
    else:
        heir.apply(State(names, arrays, None))
    return heir


def skip(link: Link, address: Address, past: Offsets) -> dict[Partition, tuple[int, int]]:
    """Move the offsets to where input exists, and beyond `past`. Return each move."""
    cluster = link.cluster

    def move(writer: LogWriter, replica: Replica | None) -> dict[Partition, tuple[int, int]]:
        if replica is None:
            raise no_model(address)
        topics = require_topics(cluster, writer.inputs)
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

    return intervene(link, address, move)


def intervene(
    link: Link, address: Address, act: Callable[[LogWriter, Replica | None], Result]
) -> Result:
    """`act` gives the same state if it is repeated, since a failed commit may have happened."""
    require_model(link, address)
    attempt = 1
    while True:
        follower = Follower(link, address)
        try:
            writer = take_over(follower, secrets.token_hex(8))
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
