"""Memory over a long stream of raw events, each of which brings names that never come again."""

import argparse
import subprocess

import psutil

from benchmarks.rig import ANY_PORT, OURS, header, row
from benchmarks.workloads import visits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    events = parser.parse_args().events
    header("A unique id, a timestamp and text in each event", "Events", "Resident MB")
    command = [*OURS, "run", "-", *ANY_PORT]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=2**20, **quiet) as process:
        for count, line in enumerate(visits(events), 1):
            process.stdin.write(line + b"\n")
            if count % (events // 10) == 0:
                row(f"{count:,}", f"{psutil.Process(process.pid).memory_info().rss / 1e6:.0f}")
    if process.returncode:
        raise SystemExit(f"`run` ended with status {process.returncode}")


if __name__ == "__main__":
    main()
