import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_logreg.config.model import ModelSettings
from stream_logreg.events.event import MAX_DEPTH, MAX_EVENT_BYTES, MAX_FEATURES
from stream_logreg.events.packed import unpack
from stream_logreg.events.parser import Parser
from stream_logreg.events.predictions import MAX_DEAD_LETTER_BYTES, dead_letter, encode_json
from stream_logreg.events.records import Record, Records
from stream_logreg.events.times import TimeReader
from stream_logreg.pipeline import Pipeline
from tests import support
from tests.support import fingerprint_of, learn, model_of, stream


def names(event, **given):
    pipeline, _, rejections = learn([event], derive=False, **given)
    assert not rejections
    return list(map(str, pipeline.model.vocabulary.names()))


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def test_each_json_type_has_its_meaning():
    features = {"n": 1.5, "b": True, "s": "x", "t": ["p", "q", "p"], "v": [1, None, 3]}
    features |= {"o": {"i": 2, "s": "y"}, "gone": None, "none": []}
    assert set(names({"features": features, "label": 1})) == {
        *("n", "b", "v.0", "v.2", "o.i"),
        *("s=x", "t=p", "t=q", "o.s=y"),
    }


def test_without_a_features_member_the_other_fields_are_the_features():
    event = {"id": 1, "time": 5, "weight": 2, "outcome": {"clicked": 1}, "x": 3}
    assert names(event, label="outcome.clicked", weight="weight") == ["x"]


def test_a_label_among_the_features_does_not_leak():
    event = {"payload": {"key": 7, "y": 1, "x": 3}}
    assert names(event, features="payload", label="payload.y", id="payload.key") == ["x"]


def test_a_weight_among_the_features_is_the_weight_and_no_feature():
    parser = Parser(support.settings(features="row", weight="row.w"))
    events = parser.parse(support.records([{"row": {"w": 3, "x": 2}}])).events
    assert (events.weights[0], unpack(events.features[0, 0])) == (3, {"x": 2})


def test_ignore_categorical_and_cross():
    event = {"features": {"zip": 1234.0, "os": "ios", "u": {"secret": 1, "age": 3}}, "label": 1}
    found = names(event, ignore="u.secret", categorical="zip", cross="zip:os")
    assert set(found) == {"zip=1234", "os=ios", "u.age", "zip=1234 × os=ios"}


def test_names_that_would_be_spelled_alike_stay_apart():
    assert len(names({"a": "b=c", "a=b": "c", "a=b=c": 1, "label": 1})) == 3


@pytest.mark.parametrize(
    ("true", "false"),
    [
        (1, -1),
        (True, False),
        (1.0, 0.0),
        ("1", "0"),
        ("+1", "-1"),
        ("YES", "No"),
        ("True", "fAlse"),
    ],
)
def test_every_spelling_of_a_label_gives_one_model(true, false):
    events = stream(50)
    respelled = [event | {"label": true if event["label"] else false} for event in events]
    assert model_of(respelled) == model_of(events)


def test_positive_names_the_true_value():
    events = stream(50)
    named = [event | {"label": "Spam" if event["label"] else event["id"]} for event in events]
    assert model_of(named, positive="spam") == model_of(events)


BAD_EVENTS = [
    (b'{"x": 1', "malformed", "EOF"),
    (b"", "malformed", "EOF"),
    (b"[1]", "malformed", "JSON object"),
    (b'{"x": -Infinity}', "bad_feature", "outside"),
    (b'{"x": 1e999}', "bad_feature", "outside"),
    (b'{"x": "\xff"}', "malformed", "UTF-8"),
    (None, "deleted", "tombstone"),
    ({"new": "a", "x": 1e200, "label": 1}, "bad_feature", "'x' is 1e+200"),
    ({"x": 10**400, "label": 1}, "bad_feature", "outside"),
    ({"a.b": 1, "a": {"b": 2}, "label": 1}, "bad_feature", "twice"),
    ({"features": 3, "label": 1}, "bad_feature", "not an object"),
    ({"x": 1, "label": 2}, "bad_label", "label 2"),
    ({"x": 1, "label": 0.5}, "bad_label", "label 0.5"),
    ({"x": 1, "label": [1]}, "bad_label", "label [1]"),
    ({"features": {}, "weight": -1}, "bad_weight", "weight -1"),
    ({"features": {}, "weight": "a"}, "bad_weight", "weight 'a'"),
    ({"x": 1, "id": {}}, "bad_id", "id {}"),
    ({"id": 1, "time": 3, "label": 1}, "late_label", "--label-window"),
    ({"x": "a" * MAX_EVENT_BYTES}, "too_large", str(MAX_EVENT_BYTES)),
    ({"features": nested(MAX_DEPTH + 1)}, "too_deep", str(MAX_DEPTH)),
    ({"features": {}, "aside": nested(MAX_DEPTH + 1)}, "too_deep", str(MAX_DEPTH)),
    (b'{"x":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "too_deep", str(MAX_DEPTH)),
    ({str(n): 1 for n in range(MAX_FEATURES + 1)}, "too_many_features", str(MAX_FEATURES)),
    ({"v": [1] * MAX_FEATURES, "x": 1}, "too_many_features", str(MAX_FEATURES)),
]


@pytest.mark.parametrize(("event", "reason", "cause"), BAD_EVENTS, ids=range(len(BAD_EVENTS)))
def test_a_bad_event_is_rejected_with_its_cause_and_changes_nothing(event, reason, cause):
    events = stream(6)
    pipeline, predictions, [rejection] = learn([*events[:3], event, *events[3:]])
    assert rejection.reason == reason
    assert cause in rejection.message
    assert len(predictions) == 6
    assert fingerprint_of(pipeline) == model_of(events)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab.", max_size=3), inner),
    max_leaves=8,
)
fields = st.sampled_from(["id", "label", "weight", "time", "features", "x"])


