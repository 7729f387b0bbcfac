import random
from collections import Counter

import numpy as np
import pytest

from stream_logreg.events.batch import Batch
from stream_logreg.events.records import Record, Records
from stream_logreg.metrics.accounts import Counts
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.format import state_digest
from tests.store.test_files import follow, restored
from tests.support import encoded, fingerprint_of, learn, model_of, settings

START = 1_700_000_000
FAR = 10**9


def event(name, at, **more):
    return {"id": name, "time": START + at, "features": {"name": str(name)}} | more


def label(name, at, value=1):
    return {"id": name, "time": START + at, "label": value}


def ticks(first, last, step=1):
    """Events with no id: they move the clock, and wait for nothing."""
    return [{"time": START + at, "features": {}} for at in range(first, last, step)]


def as_records(stream, labels_topic=None):
    return Records.of(
        [
            Record(
                labels_topic or "t" if "features" not in each else "t",
                0,
                at,
                None,
                None,
                encoded(each),
            )
            for at, each in enumerate(stream)
        ]
    )


class Run:
    def __init__(self, stream, finish=False, **given):
        self.pipeline = Pipeline(settings(**{"label_window": "100s"} | given))
        results = [self.pipeline.step(as_records(stream, given.get("labels_topic")))]
        if finish:
            results.append(self.pipeline.finish())
        self.forecasts = [result.published.forecasts for result in results]
        self.counts = dict(sum((result.joined.counts for result in results), Counter()))
        self.without_id = self.counts.pop("no_id", 0)
        self.rejected = [each.reason for each in results[0].rejections]
        rows = Batch.concatenate([each.batch.take(each.batch.learns) for each in results])
        self.weights = rows.score_weights
        self.learned = list(zip(rows.ids, *rows.labels.T, strict=True))


def test_drop_learns_on_arrival_and_forgets_at_the_close():
    run = Run(
        [event("a", 0), event("b", 1), label("b", 5, 0), *ticks(6, 120), label("a", 120)], True
    )
    assert (run.learned, run.without_id) == ([("b", 0)], 114)
    assert run.counts == {"joined": 1, "expired": 1, "unmatched": 1}


def test_negative_learns_everything_at_the_close():
    stream = [event("a", 0), event("b", 1), label("b", 5), event("c", 50), *ticks(51, 101)]
    assert Run(stream, missing_label="negative").learned == []
    run = Run(stream + ticks(101, 103), missing_label="negative")
    assert run.learned == [("a", 0), ("b", 1)]
    assert (run.counts, run.pipeline.pending) == ({"joined": 1, "expired": 1}, 1)


def test_a_label_that_follows_at_once_teaches_what_an_inline_one_would():
    stream = [
        each for n in range(30) for each in (event(n % 7, n * 200), label(n % 7, n * 200, n % 2))
    ]
    inline = [event(n % 7, n * 200, label=n % 2) for n in range(30)]
    assert fingerprint_of(Run(stream).pipeline) == model_of(inline)


def test_the_loss_is_that_of_the_published_prediction():
    [forecasts] = Run([event("a", 0), event("b", 0), label("a", 1), label("b", 1)]).forecasts
    assert forecasts.logits.ravel().tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("policy", ["drop", "negative"])
