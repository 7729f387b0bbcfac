import json
import socket
from collections import Counter
from contextlib import ExitStack

import pytest

from stream_logreg.service.serve import MAX_UPLOADS_BYTES
from tests.harness import Process, Site, cli, wait_for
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