@settings(max_examples=200)
@given(st.lists(st.dictionaries(fields, json_values), max_size=4), st.sampled_from([None, "1h"]))
def test_any_json_is_answered_or_rejected(events, window):
    _, predictions, rejections = learn(events, **{"label_window": window} if window else {})
    assert window or len(predictions) + len(rejections) == len(events)
    assert all(math.isfinite(prediction.probability) for prediction in predictions)
    assert all(map(encode_json, predictions))


def test_the_key_serves_as_the_id():
    pipeline = Pipeline(ModelSettings())
    result = pipeline.step(Records.of([Record("t", 3, 17, None, b"k1", b'{"features": {}}')]))
    assert encode_json(result.predictions(0.5)) == (
        b'[{"id":"k1","probability":0.5,"prediction":0,"label":null,'
        b'"step":0,"partition":3,"offset":17,"model":"default"}]'
    )


def test_several_outputs_and_scores_are_published_by_name():
    _, [prediction], _ = learn([{"x": 1, "a": 1}], label=["a", "b"], model="perceptron")
    assert encode_json(prediction).startswith(
        b'{"id":null,"score":{"a":0.0,"b":0.0},"prediction":{"a":0,"b":0},"label":{"a":1,"b":null}'
    )


def test_a_dead_letter_that_would_not_fit_is_cut_and_says_so():
    _, _, [small, large] = learn([b"?", b"?" * 2**20])
    assert dead_letter(small)[1] == b"?"
    assert "truncated_from_bytes" not in dict(dead_letter(small)[2])
    assert dead_letter(large)[1] == b"?" * MAX_DEAD_LETTER_BYTES
    assert dict(dead_letter(large)[2])["truncated_from_bytes"] == b"1048576"


def test_debezium_inserts_teach_and_other_changes_do_not():
    paths = {"features": "payload.after", "label": "payload.after.y", "id": "payload.after.id"}
    changes = [
        {"schema": {}, "payload": {"op": op, "before": None, "after": after}}
        for op, after in [
            ("c", {"id": 1, "x": 2, "y": 1}),
            ("r", {"id": 2, "x": 3, "y": 0}),
            ("u", {"id": 1, "x": 9, "y": 1}),
            ("d", None),
        ]
    ]
    pipeline, _, rejections = learn([*changes, None], **paths)
    assert [each.reason for each in rejections] == ["updated", "deleted", "deleted"]
    assert fingerprint_of(pipeline) == model_of([{"x": 2, "label": 1}, {"x": 3, "label": 0}])


def test_the_order_of_keys_and_tokens_changes_nothing():
    events = [e | {"features": e["features"] | {"t": ["a", e["id"]]}} for e in stream(50)]
    reversed_events = [
        e | {"features": dict(reversed((e["features"] | {"t": [e["id"], "a"]}).items()))}
        for e in events
    ]
    assert model_of(reversed_events) == model_of(events)


@pytest.mark.parametrize(
    "text", ["2026-03-01T02:00Z", "2026-03-01t02:00:00z", "2026-03-01 02:00:00 UTC", "20260301T02"]
)
def test_a_time_is_read_in_the_forms_that_are_written(text):
    assert (TimeReader().time_ms(text), TimeReader().minute(text)) == (
        1_772_330_400_000,
        "2026-03-01T02:00",
    )
