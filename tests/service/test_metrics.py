"""What the rules take for granted about a process's metrics."""

import re

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from stream_logreg.clock import Clock
from stream_logreg.metrics import catalogue
from stream_logreg.pipeline import Pipeline
from stream_logreg.service.monitor import Monitor, Role
from tests.support import records, settings, stream


class Watched:
    def __init__(self, **given):
        self.pipeline = Pipeline(settings(**given))
        self.monitor = Monitor("m", self.pipeline.settings, 0.5, Clock())
        self.monitor.become(Role.LEARNER)
        self.monitor.show_model(self.pipeline)

    def read(self, events):
        self.monitor.count(self.pipeline, self.pipeline.step(records(events)))

    def scrape(self):
        text = generate_latest(self.monitor.readings.registry).decode()
        return {
            sample.name.removeprefix(catalogue.PREFIX): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }


def test_all_that_rate_is_taken_of_starts_at_zero():
    scraped = Watched(label_window="1h").scrape()
    for metric in (*catalogue.QUALITY, *catalogue.STREAM, *catalogue.PROCESS):
        is_another_models = metric.name.endswith(("perceptron_loss", "squared_loss"))
        if metric.kind != "gauge" and not is_another_models:
            assert scraped[metric.name + ("_total" if metric.kind == "counter" else "_count")] == 0


def test_a_heavy_positive_is_one_label():
    watched = Watched()
    watched.read([{"features": {}, "label": 1, "weight": 50}, {"x": 2, "label": 0}, {"x": 3}])
    scraped = watched.scrape()
    assert (scraped["labels_total"], scraped["positive_labels_total"]) == (2, 1)
    assert (scraped["label_weight_total"], scraped["positives_total"]) == (51, 50)


def test_a_former_learner_keeps_its_counters_and_drops_its_recent_scores():
    watched = Watched()
    watched.read(stream(100))
    assert {"recent_auc", "recent_log_loss"} <= watched.scrape().keys()
    watched.monitor.become(Role.STANDBY)
    assert not {"recent_auc", "recent_log_loss"} & watched.scrape().keys()
    assert watched.scrape()["log_loss_count"] == 100


def test_first_labels_are_due_one_window_on_and_only_until_one_is_learned():
    due, before_s = "first_labels_due_timestamp_seconds", Clock().wall_ms() / 1000
    watched = Watched(label_window="1h")
    watched.read([{"id": "a", "time": 1, "features": {"x": 1}}])
    assert before_s <= watched.scrape()[due] - 3600 <= Clock().wall_ms() / 1000
    watched.read([{"id": "a", "time": 2, "label": 1}])
    assert due not in watched.scrape()
    assert due not in Watched().scrape()


def test_a_loaded_model_is_given_its_first_window_too():
    watched = Watched(label_window="1h")
    watched.read([{"id": "a", "time": 1, "x": 1, "label": 1}])
    watched.pipeline.forget_waiting_events()
    watched.read([{"id": "b", "time": 2, "x": 1}])
    assert watched.scrape()["step"] == 1
    assert "first_labels_due_timestamp_seconds" in watched.scrape()


def test_a_drift_warning_names_the_step_at_which_the_worse_labels_were_learned(caplog):
    """All were scored at step 1,000, since no label comes until the last event has."""
    events = stream(2000) + stream(1000, 1, 2000, flipped=True)
    watched = Watched(label_window="1h")
    watched.read([each | {"time": 1} for each in stream(1000, 2, 10**6)])
    watched.read([each | {"time": 2, "label": None} for each in events])
    watched.read([{"id": each["id"], "time": 3, "label": each["label"]} for each in events])
    [step] = re.findall(r"drift: .* at step (\d+)", caplog.text)
    assert 3000 < int(step) < 3200
