"""How time and memory grow: with the stream, with the features, and with the events that wait."""

from benchmarks.rig import ANY_PORT, OURS, Rig, cost_of, header, rig, row
from benchmarks.workloads import clicks, late_clicks, numeric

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
    flags = [*where.flags("wide"), "--max-features", MILLION, *ANY_PORT]
    peak_mb = cost_of([*OURS, "run", *flags, "--until-end"]).peak_mb
    print(f"\nLearning a million features from 3,000,000 click events peaked at {peak_mb:.0f} MB.")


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
        a_million_features(where)
        waiting_events(where)


if __name__ == "__main__":
    main()
