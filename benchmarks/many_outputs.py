"""Peak memory with the default caps reached and no entities, by the number of outputs."""

import json
import os
import random
import subprocess
import tempfile
from collections.abc import Iterator

from benchmarks.rig import ANY_PORT, OURS, header, row

LEARNED, WAITING = 60_000, 3_100_000  # the second is for two outputs
START_S = 1_700_000_000


def events(outputs: list[str], waiting: int) -> Iterator[dict]:
    rng = random.Random(0)
    for at in range(LEARNED):
        features = {f"c{field}": f"v{rng.getrandbits(24)}" for field in range(20)}
        labels = {name: rng.getrandbits(1) for name in outputs}
        yield {"id": at, "time": START_S + at, "features": features} | labels
    for at in range(LEARNED, LEARNED + waiting):
        features = {f"c{field}": f"v{rng.randrange(1000)}" for field in range(5)}
        yield {"id": at, "time": START_S + at, "features": features}


def peak_mb(count: int, joins: bool) -> str:
    outputs = [f"y{number}" for number in range(count)]
    flags = [f"--label={name}" for name in outputs] + ["--label-window=30d"] * joins
    flags.append("--entity=none")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with tempfile.TemporaryDirectory() as folder:
        command = [*OURS, "run", "-", *ANY_PORT, "--save", f"{folder}/model", *flags]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=2**20, **quiet)
        with process.stdin as pipe:
            for event in events(outputs, joins * WAITING // max(count, 2)):
                pipe.write(json.dumps(event).encode() + b"\n")
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"`run` ended with wait status {status}")
    return f"{usage.ru_maxrss * 1024 / 1e6:,.0f}"


def main() -> None:
    peak_mb(1, False)  # which may compile
    header("Peak MB", "Outputs", "Full of features", "And of waiting events")
    for count in (1, 2, 10, 30, 64):
        row(count, peak_mb(count, False), peak_mb(count, True))


if __name__ == "__main__":
    main()
