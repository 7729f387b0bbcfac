"""What challengers cost in CPU, and how long predictions wait while a model is changed."""

import argparse
import itertools
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

import confluent_kafka
import orjson

from benchmarks.rig import OURS, Rig, Running, header, rig, row, until
from benchmarks.workloads import WORKLOADS
from stream_logreg.config.model import EventSettings, ModelSettings
from stream_logreg.events.records import Record, Records
from stream_logreg.pipeline import Pipeline
from stream_logreg.store import files
from stream_logreg.store.format import Snapshot

CLIENTS = ["librdkafka", "kafka-python"]
CHALLENGERS = {
    "None": [],
    "Four penalties": [f"--candidate=m{n}:l2={n}e-6" for n in range(1, 5)],
    "Four that each ignore a field": [
        f"--candidate=m{n}:ignore=f{n},ignore=c{n}" for n in range(1, 5)
    ],
}
RATE, STEADY_S, PATIENCE_S = 1000, 8, 60

Events = list[tuple[bytes, bytes]]

_names = itertools.count()


def trained(where: Rig, events: Events, derive: bool) -> list[object]:
    """The flags that start a service from a model of these events."""
    pipeline = Pipeline(ModelSettings(EventSettings(derive=derive)))
    pipeline.step(Records.of([Record("", 0, at, None, *e) for at, e in enumerate(events)]))
    files.save(path := where.directory / f"model-{next(_names)}", Snapshot(pipeline))
    return ["--load", path]


