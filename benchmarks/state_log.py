"""What the state log costs: bytes for each event, and the longest that a restore can take."""

import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice, pairwise

from benchmarks.delays import RATE, feeding
from benchmarks.rig import ANY_PORT, Rig, Running, cost_of, header, rig, row, until
from benchmarks.workloads import WORKLOADS, clicks, late_clicks
from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.kafka.connect import connect
from stream_logreg.kafka.stream import MAX_BATCH_RECORDS
from stream_logreg.log.address import Address
from stream_logreg.log.entries import Kind, SnapshotRef
from stream_logreg.log.follower import Follower
from stream_logreg.log.reader import StateLog

MILLION = 1_000_000
STEADY_S = 600
# `run`, with so many records in a commit at most. 50 is what it makes of 1,000 events a second.
_RUN = """
import sys
from stream_logreg.cli.main import main
from stream_logreg.kafka import stream
stream.MAX_BATCH_RECORDS = int(sys.argv[1])
sys.exit(main(["run", "--until-end", *sys.argv[2:]]))
"""


def bytes_an_event(where: Rig, workload: str, is_backlog: bool) -> list[str]:
    """From a new model to its clean stop, whose snapshot is on the disk but not in the metric."""
    count = MILLION if is_backlog else RATE * STEADY_S
    where.load(topic := f"bytes-{workload}-{count}", WORKLOADS[workload](count * is_backlog))
    with Running("run", *where.flags(topic)) as service:
        until(service.is_ready)
        with feeding(where, topic, workload, count * (not is_backlog)):
            service.await_metric("step", count, timeout_s=2 * STEADY_S)
        counted = service.metric("state_written_bytes_total")
    on_disk = sum(file.stat().st_size for file in where.directory.rglob(f"{topic}.state-0/*.log"))
    as_json = sum(len(value) for _, value in WORKLOADS[workload](count))
    name = f"{workload}, {'a backlog' if is_backlog else f'{RATE:,} a second'}"
    return [name, *(f"{size / count:.0f}" for size in (as_json, counted, on_disk))]


def state_bytes(where: Rig) -> None:
    header("Bytes for each event", "Workload", "Its JSON", "The metric", "The broker's disk")
    for workload in WORKLOADS:
        row(*bytes_an_event(where, workload, is_backlog=True))
    with ThreadPoolExecutor() as pool:
        for cells in pool.map(lambda name: bytes_an_event(where, name, False), WORKLOADS):
            row(*cells)


def worst_restores(
    where: Rig, topic: str, events: Iterator[tuple[bytes, bytes]], first: int, flags: Iterable[str]
) -> None:
    """The `first` events fill the state. More are learned until a whole tail has been written."""
    log = StateLog(where.cluster, Address(topic))
    full = MAX_BATCH_RECORDS
    for count, batch in [(first, full), (2 * MILLION, full), (700_000, 50)]:
        where.load(topic, islice(events, count))
        start = log.end_offset() if log.head() else None
        cost_of([sys.executable, "-c", _RUN, batch, *where.flags(topic), *ANY_PORT, *flags])
        if start is None:
            continue
        pairs = pairwise(commit for commit, _ in log.commits(start))
        ends = [last for last, following in pairs if following.kind is Kind.SNAPSHOT]
        last = max(ends[:-1], key=lambda commit: commit.work_s)  # not that of the clean stop
        for client in ("librdkafka", "kafka-python"):
            place = last.latest_snapshot.offset, last.latest_snapshot.number, last.number
            cost = cost_of(
                [sys.executable, "-m", __spec__.name, where.brokers, client, topic, *place]
            )
            tail = f"{last.step - last.latest_snapshot.step:,} in commits of {batch:,}"
            row(topic, tail, client, f"{cost.wall_s:.1f}", f"{cost.peak_mb:.0f}")


def restore(brokers: str, client: str, topic: str, offset: int, first: int, last: int) -> None:
    """As a process would if the learner had been killed after the commit `last`."""
    with closing(connect(ConnectionSettings(brokers=brokers, client=client))) as cluster:
        follower = Follower(
            StateLog(cluster, Address(topic)), SnapshotRef(offset, first, 0, 0, 0, 0)
        )
        replica = next(each for each in follower.replicas() if each.head.number == last)
    pipeline = replica.pipeline
    # A full vocabulary gives up a quarter of its million.
    size, least = (
        (pipeline.pending, 990_000) if pipeline.join else (len(pipeline.model.vocabulary), 750_000)
    )
    if replica.differs or size < least:
        sys.exit(f"the restored state has {size:,} entries, and differs: {replica.differs}")


def restores(where: Rig) -> None:
    columns = ["Events to repeat", "Client", "Seconds, with start-up", "Peak MB"]
    header("Restoring just before a snapshot is due", "State", *columns)
    worst_restores(where, "features", clicks(6 * MILLION), 3 * MILLION, ["--max-features=1000000"])
    join = ["--label-window=990s", "--missing-label=negative"]
    waiting = ((b"", value) for value in late_clicks(4 * MILLION))
    worst_restores(where, "waiting", waiting, 1_100_000, join)


if __name__ == "__main__":
    if sys.argv[1:]:
        restore(*sys.argv[1:4], *map(int, sys.argv[4:]))
    else:
        with rig() as where:
            restores(where)
            state_bytes(where)
