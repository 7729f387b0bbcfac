"""Challengers and changes in the step, and on the in-memory log."""

import random

import pytest

from stream_logreg import changes
from stream_logreg.admin.change import challengers_of, change, promote, with_challengers
from stream_logreg.admin.inspect import _challenger
from stream_logreg.admin.interventions import rollback
from stream_logreg.errors import SettingError
from stream_logreg.log.follower import read_live
from stream_logreg.pipeline import Pipeline
from stream_logreg.store import files
from stream_logreg.store.format import Snapshot, fingerprint, state_digest
from tests.admin.support import challenged, changed, request
from tests.harness import cli
from tests.join.test_join import event, label
from tests.log import support as logs
from tests.log.test_fold import logged
from tests.store.test_files import follow, restored
from tests.support import encoded, learn, records, settings, stream, write_events

EVENTS = stream(1500)
CANDIDATES = [
    "blind:ignore=y",
    "crossed:cross=colour:x",
    "fast:learning-rate=0.1",
    "plain:no-derive",
    "small:max-features=30,l2=0.01",
]
WILD = "wild:model=adaline,learning-rate=100000,no-scale,ignore=colour"


def delayed(events):
    """Each label comes 30 events after its own."""
    for at, each in enumerate(events):
        yield each | {"label": None, "time": at}
        if at >= 30:
            yield {"id": events[at - 30]["id"], "label": events[at - 30]["label"], "time": at}


@pytest.mark.parametrize("learned", [0, 500])
@pytest.mark.parametrize("is_late", [False, True])
def test_a_challenger_scores_as_its_replay_from_the_same_start(tmp_path, learned, is_late):
    start, rest = learn(EVENTS[:learned])[0], EVENTS[500:]
    if is_late:
        start, rest = changed(start, label_window="1h"), list(delayed(rest))
    files.save(tmp_path / "start", Snapshot(start))
    live, stream_ = challenged(start, *CANDIDATES), records(rest)
    follower = restored(live)
    for first in range(0, len(rest), 170):
        follow(follower, live, live.step(stream_[first : first + 170]))
        live = restored(live)

    file, load = write_events(tmp_path / "events", rest), ["--load", tmp_path / "start"]
    for candidate in CANDIDATES:
        report = cli("replay", file, *load, "--json", "--candidate", candidate).json
        (base, theirs), (best, other) = report["models"], report["ranking"]
        ours = _challenger(live, theirs["name"])
        assert ours["fingerprint"] == theirs["fingerprint"] != base["fingerprint"]
        assert fingerprint(live.model) == base["fingerprint"]
        if theirs["blind_guesses"]:  # which only a replay leaves out
            assert ours["value"] > theirs["log_loss"]
            continue
        assert ours["value"] == pytest.approx(theirs["log_loss"], rel=1e-12)
        ends = [other["from_best"]["low"], other["from_best"]["high"]]
        ends = [-end for end in ends[::-1]] if best["name"] == theirs["name"] else ends
        assert [ours["difference"]["low"], ours["difference"]["high"]] == pytest.approx(ends)


def crossed_stream(count):
    """Only a model that has learned x sees the cross. Names never end, and labels have gaps."""
    rng = random.Random(0)
    for at in range(count):
        a, b = rng.choice("pqr"), rng.choice("pqr")
        features = {"a": a, "b": b, "x": rng.gauss(0, 1), "z": 1, "u": f"u{rng.randrange(at + 1)}"}
        label = int(3 * features["x"] + (a == b) > 0.3)
        yield {"id": at, "features": features, "label": label if at % 3 else None}


