"""What any release stored still opens, whole. A version's fixtures are never written again."""

import json

import msgspec
import pytest

from stream_logreg import OnlineModel
from stream_logreg.log.address import Address
from stream_logreg.log.follower import read_live
from stream_logreg.log.reader import Link
from stream_logreg.store import files
from stream_logreg.store.format import FORMAT_VERSION
from tests.log.test_state_log import STATE, QuickClock
from tests.simulation.memory import MemoryKafka
from tests.store.make_fixtures import FORMATS, MODELS, PROBE, events
from tests.support import fingerprint_of, records, settings


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_scores_as_it_did_and_learns_on(version, name):
    folder = FORMATS / str(version)
    expected = json.loads((folder / "expected.json").read_text())[name]
    score = OnlineModel.load(folder / f"{name}.model").score_one(PROBE)
    assert score == pytest.approx(expected["score"], rel=1e-12)

    kafka = MemoryKafka(QuickClock())
    kafka.connect().create(STATE.topic, 1, 1, {})
    log = msgspec.msgpack.decode((folder / f"{name}.log").read_bytes())
    kafka.append(STATE.topic, [(0, None, value, None) for value in log])
    live = read_live(Link(kafka.connect(), kafka.clock), Address("events"))
    assert live.head.inputs["events"].offsets == {0: 60}

    pipelines = [live.pipeline, files.load(folder / f"{name}.model").pipeline]
    for pipeline in pipelines:
        assert pipeline.settings == settings(**MODELS[name])
        assert pipeline.model.step == expected["step"]
        assert (pipeline.join.pending if pipeline.join else 0) == expected["pending"]
        pipeline.step(records(events(60, 30)))
        assert pipeline.model.step == expected["step"] + 30
    assert fingerprint_of(pipelines[0]) == fingerprint_of(pipelines[1])
