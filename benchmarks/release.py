"""Each interface beside the released code, which is taken from git: CPU time, on small and large
inputs. The two take turns, and the best of the rounds counts. Only documented calls are made."""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.rig import OURS, Running, cost_of, header, row
from benchmarks.workloads import WORKLOADS
from stream_logreg import OnlineModel

RELEASE = "7f378a7"
ROOT = Path(__file__).parents[1]
SMALL, LARGE = 100, 100_000
CHALLENGERS = {
    "no challenger": [],
    "four challengers": [f"--candidate=c{n}:l2={n + 1}e-6" for n in range(4)],
    "four that each ignore a field": [f"--candidate=c{n}:ignore=*{n}" for n in range(4)],
}


def write_inputs(directory: Path, workload: str) -> None:
    lines = [value for _, value in WORKLOADS[workload](LARGE)]
    events = list(map(json.loads, lines))
    for count in (SMALL, LARGE):
        (directory / f"{count}.jsonl").write_bytes(b"\n".join(lines[:count]))
        with (directory / f"{count}.csv").open("w", newline="") as file:
            table = csv.DictWriter(file, [*events[0]["features"], "label"])
            table.writeheader()
            table.writerows(each["features"] | {"label": each["label"]} for each in events[:count])


def cpu_us(count: int, work: Callable[[], object]) -> float:
    started_s = time.process_time()
    work()
    return (time.process_time() - started_s) / count * 1e6


def serving_us(model: Path, lines: list[bytes], size: int, requests: int) -> float:
    body = lines[0] if size == 1 else b"[%s]" % b",".join(lines[:size])
    with Running("serve", model) as server:
        while not server.is_ready():
            time.sleep(0.1)
        connection, process = HTTPConnection(server.address), psutil.Process(server.process.pid)
        for count in (requests // 5, requests):
            before_s = sum(process.cpu_times()[:2])
            for _ in range(count):
                connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
                assert b"probability" in connection.getresponse().read()
        connection.close()
        return (sum(process.cpu_times()[:2]) - before_s) / requests * 1e6


def measure(directory: Path) -> dict[str, float]:
    """Of the package that this process has imported."""

    def command_s(name: str, file: str, *flags: object) -> float:
        return cost_of([*OURS, name, directory / file, *flags]).cpu_s

    command_s("replay", f"{LARGE}.jsonl", "--save", model := directory / "model")
    small_s, large_s = (command_s("replay", f"{count}.csv") for count in (SMALL, LARGE))
    costs = {"replay of 100 rows of CSV, ms": small_s * 1e3}
    costs["replay of a large CSV, µs a row"] = (large_s - small_s) / LARGE * 1e6
    for name, flags in CHALLENGERS.items():
        run = partial(command_s, "run")
        flags = [*flags, "--listen", "127.0.0.1:0"]
        run(f"{SMALL}.jsonl", *flags)
        extra_s = run(f"{LARGE}.jsonl", *flags) - run(f"{SMALL}.jsonl", *flags)
        costs[f"run with {name}, µs an event"] = extra_s / LARGE * 1e6
    lines = (directory / f"{LARGE}.jsonl").read_bytes().splitlines()
    costs["serve, µs a request of 1"] = serving_us(model, lines, 1, 2000)
    costs["serve, µs a request of 1,000"] = serving_us(model, lines, 1000, 100)

    X = pd.read_csv(directory / f"{LARGE}.csv", dtype={f"c{n}": str for n in range(22)})
    y, learner = X.pop("label"), OnlineModel()
    learner.learn_many(X[:1000], y[:1000])  # loads the kernels
    rows = X[:3000].to_dict("records")
    costs["learn_one, µs"] = cpu_us(len(rows), lambda: list(map(learner.learn_one, rows, y)))
    many = learner.learn_many
    costs["learn_many of 10 rows, µs"] = cpu_us(
        50, lambda: [many(X[:10], y[:10]) for _ in range(50)]
    )
    costs["learn_many of a large frame, µs a row"] = cpu_us(LARGE, partial(many, X, y))
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure)))
        return
    with tempfile.TemporaryDirectory(prefix="stream-logreg-bench-") as name:
        archive = subprocess.check_output(["git", "archive", RELEASE, "stream_logreg"], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=name, check=True)
        command = [sys.executable, "-m", "benchmarks.release", "--measure", name]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}  # the folder that it runs in is first
        for workload in WORKLOADS:
            write_inputs(Path(name), workload)
            runs = [
                json.loads(subprocess.check_output(command, cwd=tree, env=environment))
                for _ in range(options.rounds)
                for tree in (name, ROOT)
            ]
            header(f"CPU time: {workload}", "", "Released", "Now", "Released ÷ now")
            for case in runs[0]:
                then, now = (min(run[case] for run in runs[first::2]) for first in (0, 1))
                row(case, f"{then:,.1f}", f"{now:,.1f}", f"{then / now:.2f}")


if __name__ == "__main__":
    main()
