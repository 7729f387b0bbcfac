"""Events for each CPU second, ours beside the peers', Kafka to Kafka and from a file.

Contestants take turns, round after round. Each also runs on a handful of events, and what that
costs is its start-up, which is left out of the rates. A ratio is taken within each round, and shown
as the median, the least and the greatest.
"""

import argparse
import itertools
import sys
from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

import orjson

from benchmarks.peers import WABBIT_FLAGS, wabbit_line
from benchmarks.rig import ANY_PORT, OURS, Cost, Rig, cost_of, header, rig, row
from benchmarks.workloads import ORDER_FLAGS, PAYMENT_FLAGS, WORKLOADS, orders, payments

PEERS = [sys.executable, "-m", "benchmarks.peers"]
NATIVE_WABBIT = "import sys, vowpalwabbit as vw; vw.Workspace(sys.argv[1]).finish()"
STREAMS = WORKLOADS | {"orders": orders, "payments": payments}
LATE_FLAGS = {"orders": ORDER_FLAGS, "payments": PAYMENT_FLAGS}
HANDFUL = 100
SLOW_SHARE = 5  # the slow contestants get a fifth of the events

_names = itertools.count()


class Contestant(NamedTuple):
    name: str
    is_fast: bool
    command: Callable[[int], Sequence[object]]  # for a number of events


def on_kafka(where: Rig, workload: str) -> list[Contestant]:
    def peer(client: str, model: str) -> Callable[[int], Sequence[object]]:
        return lambda count: [*PEERS, client, model, where.brokers, f"{workload}-{count}", count]

    def ours(client: str, *flags: str) -> Callable[[int], Sequence[object]]:
        return lambda count: [
            *(*OURS, "run", *where.flags(f"{workload}-{count}", client), *ANY_PORT),
            *("--until-end", "--name", f"model-{next(_names)}", *flags),
        ]

    flags, script = (LATE_FLAGS[workload], workload) if workload in LATE_FLAGS else ([], "river")
    contestants = [
        Contestant("stream-logreg", True, ours("kafka-python", *flags)),
        Contestant("librdkafka, orjson, river", False, peer("librdkafka", script)),
        Contestant("with --client librdkafka", True, ours("librdkafka", *flags)),
    ]
    if workload in LATE_FLAGS:
        return contestants
    return [
        *contestants,
        Contestant("kafka-python, json, river", False, peer("kafka-python", "river")),
        Contestant("pass-through, librdkafka", True, peer("librdkafka", "nothing")),
        Contestant("stream-logreg --no-derive", True, ours("kafka-python", "--no-derive")),
        Contestant("librdkafka, orjson, Vowpal Wabbit", False, peer("librdkafka", "wabbit")),
    ]


def on_files(where: Rig, workload: str) -> list[Contestant]:
    def file(count: int) -> str:
        return str(where.directory / f"{workload}-{count}")

    eight = [f"--candidate=c{number}:l2={number}e-6" for number in range(8)]

    def replay(*flags: str) -> Callable[[int], Sequence[object]]:
        return lambda count: [*OURS, "replay", file(count), *flags]

    return [
        Contestant("stream-logreg replay", True, replay()),
        Contestant("with eight candidates", True, replay(*eight)),
        Contestant("river, progressive validation", False, lambda n: [*PEERS, "file", "", file(n)]),
        Contestant(
            "Vowpal Wabbit's driver, on its own format",
            True,
            lambda n: [sys.executable, "-c", NATIVE_WABBIT, f"{WABBIT_FLAGS} -d {file(n)}.vw"],
        ),
    ]


def prepare(where: Rig, workload: str, count: int, partitions: int) -> None:
    name, events = f"{workload}-{count}", list(STREAMS[workload](count))
    where.load(name, events, partitions)
    where.load(f"{name}.peer", [], partitions)
    if workload in LATE_FLAGS:
        return
    (where.directory / name).write_bytes(b"".join(value + b"\n" for _, value in events))
    parsed = (orjson.loads(value) for _, value in events)
    lines = (wabbit_line(event["features"], event["label"]) + "\n" for event in parsed)
    (where.directory / f"{name}.vw").write_text("".join(lines))


def race(title: str, contestants: list[Contestant], events: int, rounds: int) -> None:
    counts = {each: events if each.is_fast else events // SLOW_SHARE for each in contestants}
    runs: dict[Contestant, list[tuple[Cost, Cost]]] = {each: [] for each in contestants}
    for _ in range(rounds):
        for each in contestants:
            runs[each].append((cost_of(each.command(HANDFUL)), cost_of(each.command(counts[each]))))

    columns = ["Events", "Per CPU second", "Per wall second", "Ours ÷ it", "Peak MB", "Start-up s"]
    header(title, "", *columns)
    our_rates: list[float] = []
    for each, costs in runs.items():
        count = counts[each] - HANDFUL
        rates = [count / (full.cpu_s - start.cpu_s) for start, full in costs]
        wall_rate = median(count / (full.wall_s - start.wall_s) for start, full in costs)
        our_rates = rates if each.name.startswith("stream-logreg") else our_rates
        ratios = [ours / theirs for ours, theirs in zip(our_rates, rates, strict=True)]
        spread = f"{median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"
        row(
            *(each.name, f"{counts[each]:,}", f"{median(rates):,.0f}", f"{wall_rate:,.0f}"),
            "" if rates is our_rates else spread,
            f"{max(full.peak_mb for _, full in costs):.0f}",
            f"{median(start.wall_s for start, _ in costs):.1f}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--partitions", type=int, default=1)
    parser.add_argument("--workload", choices=STREAMS, action="append")
    options = parser.parse_args()
    with rig() as where:
        for workload in options.workload or STREAMS:
            for count in (HANDFUL, options.events // SLOW_SHARE, options.events):
                prepare(where, workload, count, options.partitions)
            cost_of(on_kafka(where, workload)[0].command(options.events))  # warms the broker too
            racing = on_kafka(where, workload)
            race(f"Kafka to Kafka: {workload}", racing, options.events, options.rounds)
            if workload not in LATE_FLAGS:
                racing = on_files(where, workload)
                race(f"From a file: {workload}", racing, options.events, options.rounds)


if __name__ == "__main__":
    main()
