"""Windows close by the slowest partition, so a label that is in time by its own clock counts."""

import json

import pytest
from msgspec import structs

from stream_logreg.events.records import Record, Records
from stream_logreg.pipeline import Pipeline
from tests.join.test_join import FAR, event, label
from tests.support import encoded, settings

DAY = 86_400
each_layout = pytest.mark.parametrize("labels_topic", [None, "labels"])


def clicks(count, labels_topic, seconds=1):
    """Each as (when it is sent, record). Every fourth event is clicked, five seconds later."""
    for number in range(count):
        at, partition = number * seconds, number % 3
        yield at, Record("events", partition, 0, None, None, encoded(event(number, at)))
        if number % 4 == 0:
            click = encoded(label(number, at + 5))
            yield at + 5, Record(labels_topic or "events", partition, 0, None, None, click)


def delayed(sent, topic, partition, start, end):
    """The partition delivers nothing from `start` until `end`."""
    for at, record in sent:
        is_held = (record.topic, record.partition) == (topic, partition) and start <= at < end
        yield (end, at) if is_held else (at, at), record


def run(sent, labels_topic, **given):
    given |= {"labels_topic": labels_topic} if labels_topic else {}
    pipeline = Pipeline(settings(label_window="100s", missing_label="negative", **given))
    pipeline.partitions = [
        (topic, n) for topic in {"events", labels_topic} - {None} for n in range(3)
    ]
    result = pipeline.step(
        Records.of([record for _, record in sorted(sent, key=lambda each: each[0])])
    )
    return pipeline, {int(each.id): each.label for each in result.outcomes()}


@each_layout
@pytest.mark.parametrize("start", [0, 503])
@pytest.mark.parametrize("held", ["events", "labels"])
def test_a_partition_that_is_held_back_loses_no_label(labels_topic, start, held):
    topic = labels_topic if held == "labels" and labels_topic else "events"
    _, learned = run(delayed(clicks(2000, labels_topic), topic, 2, start, 1500), labels_topic)
    assert len(learned) > 1850
    assert learned == {number: number % 4 == 0 for number in learned}


@each_layout
def test_wrong_times_do_not_pass_for_a_held_partitions_progress(labels_topic):
    topic = labels_topic or "events"
    sent = list(delayed(clicks(2000, labels_topic), topic, 2, 503, 1500))
    wrong = Record(topic, 2, 0, None, None, encoded(label("nobody", FAR)))
    _, learned = run([*sent, *[((502.5, 0), wrong)] * 30], labels_topic)
    assert len(learned) > 1850
    assert learned == {number: number % 4 == 0 for number in learned}


@pytest.mark.parametrize("ahead", [100, 150, 200, 400])
def test_nor_do_wrong_times_that_the_merge_has_put_in_their_place(ahead):
    """They look like the end of a lull, in which eight or more of its labels were due."""
    sent = list(delayed(clicks(2000, "labels"), "labels", 2, 503, 1500))
    wrong = Record("labels", 2, 0, None, None, encoded(label("nobody", 503 + ahead)))
    _, learned = run([*sent, *[((503 + ahead, 0), wrong)] * 2], "labels")
    assert len(learned) > 1850
    assert learned == {number: number % 4 == 0 for number in learned}


@each_layout
@pytest.mark.parametrize("start", [0, 3600])
def test_a_partition_that_is_quiet_for_good_holds_windows_for_a_day(labels_topic, start):
    def until(end):
        sent = delayed(clicks(end // 60, labels_topic, 60), labels_topic or "events", 2, start, FAR)
        return run([each for each in sent if each[0][0] < FAR], labels_topic)

    pipeline, learned = until(start + DAY - 1200)
    assert len(learned) <= start // 60
    assert pipeline.join.held_ms / 1000 == pytest.approx(DAY - 1800, abs=900)
    pipeline, _ = until(start + DAY + 1800)
    # Each of the other partitions has a label only every 720 s, and is two of them behind at most.
    assert pipeline.pending < 30
    assert pipeline.join.held_ms / 1000 < 1800


@pytest.mark.parametrize("stuck_at", [0, FAR])
def test_a_partition_whose_times_are_always_wrong_holds_no_longer(stuck_at):
    sent = [
        (at, structs.replace(record, value=encoded(event(-at, stuck_at))))
        if record.partition == 2 and at > 600
        else (at, record)
        for at, record in clicks(30_000, None, 4)
    ]
    assert max(run(sent, None)[1]) > 29_500


def test_a_pause_of_the_whole_stream_uses_up_no_partitions_hold():
    def later(record):
        value = json.loads(record.value)
        value["time"] += 3 * DAY * (value["id"] >= 500)
        return structs.replace(record, value=encoded(value))

    sent = delayed(clicks(4000, "labels"), "labels", 2, 490, 3000)
    _, learned = run([(at, later(record)) for at, record in sent], "labels")
    assert len(learned) > 3800
    assert learned == {number: number % 4 == 0 for number in learned}


def test_a_labels_topic_with_few_records_holds_no_longer():
    sent = [each for each in clicks(3 * DAY // 60, "labels", 60) if each[1].topic == "events"]
    for at in range(0, 3 * DAY, 7200):
        sent.append((at, Record("labels", 0, 0, None, None, encoded(label(at // 60, at)))))
    assert max(run(sent, "labels")[1]) > 2.7 * DAY // 60


def test_an_event_whose_early_label_found_no_place_is_not_learned_as_a_negative():
    sent = delayed(clicks(3000, "labels"), "events", 2, 100, 2500)
    _, learned = run(sent, "labels", max_pending=150)
    assert len(learned) > 300
    assert learned == {number: number % 4 == 0 for number in learned}
