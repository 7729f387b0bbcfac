import json
import math
import re
from pathlib import Path

import hypothesis
import pytest
from hypothesis import strategies as st

from stream_logreg import OnlineModel
from stream_logreg.store import files
from stream_logreg.store.export import export_weights
from stream_logreg.store.format import Snapshot
from tests.admin.support import changed
from tests.harness import Site, cli
from tests.support import learn, records, settings, stream

PAGE = Path(__file__).parents[2] / "docs" / "scorer.md"
DOCUMENTED = {}
exec(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1], DOCUMENTED)


def varied(count):
    events = stream(count)
    for number, event in enumerate(events):
        event["features"] |= {
            "user": {"zip": 100.0 + number % 5, "new": number % 2 == 0, "gone": None},
            "tags": ["a", f"t{number % 7}", "a"],
            "vector": [number % 3, None, 1e6 if number % 97 == 0 else 1.5],
            "note": f"Größe {number % 11}€ 北京, x/{number % 4}" * (number % 20) + " ",
            "seen": f"2024-0{1 + number % 9}-1{number % 7}" + "T07:00Z" * (number % 3 > 0),
            "epoch": 1_700_000_000_000 + (number * 7919 % 500) * 10**7,
            "due": f"2024/10/{10 + number % 3} {number % 12}:{number % 50:02} PM",
            "row": number,
            "price": -9999 if number % 9 == 0 else str(number % 40 / 4 + 1),
            "large": 2**60 + number % 3,
            "items": [{"sku": f"s{number % 3}", "n": 2}, {"n": number % 4}, {"n": math.nan}],
            "codes": [number % 5, 7],
            "parity": "ab"[(event["label"] + number) % 2] + "e\u0301",
            "odd": number % 2,
        } | ({"sometimes": 1} if number % 4 else {})
    return events


def saved(tmp_path, events, **given):
    files.save(tmp_path / "model", Snapshot(learn(events, **given)[0]))
    return tmp_path / "model"


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"categorical": "user.zip", "prior": 0.1, "negative_sample_rate": 0.5},
        {"derive": False, "text": "note", "categorical": "u*", "missing": "-9999"},
        {"text": ["seen", "parity"], "cross": ["odd:*", "x:y:tags"], "ignore": "v*"},
        {"max_features": 200, "scale": False, "ignore": ["large", "epoch", "vector"]},
        {"optimizer": "ftrl", "l1": 0.5, "ignore": ["price", "note"]},
        {"learning_rate": 1e-7, "scale": False, "only": ["x", "user", "vector"]},
        {"batch_size": 7},
    ],
    ids=str,
)
def test_the_documented_scorer_agrees_with_the_model(tmp_path, given):
    events = varied(400)
    path = saved(tmp_path, events[:300], **given)
    exported = cli("export", path).json
    files.save(path, Snapshot(changed(files.load(path).pipeline, entity="none")))
    model = OnlineModel.load(path)
    for event in events[300:]:
        x = event["features"] | {"unknown": 3, "strange": "value"}
        assert exported["export_version"] == (2 if settings(**given).derives else 1)
        expected = model.predict_proba_one(x)[True]
        assert DOCUMENTED["probability"](exported, x) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("time", ["2026-03-01", "20260301", "2026-03-01T00:00+05:00", 1772323200])
def test_it_agrees_on_an_events_own_time_in_the_documented_form(time):
    pipeline = learn([event | {"time": time} for event in stream(50)])[0]
    result = pipeline.step(records([{"features": {"x": 1}, "time": time}]))
    [prediction] = result.predictions(0.5)
    x = {"x": 1, "time": "2026-03-01T00:00"}
    scored = DOCUMENTED["probability"](export_weights(pipeline), x)
    assert scored == pytest.approx(prediction.probability, abs=1e-9)


