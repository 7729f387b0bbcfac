"""What the service costs when idle, and whether it stays level under a stream that never repeats.

    python -m benchmarks.soak [--minutes 20]

A learner and a standby for each client run on a real broker, and are scraped as Prometheus would.
Every event brings two new categories, so the vocabulary soon passes its cap. The exit status is 1
if a process ends, falls behind, grows in the second half of the run, or is costly when idle.
"""

import argparse
import json
import math
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from deploy.broker import LocalKafka

COMMAND = [sys.executable, "-m", "stream_logreg"]
CLIENTS = ("kafka-python", "librdkafka")
EVENTS_A_SECOND = 200
MAX_FEATURES = 50_000
SCRAPE_EVERY_S = 15
IDLE_S = 60
MAX_IDLE_SHARE = 0.02
MAX_MEMORY_GROWTH = 1.03


class Sample(NamedTuple):
    own_mb: float  # without the pages of files, which the system drops and reads again at will
    threads: int
    handles: int


class Instance:
    def __init__(self, name: str, process: psutil.Popen, log: Path) -> None:
        self.name = name
        self.samples: list[Sample] = []
        self._process = process
        self._url = wait_for(lambda: re.search(r"http://\S+", log.read_text()), "an address")[0]

    def metric(self, pattern: str) -> float:
        with urllib.request.urlopen(self._url, timeout=30) as response:
            found = re.search(rf"^stream_logreg_{pattern}.* (\S+)$", response.read().decode(), re.M)
        return float(found[1]) if found else 0

    def cpu_s(self) -> float:
        return sum(self._process.cpu_times()[:2])

    def sample(self) -> Sample:
        process, memory = self._process, self._process.memory_info()
        own_mb = (memory.rss - getattr(memory, "shared", 0)) / 1e6
        sample = Sample(own_mb, process.num_threads(), process.num_fds())
        self.metric("step")  # last, or the scrape's own socket may be counted as it closes
        return sample

    def quarter(self, number: int) -> Sample:
        """The medians in one quarter of the run, which a passing snapshot does not move."""
        size = len(self.samples) / 4
        samples = self.samples[round((number - 1) * size) : round(number * size)]
        return Sample(*map(statistics.median_low, zip(*samples, strict=True)))

    def is_level(self) -> bool:
        early, late = self.quarter(2), self.quarter(4)
        return (
            late.own_mb <= early.own_mb * MAX_MEMORY_GROWTH
            and late.threads <= early.threads
            and late.handles <= early.handles
        )


def wait_for(condition: Callable[[], Any], what: str) -> Any:
    deadline_s = time.monotonic() + 180
    while not (result := condition()):
        if time.monotonic() > deadline_s:
            raise SystemExit(f"gave up waiting for {what}")
        time.sleep(0.5)
    return result


@contextmanager
def child(*arguments: object, **options: Any) -> Iterator[psutil.Popen]:
    with psutil.Popen([*COMMAND, *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def instance(client: str, role: str, flags: list[str], folder: Path) -> Iterator[Instance]:
    log = folder / f"{client}-{role}.log"
    own = ["--client", client, "--name", client, "--max-features", MAX_FEATURES]
    with (
        log.open("w") as errors,
        child("run", *flags, *own, "--listen", "127.0.0.1:0", stderr=errors) as process,
    ):
        started = Instance(f"{client}, {role}", process, log)
        wait_for(lambda: started.metric(f'role{{.*role="{role}"'), started.name)
        yield started


def event_line(number: int) -> str:
    numbers = {f"x{index}": round(random.gauss(0, 1), 4) for index in range(10)}
    label = random.random() < 1 / (1 + math.exp(numbers["x1"] - 2 * numbers["x0"]))
    categories = {"user": f"u{number}", "page": f"p{number}", "city": f"c{number % 300}"}
    return json.dumps({"id": number, "features": numbers | categories, "label": label}) + "\n"


def load(feed: psutil.Popen, instances: list[Instance], first: int, seconds: int) -> int:
    """Return the number of events sent so far, once every instance has them all."""
    started_s = time.monotonic()
    for second in range(1, seconds + 1):
        feed.stdin.writelines(map(event_line, range(first, first + EVENTS_A_SECOND)))
        feed.stdin.flush()
        first += EVENTS_A_SECOND
        if second % SCRAPE_EVERY_S == 0:
            for each in instances:
                each.samples.append(each.sample())
        time.sleep(max(0, started_s + second - time.monotonic()))
    wait_for(lambda: all(each.metric("step") == first for each in instances), f"step {first}")
    return first


def idle_shares(instances: list[Instance]) -> list[float]:
    started_s, before_s = time.monotonic(), [each.cpu_s() for each in instances]
    for _ in range(IDLE_S // SCRAPE_EVERY_S):
        time.sleep(SCRAPE_EVERY_S)
        for each in instances:
            each.sample()
    took_s = time.monotonic() - started_s
    return [(each.cpu_s() - at) / took_s for each, at in zip(instances, before_s, strict=True)]


def report(instances: list[Instance]) -> None:
    print("\n| Process | Own MB, by quarter | Threads | Handles | Features | Recoveries |")
    print("|---|---|---|---|--:|--:|")
    for each in instances:
        quarters = [each.quarter(number) for number in (1, 2, 3, 4)]
        cells = [", ".join(f"{x:.0f}" for x in column) for column in zip(*quarters, strict=True)]
        cells += [f"{each.metric(name):,.0f}" for name in ("features", "recoveries")]
        print(f"| {each.name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=int, default=20, help="0 measures only the idle cost")
    minutes = parser.parse_args().minutes

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kafka = stack.enter_context(LocalKafka(folder / "kafka"))
        flags = ["--brokers", kafka.bootstrap, "--topic", "events"]
        create = [*COMMAND, "feed", "-", *flags, "--partitions", "3"]
        subprocess.run(create, input=event_line(0), text=True, check=True)
        feed = stack.enter_context(child("feed", "-", *flags, stdin=subprocess.PIPE, text=True))
        instances = [
            stack.enter_context(instance(client, role, flags, folder))
            for client in CLIENTS
            for role in ("learner", "standby")
        ]

        sent = load(feed, instances, first=1, seconds=3)
        faults = []
        for each, share in zip(instances, idle_shares(instances), strict=True):
            print(f"{each.name}: {share:.2%} of a core when idle", flush=True)
            faults += [f"{each.name} is costly when idle"] * (share >= MAX_IDLE_SHARE)
        if minutes:
            print(f"{load(feed, instances, sent, minutes * 60):,} events in {minutes} minutes")
            report(instances)
            faults += [f"{each.name} grew" for each in instances if not each.is_level()]
    sys.exit("; ".join(faults) or 0)


if __name__ == "__main__":
    main()
