import pytest

from stream_logreg.features.presence import MAX_TALLIED_FIELDS
from stream_logreg.model.warm_start import warm_start
from stream_logreg.store.format import Snapshot, decode_snapshot, encode_snapshot
from tests.support import learn, records, settings


def events(count):
    def features(n):
        always = {"zero": 0, "off": False, "text": "a b", "tags": ["a", "b"]}
        never = {"null": None, "blank": "", "none": []}
        sometimes = {"odd": n % 2 or None, "tenth": "a" if n % 10 == 0 else None}
        return always | never | sometimes | ({"newer": 1} if n > count // 2 else {})

    return [{"features": features(n), "label": n % 3 == 0} for n in range(count)]


@pytest.mark.parametrize("given", [{}, {"learning_rate": 0.1, "scale": False}], ids=str)
def test_shares_are_of_learned_events_since_each_field_first_came(given):
    unlabelled = [{"features": {"scored": 1}}] * 500
    shares = learn(events(3000) + unlabelled, **given)[0].model.presence.shares()
    always = {field: shares.pop(field) for field in ("zero", "off", "text", "tags", "newer")}
    assert always == pytest.approx(dict.fromkeys(always, 1), abs=0.02)
    assert shares == pytest.approx({"odd": 0.5, "tenth": 0.1}, abs=0.1)


def test_neither_batches_nor_a_restart_change_it():
    stream = events(700)
    pipeline = learn(stream[:333], batch=7)[0]
    pipeline = decode_snapshot(encode_snapshot(Snapshot(pipeline)), "").pipeline
    pipeline.step(records(stream[333:]))
    assert pipeline.model.presence == learn(stream)[0].model.presence


def test_a_change_keeps_it_for_the_fields_that_are_still_read():
    model = learn(events(300))[0].model
    shares = model.presence.shares()
    assert warm_start(model, settings(), settings(l2=0.01)).model.presence.shares() == shares
    del shares["text"]
    assert warm_start(model, settings(), settings(ignore="text")).model.presence.shares() == shares


def test_fields_that_never_recur_neither_pile_up_nor_keep_others_out():
    stream = [{"features": {f"{n}/{k}": 1 for k in range(30)}, "label": 0} for n in range(1500)]
    for event in stream[600:]:
        event["features"]["steady"] = 1
    presence = learn(stream, derive=False, max_features=100)[0].model.presence
    assert len(presence.tallies) <= MAX_TALLIED_FIELDS
    assert {field for field, share in presence.shares().items() if share > 0.1} == {"steady"}