@contextmanager
def feeding(where: Rig, topic: str, events: Iterator[tuple[bytes, bytes]]) -> Iterator[dict]:
    """At a steady rate. Gives the time at which each event was sent, by its id."""
    sent_s: dict[str, float] = {}
    producer = confluent_kafka.Producer({"bootstrap.servers": where.brokers, "linger.ms": 0})

    def send() -> None:
        time.sleep(0.02)
        for key, value in itertools.islice(events, RATE // 50):
            sent_s[key.decode()] = time.monotonic()
            producer.produce(topic, value, key)
        producer.poll(0)  # or its queue would fill with delivery reports

    with repeating(send):
        yield sent_s
    producer.flush()


@contextmanager
def repeating(work: Callable[[], None]) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            work()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def cpu(where: Rig, label: str, client: str, model: list[object], events: Events) -> None:
    """The services run side by side on one topic, so that they meet the same machine."""
    where.load(topic := f"cpu-{next(_names)}", [])
    steady = RATE * STEADY_S
    first, fed, backlog = events[:RATE], events[RATE : RATE + steady], events[RATE + steady :]
    with ExitStack() as stack:
        flags = [*where.flags(topic, client), *model]
        services = [
            stack.enter_context(Running("run", *flags, "--name", f"{topic}-{place}", *challengers))
            for place, challengers in enumerate(CHALLENGERS.values())
        ]
        sender, total = where.cluster.fence(topic), 0

        def at_once(part: Events) -> None:
            sender.send(topic, [(0, key, value, None) for key, value in part])
            sender.commit(topic, {})

        def steadily(part: Events) -> None:
            with feeding(where, topic, iter(part)) as sent:
                until(lambda: len(sent) == len(part))

        def cost_us(send: Callable[[Events], None], part: Events) -> list[float]:
            nonlocal total
            before_s = [each.metric("process_cpu_seconds_total") for each in services]
            send(part)
            total += len(part)
            after_s: dict[int, float] = {}

            def is_done() -> bool:
                for place, each in enumerate(services):
                    if place not in after_s and each.metric("events_total") >= total:
                        after_s[place] = each.metric("process_cpu_seconds_total")
                return len(after_s) == len(services)

            until(is_done, 0.5, PATIENCE_S)
            return [1e6 * (after_s[place] - s) / len(part) for place, s in enumerate(before_s)]

        cost_us(at_once, first)
        for each in services:  # importing river is a part of the start
            each.await_metric("river_checked_events_total", 1, PATIENCE_S)
        for feed, send, part in [("steady", steadily, fed), ("backlog", at_once, backlog)]:
            none, *others = cost_us(send, part)
            cells = [f"{each:.0f} ({each / none:.2f}×)" for each in others]
            row(f"{label}, {client}, {feed}", f"{none:.0f}", *cells)
        sender.close()


def delays(where: Rig, label: str, client: str, model: list[object], events: Events) -> None:
    """From an event's sending until a read_committed consumer has its prediction."""
    where.load(topic := f"live-{next(_names)}", [])
    flags, waits_s = where.flags(topic, client), []

    def watch() -> None:
        for message in consumer.consume(1000, 0.01):
            waits_s.append(time.monotonic() - sent_s[orjson.loads(message.value())["id"]])

    def do(*command: str) -> tuple[str, str]:
        first = len(waits_s)
        done = subprocess.run([*OURS, *command, *flags], capture_output=True, text=True, check=True)
        count = len(sent_s)
        until(lambda: len(waits_s) > count + RATE, timeout_s=PATIENCE_S)
        return done.stdout, f"{max(waits_s[first:]):.2f}"

    with ExitStack() as stack:
        learner = stack.enter_context(Running("run", *flags, *model))
        learner.await_metric("step", 1, PATIENCE_S)
        features = learner.metric("features")
        standby = stack.enter_context(Running("run", *flags, *model))
        for each in (standby, stack.enter_context(Running("serve", *flags))):
            until(each.is_ready, timeout_s=PATIENCE_S)
        config = {"bootstrap.servers": where.brokers, "group.id": topic, "fetch.wait.max.ms": 10}
        consumer = stack.enter_context(closing(confluent_kafka.Consumer(config)))
        consumer.assign([confluent_kafka.TopicPartition(f"{topic}.predictions", 0, 0)])
        # The feed must not run dry on a slow machine, so its events come round again under new ids.
        endless = (
            (b"%d" % number, re.sub(rb'"id":"\d+"', b'"id":"%d"' % number, value))
            for number, (_, value) in enumerate(itertools.cycle(events))
        )
        sent_s = stack.enter_context(feeding(where, topic, endless))
        stack.enter_context(repeating(watch))
        until(lambda: len(waits_s) > max(3 * RATE, len(sent_s) - RATE), timeout_s=PATIENCE_S)
        printed, first = do("change", "--l2", "1e-6")
        undo = re.findall(r"commit:\d+", printed)[0]
        rest = ["change", "--candidate", "b:ignore=f1,ignore=c9"], ["promote", "b"]
        longest = [do(*each)[1] for each in (*rest, ["rollback", "--to", undo])]
        recoveries = sum(each.metric("recoveries_total") for each in (learner, standby))
    row(f"{label}, {client}", f"{features:,.0f}", first, *longest, f"{recoveries:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["cpu", "delays"])
    parser.add_argument("--client", choices=CLIENTS)
    parser.add_argument("--stream", choices=list(WORKLOADS))
    parser.add_argument("--derive", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    commands = "change", "change --candidate", "promote", "rollback", "Recoveries"
    # With how many events the model has learned, and how many more there are. The backlog holds a
    # search for crosses, which an older model makes less often.
    tables = {
        "delays": (delays, 20_000, 40_000, "The longest delay, in seconds", "Features", *commands),
        "cpu": (cpu, 70_000, 110_000, "CPU µs an event, by challengers", *CHALLENGERS),
    }
    with rig() as where:
        for name in [options.only] if options.only else tables:
            measure, learned, more, title, *columns = tables[name]
            header(title, "Stream, client", *columns)
            for stream in [options.stream] if options.stream else WORKLOADS:
                events = list(WORKLOADS[stream](learned + more))
                model = trained(where, events[:learned], options.derive)
                for client in [options.client] if options.client else CLIENTS:
                    measure(where, stream, client, model, events[learned:])


if __name__ == "__main__":
    main()
