"""Carried fields, reasons and outcomes, with no broker."""

import json
import math

import duckdb
import pytest

from stream_logreg.admin.change import challengers_of, with_challengers
from stream_logreg.changes import promoted
from stream_logreg.events.records import Record, Records
from stream_logreg.files.source import open_file
from stream_logreg.kafka.protocol import MAX_MESSAGE_BYTES
from stream_logreg.log.address import Address
from stream_logreg.outputs import PredictionMaker
from stream_logreg.pipeline import Pipeline
from stream_logreg.service.messages import messages_of
from stream_logreg.store.format import (
    Snapshot,
    decode_commit,
    decode_snapshot,
    encode_events,
    encode_snapshot,
)
from tests.harness import cli
from tests.service.test_late_labels import JOIN, clicks
from tests.support import encoded, log_loss, records, settings, stream, write_events


def replayed(tmp_path, source, *flags):
    """The first model's report, its predictions and its outcomes."""
    file = write_events(tmp_path / "events", source) if isinstance(source, list) else source
    paths = tmp_path / "predictions", tmp_path / "outcomes"
    report = cli(
        "replay", file, "--json", "--predictions", paths[0], "--outcomes", paths[1], *flags
    )
    lines = ([json.loads(line) for line in each.read_text().splitlines()] for each in paths)
    return report.json["models"][0], *lines


def carrying(*paths):
    return [word for path in paths for word in ("--carry", path)]


def test_any_field_is_carried_as_it_came_and_changes_nothing(tmp_path):
    user = {"name": "Åsa\n", "cards": [1, 2], "big": 10**30}
    events = [each | {"user": user} for each in stream(20)]
    paths = ["user.name", "user", "colour", "features.y", "label", "none"]
    model, predictions, _ = replayed(tmp_path, events, "--ignore", "y", *carrying(*paths))
    for event, prediction in zip(events, predictions, strict=True):
        own = event["features"]
        values = [user["name"], user, own["colour"], own["y"], event["label"], None]
        assert prediction.pop("carried") == dict(zip(paths, values, strict=True))
    assert (model, predictions) == replayed(tmp_path, events, "--ignore", "y")[:2]


def test_a_carried_field_that_no_event_has_is_pointed_out(tmp_path):
    file = write_events(tmp_path / "events", stream(3))
    said = cli("run", file, "--listen", "127.0.0.1:0", *carrying("x", "color")).err
    assert said.count("--carry") == said.count("--carry color: none of the first 3 events") == 1


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("flags", [["--only", "x"], ["--ignore", "c*"]])
def test_a_column_that_is_dropped_is_still_carried(tmp_path, suffix, flags):
    file = tmp_path / f"events.{suffix}"
    columns = "n / 2 AS x, n AS count, '00' || n AS code, n % 2 AS label"
    duckdb.sql(f"COPY (SELECT {columns} FROM range(30) t(n)) TO '{file}'")
    model, predictions, _ = replayed(tmp_path, file, *flags, *carrying("x", "Count", "code"))
    assert [each["carried"] for each in predictions] == [
        {"x": n / 2, "Count": str(n) if suffix == "csv" else n, "code": f"00{n}"} for n in range(30)
    ]
    assert model == replayed(tmp_path, file, *flags)[0]


def carried_from(file, *paths, **given):
    pipeline = Pipeline(settings(**given))
    [rows] = open_file(str(file), pipeline.settings, carry=paths).batches()
    return [
        each.carried for each in PredictionMaker(0.5, paths).of(pipeline.step(rows, fields=paths))
    ]


def test_an_ignored_cell_is_carried_as_it_is_written(tmp_path):
    cells = ["4111111111111111140", "4111111111111111141", "12.10", "1e5", "007", "12kg", "NA", ""]
    (file := tmp_path / "events.csv").write_text(
        "x,note,label\n" + "".join(f"{n},{cell},{n % 2}\n" for n, cell in enumerate(cells))
    )
    assert carried_from(file, "note", "features.note", "n*", ignore="note") == [
        {"note": cell or None, "features.note": cell or None, "n*": None} for cell in cells
    ]


