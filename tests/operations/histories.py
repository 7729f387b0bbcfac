"""Three hours of a made-up model's metrics, a sample a minute, as `promtool test rules` takes them.

A behaviour is a function from the minute to what differs from a healthy one: a counter's increase,
a gauge's value, or None for a series that is absent. Where it gives None, the process is down.
"""

import functools
import math
import re
from collections import Counter, defaultdict

from stream_logreg.metrics.catalogue import CATALOGUE, PREFIX

END = 180
RESTART = 170  # the process is down at this minute's scrape, and is back, at zero, at the next

LEARNER, STANDBY = 'role{role="learner"}', 'role{role="standby"}'
LAG = 'lag_records{topic="events",partition="0"}'
NO_LOG_LOSS = dict.fromkeys(["log_loss_sum", "baseline_log_loss_sum", "expected_positives"])


def labels(count, positives, relative_loss=0.5, calibration=1.0):
    return {
        "labels": count,
        "label_weight": count,
        "positive_labels": positives,
        "positives": positives,
        "expected_positives": positives * calibration,
        "true_positives": positives * 0.7,
        "false_positives": (count - positives) * 0.1,
        "log_loss_sum": count * 0.6 * relative_loss,
        "baseline_log_loss_sum": count * 0.6,
    }


def field(sampled=100, present=1.0, learned=1.0, level=0.0, times=1.0):
    gauges = {"influence": 0.1, "learned_presence": learned}
    series = gauges | {"presence_sum": sampled * present, "presence_count": sampled}
    series = {f'field_{name}{{field="f"}}': value for name, value in series.items()}
    for name, mean in (("level", level), ("log2_size", math.log2(times))):
        for side, count in (("above", sampled * (mean >= 0)), ("below", sampled * (mean < 0))):
            series[f'field_{name}_count{{field="f",side="{side}"}}'] = count
            series[f'field_{name}_sum{{field="f",side="{side}"}}'] = count * abs(mean)
    return series


def scores(mean, base_rate=0.1, count=1000):
    return {"probability_sum": count * mean, "probability_count": count, "base_rate": base_rate}


def healthy(minute):
    return labels(1000, 300) | {
        "events": 1000,
        "predictions": 1000,
        'rejected{reason="malformed"}': 1,
        'rejected{reason="deleted"}': 0,
        'join{outcome="evicted"}': 0,
        "drift_alarms": 0,
        "recoveries": 0,
        "river_difference": 1e-15,
        "last_commit_timestamp_seconds": minute * 60 - 1,
        "state_differences": 0,
        "build_info": 1,
        LAG: 50,
        LEARNER: 1,
        STANDBY: 0,
    }


def since(start, change, before=None):
    """Healthy before the minute `start`."""
    later = change if callable(change) else lambda _: change
    return lambda minute: before or {} if minute < start else later(minute)


def standing_by(minute):
    idle = {key: 0 for key in healthy(minute) if _metric(key).kind != "gauge"}
    unknown = dict.fromkeys([LAG, "river_difference", "last_commit_timestamp_seconds"])
    return idle | unknown | {LEARNER: 0, STANDBY: 1}


def series_of(behaviour, model, instance, successor=None):
    """With a `successor`, the process restarts under that address, which may be its own."""
    samples, totals, started_s = defaultdict(dict), Counter(), 0
    for minute in range(END + 1):
        if successor and minute == RESTART:
            totals, started_s, instance = Counter(), minute * 60, successor
            continue
        if (change := behaviour(minute)) is None:
            continue
        target = f'job="j",instance="{model}/{instance}"'
        present = healthy(minute) | change
        samples[f"process_start_time_seconds{{{target}}}"][minute] = present.pop("start", started_s)
        for key, value in present.items():
            if value is None:
                continue
            series = samples[_spell(key, f'{target},model="{model}"')]
            if _metric(key).kind == "gauge":
                series[minute] = value
            else:
                series[minute] = totals[key]
                totals[key] += value
    return [{"series": name, "values": _values(found)} for name, found in samples.items()]


@functools.cache
def _metric(key):
    return CATALOGUE[re.sub(r"_(sum|count)($|\{.*)|\{.*", "", key)]


@functools.cache
def _spell(key, target):
    metric, (name, _, own) = _metric(key), key.partition("{")
    output = 'output="label"' * ("output" in metric.labels)
    exposed = metric.exposed_name if metric.kind == "counter" else PREFIX + name
    return f"{exposed}{{{','.join(filter(None, [target, output, own.rstrip('}')]))}}}"


def _values(found):
    """Prometheus marks a series as stale at the first scrape that lacks it."""
    return " ".join(
        f"{found[minute]:.12g}" if minute in found else "stale" if minute - 1 in found else "_"
        for minute in range(END + 1)
    )
