"""What any release stored still opens, whole. A version's fixtures are never written again."""

import json
from unittest.mock import ANY

import msgspec
import pytest

from stream_logreg import OnlineModel
from stream_logreg.log.follower import Follower, read_live
from stream_logreg.log.past import Point, state_at
from stream_logreg.log.topics import ensure_state_topic
from stream_logreg.model.groups import Groups
from stream_logreg.store import files
from stream_logreg.store.format import state_digest
from tests.log.support import ADDRESS, STATE, learn, memory_kafka, state_log
from tests.model.synthetic import card_fraud
from tests.store.make_fixtures import (
    FORMATS,
    FRAUD,
    FRAUD_JOB,
    MODELS,
    OPERATED,
    PROBE,
    STAGE_EVENTS,
    STAGES,
    events,
    fraud_records,
    fraud_summary,
    logits_of,
    raw_events,
    stage,
    summary,
)
from tests.store.test_files import restored
from tests.support import fingerprint_of, records, settings

VERSIONS = sorted(folder.name for folder in FORMATS.iterdir())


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


def expected_of(version, name):
    return json.loads((FORMATS / version / "expected.json").read_text())[name]


def as_stored(pipeline, version):
    """Its summary. A model of format 2 must now say that it does without what that lacked."""
    if version != "2":
        return summary(pipeline)
    text = json.dumps(summary(pipeline))
    for flag in (
        " --no-interpret",
        " --entity none",
        " --no-learn-early",
        " --max-pending 1000000",
    ):
        assert text.count(flag) == 1 + len(pipeline.challengers)
        text = text.replace(flag, "")
    return json.loads(text)


def taken_over(path, without=0):
    """A broker that holds this state log, and the topics that it names."""
    kafka = memory_kafka()
    topic_id = load_log(kafka, path, without).inputs["events"].id
    kafka.topics["events"] = kafka.topics["events"]._replace(id=topic_id)
    for topic in (ADDRESS.predictions, ADDRESS.dead_letters):
        kafka.connect().create(topic, 1, 1, {})
    return kafka


def assert_same_logits(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, logits in ours.items():
        assert logits == pytest.approx(theirs[name], rel=0, abs=1e-9), name


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_scores_as_it_did_and_learns_on(version, name):
    folder, expected = FORMATS / version, expected_of(version, name)
    if version == "1":
        score = OnlineModel.load(folder / f"{name}.model").score_one(PROBE)
        assert score == pytest.approx(expected["score"], rel=1e-12)
    else:  # these derive features from the time, which the probe lacks
        stored = files.load(folder / f"{name}.model").pipeline
        assert_same_logits(logits_of(stored, events(30, 5)), expected["logits"])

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
    result = pipeline.step(records(events(60, 2000)))
    logits = result.published.forecasts.logits[result.batch.scored | result.batch.learns]
    assert logits[::250].ravel() == pytest.approx(expected["logits"], rel=0, abs=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_a_log_of_format_1_is_taken_over_after_a_kill_with_its_history(name):
    kafka, given = taken_over(FORMATS / "1" / f"{name}.log", without=1), settings(**MODELS[name])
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


@pytest.mark.parametrize("version", VERSIONS[1:])
@pytest.mark.parametrize("name", OPERATED)
def test_a_changed_and_challenged_model_opens_whole(version, name):
    expected = expected_of(version, name)
    pipeline = files.load(FORMATS / version / f"{name}.model").pipeline
    assert as_stored(pipeline, version) == expected["summary"]
    assert fingerprint_of(pipeline) == expected["fingerprint"]
    known = raw_events((STAGES - 1) * STAGE_EVENTS, 20)
    if version == "2":  # which had no fills for the values that this one has evicted
        small = pipeline.challengers["small"].model
        small.groups = Groups(*small.plan.lanes.shape, small.step)
    assert_same_logits(logits_of(pipeline, known), expected["logits"])


@pytest.mark.parametrize("version", VERSIONS[1:])
@pytest.mark.parametrize("name", OPERATED)
def test_its_log_is_taken_over_after_a_kill_with_its_history(version, name):
    kafka = taken_over(FORMATS / version / f"{name}.log")
    follower = Follower.at_end(state_log(kafka), state_log(kafka).head())
    last, stored = follower.replica.head, expected_of(version, name)["summary"]
    # The last commits are learned again by today's rule, which evicts other names.
    stored["features"]["small"] = ANY
    assert as_stored(follower.replica.pipeline, version) == stored

    whole_input = [each for number in range(STAGES + 1) for each in stage(name, number)]
    learner = learn(kafka, whole_input, settings(**OPERATED[name]))
    assert learner.step_count > stored["step"] + 0.9 * STAGE_EVENTS
    follower.catch_up()
    assert follower.replica.first_difference is None
    assert state_digest(follower.replica.pipeline) == state_digest(learner)
    assert (
        as_stored(state_at(state_log(kafka), Point("number", last.number)).pipeline, version)
        == stored
    )
    assert state_at(state_log(kafka), Point("number", 1)).pipeline.changes == []


@pytest.mark.parametrize("version", VERSIONS[2:])
def test_a_model_with_history_and_a_full_join_of_recorded_events_opens_whole(version):
    expected, path = expected_of(version, "fraud"), FORMATS / version / "fraud.model"
    probes = [each for each in card_fraud(0, 20) if "features" in each]
    kafka = taken_over(path.with_suffix(".log"))
    for pipeline in (files.load(path).pipeline, read_live(state_log(kafka)).pipeline):
        assert fraud_summary(pipeline) == expected["summary"]
        assert_same_logits(logits_of(pipeline, probes), expected["logits"])

    kafka.connect().create("outcomes", 1, 1, {})
    kafka.append("events", fraud_records())
    learn(kafka, [], settings(**FRAUD), **FRAUD_JOB)
    outcomes = [json.loads(each.value) for each in kafka.committed("outcomes")]
    waited = [each for each in outcomes if str(each["id"]) in expected["summary"]["waiting"]]
    assert len(waited) > 100
    assert all(each["served_by"] == "default" and each["carried"]["amount"] for each in waited)
