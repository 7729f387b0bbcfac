"""The metrics of slices and of challengers."""

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from stream_logreg.clock import Clock
from stream_logreg.metrics.slices import MAX_LIVE_SLICES
from stream_logreg.pipeline import Pipeline
from stream_logreg.service.monitor import Monitor
from tests.admin.support import challenged, changed
from tests.admin.test_challengers import delayed
from tests.harness import cli
from tests.support import records, settings, stream, write_events


def watch(pipeline, events, monitor=None):
    monitor = monitor or Monitor("m", pipeline.settings, 0.5, Clock(), ["colour"])
    monitor.show_model(pipeline)
    for first in range(0, len(events), 50):
        monitor.count(
            pipeline,
            pipeline.step(records(events[first : first + 50]), fields=monitor.slice_fields),
        )
    return monitor


def scrape(monitor, name, label):
    families = text_string_to_metric_families(generate_latest(monitor.readings.registry).decode())
    samples = (sample for family in families for sample in family.samples)
    return {s.labels[label]: s.value for s in samples if s.name == f"stream_logreg_{name}"}


def means(monitor, name, label):
    sums, counts = (scrape(monitor, f"{name}_{part}", label) for part in ("sum", "count"))
    return {key: sums[key] / count for key, count in counts.items() if count}


def test_slices_and_challengers_have_the_losses_of_a_replay(tmp_path):
    # One is learned at once, since a replay leaves out what is scored before that.
    events = [*stream(1, first=10**6), *delayed(stream(600))]
    events[0] |= {"id": None, "time": events[1]["time"]}
    candidate = "fast:learning-rate=0.1"
    monitor = watch(challenged(Pipeline(settings(label_window="1h")), candidate), events)
    flags = ["--label-window", "1h", "--slice", "colour", "--candidate", candidate, "--json"]
    base, fast = cli("replay", write_events(tmp_path / "events", events), *flags).json["models"]
    assert means(monitor, "candidate_log_loss", "candidate") == pytest.approx(
        {"fast": fast["log_loss"]}
    )
    assert scrape(monitor, "candidate_gain", "candidate") == pytest.approx(
        {"fast": 1 - fast["log_loss"] / base["log_loss"]}
    )
    for loss in ("log_loss", "baseline_log_loss"):
        expected = {each["value"]: each[loss] for each in base["slices"]["colour"]}
        assert means(monitor, f"slice_{loss}", "value") == pytest.approx(expected)


def test_a_common_value_gets_a_slice_however_many_came_before_and_stays_text():
    odd = 'a "b"\n\\{c}'
    values = [f"v{n}" for n in range(3000)] + [odd, "late", "late"] * 100
    events = [{"colour": value, "label": n % 2} for n, value in enumerate(values)]
    counts = scrape(watch(Pipeline(settings()), events), "slice_log_loss_count", "value")
    assert (len(counts), sum(counts.values())) == (MAX_LIVE_SLICES + 1, len(events))
    assert (counts[repr(odd)], counts["late"]) == (100, 200)


def test_a_successor_finds_the_slice_of_a_waiting_event_among_its_features():
    events, pipeline = list(delayed(stream(100))), Pipeline(settings(label_window="1h"))
    pipeline.step(records(events[:30]))
    counts = scrape(watch(pipeline, events[30:]), "slice_log_loss_count", "value")
    assert (counts["(other)"], sum(counts.values())) == (0, 70)


def test_the_metrics_follow_a_change():
    monitor = watch(pipeline := Pipeline(settings()), stream(60))
    renamed = [each | {"sold": each["label"]} for each in stream(10)]
    watch(changed(pipeline, label="sold", optimizer="ftrl"), renamed, monitor)
    assert scrape(monitor, "log_loss_count", "output") == {"sold": 10}
    assert scrape(monitor, "lane_share", "lane") == {"ftrl": 1}
