"""`--where` and `--labels-where`, and paths into lists and headers."""

import pytest

from stream_logreg.errors import SettingError
from stream_logreg.events.packed import unpack
from stream_logreg.events.parser import Parser
from stream_logreg.events.records import Record, Records
from tests.events.test_sources import ROWS, SOURCES
from tests.harness import Site, cli, wait_for
from tests.support import encoded, features_of, learn, model_of, records, settings, write_events

JOIN = {"label_window": "1h", "missing_label": "negative"}


def learned(events, **given):
    pipeline, outcomes = learn([], **given)[0], []
    for result in (pipeline.step(records(events)), pipeline.finish()):
        outcomes += result.outcomes()
        assert not result.rejections
    return {each.id: each.label for each in outcomes}


@pytest.mark.parametrize("source", sorted(SOURCES.keys() - {"python"}))
@pytest.mark.parametrize("dropped", [{"ignore": "type"}, {"only": "amount"}])
def test_every_source_takes_only_what_is_selected(tmp_path, source, dropped):
    rows = [row | {"type": kind} for row in ROWS for kind in ["insert"] + ["update"] * row["label"]]
    found = SOURCES[source](rows, tmp_path, where="type=insert", **dropped)
    assert found == model_of(ROWS, **dropped)


def test_a_path_may_have_any_of_its_values_and_every_path_must_have_one():
    events = [
        {"a": a, "b": b} for a, b in [(1, "x.y"), (2.0, "x.z"), (3, "x.y"), (1, "X.y"), (1, None)]
    ]
    parser = Parser(settings(where=["a=1", "a=2", "b=x.*"]))
    parsed = parser.parse(records([*events, b"not JSON"]))
    assert (parsed.events.places.tolist(), parsed.passed_over.tolist()) == ([0, 1], [2, 3, 4])
    assert list(parsed.rejections) == [5]
    assert Parser(settings(where="b=")).parse(records(events)).events.places.tolist() == [4]


@pytest.mark.parametrize("condition", ["type", "=a", "type!=a", "n>=3"])
def test_another_kind_of_condition_is_refused(condition):
    with pytest.raises(SettingError, match="as in type=order"):
        settings(where=condition)


def stripe(kind, number, time, **more):
    return {"type": kind, "time": time, "data": {"id": number, "amount": 5} | more}


def test_refunds_are_kept_apart_from_disputes_on_one_topic():
    events = [stripe("charge", n, n) for n in range(3)]
    events += [stripe("dispute", "d", 5, charge=1), stripe("refund", "r", 6, charge=2)]
    events += [stripe("charge", 9, 5000)]
    given = {"features": "data", "id": "data.id", "labels_id": "data.charge", "implied_label": True}
    conditions = {"where": "type=charge", "labels_where": "type=dispute"}
    assert learned(events, **JOIN, **given, **conditions) == {0: 0, 1: 1, 2: 0}


def test_labels_of_another_type_are_passed_over_with_no_where():
    events = [{"id": n, "time": n, "x": 1} for n in range(3)]
    events += [
        {"id": n, "time": 9, "type": t, "label": 1} for n, t in enumerate(["dispute", "refund"])
    ]
    events += [{"id": 9, "time": 5000, "x": 1}]
    assert learned(events, **JOIN, labels_where="type=dispute") == {0: 1, 1: 0, 2: 0}


