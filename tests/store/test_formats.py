"""What any release stored still opens, whole. A version's fixtures are never written again."""

import json

import msgspec
import pytest

from stream_logreg import OnlineModel
from stream_logreg.log.follower import Follower, read_live
from stream_logreg.log.past import Point, state_at
from stream_logreg.log.topics import ensure_state_topic
from stream_logreg.store import files
from stream_logreg.store.format import state_digest
from tests.log.support import ADDRESS, STATE, learn, memory_kafka, state_log
from tests.store.make_fixtures import FORMATS, MODELS, PROBE, events
from tests.store.test_files import restored
from tests.support import fingerprint_of, records, settings


def load_log(kafka, path, without=0):
    """Makes the state topic, less its last records, and gives its last commit."""
    ensure_state_topic(kafka.connect(), ADDRESS)
    values = msgspec.msgpack.decode(path.read_bytes())
    transactor = kafka.connect().fence(ADDRESS.name)
    for value in values[: -without or None]:
        transactor.send(STATE.topic, [(0, None, value, None)])
        if b"chunk/1" not in value:  # so that the markers take the offsets that they had
            transactor.commit(ADDRESS.name, {})
    return state_log(kafka).head()


@pytest.mark.parametrize("version", sorted(folder.name for folder in FORMATS.iterdir()))
@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_scores_as_it_did_and_learns_on(version, name):
    folder = FORMATS / version
    expected = json.loads((folder / "expected.json").read_text())[name]
    score = OnlineModel.load(folder / f"{name}.model").score_one(PROBE)
    assert score == pytest.approx(expected["score"], rel=1e-12)

    load_log(kafka := memory_kafka(), folder / f"{name}.log")
    live = read_live(state_log(kafka))
    assert live.head.inputs["events"].offsets == {0: 60}

    pipelines = [live.pipeline, files.load(folder / f"{name}.model").pipeline]
    for pipeline in pipelines:
        assert not pipeline.settings.differences(settings(**MODELS[name]))
        assert pipeline.model.step == expected["step"]
        assert pipeline.pending == expected["pending"]
        pipeline.step(records(events(60, 30)))
        assert pipeline.model.step == expected["step"] + 30
    assert fingerprint_of(pipelines[0]) == fingerprint_of(pipelines[1])


@pytest.mark.parametrize("name", MODELS)
def test_a_model_of_format_1_goes_on_as_the_release_did(name):
    """released.json holds what release 0.1.0 computed, from the same files and events."""
    expected = json.loads((FORMATS.parent / "released.json").read_text())[name]
    pipeline = restored(files.load(FORMATS / "1" / f"{name}.model").pipeline)
    assert fingerprint_of(pipeline) == expected["fingerprint"]
    logits = pipeline.step(records(events(60, 2000))).published.forecasts.logits
    assert logits[::250].ravel() == pytest.approx(expected["logits"], rel=0, abs=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_a_log_of_format_1_is_taken_over_after_a_kill_with_its_history(name):
    kafka, given = memory_kafka(), settings(**MODELS[name])
    kafka.topics["events"] = kafka.topics["events"]._replace(
        id=load_log(kafka, FORMATS / "1" / f"{name}.log", without=1).inputs["events"].id
    )
    for topic in (ADDRESS.predictions, ADDRESS.dead_letters):
        kafka.connect().create(topic, 1, 1, {})
    stored = files.load(FORMATS / "1" / f"{name}.model").pipeline
    follower = Follower.at_end(state_log(kafka), state_log(kafka).head())
    last = follower.replica.head

    learner = learn(kafka, events(0, 30) + events(30, 30) + events(60, 30), given)
    follower.catch_up()
    assert follower.replica.first_difference is None
    assert state_digest(follower.replica.pipeline) == state_digest(learner)
    past = state_at(state_log(kafka), Point("number", last.number)).pipeline
    assert (fingerprint_of(past), past.pending) == (fingerprint_of(stored), stored.pending)
    stored.step(records(events(60, 30)))
    assert fingerprint_of(learner) == fingerprint_of(stored)
