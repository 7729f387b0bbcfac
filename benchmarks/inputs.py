"""Which alerts on inputs a stream raises, as it is and once broken; and what watching costs.

    python -m benchmarks.inputs FILE... [--hours 24] [--set label-window=1h]

Each file is spread evenly over so many hours of a made-up clock, and read by the service's own
monitor. `promtool` then evaluates the shipped rules on what was scraped. Beside the model that
learns throughout, three copies get no label from halfway on: one with the input as it is, one with
nearly a quarter of the fields null, and one with its most influential amount in cents.
With no file, it measures the cost.
"""

import argparse
import functools
import json
import logging
import re
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from benchmarks.rig import header, row
from benchmarks.workloads import clicks, numeric
from deploy.monitoring.rules import ALERT_PREFIX, rules_file
from stream_logreg.clock import Clock
from stream_logreg.config.loading import Config
from stream_logreg.config.model import EventSettings, JoinSettings, LearningSettings, ModelSettings
from stream_logreg.events.packed import pack, unpack
from stream_logreg.events.parser import Parsed
from stream_logreg.events.records import Records
from stream_logreg.features.presence import Presence
from stream_logreg.files.source import open_file
from stream_logreg.metrics.inputs import InputWatch, references_of
from stream_logreg.metrics.readings import Readings
from stream_logreg.pipeline import Pipeline
from stream_logreg.service.monitor import Monitor
from stream_logreg.service.warm_up import warm_up
from stream_logreg.store.format import Snapshot, decode_snapshot, encode_snapshot

SCRAPE_MINUTES, BATCHES_IN_A_SCRAPE = 5, 2
WATCHED = re.compile("_field_|_probability_(sum|count)|_base_rate")
Change = Callable[[dict[str, Any]], dict[str, Any]]


class MadeUpClock(Clock):
    now_s = 0.0

    def monotonic_s(self) -> float:
        return self.now_s


class CpuClock(Clock):
    """As if the machine had nothing else to do."""

    def monotonic_s(self) -> float:
        return time.process_time()


def in_cents(value: Any) -> Any:
    try:
        return 100 * float(value)
    except (TypeError, ValueError):
        return value


def faults_of(pipeline: Pipeline) -> dict[str, Change]:
    references = references_of(pipeline.model)
    nulls = dict.fromkeys(list(references)[: round(len(references) * 7 / 31) or 1])
    faults: dict[str, Change] = {"no labels": dict, f"{len(nulls)} null": lambda x: x | nulls}
    amounts = (f for f, (*_, scale) in references.items() if scale and scale.log_mean is not None)
    if (amount := next(amounts, None)) is not None:
        faults[f"{amount} × 100"] = lambda x: x | {amount: in_cents(x.get(amount))}
    return faults