@pytest.mark.parametrize("batch", [7, 999])
@pytest.mark.parametrize("given", [{}, {"max_features": 300}, {"no_derive": True}], ids=str)
def test_challengers_learn_as_each_would_alone(given, batch):
    candidates = ["a:l2=1e-6", "b:l1=10", "c:learning-rate=50", "d:ignore=z", "e:ignore=z,l1=10"]
    stream_, start = records(list(crossed_stream(1200))), Pipeline(settings(**given))
    start.step(stream_[:50])
    live = challenged(start, *candidates)
    alone = [Pipeline.restore(live.save())]
    alone += [changes.promoted(restored(live), name, 0).pipeline for name in live.challengers]
    for each in alone:
        changes.without_challengers(each, *each.challengers).step(stream_[50:])
    for first in range(50, len(stream_), batch):
        live.step(stream_[first : first + batch])
    for ours, theirs in zip(live.every_model, alone, strict=True):
        assert fingerprint(ours) == fingerprint(theirs.model)
        assert ours.presence == theirs.model.presence


def test_the_others_go_on_when_a_challenger_overflows():
    tame = "tame:no-derive,ignore=colour"
    both, one = (challenged(learn([])[0], *each) for each in ([WILD, tame], [tame]))
    both.step(records(EVENTS[:300]))
    one.step(records(EVENTS[:300]))
    assert (both.overflowed, state_digest(both)) == (["wild"], state_digest(one))


@pytest.mark.parametrize("batch", [1, 7, 999])
def test_a_challenger_that_overflows_is_dropped_wherever_batches_are_cut(batch):
    given, stream_ = settings(label_window="1h"), records(list(delayed(EVENTS[:200])))
    live = challenged(Pipeline(given), WILD, CANDIDATES[0])
    follower = restored(live)
    for first in range(0, len(stream_), batch):
        follow(follower, live, live.step(stream_[first : first + batch]))
    without = challenged(Pipeline(given), CANDIDATES[0])
    without.step(stream_)
    assert (live.overflowed, state_digest(live)) == (["wild"], state_digest(without))
    with pytest.raises(SettingError, match="overflowed"):
        changes.promoted(live, "wild", 0)


def test_a_newcomer_learns_from_waiting_events_and_is_not_judged_on_them():
    stream_ = records(list(delayed(EVENTS[:100])))
    live = Pipeline(settings(label_window="1h"))
    live.step(stream_[:70])
    before, live = live.model.step, challenged(live, "blind:ignore=y")
    live.step(stream_[70:])
    newcomer = live.challengers["blind"]
    assert newcomer.model.step == live.model.step == 70
    assert newcomer.timeline.count == 70 - before - 30
    assert newcomer.model.vocabulary.slot("y") < 0


def test_a_file_proves_itself_and_is_promoted(tmp_path):
    files.save(tmp_path / "good", Snapshot(learn(stream(3000, seed=5), optimizer="ftrl")[0]))
    live = learn(stream(500, flipped=True), learning_rate=0.01)[0]
    live = challenged(live, f"new:load={tmp_path / 'good'}", "other:model=perceptron")
    live.step(records(EVENTS[:300]))
    assert _challenger(live, "new")["difference"]["high"] < 0
    assert _challenger(live, "other")["measure"] == "error_rate"
    live = changes.promoted(live, "new", 0).pipeline
    [first] = live.step(records(EVENTS[300:301])).predictions(0.5)
    assert (first.model, first.step, list(live.challengers)) == ("new", 800, ["default", "other"])
    back = changes.promoted(restored(live), "default", 0).pipeline
    assert restored(live).step_count == back.step_count == back.model.step == 801


@pytest.mark.parametrize(
    ("candidates", "cause"),
    [
        (["default:l2=1"], "already"),
        (["a:label=bought"], "would not compare"),
        (["a:label-window=1h"], "would not compare"),
        (["river"], "only in `replay`"),
        (["a\n"], "cannot name"),
        (["a:unset=crosses"], "the nearest is cross"),
        ([f"c{n}" for n in range(9)], "--drop one first"),
    ],
    ids=str,
)
def test_a_bad_challenger_is_refused_with_its_cause(candidates, cause):
    with pytest.raises(SettingError, match=cause):
        challenged(learn(EVENTS[:5])[0], *candidates)