class TestHardCases:
    def test_a_label_just_before_its_event(self, policy):
        run = Run([label("7", 0), event(7, 1), *ticks(2, 200)], missing_label=policy)
        assert (run.learned, run.counts) == ([(7, 1)], {"joined": 1})

    def test_duplicates_are_learned_once(self, policy):
        twice = [event("a", 0), event("a", 0), label("a", 1), label("a", 1)] * 2
        run = Run([*twice, *ticks(2, 300)], missing_label=policy)
        assert (run.learned, run.counts) == ([("a", 1)], {"joined": 1, "duplicate": 6})

    @pytest.mark.parametrize("place", [0, 1, 2])
    def test_one_timestamp_far_in_the_future(self, policy, place):
        stream = [event("a", 0), event("b", 1), label("a", 50), label("b", 51), *ticks(52, 200)]
        stream.insert(place, event("wrong", FAR))
        assert Run(stream, missing_label=policy).learned == [("a", 1), ("b", 1)]

    def test_a_burst_of_wrong_times_closes_no_busy_window(self, policy):
        waiting = [event(n, 0) for n in range(1000)]
        stream = [*waiting, *ticks(FAR, FAR + 5), *(label(n, 9) for n in range(1000))]
        assert Run(stream, missing_label=policy).counts["joined"] == 1000

    def test_a_clock_that_was_misled_comes_back(self, policy):
        stream = [*ticks(FAR, FAR + 5), *ticks(0, 100), event("a", 100), *ticks(101, 300)]
        assert Run(stream, missing_label=policy).counts["expired"] == 1

    def test_an_event_behind_the_clock_still_gets_its_label(self, policy):
        stream = [*ticks(990, 1000), event("a", 0), label("a", 5), *ticks(1000, 1200)]
        assert Run(stream, missing_label=policy).learned == [("a", 1)]

    def test_a_backlog_of_labels(self, policy):
        events = [event(n, n * 10) for n in range(100)]
        labels = [label(n, n * 10 + 5) for n in range(100)]
        run = Run(events + labels, True, missing_label=policy, labels_topic="labels")
        assert run.counts == {"joined": 100}

    def test_a_backlog_of_events(self, policy):
        events = [event(n, n * 10) for n in range(100)]
        labels = [label(n, n * 10 + 5) for n in range(100)]
        run = Run(labels + events, True, missing_label=policy, labels_topic="labels")
        assert run.counts == {"joined": 100}

    def test_a_silent_labels_topic_teaches_nothing(self, policy):
        events = [event(n, n * 10) for n in range(100)]
        run = Run(events, missing_label=policy, labels_topic="labels", max_pending=30)
        assert (run.learned, run.counts, run.pipeline.pending) == ([], {"evicted": 70}, 30)

    def test_labels_far_in_the_future_do_not_hide_a_silence(self, policy):
        stream = [
            event(0, 0),
            label("x", FAR),
            label("y", FAR),
            *(event(n, n) for n in range(1, 999)),
        ]
        assert len(Run(stream, missing_label=policy, labels_topic="labels").learned) <= 1

    def test_a_wrong_time_on_the_last_record_closes_nothing(self, policy):
        run = Run([event("a", 0), event("b", 1), event("c", FAR)], True, missing_label=policy)
        assert run.pipeline.pending == 3

    def test_a_late_label_with_other_fields_is_no_event(self, policy):
        late = label("a", 200) | {"source": "web"}
        stream = [event("a", 0), event("b", 0), label("b", 1) | {"source": "app"}, *ticks(1, 200)]
        run = Run([*stream, late], True, missing_label=policy)
        assert run.counts == {"joined": 1, "expired": 1, "unmatched": 1}
        run = Run(
            [event("a", 0), *ticks(1, 200), late],
            True,
            missing_label=policy,
            labels_where="source=web",
        )
        assert run.counts["unmatched"] == 1
        assert "self_labelled" not in run.counts
        flat = [{"id": "a", "time": START, "x": 1}, label("a", 500) | {"source": "web"}]
        run = Run(flat, True, missing_label=policy, ignore="source")
        assert run.counts == {"expired": 1, "unmatched": 1}


def test_past_the_cap_a_fair_share_is_still_learned():
    stream = [event("wrong", FAR), *(event(at, at) for at in range(2000))]
    run = Run(stream, missing_label="negative", max_pending=50)
    assert len(run.learned) > 800
    assert run.weights.sum() == pytest.approx(1899, rel=0.03)
    assert len(run.learned) + run.counts["evicted"] + run.pipeline.pending == 2001
    assert "wrong" not in run.pipeline.join.entries().id_texts


