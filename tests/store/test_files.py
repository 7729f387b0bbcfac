import os

import pytest

from stream_logreg import OnlineModel
from stream_logreg.errors import FatalError
from stream_logreg.pipeline import Pipeline
from stream_logreg.store.format import (
    Snapshot,
    decode_change,
    decode_snapshot,
    encode_change,
    encode_snapshot,
)
from stream_logreg.store.provenance import Provenance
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
    return decode_snapshot(encode_snapshot(Snapshot(pipeline, Provenance())), "a test").pipeline


@pytest.mark.parametrize("given", LEARNERS, ids=str)
def test_a_restart_equals_the_unbroken_run(given):
    unbroken, predictions, _ = learn(EVENTS, **given)
    resumed = restored(learn(EVENTS[:19], **given)[0])
    assert resumed.predictions(resumed.step(records(EVENTS)[19:]), 0.5)[1] == predictions[19:]
    assert fingerprint_of(resumed) == fingerprint_of(unbroken)


@pytest.mark.parametrize("given", LEARNERS, ids=str)
def test_saving_after_every_event_changes_nothing(given):
    learner, follower = Pipeline(settings(**given)), Pipeline(settings(**given))
    for record in records(EVENTS):
        learner.step([record])
        follower.apply(decode_change(encode_change(learner.take_changes()), "a test"))
        learner = restored(learner)
    assert fingerprint_of(learner) == fingerprint_of(follower) == model_of(EVENTS, **given)


def test_any_truncation_and_any_altered_byte_is_refused():
    data = encode_snapshot(Snapshot(learn(EVENTS)[0], Provenance()))
    for place in range(len(data)):
        altered = data.copy()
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


def test_a_loaded_model_brings_its_settings_and_refuses_others(tmp_path):
    first, model = write_events(tmp_path / "first", EVENTS[:19]), tmp_path / "model"
    last = write_events(tmp_path / "last", EVENTS[19:])
    cli("replay", first, "--optimizer", "ftrl", "--save", model)
    [resumed] = cli("replay", last, "--load", model, "--json").json["models"]
    assert resumed["fingerprint"] == model_of(EVENTS, optimizer="ftrl")
    result = cli("replay", last, "--load", model, "--optimizer", "sgd")
    assert result.status == 2
    assert "--optimizer is ftrl in the model, but sgd here" in result.err
    assert "--optimizer ftrl" in cli("inspect", model).out