def scrapes_of(records: Records, settings: ModelSettings, count: int) -> dict[str, Any]:
    """For each case and series, its value at each scrape."""
    clock, pipeline = MadeUpClock(), Pipeline(settings)
    monitors = {"learning": Monitor("learning", settings, 0.5, clock)}
    scraped: dict[str, Any] = defaultdict(lambda: defaultdict(lambda: ["_"] * count))
    faults, batches = {}, count * BATCHES_IN_A_SCRAPE
    for at in range(batches):
        clock.now_s += 60 * SCRAPE_MINUTES / BATCHES_IN_A_SCRAPE
        if at == batches // 2:
            frozen = decode_snapshot(encode_snapshot(Snapshot(pipeline)), "").pipeline
            faults = faults_of(frozen)
            monitors |= {case: Monitor(case, settings, 0.5, clock) for case in faults}
        part = records[at * len(records) // batches : (at + 1) * len(records) // batches]
        monitors["learning"].count(pipeline, result := pipeline.step(part))
        for case, change in faults.items():
            events = result.events.take(result.events.has_features)
            events.features[:, 0] = [pack(change(unpack(each))) for each in events.features[:, 0]]
            events.weights[:] = 0
            monitors[case].count(
                frozen, frozen.score(Parsed(part, events, {}, {}, events.places[:0]))
            )
        for case, monitor in monitors.items() if at % BATCHES_IN_A_SCRAPE == 0 else ():
            for name, labels, value, *_ in (
                s for f in monitor.readings.collect() for s in f.samples
            ):
                if WATCHED.search(name):
                    pairs = (f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in labels.items())
                    series = scraped[case][f"{name}{{{','.join(pairs)}}}"]
                    series[at // BATCHES_IN_A_SCRAPE] = f"{value:.9f}"
    return scraped


def alerts_in(scraped: dict[str, Any], count: int) -> dict[str, list[str]]:
    """By case: each alert that fired after the first tenth, and for how many minutes."""
    end, every = (count - 1) * SCRAPE_MINUTES, f"{SCRAPE_MINUTES}m"
    fired = f'count_over_time(ALERTS{{alertstate="firing"}}[{end * 9 // 10}m])'
    series = [
        {"series": name, "values": " ".join(values)}
        for case in scraped.values()
        for name, values in case.items()
    ]
    test = {"interval": every, "input_series": series}
    test["promql_expr_test"] = [{"expr": fired, "eval_time": f"{end}m", "exp_samples": []}]
    with tempfile.TemporaryDirectory() as folder:
        (rules := Path(folder, "rules.yml")).write_text(rules_file())
        whole = {"rule_files": [str(rules)], "evaluation_interval": every, "tests": [test]}
        (path := Path(folder, "test.yml")).write_text(yaml.safe_dump(whole))
        done = subprocess.run(["promtool", "test", "rules", path], capture_output=True, text=True)
    # promtool shows a query's result only where it differs from what is expected.
    _, differs, got = (done.stdout + done.stderr).partition("got: ")
    assert differs or not done.returncode, done.stdout + done.stderr
    alerts: dict[str, list[str]] = {case: [] for case in scraped}
    for pairs, scrapes in re.findall(r'\{((?:\w+="(?:[^"\\]|\\.)*",? ?)+)\} ([\d.E+]+)', got):
        labels = dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', pairs))
        name = f"{labels['alertname'].removeprefix(ALERT_PREFIX)} {labels.get('field', '')}"
        alerts[labels["model"]].append(f"{name.strip()} ({float(scrapes) * SCRAPE_MINUTES:.0f})")
    return alerts


def cost(name: str, values: list[bytes]) -> None:
    """At full speed."""
    spent_s: dict[str, float] = defaultdict(float)

    def timed(part: str, work: Callable[[], Any]) -> Any:
        started_s, result = time.process_time(), work()
        spent_s[part] += time.process_time() - started_s
        return result

    pipeline, presence = Pipeline(ModelSettings()), Presence()
    watch = InputWatch(Readings(""), CpuClock())
    for first in range(0, len(values), 2000):
        part = Records.of_lines(range(2000), values[first : first + 2000])
        batch = timed("step", functools.partial(pipeline.step, part)).batch
        presence = timed("presence", functools.partial(presence.after, batch))
        timed("reference", functools.partial(watch.follow, pipeline.model))
        timed("sample", functools.partial(watch.sample, batch))
    row(name, *(f"{1e6 * seconds / len(values):.3f}" for seconds in spent_s.values()))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--hours", type=int, default=24)
    parser.add_argument("--set", action="append", default=[], metavar="SETTING=VALUE")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    if not options.files:
        warm_up()
        columns = "The step", "Presence, within it", "The reference", "The sample"
        header("CPU µs an event, over a million", "Stream", *columns)
        for make in (numeric, clicks):
            cost(make.__name__, [value for _, value in make(1_000_000)])
        return
    given = dict(each.split("=", 1) for each in options.set)
    settings = Config(
        EventSettings, LearningSettings, JoinSettings, keywords=given
    ).model_settings()
    count = options.hours * 60 // SCRAPE_MINUTES
    header(f"Alerts in {options.hours} hours, with the minutes that each fired", "File", "Case", "")
    for file in options.files:
        records = Records.concatenate(list(open_file(file, settings).batches()))
        for case, alerts in alerts_in(scrapes_of(records, settings, count), count).items():
            row(Path(file).name, case, ", ".join(alerts) or "none")


if __name__ == "__main__":
    main()
