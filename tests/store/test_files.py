import os
from unittest.mock import Mock

import pytest
from msgspec import structs

from stream_logreg import OnlineModel
from stream_logreg.arrays import StoredArray
from stream_logreg.errors import FatalError
from stream_logreg.events.records import Records
from stream_logreg.model import rule
from stream_logreg.model.rule import Lane
from stream_logreg.pipeline import Pipeline
from stream_logreg.store import files
from stream_logreg.store.format import (
    Snapshot,
    decode_commit,
    decode_snapshot,
    encode_events,
    encode_snapshot,
    state_digest,
    step_digest,
)
from stream_logreg.store.provenance import NO_TOPIC_ID, Provenance, Recognizer, TopicPosition
from tests.harness import cli
from tests.support import fingerprint_of, learn, model_of, records, settings, stream, write_events

EVENTS = stream(20)
LEARNERS = [
    {"model": model, "optimizer": optimizer} | extra
    for model in ("logistic", "perceptron", "adaline")
    for optimizer in ("auto", "sgd", "adagrad", "ftrl")
    for extra in ({}, {"batch_size": 4, "l2": 0.01})
]


def restored(pipeline):
    return decode_snapshot(encode_snapshot(Snapshot(pipeline)), "a test").pipeline


def follow(follower, learner, result):
    if logged := encode_events(result):
        assert decode_commit(logged, "a test")(follower) == step_digest(learner, result)
    assert state_digest(follower) == state_digest(learner)


@pytest.mark.parametrize("given", LEARNERS, ids=str)
def test_a_restart_equals_the_unbroken_run(given):
    unbroken, predictions, _ = learn(EVENTS, **given)
    resumed = restored(learn(EVENTS[:19], **given)[0])
    assert resumed.step(records(EVENTS)[19:]).predictions(0.5) == predictions[19:]
    assert fingerprint_of(resumed) == fingerprint_of(unbroken)


@pytest.mark.parametrize("given", LEARNERS, ids=str)
def test_saving_after_every_event_changes_nothing(given):
    learner, follower = Pipeline(settings(**given)), Pipeline(settings(**given))
    for record in records(EVENTS):
        follow(follower, learner, learner.step(Records.of([record])))
        learner = restored(learner)
    assert fingerprint_of(learner) == fingerprint_of(follower) == model_of(EVENTS, **given)


def test_any_truncation_and_any_altered_byte_is_refused():
    data = encode_snapshot(Snapshot(learn(EVENTS)[0]))
    for place in range(len(data)):
        altered = bytearray(data)
        altered[place] ^= 1
        for damaged in (data[:place], altered):
            with pytest.raises(FatalError, match=r"^the file "):
                decode_snapshot(damaged, "the file")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    model, path = OnlineModel(), tmp_path / "model"
    path.touch(0o600)
    model.save(path)
    assert path.stat().st_mode & 0o777 == 0o600
    model.learn_one({"x": 1}, 1)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(FatalError, match="No space"):
        model.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert OnlineModel.load(path).step == 0


def test_a_loaded_model_brings_its_settings_and_is_carried_over_to_others(tmp_path):
    first, model = write_events(tmp_path / "first", EVENTS[:19]), tmp_path / "model"
    last = write_events(tmp_path / "last", EVENTS[19:])
    cli("replay", first, "--optimizer", "ftrl", "--save", model)
    [resumed] = cli("replay", last, "--load", model, "--json").json["models"]
    assert resumed["fingerprint"] == model_of(EVENTS, optimizer="ftrl")
    result = cli("replay", last, "--load", model, "--optimizer", "sgd")
    assert (result.status, "--optimizer goes from ftrl to sgd" in result.err) == (0, True)
    result = cli("replay", last, "--load", model, "--model", "adaline")
    assert (result.status, "cannot use the weights of logistic" in result.err) == (2, True)
    assert "--optimizer ftrl" in cli("inspect", model).out


def test_a_stored_model_keeps_its_rule_when_new_models_get_another(monkeypatch):
    data, expected = encode_snapshot(Snapshot(learn(EVENTS[:10])[0])), model_of(EVENTS)
    monkeypatch.setattr(rule, "_AUTO_LANES", (Lane("new", "adagrad", 0.3), *rule._AUTO_LANES))
    monkeypatch.setattr(rule, "_CONSTANTS", structs.replace(rule._CONSTANTS, scaled_limit=1.0))
    assert model_of(EVENTS) != expected
    pipeline = decode_snapshot(data, "a test").pipeline
    pipeline.step(records(EVENTS[10:]))
    assert fingerprint_of(pipeline) == expected


def test_columns_are_found_by_name():
    pipeline = learn(EVENTS)[0]
    saved = pipeline.save()
    [model] = saved.models.values()
    model.columns = model.columns[::-1]
    model.parameters["table"] = StoredArray.of(pipeline.model.table[:, ::-1])
    assert fingerprint_of(Pipeline.restore(saved)) == fingerprint_of(pipeline)


@pytest.mark.parametrize("later", [{"rule_version": 99}, {"columns": ["unknown"] * 12}], ids=str)
def test_what_only_a_later_release_understands_is_refused(later):
    pipeline = learn(EVENTS)[0]
    saved = structs.replace(pipeline.model.save(), **later)
    pipeline.model.save = lambda: saved
    with pytest.raises(FatalError, match="newer stream-logreg"):
        restored(pipeline)


def test_a_topic_that_has_gained_an_id_is_recognized():
    result = Pipeline(settings()).step(records(EVENTS))
    for then, now, seen in [(NO_TOPIC_ID, "a", 5), ("a", "a", 5), ("a", "b", None)]:
        known, reading = (
            Provenance({"events": TopicPosition(each, {0: 5})}) for each in (then, now)
        )
        recognizer = Recognizer(known, reading)
        recognizer.add(result)
        assert recognizer.seen_before == seen


def test_run_reads_its_model_file_once(tmp_path, monkeypatch):
    files.save(tmp_path / "model", Snapshot(learn(EVENTS)[0]))
    monkeypatch.setattr(files, "load", load := Mock(wraps=files.load))
    flags = ["--load", tmp_path / "model", "--l2", 0.1, "--listen", "127.0.0.1:0"]
    result = cli("run", write_events(tmp_path / "events", EVENTS), *flags)
    assert (result.lines[0]["step"], load.call_count) == (20, 1)
    assert result.err.count("--l2 goes from") == 1
