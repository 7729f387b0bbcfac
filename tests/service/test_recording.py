"""`serve --record` and `--candidate`: the score that was acted on is the one that counts."""

import itertools
import json
import math
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_logreg.changes import with_challenger
from stream_logreg.config.candidates import config_of
from stream_logreg.config.process import ProcessSettings
from stream_logreg.events import recorded
from stream_logreg.events.notes import SERVED_HEADER, Served
from stream_logreg.events.predictions import encode_json
from stream_logreg.events.records import Record, Records
from stream_logreg.metrics.readings import Readings
from stream_logreg.pipeline import Pipeline
from stream_logreg.service import recorder
from stream_logreg.service.scorer import Scorer
from stream_logreg.store.format import (
    Snapshot,
    decode_commit,
    decode_snapshot,
    encode_events,
    encode_snapshot,
    state_digest,
)
from tests.admin.test_forget import payments
from tests.harness import Process, Site, cli, wait_for
from tests.service.test_serve import post
from tests.support import encoded, records, settings, stream, write_events

EVENTS = stream(300)
JOIN = {"label_window": "10s", "missing_label": "negative"}


def record(event, time_ms=1000, logit=None, name="live", header=None):
    if logit is not None:
        header = encode_json(
            Served(name, "default", "logistic", zlib.crc32(encoded(event)), time_ms, 7, [logit])
        )
        time_ms += 60_000  # it was written late
    return Record("t", 0, 0, time_ms, None, encoded(event), header and [(SERVED_HEADER, header)])


def step(pipeline, records, **extras):
    return pipeline.step(Records.of(records), **extras).as_served("live")


def restored(pipeline):
    return decode_snapshot(encode_snapshot(Snapshot(pipeline)), "it").pipeline


def test_the_served_score_is_published_and_outlives_a_restart_with_the_carried_fields():
    pipeline, carry = Pipeline(settings(**JOIN)), {"fields": ["sum"], "in_outcomes": ["sum"]}
    events = [{"id": n, "features": {"x": n}, "sum": 10 * n} for n in range(3)]
    scores = [{"logit": 2.0}, {"logit": 3.0, "name": "another"}, {}]
    first = step(pipeline, [record(e, **s) for e, s in zip(events, scores, strict=True)], **carry)
    served = 1 / (1 + math.exp(-2))
    assert [each.probability for each in first.predictions(0.5)] == pytest.approx(
        [served, 0.5, 0.5]
    )

    later = [record({"id": 0, "label": 1}, 2000)]
    later += [record({"id": n, "features": {"x": 0}}, 3000 * n) for n in range(3, 7)]
    outcomes = json.loads(encode_json(step(restored(pipeline), later).outcomes()))
    same = {"weight": 1.0, "time": 1000}
    assert outcomes[:2] == [
        {"id": 0, "probability": pytest.approx(served), "label": 1, "step": 7}
        | same
        | {"served_by": "default", "carried": {"sum": 0}},
        {"id": 1, "probability": 0.5, "label": 0, "step": 0, "carried": {"sum": 10}} | same,
    ]


@pytest.mark.parametrize("given", [{}, JOIN])
@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_repeat_changes_nothing_however_late_and_followers_agree(given, size, monkeypatch):
    monkeypatch.setattr(recorded, "MAX_REMEMBERED", 50)
    once = [record(each, 1000 * n, logit=1.0) for n, each in enumerate(EVENTS)]
    again = [record(each, 1000 * (n + 49), logit=-1.0) for n, each in enumerate(EVENTS)]
    twice = once[:49] + [each for pair in zip(once[49:], again, strict=False) for each in pair]
    plain, learner, follower = (Pipeline(settings(**given)) for _ in range(3))
    step(plain, once)
    for first in range(0, len(twice), size):
        if body := encode_events(learner.step(Records.of(twice[first : first + size]))):
            decode_commit(body, "it")(follower)
        learner = restored(learner) if first % 70 == 0 else learner
    assert plain.model.step > 250
    assert state_digest(learner) == state_digest(follower) == state_digest(plain)


def test_an_event_that_is_sent_again_with_its_label_is_no_repeat():
    pipeline, event = Pipeline(settings(label_window="1h")), {"id": 1, "features": {"x": 1}}
    result = step(pipeline, [record(event, logit=1.0), record(event | {"label": 1}, logit=2.0)])
    assert [each.probability for each in result.outcomes()] == [pytest.approx(1 / (1 + 1 / math.e))]


def test_another_event_with_the_same_id_is_no_repeat():
    events = [{"id": 1, "features": {"x": x}, "label": 1} for x in (1, 2, 1)]
    result = step(Pipeline(settings()), [record(each, logit=1.0) for each in events])
    assert (len(result.outcomes()), result.passed_over) == (2, 1)


