"""The log remembers where a model publishes."""

import pytest

from stream_logreg.admin import change, interventions
from stream_logreg.errors import FatalError, SettingError
from stream_logreg.kafka.protocol import Partition
from stream_logreg.log.address import Address, OutputTopics
from stream_logreg.log.follower import read_live
from stream_logreg.log.retention import History
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.format import Snapshot
from tests.admin.support import request
from tests.log.support import STATE, learn, state_log
from tests.support import settings, stream

NAMED = Address("events", None, "scores", "outcomes")


def counts(kafka, *topics):
    return [len(kafka.committed(each)) for each in topics]


def given(kafka, predictions=None, outcomes=None):
    return state_log(kafka)._replace(address=Address("events", None, predictions, outcomes))


def test_they_outlast_a_crash_trimming_and_every_command(kafka):
    learn(kafka, stream(5), address=NAMED, killed=True)
    log, first = state_log(kafka), read_live(state_log(kafka)).snapshot
    other = given(kafka, "in-a-config-file", "none")
    commands = [
        lambda: change.change(other, request(candidate=["b:l2=0.1"])),
        lambda: change.promote(other, "b"),
        lambda: interventions.rollback(other, first, rewind=False),
        lambda: interventions.reset(log, None, Snapshot(Pipeline(settings()))),
        lambda: interventions.skip(log, {}),
    ]
    for command in commands:
        command()
        learn(kafka, stream(5), history=History(size_bytes=1))
    assert kafka.log(STATE).start > 0
    assert counts(kafka, "scores", "outcomes") == [30, 30]
    assert not log.cluster.describe(["events.predictions", "in-a-config-file"])


def test_an_instance_that_is_given_others_switches_and_says_so(kafka, caplog):
    learn(kafka, stream(1))
    learn(kafka, [], address=NAMED, killed=True)
    assert "predictions to 'scores', and outcomes to 'outcomes'; until now" in caplog.text
    learn(kafka, stream(2))
    learn(kafka, stream(4), address=Address("events", outcomes_topic="none"))
    learn(kafka, stream(8))
    learn(kafka, stream(16), address=Address("events", None, "events.predictions"))
    assert counts(kafka, "events.predictions", "scores", "outcomes") == [17, 14, 2]
    assert caplog.text.count("from now on") == 3


@pytest.mark.parametrize(
    "command",
    [
        lambda log: interventions.skip(log, {}),
        lambda log: interventions.reset(log, None, Snapshot(Pipeline(settings()))),
    ],
)
def test_skip_and_reset_switch_too(kafka, caplog, command):
    learn(kafka, stream(1), address=NAMED)
    for refused in ("events", "scores"):
        with pytest.raises(SettingError, match=repr(refused)):
            command(given(kafka, outcomes=refused))
    command(given(kafka, outcomes="others"))
    assert caplog.text.count("from now on") == 1
    learn(kafka, stream(2))
    assert state_log(kafka).head().outputs == OutputTopics("scores", "others")
    assert counts(kafka, "scores", "outcomes", "others") == [3, 1, 2]


def test_one_that_was_deleted_stops_the_learner_until_skip_makes_it_again(kafka):
    learn(kafka, stream(1), address=NAMED)
    kafka.delete("outcomes")
    with pytest.raises(FatalError, match="'outcomes' was deleted"):
        learn(kafka, stream(2), address=NAMED)
    interventions.skip(state_log(kafka), {})
    learn(kafka, [])
    assert len(list(kafka.log(Partition("outcomes", 0)).visible(0, None))) == 2
