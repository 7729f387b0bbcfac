"""What entities cost where their history says nothing, and the memory that ten million cards take.

`throughput --workload payments` has their speed where they are used.
"""

import argparse
import gc
import itertools
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.rig import ANY_PORT, OURS, cost_of, header, row
from benchmarks.workloads import PAYMENT_FLAGS, numeric, payments
from stream_logreg.config.model import EventSettings, ModelSettings
from stream_logreg.events.records import Records
from stream_logreg.pipeline import Pipeline

BATCH, STRETCH = 10_000, 500_000
NEW_SHARE = 0.9


def idle_cost(events: int) -> None:
    """Numeric events with a card and a device that mean nothing. Two pipelines take turns at each
    batch, with no client or log, whose cost would hide some of the difference."""
    header("CPU µs of a step, where history says nothing", "Events", "Default", "None", "Ratio")
    pipelines = [Pipeline(ModelSettings(EventSettings(entity=each))) for each in ((), ("none",))]
    lines, rng = (value for _, value in numeric(events)), np.random.default_rng(0)
    totals_s = []
    for stretch in range(1, events // STRETCH + 1):
        totals_s.append(spent_s := np.zeros(2))
        for turn in range(STRETCH // BATCH):
            ids = rng.integers([50_000, 2000], size=(BATCH, 2)).tolist()
            batch = [
                line.replace(b'"features":{', b'"features":{"card":"c%d","device":"d%d",' % (*own,))
                for own, line in zip(ids, lines, strict=False)
            ]
            for place in (turn % 2, 1 - turn % 2):  # the first pays for memory that is not cached
                started_s = time.process_time()
                pipelines[place].step(Records.of_lines(range(BATCH), batch))
                spent_s[place] += time.process_time() - started_s
        costs = (f"{each:.1f}" for each in spent_s / STRETCH * 1e6)
        row(f"{stretch * STRETCH:,}", *costs, f"{spent_s[0] / spent_s[1]:.2f}")
    ours, plain = np.sum(totals_s[1:], axis=0)
    row("After the first stretch", "", "", f"{ours / plain:.2f}")


def memory(cards: int) -> None:
    header("Nine payments in ten by a new card", "Distinct cards", "Resident MB")
    count = round(cards / NEW_SHARE)
    with tempfile.TemporaryDirectory(prefix="stream-logreg-bench-") as folder:
        model = Path(folder, "model")
        command = [*OURS, "run", "-", *ANY_PORT, *PAYMENT_FLAGS, "--save", model]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=2**20, **quiet) as process:
            records = payments(count, new_share=NEW_SHARE)
            for tenth in range(1, 11):
                part = itertools.islice(records, count // 10)
                process.stdin.writelines(value + b"\n" for _, value in part)
                resident = psutil.Process(process.pid).memory_info().rss
                row(f"{tenth * cards // 10:,}", f"{resident / 1e6:.0f}")
        if process.returncode:
            raise SystemExit(f"`run` ended with status {process.returncode}")
        again = cost_of([*OURS, "inspect", model, "--save", Path(folder, "copy")])
        print(
            f"\nThe file has {model.stat().st_size / 1e6:.0f} MB. Loading and saving it takes"
            f" {again.wall_s:.0f} s, and {again.peak_mb:.0f} MB at the peak."
        )
        subprocess.run([*OURS, "inspect", model, "--top", "1"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=3_000_000)
    parser.add_argument("--cards", type=int, default=10_000_000)
    options = parser.parse_args()
    gc.set_threshold(100_000)  # as the commands do
    if options.events:
        idle_cost(options.events)
    if options.cards:
        memory(options.cards)


if __name__ == "__main__":
    main()