def test_the_log_holds_a_field_only_while_some_model_reads_it():
    kafka, given = logs.memory_kafka(), settings(ignore="email")
    log = logs.state_log(kafka)
    for text, asked in [("first", {"candidate": "all:unset=ignore"}), ("second", {"drop": "all"})]:
        logs.learn(kafka, [{"x": 1, "email": text, "label": 1}], given)
        change(log, request(**asked))
    logs.learn(kafka, [{"x": 1, "email": "third", "label": 1}], given)
    assert [text in logged(kafka) for text in (b"first", b"second", b"third")] == [0, 1, 0]


def test_instances_follow_settings_that_the_model_has_had_and_no_others():
    kafka = logs.memory_kafka()
    log = logs.state_log(kafka)
    logs.learn(kafka, EVENTS[:50], settings(ignore="y"))
    past = read_live(log).snapshot
    change(log, request(l2=0.1))
    assert logs.learn(kafka, EVENTS[50:60], settings(ignore="y")).settings.learning.l2 == 0.1
    rollback(log, past, rewind=False)
    assert logs.learn(kafka, [], settings(ignore="y", l2=0.1)).settings.learning.l2 == 0
    with pytest.raises(SettingError, match=r"change .* --l1 0.5`"):
        logs.learn(kafka, [], settings(l1=0.5))


def test_a_restart_undoes_no_drop_and_no_promotion():
    kafka, flags = logs.memory_kafka(), challengers_of(("a:l2=0.1", "b:l2=0.2"))
    assert list(logs.learn(kafka, EVENTS[:20], challengers=flags).challengers) == ["a", "b"]
    change(logs.state_log(kafka), request(drop="a"))
    promote(logs.state_log(kafka), "b")
    live = logs.learn(kafka, EVENTS[20:30], challengers=flags)
    assert (live.name, list(live.challengers), live.model.step) == ("b", ["default"], 30)


def test_a_change_that_is_refused_or_changes_nothing_fences_nobody():
    kafka = logs.memory_kafka()
    logs.learn(kafka, EVENTS[:20])
    log, holder = logs.state_log(kafka), kafka.holders["events"]
    for asked in ({"l2": 0.1, "model": "adaline"}, {"l2": 0.1, "drop": "nobody"}):
        with pytest.raises(SettingError):
            change(log, request(**asked))
    assert change(log, request(l2=0)).inheritance is promote(log, "default").inheritance is None
    assert kafka.holders["events"] is holder


def test_waiting_events_outlast_a_new_window_a_labels_topic_and_its_rollback():
    kafka, given = logs.memory_kafka(), settings(label_window="100s")
    log = logs.state_log(kafka)
    logs.learn(kafka, [event(n, 1) for n in range(3)], given)
    past = read_live(log).snapshot
    kafka.connect().create("labels", 1, 1, {})
    change(log, request(label_window="200s", labels_topic="labels", optimizer="adagrad"))
    kafka.append("labels", [(0, None, encoded(label(0, 150)), None)])
    live = logs.learn(kafka, [], given)
    assert (live.model.step, live.pending) == (1, 2)
    rollback(log, past, rewind=False)
    live = logs.learn(kafka, [label(1, 50)], given)
    assert (live.model.step, live.pending, list(log.head().inputs)) == (1, 1, ["events"])


def test_a_promotion_leaves_the_live_pipeline_as_it_is():
    live = Pipeline(settings(label_window="1h"))
    live = with_challengers(live, challengers_of(["b:learning-rate=0.5"]), 0).pipeline
    unlabelled = [each | {"id": f"u{each['id']}", "label": None} for each in stream(20)]
    live.step(records([each | {"time": 1} for each in stream(20) + unlabelled]))
    before = state_digest(live)
    changes.promoted(live, "b", 0)
    assert state_digest(live) == before