def test_past_the_cap_every_time_of_day_is_learned_alike():
    stream = [event(at, at) for at in range(1000)]
    run = Run(stream, missing_label="negative", max_pending=50)
    by_tenth = np.bincount([name % 100 // 10 for name, _ in run.learned], run.weights)
    assert by_tenth == pytest.approx([90] * 10, rel=0.15)


def test_an_event_that_brings_its_label_needs_no_place():
    stream = [*(event(n, 0) for n in range(5)), *(event(n, 0, label=1) for n in range(5, 105))]
    run = Run([label("early", 0), *stream, event("early", 0)], max_pending=5)
    assert (len(run.learned), run.pipeline.pending, run.counts.get("evicted")) == (101, 5, None)


@pytest.mark.parametrize("place", [0, 50])
def test_one_nested_record_does_not_turn_flat_events_into_labels(place):
    stream = [{"id": n, "time": START + n, "x": n, "label": n % 2} for n in range(100)]
    stream.insert(place, event("odd", place))
    assert len(Run(stream).learned) == 100


def test_labels_that_come_before_any_event_do_not_hold_the_clock_in_1970():
    stream = [label("a", 0), label("b", 0), event("a", 0), *ticks(1, 300)]
    stream += [label("x", 299), label("y", 299)]
    assert Run(stream, missing_label="negative", labels_topic="labels").learned == [("a", 1)]


def test_a_run_of_wild_times_closes_nothing_even_on_a_quiet_stream():
    stream = [event("a", 0), event("b", 1), *ticks(FAR, FAR + 99), label("a", 9), *ticks(10, 200)]
    assert Run(stream, missing_label="negative").learned == [("a", 1), ("b", 0)]


@pytest.mark.parametrize("policy", ["drop", "negative"])
def test_a_step_that_is_cut_among_closing_windows_changes_nothing(policy):
    stream = [event(n, n / 10) for n in range(300)] + [label(n, 40) for n in range(0, 300, 2)]
    stream += [{"features": {}}, *(event(n, 5000 + n) for n in range(300, 330)), label(305, 5400)]
    given = settings(label_window="100s", missing_label=policy)
    unbroken, learner, follower = Pipeline(given), Pipeline(given), Pipeline(given)
    whole = unbroken.step(rest := as_records(stream))

    predictions, rejections, counts = [], [], Counter()
    while rest:
        result = learner.step(rest, max_work=3000)
        assert result.batch.learns.sum() <= 30
        predictions += result.predictions(0.5)
        rejections, counts = rejections + result.rejections, counts + result.joined.counts
        rest = rest[len(result.records) :]
        follow(follower, learner, result)
        learner = restored(learner)
    assert (predictions, rejections) == (whole.predictions(0.5), whole.rejections)
    assert counts == +whole.joined.counts
    assert state_digest(learner) == state_digest(unbroken)


def test_a_label_at_which_a_step_is_cut_is_counted_once():
    stream = [event(n, n / 10) for n in range(300)] + [label(n, n - 170) for n in range(200, 400)]
    pipeline = Pipeline(settings(label_window="100s", missing_label="negative"))
    rest, counts, cuts = as_records(stream), Counts(), 0
    while rest:
        counts.add(result := pipeline.step(rest, max_work=1000))
        rest = rest[len(result.records) :]
        cuts += len(result.events) > len(result.records)
    assert cuts
    assert counts.join_labels == 200


def test_large_events_meet_the_cap_by_their_size():
    large = [event(n, 0) | {"features": {"v": [1] * 1000}} for n in range(100)]
    assert Run(large, max_pending=100).pipeline.pending < 20


def test_a_later_positive_beats_an_earlier_negative():
    stream = [event("a", 0, label=0), event("a", 9, label=1), label("a", 10, 0), *ticks(11, 200)]
    assert Run(stream, missing_label="negative").learned == [("a", 1)]


def test_several_outputs_wait_for_each_other():
    parts = [{"id": "a", "time": START + 1, "click": 1}, {"id": "a", "time": START + 2, "buy": 0}]
    run = Run([event("a", 0), *parts], label=["click", "buy"])
    assert (run.learned, run.counts) == ([("a", 1, 0)], {"joined": 1})


def test_what_a_join_cannot_use_is_rejected():
    stream = [
        {"id": 1, "features": {}},
        event(2, 0) | {"time": "noon"},
        {"time": START, "label": 1},
    ]
    assert Run(stream).rejected == ["bad_time", "bad_time", "bad_id"]
    assert Run([{"id": 1, "time": START}]).rejected == ["bad_label"]


def test_a_debezium_update_gives_the_insert_its_label_and_none_of_its_features():
    paths = {"features": "after", "label": "after.y", "id": "after.id", "time": "ts_ms"}
    pipeline = Pipeline(settings(label_window="1h", **paths))
    insert = {"op": "c", "ts_ms": START * 1000, "after": {"id": 1, "x": 2, "y": None}}
    update = {"op": "u", "ts_ms": START * 1000, "after": {"id": 1, "x": 9, "y": 1}}
    pipeline.step(as_records([insert, update]))
    assert fingerprint_of(pipeline) == model_of(
        [{"x": 2, "label": 1, "ts_ms": START}], time="ts_ms"
    )


@pytest.mark.parametrize("policy", ["drop", "negative"])
@pytest.mark.parametrize("seed", range(3))
def test_waiting_events_survive_any_restart(policy, seed):
    rng, stream = random.Random(seed), []
    for at in range(0, 3000, 3):
        name, at = rng.randrange(60), at + rng.choice([0] * 30 + [-500, FAR])
        stream.append(event(name, at) if rng.random() < 0.6 else label(name, at, rng.randrange(2)))
    given = settings(label_window="100s", missing_label=policy, max_pending=15)
    unbroken, learner, follower = Pipeline(given), Pipeline(given), Pipeline(given)
    expected = unbroken.step(as_records(stream)).predictions(0.5)

    predictions, rest = [], as_records(stream)
    while rest:
        size = rng.choice([1, 5, 40])
        result = learner.step(rest[:size])
        predictions += result.predictions(0.5)
        rest = rest[size:]
        follow(follower, learner, result)
        if rng.random() < 0.3:
            learner, follower = follower, restored(learner)
    assert predictions == expected
    assert fingerprint_of(follower) == fingerprint_of(unbroken)


def test_flat_events_among_nested_ones_are_events():
    flat = [{"id": n, "time": START + n, "x": n, "label": n % 2} for n in range(200)]
    stream = [
        each if each["id"] % 3 == 2 else event(each["id"], each["id"], label=1) for each in flat
    ]
    assert len(Run(stream).learned) == 200


def test_a_flat_label_with_other_fields_gets_no_prediction():
    stream = [{"id": n, "time": START + n, "amount": 1.5, "country": "DE"} for n in range(3)]
    stream += [label(n, 5) | {"by": "app"} for n in (0, 0, 7)]
    pipeline, predictions, _ = learn(stream, label_window="1m")
    assert ([each.id for each in predictions], pipeline.model.step) == ([0, 1, 2], 1)


def test_an_event_that_is_sent_again_does_not_make_labels_of_those_that_bring_theirs():
    first = {"id": "a", "time": START, "x": 1}
    stream = [
        first,
        first | {"label": 1, "closed": 1},
        first | {"id": "b", "label": 0, "closed": 1},
    ]
    assert Run(stream).learned == [("a", 1), ("b", 0)]
