"""A new live model whose settings do not fit its topics."""

import pytest

from tests.harness import Site, wait_for
from tests.support import model_of, stream

EVENTS = stream(200)
ONES_AND_TWOS = [event | {"label": event["label"] + 1} for event in EVENTS]
VIEWS = [event | {"label": None, "time": at} for at, event in enumerate(stream(600))]
CLICKS = [{"view": f"e{at}", "click": f"c{at}", "at": at + 1} for at in range(0, 600, 6)]


def test_a_backlog_is_judged_before_anything_is_written(kafka, topic, client):
    site = Site(kafka, topic, client)
    site.produce(ONES_AND_TWOS)
    stopped = site.run_to_end()
    assert stopped.status == 1
    assert "--positive" in stopped.err
    assert site.consume(f"{topic}.state") == site.partitions(f"{topic}.predictions") == []
    assert site.learn_all("--positive", 2)["fingerprint"] == model_of(EVENTS)


def test_avro_with_no_registry_stops_it_unless_it_is_told_to_go_on(kafka, topic):
    site = Site(kafka, topic)
    site.produce([b"\0\0\0\0\7\2a"] * 20)
    assert "--schema-registry" in site.run_to_end().err
    assert site.learn_all("--keep-going")["step"] == 0
    assert len(site.dead_letters(20)) == 20


def test_records_that_come_later_are_judged_too_and_the_cure_loses_none(kafka, topic):
    site = Site(kafka, topic)
    with site.start() as process:
        site.produce([{"hello": "world"}])
        site.predictions(1)
        site.produce(ONES_AND_TWOS)
        assert process.wait() == 1
        assert "--positive" in process.log
    assert site.run_to_end().status == 1
    assert site.learn_all("--positive", 2)["fingerprint"] == model_of(EVENTS)
    assert site.consume(f"{topic}.dead-letters") == []
    assert site.run_to_end("--positive", 1).status == 2


def test_a_running_model_goes_on_past_any_number_of_bad_records(kafka, topic):
    site = Site(kafka, topic)
    with site.start() as process:
        site.produce([event | {"label": 0} for event in EVENTS[:20]])
        process.await_step(20)
        site.produce([*[b"?"] * 500, *[EVENTS[0] | {"label": "?"}] * 9])
        site.dead_letters(509)
        site.produce(EVENTS[20:])
        process.await_step(200)


@pytest.fixture
def clicks(kafka, topic):
    site = Site(kafka, topic)
    site.create(f"{topic}-clicks")
    site.produce(VIEWS)
    site.produce(CLICKS, f"{topic}-clicks")
    return site, ["--label-window", "10s", "--labels-topic", f"{topic}-clicks"]


def test_a_click_topic_is_refused_until_its_labels_are_implied(clicks):
    site, flags = clicks
    assert "--implied-label" in site.run_to_end(*flags).err
    flags += ["--implied-label", "--labels-time", "at"]
    assert "--labels-id" in site.run_to_end(*flags).err
    flags += ["--labels-id", "view"]
    assert site.cli("replay", *flags, "--json").json["join"]["joined"] == 100
    assert site.learn_all(*flags)["step"] > 550


def test_it_says_that_ids_do_not_match_and_that_all_labels_are_alike(clicks):
    site, flags = clicks
    flags += ["--implied-label", "--labels-time", "at", "--labels-id", "click"]
    with site.start(*flags) as process:
        process.await_log("Labels do not match their events' ids")
        process.await_log("Every label was negative")
        wait_for(lambda: process.metric("join_labels_total") == 100, "the count")
        assert process.metric("one_class_labels") >= 500
        assert "id is" not in process.log
    assert "An event's id is 'e599'" in site.cli("replay", *flags).err
