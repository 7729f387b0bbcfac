"""Broken inputs raise their alerts on real Kafka and Prometheus, with no label ever sent."""

import json
import math
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from stream_logreg.metrics.inputs import SAMPLES_PER_S
from stream_logreg.store import files
from stream_logreg.store.format import Snapshot
from tests.harness import Process, Site, wait_for
from tests.operations.prometheus import Prometheus
from tests.support import learn

NULLED = [*(f"v{n}" for n in range(5)), "country", 'a "b"\\\n\r\0{{ $value }}, é}']
LABELS = [*NULLED[:6], repr(NULLED[6])]  # as /metrics has them
NUMBERS = [*NULLED[:5], NULLED[6], *(f"v{n}" for n in range(5, 27))]


def payment(rng, number):
    """31 fields, among them a clock and an amount with a long tail. One in 50 is a fraud."""
    features = {name: round(rng.gauss(0, 1), 4) for name in NUMBERS}
    amount, country = round(rng.lognormvariate(3, 1.7), 2), rng.choice(["DE", "FR", "US"])
    logit = sum(features[name] for name in NULLED[:5]) * 0.7 + math.log1p(amount) / 4 - 5.8
    features |= {"amount": amount, "country": country, "seconds": 7 * number}
    return features, rng.random() < 1 / (1 + math.exp(-logit))


@pytest.mark.exhaustive
def test_null_fields_and_cents_are_named_through_a_takeover_and_a_restart(kafka, topic, tmp_path):
    rng, site, faults = random.Random(0), Site(kafka, topic, "librdkafka"), {}
    history = (payment(rng, number) for number in range(20_000))
    trained = learn([{"features": x, "label": y} for x, y in history])[0]
    files.save(tmp_path / "model", Snapshot(trained))
    producer, stop = site.producer(), threading.Event()

    def pump():
        for first in range(20_000, 10**7, 100):
            if stop.wait(0.25):
                return
            events = [{"id": n, "features": payment(rng, n)[0]} for n in range(first, first + 100)]
            for x in (event["features"] for event in events):
                x |= {name: fault(x[name]) for name, fault in faults.copy().items()}
            site.produce(events, producer=producer)

    def firing(name):
        alerts = prometheus.get("alerts")["alerts"]
        return {
            each["labels"].get("field"): each["annotations"]["summary"]
            for each in alerts
            if each["labels"]["alertname"] == f"StreamLogreg{name}" and each["state"] == "firing"
        }

    def await_samples(count):
        total = 'sum(increase(stream_logreg_field_presence_count{field="amount"}[1h]))'
        [(_, start)] = prometheus.await_query(total)
        prometheus.await_query(f"{total} > {start + count}")

    with ExitStack() as stack:
        run = ["run", *site.flags, "--takeover-after", "3s", "--load", tmp_path / "model"]
        run += ["--label-window", "30d"]
        learner = stack.enter_context(Process(*run))
        learner.await_role("learner")
        standby = stack.enter_context(Process(*run))
        standby.await_role("standby")
        prometheus = stack.enter_context(Prometheus(tmp_path, [learner.url, standby.url]))
        # Prometheus may scrape the standby first, and then knows of no learner for a moment.
        prometheus.await_query("model:stream_logreg_learners:count == 1")
        known_s = time.monotonic()
        pumping = stack.enter_context(ThreadPoolExecutor(1)).submit(pump)
        stack.callback(stop.set)

        await_samples(80 * SAMPLES_PER_S)  # eighty of the rules' minutes
        since = f"[{int(time.monotonic() - known_s)}s]"
        assert not prometheus.query(f'count_over_time(ALERTS{{alertname!~".*NoLabels"}}{since})')

        faults["amount"] = lambda amount: round(100 * amount)
        assert wait_for(lambda: firing("FieldShifted"), "cents").keys() == {"amount"}
        wait_for(lambda: firing("ScoresShifted"), "the scores")
        assert not firing("FieldMissing")
        faults |= dict.fromkeys(NULLED, lambda _: None)
        wait_for(lambda: firing("FieldMissing").keys() == set(LABELS), "the null fields")
        print(*firing("FieldMissing").values(), *firing("FieldShifted").values(), sep="\n")
        quoted = json.dumps(LABELS[6], ensure_ascii=False)
        assert f"{quoted} in " in firing("FieldMissing")[LABELS[6]]

        # The second learner, and then the third, have seen only broken events.
        learner.kill()
        standby.await_role("learner")
        wait_for(lambda: firing("StandbyGone"), "the standby's loss")
        address = standby.url.removeprefix("http://")
        standby.kill()
        third = stack.enter_context(Process(*run, listen=address))
        third.await_role("learner")
        await_samples(30 * SAMPLES_PER_S)
        assert firing("FieldMissing").keys() == set(LABELS)
        assert firing("FieldShifted").keys() == {"amount"}
        assert (third.metric("step"), third.metric("join_labels_total")) == (20_000, 0)

        assert not firing("InputStopped")
        stop.set()
        pumping.result()
        wait_for(lambda: firing("InputStopped"), "the stop")
