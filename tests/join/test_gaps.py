"""A negative is inferred only from a window that was wholly watched, and no more is left out."""

import pytest

from stream_logreg.changes import with_settings
from tests.admin.support import request
from tests.join.support import START, WINDOW, Learning, between, is_label, views_and_clicks

DAY = 86_400
STREAM = views_and_clicks(4000)
each_layout = pytest.mark.parametrize("partitions", [0, 1, 3])


def without_labels(stream, start, end, partition=None):
    def is_lost(each):
        return partition in (None, each["id"] % 3) and start <= each["time"] - START < end

    return [each for each in stream if not (is_label(each) and is_lost(each))]


def changed(run, **given):
    run.pipeline, notes = with_settings(run.pipeline, request(**given).settings)
    return " ".join(notes)


@pytest.mark.parametrize(
    ("partitions", "late", "seconds"),
    [(1, None, 2000), (1, None, 400), (3, None, 2000), (3, 1, 2000), (0, None, 350)],
)
def test_labels_that_begin_later_than_the_events(partitions, late, seconds):
    run = Learning(partitions).read(without_labels(STREAM, 0, seconds, late))
    run.assert_right(STREAM, range(seconds + 60, 3000))
    assert seconds <= run.counts["unwatched"] < seconds + 60


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize("start", [200, 1000])
def test_labels_that_are_lost_for_over_a_window(partitions, start):
    run = Learning(partitions).read(stream := without_labels(STREAM, start, 2000))
    run.assert_right(STREAM, range(2060, 3000))
    Learning(partitions).read(stream, batch=500).assert_same(run)


@each_layout
@pytest.mark.parametrize(("rate", "delay"), [(0.003, (1, 500)), (0.3, (400, 590))])
@pytest.mark.parametrize("seed", range(3))
def test_rare_or_slow_labels_are_no_late_start(partitions, rate, delay, seed):
    stream = views_and_clicks(4000, rate, delay, seed)
    Learning(partitions).read(stream).finish().assert_right(stream, range(3000))


@pytest.mark.parametrize("partitions", [0, 1])
@pytest.mark.parametrize(("count", "ahead", "pace"), [(9, 1200, 0), (150, 1200, 0), (400, DAY, 1)])
def test_a_run_of_events_that_are_ahead_closes_no_window(partitions, count, ahead, pace):
    wrong = [{"time": START + 2000 + ahead + n * pace, "features": {}} for n in range(count)]
    run = Learning(partitions).read(between(STREAM, 0, 2000) + wrong + between(STREAM, 2000))
    run.assert_right(STREAM, range(3300))


@each_layout
def test_windows_close_after_a_true_pause(partitions):
    later = [each | {"id": each["id"] + 4000, "time": each["time"] + DAY} for each in STREAM]
    stream = STREAM + between(later, DAY, DAY + 1000)
    Learning(partitions).read(stream).assert_right(stream, range(4000))


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize(("count", "at"), [(2, 10**8), (500, 30 * DAY), (2, 2900), (20, 2900)])
def test_labels_that_are_ahead_hide_no_stall(partitions, count, at):
    """As from a backlog, each comes when the events have reached its time."""
    stalled = [each for each in between(STREAM, 1500, 3000) if is_label(each)]
    stalled = [each for each in stalled if each["id"] % partitions == 0]
    wrong = [{"id": -3 * n - 3, "time": START + at, "label": 1} for n in range(count)]
    before = [each for each in between(STREAM, 0, 3000) if each not in stalled]
    run = Learning(partitions).read(before + wrong + stalled + between(STREAM, 3000))
    run.assert_right(STREAM, range(3300))


@pytest.mark.parametrize("end", [0, 1500])
def test_a_replay_closes_no_window_past_the_end_of_its_labels(end):
    run = Learning(1).read(without_labels(STREAM, end, 10**9)).finish()
    run.assert_right(STREAM, range(end - WINDOW - 50))


@pytest.mark.parametrize("max_pending", [200, 10**6])
def test_events_that_come_after_their_labels_were_given_up_are_not_learned(max_pending):
    late = [each for each in between(STREAM, 1000, 2000) if not is_label(each) and each["id"] % 2]
    stream = [each for each in between(STREAM, 0, 3000) if each not in late]
    run = Learning(1, max_pending=max_pending).read(stream + late + between(STREAM, 3000))
    run.assert_right(STREAM, ())
    assert run.counts["unwatched"] > 400
    assert sum(name > 3000 for name in run.learned) > 50


