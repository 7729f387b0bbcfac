"""An event is learned in shares as it ages, and has one event's say by the close."""

import random

import numpy as np
import pytest

from stream_logreg.admin.inheritance import inherit
from stream_logreg.changes import promoted
from stream_logreg.errors import SettingError
from stream_logreg.join import delays
from stream_logreg.model.ieee import sigmoid
from stream_logreg.model.layout import LABELS, NEGATIVE_WEIGHT, POSITIVE_WEIGHT
from stream_logreg.model.shares import as_example, share_of
from stream_logreg.replay.river_check import TOLERANCE, RiverCheck
from tests.admin.support import challenged, changed
from tests.join.support import (
    CLICKS,
    START,
    WINDOW,
    Learning,
    between,
    in_order,
    is_label,
    with_ads,
)
from tests.store.test_files import restored
from tests.support import fingerprint_of, settings

KEYWORDS = {"ignore": "time", "entity": "none"}
END = [{"time": START + at, "features": {}} for at in range(3000, 3000 + 2 * WINDOW, 5)]


def spread(ad, rng):
    return rng.choice([1, 20, 100, 200, 500])


STREAM = with_ads(3000, lambda ad, _: 0.1 + 0.05 * ad, spread)
CLICKED = sum(map(is_label, STREAM))
WHOLE = sorted(STREAM + END, key=lambda each: each["time"])


def error_of(label, before, after, logit):
    logit, label, weight = as_example(share_of(label, np.array([before, after])), logit)
    return weight * (sigmoid(logit) - label)


@pytest.mark.parametrize("label", [0, 1])
def test_the_errors_of_any_shares_add_up_to_the_whole_and_can_be_taken_back(label):
    rng = random.Random(label)
    for _ in range(200):
        logit, cuts = rng.uniform(-8, 8), [0, *sorted(rng.random() for _ in range(3))]
        so_far = sum(map(error_of, [0] * 3, cuts, cuts[1:], [logit] * 3))
        whole = so_far + error_of(label, cuts[-1], 1, logit)
        assert whole == pytest.approx(sigmoid(logit) - label, abs=1e-12)
        assert error_of(0, cuts[-1], 0, logit) == pytest.approx(-so_far, abs=1e-12)
        assert error_of(1, 1, 0, logit) == pytest.approx(1 - sigmoid(logit), abs=1e-12)


def assert_one_say_each(model):
    totals = model.parameters.totals[0, [LABELS, POSITIVE_WEIGHT, NEGATIVE_WEIGHT]]
    assert totals == pytest.approx([3000, CLICKED, 3000 - CLICKED])
    assert model.step == model.age == 3000


@pytest.mark.parametrize(
    "given", [{}, {"batch_size": 7}, {"derive": False}, {"optimizer": "ftrl", "learn_early": True}]
)
def test_each_event_has_one_say_and_one_outcome(given):
    run = Learning(**given).read(WHOLE)
    assert run.shares > 4000
    assert_one_say_each(run.pipeline.model)
    assert sorted(each.id for each in run.outcomes) == list(range(3000))
    run.assert_right(STREAM, range(3000))
    published = dict(
        zip([e.get("id") for e in WHOLE if "features" in e], run.probabilities, strict=True)
    )
    assert all(each.probability == published[each.id] for each in run.outcomes)


@pytest.mark.parametrize("partitions", [0, 1])
def test_batches_restarts_and_followers_change_nothing(partitions):
    stream = between(STREAM, 0, 1200)
    Learning(partitions).read(stream, batch=97).assert_same(Learning(partitions).read(stream))


def test_the_delays_are_found_though_the_base_rate_triples():
    stream = with_ads(6000, lambda _, number: 0.2 + number / 15_000, spread)
    [own] = Learning().read(between(stream, 0, 6000)).pipeline.join.state.delays
    shares = [delays.share_by(own, age) for age in range(delays.AGES)]
    assert shares == pytest.approx([0.2, 0.2, 0.4, 0.6, 0.8], abs=0.04)


def test_an_ad_that_turns_good_is_seen_long_before_its_windows_close():
    stream = with_ads(4000, lambda ad, at: 0.7 if ad == 0 and at > 3500 else 0.05, spread)
    early, waiting = (
        Learning(learn_early=on, **KEYWORDS).read(between(stream, 0, 4000)).rates()
        for on in (True, False)
    )
    assert early[0] > 2 * max(early[1:])
    assert waiting[0] < 0.1


