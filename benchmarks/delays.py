"""How long things take to show: a prediction, a takeover, a restored model, `serve`'s answers."""

import http.client
import itertools
import json
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from statistics import median

import numpy as np

from benchmarks.rig import OURS, Rig, Running, cost_of, header, rig, row, until
from benchmarks.workloads import WORKLOADS, clicks, numeric
from stream_logreg.kafka.protocol import Offsets, Partition

RATE = 1000
SECONDS = 30


@contextmanager
def feeding(
    where: Rig, topic: str, workload: str, count: int = 2 * RATE * SECONDS
) -> Iterator[dict[bytes | None, float]]:
    """Sends `RATE` events a second, and notes when each was handed to the producer."""
    sent_s: dict[bytes | None, float] = {}
    events, done = iter(list(WORKLOADS[workload](count))), threading.Event()

    def feed() -> None:
        with closing(where.cluster.writer()) as writer:
            started_s = time.monotonic()
            while not done.wait(0.005):
                due = int((time.monotonic() - started_s) * RATE) - len(sent_s)
                block = list(itertools.islice(events, due))
                sent_s.update((key, time.monotonic()) for key, _ in block)
                writer.send(topic, [(None, key, value, None) for key, value in block])
                writer.flush()

    with ThreadPoolExecutor(1) as pool:
        feeder = pool.submit(feed)
        try:
            yield sent_s
        finally:
            done.set()
            feeder.result()


def delays_ms(
    where: Rig, starts: Offsets, sent_s: dict[bytes | None, float], count: int
) -> list[float]:
    """From each event's sending to its prediction's arrival at a read_committed reader."""
    delays: list[float] = []
    with closing(where.cluster.reader(starts)) as reader:
        while len(delays) < count:
            for records in reader.poll(0.1).values():
                delays += [1000 * (time.monotonic() - sent_s[record.key]) for record in records]
    return delays


def prediction_delay(where: Rig) -> None:
    columns = ["Median ms", "99th percentile ms"]
    header(f"At {RATE:,} events a second", "Workload, client, partitions", *columns)
    for workload, client, partitions in [
        ("numeric", "librdkafka", 1),
        ("numeric", "kafka-python", 1),
        ("numeric", "kafka-python", 6),
        ("clicks", "librdkafka", 6),
    ]:
        where.load(topic := f"delay-{workload}-{client}-{partitions}", [], partitions)
        with Running("run", *where.flags(topic, client)) as service:
            until(service.is_ready)
            starts = {Partition(f"{topic}.predictions", number): 0 for number in range(partitions)}
            with feeding(where, topic, workload) as sent_s:
                delays = delays_ms(where, starts, sent_s, RATE * SECONDS)
        middle, tail = np.percentile(delays, [50, 99])
        row(f"{workload}, {client}, {partitions}", f"{middle:.0f}", f"{tail:.0f}")


def takeover(where: Rig) -> None:
    header("Longest delay of a prediction while a standby takes over", "After", "Seconds")
    small = itertools.product(["librdkafka", "kafka-python"], ["TERM", "KILL"], [0])
    for client, signal, earlier in [*small, ("librdkafka", "TERM", 500_000)]:
        where.load(topic := f"takeover-{client}-{signal}-{earlier}", clicks(earlier))
        with Running("run", *where.flags(topic, client)) as first:
            until(first.is_ready)
            with Running("run", *where.flags(topic, client)) as second:
                until(second.is_ready)
                second.await_metric("step", earlier)
                start = where.cluster.end_offsets([Partition(f"{topic}.predictions", 0)])
                end = first.process.terminate if signal == "TERM" else first.process.kill
                with feeding(where, topic, "numeric") as sent_s:
                    threading.Timer(2, end).start()
                    longest_s = max(delays_ms(where, start, sent_s, 4 * RATE)) / 1000
        row(f"SIG{signal}, {client}, after {earlier:,} clicks", f"{longest_s:.1f}")


def _poster(server: Running) -> Callable[[bytes], bytes]:
    link = http.client.HTTPConnection(server.address)

    def post(body: bytes) -> bytes:
        link.request("POST", "/predict", body)
        return link.getresponse().read()

    return post


def _time_requests(server: Running, size: int, title: str) -> None:
    """Each event has a new id, so that none is taken for a retry."""
    post, took_s, requests = _poster(server), [], 5000 if size == 1 else 1000
    events = [json.loads(value) for _, value in numeric(size)]
    cpu_s = server.metric("process_cpu_seconds_total")
    for _ in range(requests):
        body = json.dumps([each | {"id": uuid.uuid4().hex} for each in events]).encode()
        started_s = time.perf_counter()
        post(body)
        took_s.append(time.perf_counter() - started_s)
    cpu_s = server.metric("process_cpu_seconds_total") - cpu_s
    rates = (f"{size * requests / seconds:,.0f}" for seconds in (sum(took_s), cpu_s))
    row(title, *rates, *(f"{1000 * s:.2f}" for s in np.percentile(took_s, [50, 99])))


def serving(where: Rig) -> None:
    where.load(topic := "served", numeric(10_000))
    with Running("run", *where.flags(topic)) as learner:
        learner.await_metric("step", 10_000)
        with Running("serve", *where.flags(topic)) as server:
            until(server.is_ready)
            post = _poster(server)
            columns = [
                "Events a second",
                "Per server CPU second",
                "Median ms",
                "99th percentile ms",
            ]
            header("serve, to one client that waits for each answer", "A request holds", *columns)
            for size in (1, 100):
                _time_requests(server, size, f"{size}")

            behind_s = []
            for step, event in enumerate(numeric(20), 10_001):
                started_s = time.monotonic()
                where.load(topic, [event])
                until(lambda step=step: json.loads(post(b"{}"))["step"] == step)
                behind_s.append(time.monotonic() - started_s)
        for client, size in [("librdkafka", 1), ("kafka-python", 1), ("librdkafka", 100)]:
            with Running("serve", *where.flags(topic, client), "--record") as server:
                until(server.is_ready)
                _time_requests(server, size, f"{size}, --record, {client}")
    print(
        f"\nAn event changes serve's model within {max(behind_s):.2f} s of being sent (20 tries)."
    )


def main() -> None:
    help_s = median(cost_of([*OURS, "run", "--help"]).wall_s for _ in range(9))
    print(f"`run --help` answers in {help_s:.2f} s.")
    with rig() as where:
        where.load("warm", numeric(300_000))
        with Running("run", *where.flags("warm")) as service:
            service.await_metric("step", 300_000)
        prediction_delay(where)
        takeover(where)
        serving(where)


if __name__ == "__main__":
    main()
