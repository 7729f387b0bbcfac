"""Kafka, the service and Prometheus together, seen through the shipped dashboards and rules.

It is one test, because each step needs the history that those before it made.
"""

import json
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from tests.harness import Process, Site, wait_for
from tests.operations.prometheus import Prometheus
from tests.operations.support import dashboards, output_of, panels_of, tool
from tests.support import log_loss, stream

# Between them: every kind of model, two outputs, a shard, a join, and a rate too low to adapt.
MODELS = {
    "slow": ["--shard", "0/2", "--learning-rate", "0.001", "--label", "label", "--label", "red"],
    "adaline": ["--model", "adaline", "--label-window", "1h", "--labels-time", "known"],
    "perceptron": ["--model", "perceptron"],
}


class Feed:
    """Twice a second, `size` events and one record that is not an event."""

    def __init__(self, site):
        self.sent = 0
        self._site = site
        self._producer = site.producer()

    @contextmanager
    def flowing(self, size, flipped=False):
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            pumping = pool.submit(self._pump, stop, size, flipped)
            try:
                yield
            finally:
                stop.set()
                pumping.result()

    def _pump(self, stop, size, flipped):
        while not stop.wait(0.5):
            events = stream(size, seed=self.sent, first=self.sent, flipped=flipped)
            events = [event | {"red": event["features"]["colour"] == "red"} for event in events]
            events = [event | {"known": time.time()} for event in events]
            self._site.produce([*events, b"not JSON"], producer=self._producer)
            self.sent += len(events)


def test_dashboards_and_alerts_tell_the_truth(kafka, topic, tmp_path):
    promtool = tool("promtool")
    site = Site(kafka, topic, "librdkafka", partitions=2)
    feed, names = Feed(site), {key: f"{topic}-{key}" for key in MODELS}
    with ExitStack() as stack:
        run = ["run", *site.flags, "--takeover-after", "3s"]
        run += ["--candidate", "blind:ignore=x", "--slice", "colour"]
        learner = stack.enter_context(Process(*run))
        learner.await_role("learner")
        others = [
            stack.enter_context(Process(*run, "--name", names[key], *flags))
            for key, flags in MODELS.items()
        ]
        standby = stack.enter_context(Process(*run))
        server = stack.enter_context(Process("serve", *site.flags, "--record"))
        processes = [learner, standby, server, *others]
        prometheus = stack.enter_context(Prometheus(tmp_path, [each.url for each in processes]))
        prometheus.await_query(f"sum(up) == {len(processes)}")
        prometheus.await_query('sum(stream_logreg_role{role="restoring"}) == 0')

        learned = f'sum(increase(stream_logreg_labels_total{{model="{topic}"}}[1h]))'
        with feed.flowing(500):
            prometheus.await_query(f"{learned} > 4000")
            address = learner.url.removeprefix("http://")
            learner.kill()
            processes[0] = stack.enter_context(Process(*run, listen=address))
            prometheus.await_query("resets(stream_logreg_log_loss_count[1h]) > 0")
            prometheus.await_query(f"{learned} > {feed.sent + 3000}")
        prometheus.await_query(f'min(stream_logreg_step{{model="{topic}"}}) == {feed.sent}')

        [(_, shown)] = prometheus.panel(target_of("Loss"), topic)
        published = log_loss(site.predictions(feed.sent))
        print(f"the panel shows {shown:.5f}, and the topic {published:.5f}")
        assert shown == pytest.approx(published, rel=0.02)
        every_model_is_shown_as_healthy(prometheus, topic, names)
        for process in processes:
            output_of(*promtool, "check", "metrics", text=process.get("/metrics")[1])

        # Slowly, so that the slow model is still wrong when the rule's window has filled.
        with feed.flowing(80, flipped=True):
            # The default model recovers too soon for its mean loss to pass the baseline's.
            prometheus.await_query(has_fired("Drift", f'model="{topic}"'))
            prometheus.await_query(has_fired("WorseThanBaseline", f'model="{names["slow"]}.0"'))
            assert not prometheus.query(has_fired("WorseThanBaseline", 'output="red"'))
            every_query_returns_data(prometheus, server)
        rules = prometheus.get("rules")["groups"][0]["rules"]
        assert {rule["health"] for rule in rules} == {"ok"}


def target_of(title):
    panels = panels_of(dashboards()["model-quality"])
    [panel] = [each for each in panels if each["title"] == title and each["type"] == "timeseries"]
    return panel["targets"][0]


def has_fired(alerts, where=""):
    selector = f'alertname=~"StreamLogreg({alerts})", alertstate="firing", {where}'
    return f"count_over_time(ALERTS{{{selector}}}[1h])"


def every_model_is_shown_as_healthy(prometheus, topic, names):
    def shown(title):
        found = prometheus.panel(target_of(title))
        return {(labels["model"], labels["output"]): value for labels, value in found}

    logistic = {(topic, "label"), (f"{names['slow']}.0", "label"), (f"{names['slow']}.0", "red")}
    everyone = logistic | {(names["adaline"], "label"), (names["perceptron"], "label")}
    for title in ("Loss", "Loss ÷ baseline", "AUC", "Precision and recall"):
        wait_for(lambda title=title: shown(title).keys() == everyone, f"every model in {title}")
    assert shown("Calibration").keys() == logistic
    assert max(shown("Loss ÷ baseline").values()) < 1
    assert not prometheus.query(has_fired("Drift|WorseThanBaseline|DisagreesWithRiver|Rejects"))


def every_query_returns_data(prometheus, server):
    def answer(target):
        server.get("/predict", json.dumps({"x": 1}).encode())
        return prometheus.panel(target)

    for dashboard in dashboards().values():
        for panel in panels_of(dashboard):
            for target in panel["targets"]:
                found = wait_for(lambda target=target: answer(target), f"data in {panel['title']}")
                assert all(math.isfinite(value) for _, value in found), panel["title"]
                assert panel["type"] != "stat" or len(found) == 1, panel["title"]
    [marks] = dashboards()["model-quality"]["annotations"]["list"]
    moments_ms = [value for _, value in prometheus.panel(marks)]
    assert moments_ms
    assert all(0 < time.time() - each / 1000 < 3600 for each in moments_ms)
