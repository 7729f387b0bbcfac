"""What challengers cost in CPU, and how long predictions wait while a model is changed."""

import argparse
import itertools
import re
import subprocess
import threading
import time
from contextlib import ExitStack, closing
from statistics import median

import confluent_kafka
import orjson

from benchmarks.rig import ANY_PORT, OURS, Rig, Running, cost_of, header, rig, row, until
from benchmarks.workloads import WORKLOADS

CLIENTS = ["librdkafka", "kafka-python"]
KINDS = {"the default": [], "--no-derive": ["--no-derive"]}
FOUR = [f"--candidate=c{number}:l2={number}e-6" for number in range(1, 5)]
HANDFUL, RATE = 100, 1000

_names = itertools.count()


def cpu(where: Rig, events: int, rounds: int) -> None:
    """Start-up is measured on a handful of events, and left out."""

    def cpu_s(workload: str, count: int, client: str, flags: list[str]) -> float:
        run = [*OURS, "run", *where.flags(f"{workload}-{count}", client), *ANY_PORT, "--until-end"]
        return cost_of([*run, "--name", f"model-{next(_names)}", *flags]).cpu_s

    header("CPU µs an event", "Stream, model, client", "No challenger", "Four", "Ratio")
    for workload, count in itertools.product(WORKLOADS, (HANDFUL, events)):
        where.load(f"{workload}-{count}", WORKLOADS[workload](count))
    for workload, kind, client in itertools.product(WORKLOADS, KINDS, CLIENTS):
        start_s = cpu_s(workload, HANDFUL, client, KINDS[kind])
        none, four = (
            median(cpu_s(workload, events, client, flags) - start_s for _ in range(rounds))
            for flags in (KINDS[kind], KINDS[kind] + FOUR)
        )
        each = (f"{1e6 * seconds / (events - HANDFUL):.0f}" for seconds in (none, four))
        row(f"{workload}, {kind}, {client}", *each, f"{four / none:.2f}")


def delays(where: Rig, workload: str, client: str, learned: int) -> None:
    """From an event's sending until a read_committed consumer has its prediction."""
    topic, stop = f"live-{next(_names)}", threading.Event()
    events, flags = WORKLOADS[workload](learned + 600 * RATE), where.flags(topic, client)
    where.load(topic, itertools.islice(events, learned))
    sent_s: dict[str, float] = {}
    waits_s: list[float] = []

    def feed() -> None:
        producer = confluent_kafka.Producer({"bootstrap.servers": where.brokers, "linger.ms": 0})
        while not stop.wait(0.02):
            for key, value in itertools.islice(events, RATE // 50):
                sent_s[key.decode()] = time.monotonic()
                producer.produce(topic, value, key)
        producer.flush()

    def watch() -> None:
        config = {"bootstrap.servers": where.brokers, "group.id": topic + "-reader"}
        with closing(confluent_kafka.Consumer(config | {"fetch.wait.max.ms": 10})) as consumer:
            start = confluent_kafka.TopicPartition(f"{topic}.predictions", 0, learned)
            consumer.assign([start])
            while not stop.is_set():
                for message in consumer.consume(1000, 0.01):
                    if sent := sent_s.get(orjson.loads(message.value())["id"]):
                        waits_s.append(time.monotonic() - sent)

    def do(*command: str) -> tuple[str, str]:
        first = len(waits_s)
        done = subprocess.run([*OURS, *command, *flags], capture_output=True, text=True, check=True)
        count = len(sent_s)
        until(lambda: len(waits_s) > count + RATE)
        return done.stdout, f"{max(waits_s[first:]):.2f}"

    with ExitStack() as stack:
        learner = stack.enter_context(Running("run", *flags))
        learner.await_metric("step", learned)
        for command in ("run", "serve"):
            until(stack.enter_context(Running(command, *flags)).is_ready)
        features = learner.metric("features")
        for thread in (threading.Thread(target=feed), threading.Thread(target=watch)):
            thread.start()
            stack.callback(thread.join)
        stack.callback(stop.set)
        until(lambda: len(waits_s) > 2 * RATE)
        printed, first = do("change", "--l2", "1e-6")
        undo = re.findall(r"commit:\d+", printed)[0]
        rest = ["change", "--candidate", "b:ignore=f1,ignore=c9"], ["promote", "b"]
        longest = [do(*each)[1] for each in (*rest, ["rollback", "--to", undo])]
    row(f"{workload}, {client}", f"{features:,.0f}", first, *longest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["cpu", "delays"])
    options = parser.parse_args()
    with rig() as where:
        if options.only != "cpu":
            commands = "change", "change --candidate", "promote", "rollback"
            header("The longest delay, in seconds", "Stream, client", "Features", *commands)
            for workload, client in itertools.product(WORKLOADS, CLIENTS):
                delays(where, workload, client, options.events // 10)
        if options.only != "delays":
            cpu(where, options.events, options.rounds)


if __name__ == "__main__":
    main()