def test_labels_that_all_come_first_and_overflow_the_cap():
    run = Learning(1, max_pending=300).read(sorted(STREAM, key=is_label, reverse=True)).finish()
    run.assert_right(STREAM, ())
    assert len(run.learned) > 100


def test_a_busy_partition_that_is_silent_for_days_leaves_a_gap():
    stream = views_and_clicks(3000, rate=0.5, seconds=120)
    run = Learning(3).read(without_labels(stream, DAY, 3 * DAY, partition=1))
    run.assert_right(stream, [*range(680), *range(2200, 2900)])


def test_a_partition_whose_labels_have_gone_to_the_others_leaves_none():
    stream = views_and_clicks(3000, rate=0.5, seconds=120)
    for each in filter(is_label, between(stream, DAY)):
        each["partition"] = each["id"] % 2
    Learning(3).read(stream).assert_right(stream, range(2900))


@pytest.mark.parametrize("used", [0, 3])
def test_a_partition_that_is_hardly_used_holds_for_one_window(used):
    stream = views_and_clicks(1500, delay=(60, DAY), seconds=2592)  # 45 days
    labels = [each for each in stream if is_label(each)]
    for number, each in enumerate(labels):
        each["partition"] = int(number < used)
    Learning(2, label_window="30d").read(stream).assert_right(stream, range(450))


@each_layout
def test_a_change_from_drop_learns_none_of_the_events_that_were_left(partitions):
    run = Learning(partitions, missing_label="drop").read(between(STREAM, 0, 1500))
    assert "will not be learned" in changed(run, missing_label="negative")
    run.read(between(STREAM, 1500)).assert_right(STREAM, range(1500, 3300))
    assert not run.learned.keys() & range(900, 1499)


def test_a_longer_window_does_not_revive_events_whose_labels_came_too_late():
    stream = views_and_clicks(3000, delay=(1, 900))
    held = [each for each in between(stream, 500, 2000) if is_label(each) and not each["id"] % 3]
    run = Learning(3).read([each for each in between(stream, 0, 2000) if each not in held])
    changed(run, label_window="1000s")
    run.learned.clear()
    run.read(held + between(stream, 2000)).assert_right(stream, range(1400, 1900))


@pytest.mark.parametrize("begins", [2000, 2500])
def test_labels_that_move_to_a_topic_of_their_own(begins):
    run = Learning().read(between(STREAM, 0, 2000))
    changed(run, labels_topic="labels")
    run.partitions = 1
    run.read(without_labels(between(STREAM, 2000), 0, begins))
    run.assert_right(STREAM, range(3300) if begins == 2000 else range(2550, 3300))


@each_layout
@pytest.mark.parametrize("begins", [0, 1800, 2000, 2030, 3000])
def test_a_loaded_model_learns_its_waiting_events_if_the_input_takes_up(partitions, begins):
    run = Learning().read(between(STREAM, 0, 2000))
    if partitions:
        changed(run, labels_topic="labels")
    run.partitions = partitions
    run.pipeline.expect_other_input()
    run.read(between(STREAM, begins))
    run.assert_right(STREAM, range(begins, 3300) if begins > 2000 else range(3300))
    assert bool(run.counts["unwatched"]) == (begins not in (1800, 2000))


def test_labels_that_come_in_batches_take_up_with_the_next():
    stream = views_and_clicks(4000, delay=(1, 300))
    for each in filter(is_label, stream):
        each["time"] += 200 - each["time"] % 200
    stream.sort(key=lambda each: each["time"])
    run = Learning(1).read(between(stream, 0, 2010))
    run.pipeline.expect_other_input()
    run.read(between(stream, 2010)).assert_right(stream, range(3000))


@each_layout
def test_gaps_do_not_depend_on_batches_or_restarts(partitions):
    stream = without_labels(between(STREAM, 0, 2600), 0, 900 if partitions else 350)
    stream[2000:2000] = [{"time": START + DAY, "features": {}}] * 130

    def run(batch):
        learning = Learning(partitions).read(stream[:2500], batch)
        learning.pipeline.expect_other_input()
        return learning.read(stream[2550:], batch)

    run(173).assert_same(run(None))
