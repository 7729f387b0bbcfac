"""How time and memory grow: with the stream, with the features, and with the events that wait."""

import time
from collections.abc import Iterator

import msgspec

from benchmarks.rig import ANY_PORT, OURS, Rig, Running, cost_of, header, rig, row, until
from benchmarks.workloads import clicks, numeric

MILLION = 1_000_000


def longer_streams(where: Rig) -> None:
    header("A longer stream (numeric, librdkafka)", "Events", "CPU s after start-up", "Peak MB")
    costs = {}
    for count in (50, 100, 300_000, 3 * MILLION):  # the first warms the caches
        where.load(topic := f"long-{count}", numeric(count))
        costs[count] = cost_of([*OURS, "run", *where.flags(topic), *ANY_PORT, "--until-end"])
    for count in (300_000, 3 * MILLION):
        cpu_s = costs[count].cpu_s - costs[100].cpu_s
        row(f"{count:,}", f"{cpu_s:.1f}", f"{costs[count].peak_mb:.0f}")


def a_million_features(where: Rig) -> None:
    where.load("wide", clicks(3 * MILLION))
    room = ["--max-features", MILLION]
    learning = cost_of([*OURS, "run", *where.flags("wide"), *room, *ANY_PORT, "--until-end"])
    header("Restoring a large model", "Client", "Features", "Seconds after start-up", "MB")
    for client in ("librdkafka", "kafka-python"):
        with Running("serve", *where.flags("wide", client)) as server:
            started_s = time.monotonic()
            until(server.is_ready)
            took_s = time.monotonic() - started_s
            held_mb = server.metric("process_resident_memory_bytes") / 1e6
        with Running("run", *where.flags("wide"), *room) as learner:
            until(learner.is_ready)
            features = learner.metric("features")
        row(client, f"{features:,.0f}", f"{took_s:.1f}", f"{held_mb:.0f}")
    print(f"\nLearning it from 3,000,000 click events peaked at {learning.peak_mb:.0f} MB.")


def state_bytes(where: Rig) -> None:
    header("State written while a backlog is learned", "Workload", "Bytes an event")
    for workload in (numeric, clicks):
        where.load(topic := f"state-{workload.__name__}", workload(MILLION))
        with Running("run", *where.flags(topic)) as service:
            service.await_metric("step", MILLION)
            row(workload.__name__, f"{service.metric('state_written_bytes_total') / MILLION:,.1f}")


def late_clicks(count: int) -> Iterator[bytes]:
    """A thousand a second, of five categories. One in a hundred gets a label, a minute later."""
    for number in range(count):
        time_ms = 1_700_000_000_000 + number
        features = {f"c{size}": str(number * 7919 % size) for size in (30_011, 499, 101, 31, 7)}
        yield msgspec.json.encode({"id": f"click-{number}", "time": time_ms, "features": features})
        if number % 100 == 0 and number >= 60_000:
            yield msgspec.json.encode(
                {"id": f"click-{number - 60_000}", "time": time_ms, "label": 1}
            )


def waiting_events(where: Rig) -> None:
    columns = ["Waiting at the end", "CPU s", "µs an event", "Peak MB"]
    header("The label join in replay, under `negative`", "Events", *columns)
    for count, window_s in [(MILLION, 1), (MILLION, 990), (3 * MILLION, 990), (10 * MILLION, 990)]:
        with (path := where.directory / "late.jsonl").open("wb") as file:
            file.writelines(line + b"\n" for line in late_clicks(count))
        join = ["--label-window", f"{window_s}s", "--missing-label", "negative"]
        cost = cost_of([*OURS, "replay", path, *join])
        figures = f"{cost.cpu_s:.0f}", f"{cost.cpu_s / count * 1e6:.1f}", f"{cost.peak_mb:.0f}"
        row(f"{count:,}", f"{window_s * 1000:,}", *figures)


def main() -> None:
    with rig() as where:
        longer_streams(where)
        state_bytes(where)
        a_million_features(where)
        waiting_events(where)


if __name__ == "__main__":
    main()