@pytest.mark.parametrize(
    ("suffix", "kind"), [("csv", "TEXT"), ("parquet", "TEXT"), ("parquet", "DECIMAL(20, 0)")]
)
def test_long_numbers_stay_exact_and_columns_are_found_in_any_case(tmp_path, suffix, kind):
    file, card = tmp_path / f"events.{suffix}", 4111111111111111140
    columns = f"n AS Id, ({card} + n)::{kind} AS card, n AS Fraud"
    duckdb.sql(f"COPY (SELECT {columns} FROM range(2) t(n)) TO '{file}'")
    assert carried_from(file, "Id", "Fraud", "CARD", label="fraud", numeric="card") == [
        {"Id": n, "Fraud": n, "CARD": card + n} for n in range(2)
    ]


def test_an_ignored_parquet_column_is_carried_in_part_and_rejects_no_row(tmp_path):
    file = tmp_path / "events.parquet"
    columns = "1 AS x, {'age': 7} AS user, 'inf'::DOUBLE AS far, repeat('x', 600000) AS long"
    duckdb.sql(f"COPY (SELECT {columns}) TO '{file}'")
    assert carried_from(file, "User.age", "far", "long", only="x") == [
        {"User.age": 7, "far": math.inf, "long": None}
    ]


@pytest.mark.parametrize("flags", [[], ["--candidate", "river"]])
def test_late_labels_give_outcomes_and_each_prediction_its_own_reasons(tmp_path, flags):
    # The last record closes windows only because the stream ends there.
    events = [*clicks(600), {"time": clicks(600)[-1]["time"] + 50, "features": {}}]
    model, predictions, outcomes = replayed(tmp_path, events, *JOIN, "--reasons", 9, *flags)
    published = {each["id"]: each for each in predictions}
    assert len(outcomes) == len({each["id"] for each in outcomes}) == model["learned"]
    later = [each for each in outcomes if each["step"]]
    assert log_loss(later) == pytest.approx(model["log_loss"], rel=1e-12)
    for each in outcomes:
        own = published[each["id"]]
        assert (each["probability"], each["step"]) == (own["probability"], own["step"])
    for each in predictions:
        logit = each["intercept"] + sum(reason["share"] for reason in each["reasons"])
        assert 1 / (1 + math.exp(-logit)) == pytest.approx(each["probability"])
    assert {reason["field"] for reason in predictions[-2]["reasons"]} == {
        "x",
        "y",
        "colour",
        "time",
    }


def test_with_several_outputs_each_has_its_reasons_and_its_outcome(tmp_path):
    events = [{"id": n, "features": {"x": 1}, "a": 1, "weight": n} for n in range(3)]
    flags = ["--label", "a", "--label", "b", "--model", "perceptron", "--no-scale", "--reasons", 1]
    _, predictions, outcomes = replayed(tmp_path, events, *flags, "--learning-rate", 1)
    assert predictions[2]["reasons"] == {"a": [{"field": "x", "share": 1}], "b": []}
    assert predictions[2]["intercept"] == {"a": 1, "b": 0}
    labels = {"a": 1, "b": None}
    assert outcomes == [
        {"id": 1, "score": {"a": 0, "b": 0}, "label": labels, "weight": 1, "step": 0, "time": None},
        {"id": 2, "score": {"a": 2, "b": 0}, "label": labels, "weight": 2, "step": 1, "time": None},
    ]


def test_run_with_a_file_writes_what_replay_does(tmp_path):
    (file := tmp_path / "events.csv").write_text("x,who,label\n1,Ada,1\n2,Bo,0\n3,Cy,1\n4,Di,\n")
    flags = ["--ignore", "who", "--carry", "who", "--reasons", 1]
    _, predictions, outcomes = replayed(tmp_path, file, *flags)
    assert (predictions[-1]["carried"], len(predictions[-1]["reasons"])) == ({"who": "Di"}, 1)
    ran = cli("run", file, "--listen", "127.0.0.1:0", *flags, "--outcomes", tmp_path / "own")
    assert ran.lines == predictions
    assert [json.loads(line) for line in (tmp_path / "own").read_text().splitlines()] == outcomes


