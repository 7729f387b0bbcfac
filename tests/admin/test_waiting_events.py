"""What becomes of waiting events and their labels when the live model is replaced."""

import pytest

from stream_logreg.admin.interventions import reset, rollback, skip
from stream_logreg.errors import FatalError
from stream_logreg.events.packed import unpack
from stream_logreg.kafka.protocol import Partition
from stream_logreg.log.follower import read_live
from stream_logreg.log.past import Point, state_at
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.format import Snapshot
from tests.join.test_join import event, label, ticks
from tests.log.support import commits, learn, memory_kafka, state_log
from tests.support import settings

JOIN = {"label_window": "100s", "missing_label": "negative"}


def positives_at_the_close(kafka, given):
    model = learn(kafka, ticks(100, 300), given).model
    return model.step, round(model.parameters.totals[0, 0])


@pytest.fixture
def poisoned():
    """400 events, 50 true labels, and after a healthy commit 300 false ones and two early ones."""
    kafka, given = memory_kafka(), settings(**JOIN)
    true = [*(label(n, 2) for n in range(49)), label(399, 2)]
    learn(kafka, [*(event(n, 1) for n in range(350)), *true], given)
    healthy = commits(kafka)[-1].number
    false = [*(label(n, 3) for n in range(49, 349)), label(398, 3), label("next", 3)]
    learn(kafka, [*false, *(event(n, 4) for n in range(350, 400))], given)
    return kafka, given, state_at(state_log(kafka), Point("number", healthy)).snapshot


def test_a_rollback_forgets_the_labels_since_and_learns_no_event_that_waited(poisoned):
    kafka, given, healthy = poisoned
    done = rollback(state_log(kafka), healthy, rewind=False).inheritance
    assert done.forgotten_labels == 302
    assert "400 waiting events will not be learned" in done.notes[0]
    learn(kafka, [event("next", 5)], given)
    assert positives_at_the_close(kafka, given) == (1, 0)


def test_undoing_it_brings_the_labels_back(poisoned):
    kafka, given, healthy = poisoned
    before = rollback(state_log(kafka), healthy, rewind=False).before
    undone = state_at(state_log(kafka), Point("number", before.number)).snapshot
    rollback(state_log(kafka), undone, rewind=False)
    learn(kafka, [event("next", 5)], given)
    assert positives_at_the_close(kafka, given) == (401, 352)


def test_a_model_from_elsewhere_keeps_the_labels(poisoned):
    kafka, given, _ = poisoned
    rollback(state_log(kafka), Snapshot(Pipeline(given)), rewind=False)
    assert positives_at_the_close(kafka, given) == (400, 351)


@pytest.mark.parametrize(
    "other",
    [{"l2": 0.1}, {"optimizer": "ftrl"}, {"model": "adaline"}, {"max_features": 99}, {"id": "id2"}],
    ids=str,
)
def test_a_reset_to_other_settings_keeps_events_and_labels(poisoned, other):
    kafka, given = poisoned[0], settings(**JOIN, **other)
    reset(state_log(kafka), None, Snapshot(Pipeline(given)))
    assert positives_at_the_close(kafka, given) == (400, 351)


def test_waiting_events_are_read_as_the_new_model_reads():
    kafka, features = memory_kafka(), {"user": {"email": "e"}, "zip": 7, "os": "ios", "a": "b"}
    learn(kafka, [event(1, 0, features=features)], settings(**JOIN, cross="os:a", derive=False))
    other = settings(**JOIN, ignore="user", categorical="zip", cross="zip:os", derive=False)
    reset(state_log(kafka), None, Snapshot(Pipeline(other)))
    [waiting] = read_live(state_log(kafka)).pipeline.join.entries().features[:, 0]
    assert unpack(waiting) == {
        "zip": "7",
        "os": "ios",
        "a": "b",
        "zip\x1fos": ["7\x1fios"],
    }


@pytest.mark.parametrize("other", [{}, JOIN | {"label": "bought"}], ids=str)
def test_a_model_that_has_no_use_for_them_says_how_many_it_drops(poisoned, other):
    done = reset(state_log(poisoned[0]), None, Snapshot(Pipeline(settings(**other))))
    assert done.inheritance.lost_events == 400


def test_a_command_that_is_refused_or_has_nothing_to_do_fences_nobody(poisoned):
    kafka, given, _ = poisoned
    log, holder = state_log(kafka), kafka.holders["events"]
    for refused in (
        lambda: rollback(log, Snapshot(Pipeline(settings(l2=0.1))), rewind=False),
        lambda: rollback(log, Snapshot(Pipeline(given)), rewind=True),
        lambda: reset(log, None, Snapshot(Pipeline(settings(**JOIN, labels_topic="absent")))),
        lambda: skip(log, {Partition("events", 0): 10**6}),
    ):
        with pytest.raises(FatalError):
            refused()
    assert skip(log, {}).moves == {}
    assert kafka.holders["events"] is holder


def test_a_longer_window_applies_to_the_events_that_wait(poisoned):
    kafka, given = poisoned[0], settings(**JOIN | {"label_window": "200s"})
    reset(state_log(kafka), None, Snapshot(Pipeline(given)))
    learn(kafka, [*ticks(5, 180), label(370, 180)], given)
    assert positives_at_the_close(kafka, given) == (400, 352)


def test_a_rollback_past_a_whole_window_teaches_no_window_of_negatives(poisoned):
    kafka, given, healthy = poisoned
    learn(kafka, [e for n in range(500, 800) for e in (event(n, n), label(n, n))], given)
    assert (
        rollback(state_log(kafka), healthy, rewind=False).inheritance.pipeline.join.unwatched > 99
    )
    model = learn(kafka, [*ticks(800, 850), event("new", 850), *ticks(850, 999)], given).model
    assert model.step == 1