def test_a_service_counts_what_it_passes_over_on_either_topic(kafka, topic):
    site, labels = Site(kafka, topic), f"{topic}-labels"
    site.create(labels)
    for number in range(30):
        headers = [("ce_type", b"view" if number % 3 else b"ping"), ("ce_id", b"%d" % number)]
        site.produce([{"time": number, "x": 1} if number % 3 else b"\xff"], headers=headers)
    site.produce(
        [{"of": n, "time": 40, "kind": "ab"[n % 2], "label": 1} for n in (1, 2, 4, 5)], labels
    )
    flags = ["--id", "@header.ce_id", "--where", "@header.ce_type=view", "--label-window", "1h"]
    flags += ["--labels-topic", labels, "--labels-id", "of", "--labels-where", "kind=a"]
    with site.start(*flags, "--carry", "@header.ce_type") as process:
        predictions = site.predictions(20)
        wait_for(lambda: process.metric("passed_over_total") == 12, "the count")
        process.await_step(2)
    assert site.cli("replay", "--json", *flags).json["passed_over"] == 12
    assert [each["id"] for each in predictions] == [str(n) for n in range(30) if n % 3]
    assert predictions[0]["carried"] == {"@header.ce_type": "view"}
    assert site.consume(f"{topic}.dead-letters") == []


def test_scoring_asks_for_no_condition(tmp_path):
    path = write_events(tmp_path / "t", [row | {"type": "a"} for row in ROWS])
    assert cli("replay", path, "--where", "type=a", "--save", tmp_path / "model").status == 0
    assert cli("inspect", tmp_path / "model", "--event", '{"amount": 1}').status == 0
    assert "no record meets --where" in cli("replay", path, "--where", "type=A").err


def test_a_header_is_never_a_feature():
    headers = [("y", b"0"), ("y", b"1"), ("kind", b"a"), ("c", b"z")]
    batch = Records.of([Record("t", 0, 0, None, None, encoded({"x": 1}), headers)])
    parser = Parser(settings(label="@header.y", where="@header.kind=a"))
    parsed = parser.parse(batch, fields=["@header.c"])
    assert unpack(parsed.events.features[0, 0]) == {"x": 1}
    assert (parsed.events.labels.tolist(), parsed.fields["@header.c"].tolist()) == ([[1]], ["z"])


@pytest.mark.parametrize("source", ["lines", "connect", "parquet"])
def test_a_path_enters_a_list(tmp_path, source):
    rows = [{"data": [row], "table": "orders"} for row in ROWS]
    assert SOURCES[source](rows, tmp_path, features="data.0", label="data.0.label") == model_of(
        ROWS
    )


def test_what_a_path_takes_from_a_list_is_no_feature():
    assert unpack(features_of({"v": [0.5, 1, 2.5]}, label="v.1")) == {"v.0": 0.5, "v.2": 2.5}
    pairs = [{"key": "won", "value": {"int_value": 1}}, {"key": "a", "value": {"int_value": 2}}]
    parsed = Parser(settings(label="p.won")).parse(records([{"p": pairs}]))
    assert (unpack(parsed.events.features[0, 0]), parsed.events.labels.item()) == ({"p.a": 2}, 1)
    assert unpack(features_of({"v": [1.5]}, label="v.7")) == {"v.0": 1.5}


@pytest.mark.parametrize("condition", ["region=NA", "test=False", "v=1.10"])
def test_a_condition_matches_a_cell_as_it_is_written(tmp_path, condition):
    rows = (f"{n},{n % 2},{('NA,False,1.10', 'EMEA,True,2')[n % 3 > 0]}\n" for n in range(300))
    (path := tmp_path / "t.csv").write_text("x,label,region,test,v\n" + "".join(rows))
    assert cli("replay", path, "--json", "--where", condition).json["predictions"] == 100


def test_a_condition_that_no_record_meets_is_named(tmp_path):
    path = write_events(tmp_path / "t", [row | {"land": "DE"} for row in ROWS])
    report = cli("replay", path, "--json", "--where", "land=DE", "--where", "land=fr").json
    assert "No record so far has met --where land=fr." in report["cautions"]


def test_selected_labels_may_have_their_own_time():
    events = [{"id": n, "time": n, "type": "view", "x": 1} for n in (1, 2, 9000)]
    events.insert(2, {"id": 1, "clicked_at": 5, "type": "click"})
    given = {"labels_where": "type=click", "implied_label": True, "labels_time": "clicked_at"}
    assert learned(events, **JOIN, **given) == {1: 1, 2: 0}
