"""Output topics on a real broker. What is in a prediction has tests of its own."""

import json

from tests.harness import Site
from tests.service.test_late_labels import values_in
from tests.support import stream

TRACE = [("traceparent", b"00-" + b"a" * 32 + b"-" + b"b" * 16 + b"-01"), ("tracestate", b"k=v")]


def test_named_topics_take_the_outputs_through_a_rollback_and_a_skip(kafka, topic, client):
    site, events = Site(kafka, topic, client), stream(60)
    scores, outcomes = f"{topic}-scores", f"{topic}-outcomes"
    named = ["--predictions-topic", scores, "--outcomes-topic", outcomes]
    site.create(scores)
    site.produce([{"id": "from a predecessor"}], scores)
    site.produce(events[:30], headers=[("token", b"secret"), *TRACE])
    first = site.run_to_end(*named, "--carry", "colour", "--reasons", 1)
    assert (first.status, f"{scores!r} holds records already" in first.err) == (0, True)
    last = site.await_messages(scores, 31)[-1]
    assert (last.key(), last.headers()) == (b"e29", TRACE)
    assert json.loads(last.value())["carried"] == {"colour": events[29]["features"]["colour"]}
    assert len(json.loads(last.value())["reasons"]) == 1

    site.produce(events[30:])
    site.learn_all()
    assert site.cli("replay", "--audit").status == 0
    assert site.cli("rollback", "--to", 30, "--rewind").status == 0
    assert site.cli("skip", "--past", f"{topic}:0:49").status == 0
    site.learn_all()
    ids = [each["id"] for each in events + events[50:]]
    assert [each["id"] for each in values_in(site, scores, 71)[1:]] == ids
    assert [each.key().decode() for each in site.await_messages(outcomes, 70)] == ids
    assert not site.partitions(f"{topic}.predictions")


def test_shards_share_an_outcomes_topic_that_is_named_later(kafka, topic):
    site, events = Site(kafka, topic, "librdkafka", partitions=2), stream(40)
    for shard in ("0/2", "1/2"):
        assert site.run_to_end("--shard", shard).status == 0
    site.produce(events)
    runs = [site.run_to_end("--shard", f"{n}/2", "--outcomes-topic", f"{topic}-o") for n in (0, 1)]
    assert [(run.status, "from now on" in run.err) for run in runs] == [(0, True), (0, True)]
    ids = [each["id"] for each in values_in(site, f"{topic}-o", 40)]
    assert sorted(ids) == sorted(each["id"] for each in events)
