import random
import re
import shlex
import time
from contextlib import ExitStack

import pytest

from tests.harness import Site, cli
from tests.service.test_crashes import LONG, await_progress, flowing
from tests.support import stream


def learn_all(site, count, *flags):
    for index in range(count):
        result = site.run_to_end("--shard", f"{index}/{count}", *flags)
        assert result.status == 0, result.err


@pytest.mark.parametrize(
    ("count", "kills", "own"), [(2, 1, "135"), pytest.param(4, 12, "15", marks=LONG)]
)
def test_shards_with_kills_give_one_prediction_for_each_event(kafka, topic, count, kills, own):
    site, rng = Site(kafka, topic, "librdkafka", partitions=6), random.Random(0)
    with ExitStack() as stack:

        def start(index):
            return stack.enter_context(site.start("--shard", f"{index}/{count}"))

        events, shards = stack.enter_context(flowing(site)), list(map(start, range(count)))
        for left, index in reversed(list(enumerate(rng.choices(range(count), k=kills)))):
            await_progress(shards[index])
            time.sleep(rng.random())
            shards[index].kill()
            if left:
                shards[index] = start(index)
    learn_all(site, count)

    good = sorted(event["id"] for event in events if isinstance(event, dict))
    assert sorted(each["id"] for each in site.predictions(len(good))) == good
    assert len(site.dead_letters(len(events) - len(good))) == len(events) - len(good)
    last = [*site.connection, "--name", f"{topic}.1", "--json"]
    assert cli("inspect", *last).json["offsets"][topic].keys() == set(own)
    assert cli("replay", "--audit", *last).json["passed"]


def test_a_change_of_the_count_is_refused_with_a_way_that_works(kafka, topic, tmp_path):
    site, events = Site(kafka, topic, partitions=4), stream(200)
    site.produce(events[:100])
    learn_all(site, 2)
    for flags in (["--shard", "0/3"], ["--shard", "2/3"], []):
        result = site.run_to_end(*flags)
        assert result.status == 2
        assert "runs as 2 shards" in result.err
        assert f"--start-after {topic}" in result.err

    assert "runs as 2 shards" in site.cli("reset").err

    site.produce(events[100:])
    cli("inspect", *site.connection, "--name", f"{topic}.0", "--save", tmp_path / "model")
    learn_all(site, 3, "--name", f"{topic}-b", "--load", tmp_path / "model", "--start-after", topic)
    keys = [each.key().decode() for each in site.await_messages(f"{topic}-b.predictions", 100)]
    assert sorted(keys) == sorted(event["id"] for event in events[100:])


def test_what_cannot_be_divided_is_refused(kafka, topic):
    site = Site(kafka, topic, partitions=2)
    site.create(f"{topic}-labels", 3)
    join = ["--label-window", "1h", "--labels-topic", f"{topic}-labels"]
    assert "same partition as its event" in site.run_to_end("--shard", "0/2", *join).err
    assert "3 shards cannot divide 2" in site.run_to_end("--shard", "0/3").err
    assert site.run_to_end("--shard", "2/2").status == 2


def test_any_other_shard_shows_the_count(kafka, topic):
    site = Site(kafka, topic, partitions=4)
    assert site.run_to_end("--shard", "3/4").status == 0
    assert "runs as 4 shards" in site.run_to_end("--shard", "1/2").err


def test_a_shard_whose_state_is_deleted_is_mended_by_the_command_it_names(kafka, topic):
    site = Site(kafka, topic, partitions=4)
    site.produce(stream(100))
    learn_all(site, 2)
    site.delete(f"{topic}.0.state")
    site.admin.delete_consumer_groups([f"{topic}.0"])[f"{topic}.0"].result()
    [named] = re.findall(r"`stream-logreg (reset .*?)`", site.run_to_end("--shard", "0/2").err)
    assert "--shard 0/N" in site.cli("reset", "--name", f"{topic}.0").err
    assert cli(*shlex.split(named)).status == 0
    learn_all(site, 2)


def test_new_shards_do_not_inherit_the_events_that_waited(kafka, topic, tmp_path):
    site, window = Site(kafka, topic, partitions=2), ["--label-window", "1h"]
    site.produce([event | {"label": None} for event in stream(20)])
    assert site.learn_all(*window, "--save", tmp_path / "model")["pending"] == 20
    learn_all(site, 2, "--name", f"{topic}-b", "--load", tmp_path / "model", "--start-after", topic)
    assert site.inspect("--name", f"{topic}-b.0")["pending"] == 0