def test_the_services_config_file_serves_for_a_file_of_history(tmp_path):
    file, config = write_events(tmp_path / "events", clicks(60)), tmp_path / "service.toml"
    config.write_text(
        'topic = "t"\nlabels_topic = "l"\nlabels_id = "of"\nlabel_window = "1h"\n'
        'carry = ["x"]\nreasons = 2\noutcomes_topic = "o"'
    )
    own = replayed(tmp_path, file, "--label-window", "1h", "--carry", "x", "--reasons", 2)
    assert replayed(tmp_path, file, "--config", config) == own
    assert "needs --brokers" in cli("replay", file, "--config", config, "--labels-topic", "l").err


def test_a_loaded_model_is_warned_of_only_if_it_loses_something(tmp_path):
    file, model = write_events(tmp_path / "events", stream(30)), tmp_path / "model"
    assert cli("replay", file, "--save", model).status == 0
    for level, *flags in [("INFO", "--l2", "0.01"), ("WARNING", "--ignore", "x")]:
        ran = cli("run", file, "--listen", "127.0.0.1:0", "--load", model, *flags)
        assert f"{level} in the model from" in ran.err


def test_an_outcome_has_its_events_own_id_also_from_a_standby():
    ids, (learner, standby) = (
        [7, "8", 0.5, 10**30],
        (Pipeline(settings(label_window="1h")) for _ in "ab"),
    )
    result = learner.step(records([{"id": each, "time": 1, "features": {}} for each in ids]))
    decode_commit(encode_events(result), "")(standby)
    labels = records([{"id": str(each), "time": 2, "label": 1} for each in ids])
    for pipeline in (decode_snapshot(encode_snapshot(Snapshot(standby)), "").pipeline, learner):
        assert [each.id for each in pipeline.step(labels).outcomes()] == [*ids[:3], str(ids[3])]


def test_an_event_that_waits_through_a_promotion_keeps_the_published_probability():
    live, stream = (
        Pipeline(settings(label_window="100s", missing_label="negative")),
        records(clicks(600)),
    )
    live = with_challengers(live, challengers_of(["b:learning-rate=0.5"]), 0).pipeline
    said = {each.id: each.probability for each in live.step(stream[:500]).predictions(0.5)}
    outcomes = promoted(live, "b", 0).pipeline.step(stream[500:]).outcomes()
    waited = [each for each in outcomes if each.id in said]
    assert len(waited) > 90
    assert all(each.probability == said[each.id] for each in waited)


def published(given, *carry):
    result = Pipeline(settings()).step(Records.of(list(given)), fields=carry)
    return list(messages_of(result, PredictionMaker(0.5, carry), Address("m"), 1)["m.predictions"])


def test_a_prediction_that_no_broker_would_take_loses_its_extras_and_says_so():
    events = [{"features": {}, "a": {"b": "x" * size}} for size in (400_000, 500_000)]
    whole, cut = (value for _, _, value, _ in published(records(events), "a", "a.b"))
    assert len(whole) < MAX_MESSAGE_BYTES
    assert json.loads(whole)["carried"]["a"] == events[0]["a"]
    assert json.loads(cut).keys() ^ json.loads(whole).keys() == {"carried", "truncated"}


def test_what_is_carried_comes_from_the_decoded_record_out_of_its_envelope():
    wrapped = {"schema": None, "payload": {"x": 1, "who": {"string": "Ada"}}}
    [(_, _, value, _)] = published(
        [Record("t", 0, 0, 0, None, b"\0avro", None, encoded(wrapped))], "who"
    )
    assert json.loads(value)["carried"] == {"who": "Ada"}


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        ([("token", b"secret")], None),
        ([("traceparent", b"old"), ("traceparent", b"new")], [("traceparent", b"new")]),
        ([("traceparent", None), ("tracestate", b"x" * 10**6)], None),
    ],
)
def test_only_trace_headers_pass(given, passed):
    [(*_, headers)] = published([Record("t", 0, 0, 0, None, b'{"x": 1}', given)])
    assert headers == passed