@pytest.mark.parametrize("header", [b"{", b'{"name": "live"}', b"\xff", b" " * 9999])
def test_a_header_that_is_not_ours_is_rejected(header):
    [rejection] = step(Pipeline(settings()), [record(EVENTS[0], header=header)]).rejections
    assert SERVED_HEADER in rejection.message


def test_outcomes_of_a_file_have_times_and_carried_fields(tmp_path):
    times = ["1970-01-02", "soon", None]
    path = write_events(tmp_path / "t", [e | {"time": times[n % 3]} for n, e in enumerate(EVENTS)])
    for command in (["replay"], ["run", "--listen", "127.0.0.1:0"]):
        out = tmp_path / command[0]
        assert not cli(*command, path, "--carry", "x", "--outcomes", out).status
        outcomes = list(map(json.loads, out.read_text().splitlines()))
        assert [each["time"] for each in outcomes] == [86_400_000, None, None] * 100
        assert [each["carried"]["x"] for each in outcomes] == [e["features"]["x"] for e in EVENTS]


def test_a_full_buffer_is_counted_and_a_retry_may_then_be_recorded(monkeypatch):
    monkeypatch.setattr(recorder, "MAX_BUFFER_BYTES", 5000)
    pipeline, own = Pipeline(settings()), recorder.Recorder(readings := Readings("m"))

    def score(events):
        parsed = pipeline.parser.parse_to_score(list(map(encoded, events)))
        own.identify(parsed, pipeline)
        own.add(pipeline.score(parsed))
        return readings.get("unrecorded")

    lost = score(EVENTS[:20])
    assert 0 < lost < 20
    assert 4000 < readings.get("recording_buffer_bytes") <= 5000
    assert score(EVENTS[:20]) == 2 * lost


@pytest.mark.parametrize("candidate", [None, "plain"])
def test_a_retry_gets_its_first_score_from_any_server(candidate):
    live = Pipeline(settings(label_window="10m", missing_label="negative", entity="card"))
    live = with_challenger(live, "plain", config_of("plain", {"ignore": "note"}), None, 0).pipeline
    live = with_challenger(live, "rival", config_of("rival", {"ignore": "card"}), None, 0).pipeline
    live.step(records([each | {"time": 1.7e9 + each["time"]} for each in payments("k1")]))

    def new_server(candidate=candidate):
        own = recorder.Recorder(readings := Readings("m"))
        own.name, scorer = "live", Scorer(readings, ProcessSettings(reasons=2), candidate, own)
        scorer.use(live, 0)
        return own, lambda text: json.loads(scorer.predict([text], scorer.turn))

    def written(own):
        return Records.of([Record("t", 0, 0, 0, *message[1:]) for message in own._first_batch()])

    event = {"id": "x", "time": 1.7e9 + 3000, "card": "k1", "amount": 5, "note": "n"}
    own, ask = new_server()
    first = ask(encoded(event))
    assert first.pop("reasons")
    del first["intercept"]
    _, ask_rival = new_server("rival")
    assert ask_rival(encoded(event))["probability"] != first["probability"]  # too soon to know
    live.step(written(own))

    reordered = json.dumps(dict(reversed(event.items())), indent=2).encode()
    other, ask_other = new_server()
    for text in (encoded(event), reordered, encoded(event | {"time": event["time"] + 90})):
        assert ask(text) == ask_other(text) == ask_rival(text) == first
    published = live.step(written(other)).as_served("live").predictions(0.5)
    assert {each.probability for each in published} == {first["probability"]}
    for change in ({"amount": 6}, {"id": "y"}):
        assert ask_other(encoded(event | change))["probability"] != first["probability"]


def ready(server):
    wait_for(lambda: server.get("/readyz")[0] == 200, "the model")
    return server