def test_a_new_model_is_near_the_rate_within_its_first_window():
    run = Learning(**KEYWORDS).read(between(STREAM, 0, WINDOW - 1))
    assert not run.outcomes
    assert run.pipeline.step_count == 0 < run.pipeline.model.age
    assert np.mean(run.probabilities[WINDOW // 3 :]) == pytest.approx(0.275, rel=0.35)


def test_delays_that_depend_on_a_feature_are_put_right():
    stream = with_ads(20_000, lambda *_: 0.3, lambda ad, _: 500 if ad % 2 else 1)
    rates = Learning(**KEYWORDS).read(between(stream, 0, 20_000)).rates()
    assert [np.mean(rates[::2]), np.mean(rates[1::2])] == pytest.approx([0.3, 0.3], abs=0.05)


@pytest.mark.parametrize(("before", "after"), [(1, 80), (1, 450), (400, 1)])
def test_when_the_delays_change_the_rate_stays_about_right(before, after):
    stream = with_ads(6000, lambda *_: 0.3, lambda *_: 0)
    for each in filter(is_label, stream):
        each["time"] += before if each["id"] < 3000 else after
    said = Learning(**KEYWORDS).read(between(in_order(stream), 0, 6000)).probabilities
    assert np.reshape(said[3000:], (-1, WINDOW)).mean(axis=1) == pytest.approx([0.3] * 5, abs=0.1)


def test_labels_that_come_once_a_window_give_no_shares():
    stream = with_ads(4000, lambda *_: 0.3, lambda *_: 0)
    for each in filter(is_label, stream):
        each["time"] += WINDOW - 1 - each["id"] % WINDOW
    run = Learning().read(between(in_order(stream), 0, 2000))
    shares = run.shares
    assert run.read(between(in_order(stream), 2000, 4000)).shares == shares


def test_each_output_has_its_own_delays():
    def labelled(each):
        late = {"id": each["id"], "time": each["time"], "b": 1}
        return [each] if "features" in each else [late | {"time": START + each["id"] + 400}, each]

    stream = sorted((x for each in STREAM for x in labelled(each)), key=lambda x: x["time"])
    run = Learning(label=["label", "b"]).read(sorted(stream + END, key=lambda x: x["time"]))
    first, second = run.pipeline.join.state.delays
    assert (delays.share_by(first, 4), delays.share_by(second, 4)) == pytest.approx(
        (0.8, 0), abs=0.05
    )
    assert run.pipeline.model.parameters.totals[:, POSITIVE_WEIGHT] == pytest.approx([CLICKED] * 2)


def test_nothing_is_learned_early_while_labels_have_stalled():
    run = Learning(**KEYWORDS).read(between(STREAM, 0, 2000))
    views = [each for each in between(STREAM, 2000, 2500) if not is_label(each)]
    shares = run.read(views[:100]).shares
    assert run.read(views[100:]).shares == shares


def test_an_event_in_a_gap_gives_no_more_shares():
    run = Learning().read(between(STREAM, 0, 2000))
    run.pipeline.join.note_skipped([("events", 0)])
    result = run.pipeline.step(run.records(between(STREAM, 2100, 2500)))
    assert min(result.batch.ids[result.batch.teaches]) > 2100


@pytest.mark.parametrize(
    "given", [{}, {"learning_rate": 0.1, "l2": 0.01}, {"optimizer": "adagrad", "l2": 0.01}]
)
def test_river_repeats_each_share(given):
    run = Learning(learn_early=True, max_pending=200, **given)
    stream = [e | {"weight": e["id"] % 3} if is_label(e) else e for e in between(STREAM, 0, 800)]
    result = run.pipeline.step(run.records(stream), "all")
    check = RiverCheck(run.pipeline.model)
    check.add(result.published.traces)
    assert check.checked == len(result.batch) > 1400
    assert check.largest_difference < TOLERANCE


@pytest.mark.parametrize("at_first", [False, True])
def test_it_can_be_turned_on_and_off_while_events_wait(at_first):
    run = Learning(learn_early=at_first).read(between(WHOLE, 0, 1500))
    run.pipeline = changed(run.pipeline, learn_early=not at_first)
    shares = run.shares
    assert (run.read(between(WHOLE, 1500)).shares > shares) is not at_first
    assert_one_say_each(run.pipeline.model)


def test_a_challenger_that_learns_early_leaves_one_that_waits_as_it_was():
    alone = Learning(learn_early=False).read(WHOLE)
    run = Learning(learn_early=False).read(between(WHOLE, 0, 1000))
    run.pipeline = challenged(run.pipeline, "early:learn-early")
    run.read(between(WHOLE, 1000))
    assert (run.probabilities, fingerprint_of(run.pipeline)) == (
        alone.probabilities,
        fingerprint_of(alone.pipeline),
    )
    assert_one_say_each(run.pipeline.challengers["early"].model)
    assert run.pipeline.challengers["early"].timeline.count == 2000


def test_a_promotion_and_a_rollback_teach_no_share_twice():
    run = Learning().read(between(WHOLE, 0, 1000))
    run.pipeline = challenged(run.pipeline, "waits:no-learn-early")
    run.read(between(WHOLE, 1000, 1300))
    run.pipeline = promoted(run.pipeline, "waits", 0).pipeline
    run.pipeline = inherit(restored(run.pipeline), run.pipeline, is_earlier=True).pipeline
    for model in run.read(between(WHOLE, 1300)).pipeline.every_model:
        assert_one_say_each(model)


def test_a_model_that_takes_over_learns_the_waiting_events_whole():
    other = Learning().read([e | {"id": f"x{e['id']}"} for e in between(STREAM, 0, 500)]).pipeline
    run, had = Learning().read(between(WHOLE, 0, 2900)), other.model.parameters.totals[0, LABELS]
    run.pipeline, left = inherit(other, run.pipeline).pipeline, run.pipeline.pending + 100
    totals = run.read(between(WHOLE, 2900)).pipeline.model.parameters.totals
    assert totals[0, LABELS] == pytest.approx(had + left)


def test_it_is_on_by_default_only_for_logistic_auto_under_negative():
    assert settings(**CLICKS).learns_early
    for other in ({"learning_rate": 0.01}, {"model": "adaline"}, {"missing_label": "drop"}):
        assert not settings(**CLICKS | other).learns_early
    for other in ({"model": "adaline"}, {"missing_label": "drop"}):
        with pytest.raises(SettingError, match="--learn-early"):
            settings(learn_early=True, **CLICKS | other)
