"""What the benchmarks share: a broker with a full JIT, loaded topics, and a process's costs."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

from deploy.broker import LocalKafka
from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.kafka.connect import connect
from stream_logreg.kafka.protocol import Cluster

OURS = [sys.executable, "-m", "stream_logreg"]
ANY_PORT = ["--listen", "127.0.0.1:0"]


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mb: float


class Rig(NamedTuple):
    directory: Path
    brokers: str
    cluster: Cluster

    def load(self, topic: str, events: Iterable[tuple[bytes, bytes]], partitions: int = 1) -> None:
        self.cluster.create(topic, partitions, 1, {})
        remaining = iter(events)
        with closing(self.cluster.writer()) as writer:
            while block := list(islice(remaining, 10_000)):
                writer.send(topic, [(None, key, value, None) for key, value in block])
                writer.flush()

    def flags(self, topic: str, client: str = "librdkafka") -> list[str]:
        return ["--brokers", self.brokers, "--topic", topic, "--client", client]


@contextmanager
def rig() -> Iterator[Rig]:
    with (
        tempfile.TemporaryDirectory(prefix="stream-logreg-bench-") as directory,
        LocalKafka(Path(directory, "kafka"), jvm_options=["-Xmx1g", "-XX:+UseParallelGC"]) as kafka,
        closing(connect(ConnectionSettings(brokers=kafka.bootstrap, client="librdkafka"))) as link,
    ):
        yield Rig(Path(directory), kafka.bootstrap, link)


# Run by a small process of its own, because a child's peak memory starts from its parent's.
_METER = """
import os, sys
no_output = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=no_output)
_, status, usage = os.wait4(pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def cost_of(command: Sequence[object]) -> Cost:
    """CPU time is that of all the process's threads, and none of the broker's."""
    started_s = time.monotonic()
    metered = [sys.executable, "-c", _METER, *map(str, command)]
    done = subprocess.run(metered, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    cpu_s, peak = map(float, done.stdout.split())
    peak_bytes = peak if sys.platform == "darwin" else peak * 1024
    return Cost(cpu_s, time.monotonic() - started_s, peak_bytes / 1e6)


class Running:
    """One of our commands, in the background until the block ends. Making it waits for its port."""

    def __init__(self, *arguments: object) -> None:
        command = [*OURS, *map(str, arguments), *ANY_PORT]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert self.process.stderr is not None
        found = (re.findall(r"127\.0\.0\.1:\d+", line) for line in self.process.stderr)
        self.address = next(filter(None, found))[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.communicate()

    def get(self, path: str) -> tuple[int, str]:
        with closing(HTTPConnection(self.address, timeout=60)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def is_ready(self) -> bool:
        return self.get("/readyz")[0] == 200

    def metric(self, name: str) -> float:
        found = re.search(rf"^(stream_logreg_)?{name}({{.*}})? (.+)", self.get("/metrics")[1], re.M)
        return float(found[3]) if found else 0.0

    def await_metric(self, name: str, value: float, timeout_s: float = 600) -> None:
        until(lambda: self.metric(name) >= value, 0.2, timeout_s)


def until(condition: Callable[[], bool], pause_s: float = 0.02, timeout_s: float = 600) -> None:
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline_s:
            sys.exit("gave up waiting")
        time.sleep(pause_s)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(title: str, *names: str) -> None:
    print(f"\n### {title}\n")
    row(*names)
    row("---", *["--:"] * (len(names) - 1))
