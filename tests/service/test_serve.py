import json
import re
import socket
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import pytest

from stream_logreg.cli.arguments import parse
from stream_logreg.events.parser import Parser
from stream_logreg.outputs import PredictionMaker
from stream_logreg.service import serve
from stream_logreg.service.serve import MAX_UPLOADS_BYTES
from tests.harness import Process, Site, cli, wait_for
from tests.log.support import learn
from tests.simulation.memory import MemoryKafka
from tests.support import encoded, stream, write_events

EVENTS = stream(300)


def post(server, body):
    status, text = server.get("/predict", encoded(body))
    return status, json.loads(text)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    cli("replay", write_events(folder / "events", EVENTS), "--save", folder / "model")
    with Process("serve", folder / "model", "--carry", "y", "--reasons", 2) as server:
        yield server
        assert server.stop() == 0


def test_one_event_or_a_list_and_nothing_is_learned(server):
    status, answers = post(server, EVENTS[:2] * 2)
    assert status == 200
    assert answers[:2] == answers[2:]
    assert answers[0]["carried"] == {"y": EVENTS[0]["features"]["y"]}
    assert [each.keys() for each in answers[0]["reasons"]] == [{"field", "share"}] * 2
    assert post(server, EVENTS[0]) == (200, answers[0])
    assert post(server, []) == (200, [])
    assert post(server, b'[{"x": NaN}]') == post(server, [{}])
    assert server.metric("step") == answers[0]["step"] == 300
    assert server.metric("request_duration_seconds_count", status="200") >= 3


def test_a_list_of_any_length_gets_the_answers_of_its_events(server):
    answers = [post(server, event)[1] for event in EVENTS[:10]]
    for times in (1, 30, 900):
        assert post(server, EVENTS[:10] * times) == (200, answers * times)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{oops", 400, "not JSON"),
        (b"[{}, ", 400, "EOF"),
        (b"[" * 100_000, 400, ""),
        ([{}, 3], 400, "event 1"),
        ([{}, {"x": 1e300}], 422, "event 1: the feature 'x'"),
        ([{"x": 1}] * 600 + [{"x": 1e300}, 3], 422, "event 600: the feature 'x'"),
        ({"id": 1, "label": 1}, 422, "no features"),
        ([{}] * 10_001, 413, "10000 events"),
        (b" " * (2**20 + 1), 413, "1048576 bytes"),
    ],
    ids=range(9),
)
def test_a_bad_request_is_told_why(server, body, status, cause):
    answered, answer = post(server, body)
    assert answered == status
    assert cause in answer["error"]


def test_a_model_with_late_labels_scores_an_event_that_has_no_time(tmp_path):
    timed = write_events(tmp_path / "events", [each | {"time": 1} for each in EVENTS])
    cli("replay", timed, "--label-window", "1h", "--save", tmp_path / "model")
    with Process("serve", tmp_path / "model") as server:
        status, answer = post(server, {"features": EVENTS[0]["features"]})
    assert (status, answer["step"]) == (200, 300)


def test_it_follows_the_learner_and_gives_its_probabilities(kafka, topic, client):
    site = Site(kafka, topic, client)
    site.learn_all()
    with site.start(), Process("serve", *site.flags) as server:
        wait_for(lambda: server.get("/readyz")[0] == 200, "the model")
        assert post(server, {})[1].keys() == {"id", "probability", "prediction", "step", "model"}
        for step in (0, 100, 200):
            wait_for(lambda step=step: post(server, {})[1]["step"] == step, f"step {step}")
            _, served = post(server, EVENTS[step])
            site.produce(EVENTS[step : step + 100])
            assert served["probability"] == site.predictions(step + 100)[step]["probability"]
        assert server.metric("model_timestamp_seconds") > 1.7e9
        assert server.stop() == 0


def test_stalled_uploads_are_bounded_and_closed_while_others_are_served(server):
    head = b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000\r\n\r\n"
    with ExitStack() as stack:
        stalled = []
        for _ in range(100):
            address = "127.0.0.1", int(server.url.rpartition(":")[2])
            stalled.append(stack.enter_context(socket.create_connection(address, timeout=60)))
            stalled[-1].sendall(head + b" " * 999_000)
        assert post(server, EVENTS[0])[0] == 200
        statuses = Counter(each.makefile("rb").read().split()[1] for each in stalled)
    assert statuses.keys() == {b"408", b"503"}
    assert statuses[b"408"] * 999_000 <= MAX_UPLOADS_BYTES


class ServerInThread:
    """Here a test can stop a request midway. It follows a log in memory."""

    get = Process.get

    def __init__(self):
        self.kafka, self.url = MemoryKafka(), None
        self.kafka.connect().create("events", 1, 1, {})


@pytest.fixture
def live(monkeypatch, caplog):
    caplog.set_level("INFO", "stream_logreg")
    server, stop, interval_s = ServerInThread(), threading.Event(), sys.getswitchinterval()
    learn(server.kafka, EVENTS[:100])
    monkeypatch.setattr(serve, "connect", lambda _: server.kafka.connect())
    flags = ["--brokers", "127.0.0.1:1", "--name", "events", "--listen", "127.0.0.1:0"]
    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(serve.serve, *parse(["serve", *flags])[1:], stop)
        try:
            server.url = wait_for(lambda: re.search(r"http://[\d.:]+", caplog.text), "a port")[0]
            wait_for(lambda: server.get("/readyz")[0] == 200, "the model")
            yield server
        finally:
            stop.set()
            sys.setswitchinterval(interval_s)
        serving.result()


@pytest.mark.parametrize("place", [(Parser, "parse_to_score"), (PredictionMaker, "of")])
def test_a_large_request_holds_no_other_up_and_has_one_state(live, place, monkeypatch):
    reached, go_on, original = threading.Event(), threading.Event(), getattr(*place)

    def stop_once(*arguments):
        if not reached.is_set():
            reached.set()
            go_on.wait()
        return original(*arguments)

    monkeypatch.setattr(*place, stop_once)
    with ThreadPoolExecutor(1) as pool:
        large = pool.submit(post, live, EVENTS[:1] * 5000)
        try:
            assert reached.wait(60)
            learn(live.kafka, EVENTS[100:])
            assert not wait([large], 0.5).done  # time for the follower to meet the commit
            assert [live.get(path)[0] for path in ("/livez", "/readyz", "/metrics")] == [200] * 3
            assert post(live, EVENTS[0])[0] == post(live, EVENTS)[0] == 200
        finally:
            go_on.set()
    status, answers = large.result()
    assert (status, answers) == (200, answers[:1] * 5000)
    wait_for(lambda: post(live, EVENTS[0])[1]["step"] == 300, "the commit to be applied")