pieces = ["2024-02-30", "0000-00-00", "1999/12/31", "T", " ", "6:11", "23:59", "25:00", "PM", "am"]
pieces += ["0", "7", "1700000000", ".", "5e", "-", "+", "_", "Éa", "北", "$", "é" * 30]
strings = st.lists(st.sampled_from(pieces), max_size=5).map("".join)
scalars = strings | st.integers(-(10**19), 10**19) | st.floats(1e-9, 1e19) | st.booleans()
values = scalars | st.lists(scalars | st.none(), max_size=3)
values |= st.lists(st.fixed_dictionaries({"a": strings, "b": st.integers(0, 9)}), max_size=3)


@hypothesis.settings(max_examples=300)
@hypothesis.given(st.lists(st.dictionaries(st.sampled_from("ftc"), values), min_size=1, max_size=4))
def test_it_agrees_on_any_values(features):
    events = [{"features": x, "label": at % 2} for at, x in enumerate(features * 2)]
    pipeline = learn(events, text="t", categorical="c", cross="f:*")[0]
    exported = json.loads(json.dumps(export_weights(pipeline)))
    predictions = pipeline.step(records({"features": x} for x in features)).predictions(0.5)
    for x, prediction in zip(features, predictions, strict=True):
        expected = pytest.approx(prediction.probability, abs=1e-9)
        assert DOCUMENTED["probability"](exported, x) == expected


def test_crosses_and_shared_buckets_are_as_documented(tmp_path):
    events = [{"a": "x", "b": f"v{n % 9}", "label": n % 2} for n in range(200)]
    path = saved(tmp_path, events, cross="a:b", max_features=12, derive=False)
    exported = cli("export", path).json
    files.save(path, Snapshot(changed(files.load(path).pipeline, entity="none")))
    model = OnlineModel.load(path)

    def weight(field, value):
        own = (exported["crosses"] | exported["categories"])[field]
        if value in own:
            return (field, value), own[value][0]
        fnv = 0xCBF29CE484222325
        for byte in field.replace(":", "\x1f").encode() + b"\xff" + value.encode():
            fnv = (fnv ^ byte) * 0x100000001B3 % 2**64
        bucket = fnv % exported["shared"]["buckets"]
        return bucket, exported["shared"]["categories"][str(bucket)][0]

    for b in (f"v{n}" for n in range(9)):
        terms = dict([weight("a", "x"), weight("b", b), weight("a:b", f"x\x1f{b}")])
        logit = exported["intercepts"][0] + sum(terms.values())
        assert logit == pytest.approx(model.score_one({"a": "x", "b": b}), abs=1e-9)


def test_the_live_the_restored_and_the_exported_model_score_the_next_event_alike(kafka, topic):
    site, events = Site(kafka, topic), varied(201)
    site.produce(events[:200])
    with site.start() as service:
        service.await_step(200)
        site.predictions(200)
        restored, exported = OnlineModel.live(kafka.bootstrap, topic), site.cli("export").json
        site.produce(events[200:])
        live = site.predictions(201)[-1]["probability"]
    x = events[200]["features"]
    assert restored.predict_proba_one(x)[True] == live
    assert DOCUMENTED["probability"](exported, x) == pytest.approx(live, abs=1e-9)


def test_inspect_names_the_strongest_weights_and_explains_an_event(tmp_path):
    path, event = saved(tmp_path, stream(2000)), {"features": {"x": 1, "colour": "red", "z": 5}}
    report = cli("inspect", path, "--json", "--top", 2, "--event", json.dumps(event)).json
    assert [each["feature"] for each in report["weights"]] == ["x", "y"]
    terms = {each["feature"]: each["logit"] for each in report["event"]["terms"]}
    assert terms.keys() == {"x", "colour=red", "(intercept)"}
    assert sum(terms.values()) == pytest.approx(report["event"]["logits"]["label"])
    assert report["event"]["unknown"] == ["z"]
    assert "colour=red" in cli("inspect", path, "--event", json.dumps(event)).out
    assert cli("inspect", path, "--event", "{oops").status == 2