def test_one_call_scores_and_teaches(kafka, topic, client):
    site, outcomes = Site(kafka, topic, client), f"{topic}.outcomes"
    site.produce(EVENTS[:100])
    flags = "--label-window", "1h", "--outcomes-topic", outcomes, "--carry", "y"
    site.learn_all(*flags, "--candidate", "slow:learning-rate=0.001")
    bare = [{"id": each["id"], "features": each["features"]} for each in EVENTS[100:]]
    with (
        Process("serve", *site.flags, "--record") as server,
        Process("serve", *site.flags, "--record", "--candidate", "slow") as other,
    ):
        answers = post(ready(server), bare[:100])[1] + post(ready(other), bare[100:])[1]
        nameless = post(server, {"features": {"x": 1}})[1]
        post(other, bare[:10])  # retried at another server, before the first try is learned
        assert other.stop() == 0
        wait_for(lambda: server.metric("recorded_total") == 101, "the events")
        site.produce({"id": each["id"], "label": each["label"]} for each in EVENTS[100:])
        site.produce([{"id": nameless["id"], "label": 1}])
        assert site.learn_all(*flags)["step"] == 301
        wait_for(lambda: server.metric("step") == 301, "the server to follow")
        assert post(server, bare[0])[1] == answers[0]
        assert (server.stop(), len(site.predictions(301))) == (0, 301)

    found = {
        each["id"]: each
        for each in (json.loads(m.value()) for m in site.await_messages(outcomes, 301))
    }
    assert {each["model"] for each in answers} == {"default", "slow"}
    for answer, event in zip(answers[10:], EVENTS[110:], strict=True):
        outcome = found[answer["id"]]
        assert (outcome["probability"], outcome["served_by"]) == (
            answer["probability"],
            answer["model"],
        )
        assert outcome["carried"] == {"y": event["features"]["y"]}
    assert found[nameless["id"]]["probability"] == nameless["probability"]
    assert site.cli("replay", "--audit").status == 0


def test_an_event_that_the_topic_refuses_costs_no_other(kafka, topic):
    site = Site(kafka, f"{topic}-unused")
    site.create(topic, config={"max.message.bytes": "20000", "compression.type": "uncompressed"})
    site.flags[-1] = topic
    site.learn_all()
    huge = {"id": "huge", "features": {"x": 1}, "padding": "".join(map(str, range(40_000)))}
    with Process("serve", *site.flags, "--record") as server:
        assert post(ready(server), [*EVENTS[:3], huge, *EVENTS[3:6]])[0] == 200
        wait_for(lambda: server.metric("recorded_total") == 6, "the others")
        assert server.metric("unrecorded_total") == 1
    assert site.learn_all()["step"] == 6


def test_a_challenger_is_served_and_exported_until_it_is_dropped(kafka, topic):
    site = Site(kafka, topic)
    site.produce(EVENTS)
    site.learn_all("--candidate", "slow:learning-rate=0.001")
    exported = site.cli("export", "--candidate", "slow").json
    assert "There are: slow" in site.cli("export", "--candidate", "slw").err
    with Process("serve", *site.flags, "--candidate", "slow") as server:
        answer = post(ready(server), EVENTS[0])[1]
        site.cli("promote", "slow")
        assert site.cli("export").json == exported
        site.produce([EVENTS[0]])
        site.learn_all()
        assert site.predictions(301)[300]["probability"] == answer["probability"]
        site.cli("promote", "default")
        site.cli("change", "--drop", "slow")
        wait_for(lambda: post(server, {})[1]["model"] == "default", "the published model")


def test_a_file_cannot_record(tmp_path):
    result = cli("serve", tmp_path / "model", "--record")
    assert (result.status, "needs a live model" in result.err) == (2, True)


@pytest.mark.exhaustive
def test_no_request_fails_and_none_is_lost_with_no_learner_and_no_broker(
    private_kafka, topic, client
):
    """The window is shorter than the outage, so the join alone would not know a repeat."""
    site, outcomes = Site(kafka := private_kafka(), topic, client), f"{topic}.outcomes"
    flags = "--label-window", "5s", "--missing-label", "negative", "--outcomes-topic", outcomes
    site.learn_all(*flags)
    answers, is_over = {}, threading.Event()

    def load(server):
        for number, each in enumerate(itertools.cycle(EVENTS)):
            event = {"id": number, "features": each["features"], "label": each["label"]}
            for _ in range(1 + (number % 50 == 0)):
                status, answers[number] = post(server, event)
                assert status == 200
            if is_over.wait(0.005):
                return

    with Process("serve", *site.flags, "--record") as server, ThreadPoolExecutor() as pool:
        loading = pool.submit(load, ready(server))
        try:
            with site.start(*flags) as learner:
                learner.await_step(200)
            with site.start(*flags) as learner:
                learner.await_role("learner")
                kafka.kill()
                time.sleep(30)
                kafka.start()
                learner.await_step(len(answers))
        finally:
            is_over.set()
        loading.result()
        wait_for(lambda: server.metric("recorded_total") == len(answers), "every event")
        assert server.metric("unrecorded_total") == 0

    now_s = time.time()
    site.produce({"features": {}, "time": now_s + n / 200} for n in range(4000))  # to close all
    site.learn_all(*flags)
    found = [json.loads(each.value()) for each in site.await_messages(outcomes, len(answers))]
    assert sorted((each["id"], each["probability"]) for each in found) == [
        (number, each["probability"]) for number, each in answers.items()
    ]
    assert site.cli("replay", "--audit").status == 0
