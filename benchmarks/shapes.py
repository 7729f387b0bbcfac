"""What the shape of events, and bad records, add to a replay's CPU time.

The differences are smaller than a shared machine's changes of speed. So the replays run at once,
on one core where the system can pin them, and all meet the same machine.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.rig import OURS, cost_of, header, row
from benchmarks.workloads import NESTED_FLAGS, WORKLOADS, listed_form, nested_form, ragged_form

EVENTS, HANDFUL = 1_000_000, 100
# The line for an event and its number, and the flags that it needs
SHAPES: dict[str, tuple[Callable[[bytes, int], bytes], list[str]]] = {
    "Flat": (lambda value, _: value, []),
    "Nested, with path flags": (lambda value, _: nested_form(value), NESTED_FLAGS),
    "Ragged": (ragged_form, []),
    "With lists": (listed_form, []),
    "1% of bad records": (lambda value, at: value[:100] if at % 100 == 99 else value, []),
}


def costs_s(directory: Path, values: list[bytes]) -> list[float]:
    commands = []
    for name, (line, flags) in SHAPES.items():
        with (directory / name).open("wb") as file:
            file.writelines(line(value, at) + b"\n" for at, value in enumerate(values))
        commands.append([*OURS, "replay", directory / name, *flags])
    with ThreadPoolExecutor(len(commands)) as threads:
        return [cost.cpu_s for cost in threads.map(cost_of, commands)]


def main() -> None:
    if sys.platform == "linux":
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    header("CPU µs an event in `replay`, without start-up", "Workload", *SHAPES)
    with tempfile.TemporaryDirectory(prefix="stream-logreg-bench-") as name:
        for workload, make in WORKLOADS.items():
            values = [value for _, value in make(EVENTS)]
            full, starts = (costs_s(Path(name), each) for each in (values, values[:HANDFUL]))
            flat, *others = (1e6 * (a - b) / EVENTS for a, b in zip(full, starts, strict=True))
            row(workload, f"{flat:.1f}", *(f"{each:.1f} ({each / flat:.2f}×)" for each in others))


if __name__ == "__main__":
    main()
