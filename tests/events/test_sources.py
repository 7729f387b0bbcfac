"""One rule for a value: whatever form the rows come in, the model is that of the clean ones."""

import base64
import csv
import io
import json
import math
import unicodedata
from collections import namedtuple
from decimal import Decimal

import duckdb
import numpy as np
import pytest

from stream_logreg import OnlineModel
from stream_logreg.events.packed import unpack
from stream_logreg.events.parser import Parser
from stream_logreg.events.records import BadEventError, Record, Records
from tests.harness import cli
from tests.support import encoded, learn, model_of, settings, stream, write_events

ROWS = [
    {"amount": round(abs(e["features"]["x"]) * 40, 2), "city": e["features"]["colour"] + "é"}
    | {"label": e["label"]}
    for e in stream(60)
]


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def replayed(path, **given):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
    report = cli("replay", path, "--json", *flags).json
    assert not report["rejected"], f"{report['rejected']} rejected"
    assert report["cautions"] == []
    return report["models"][0]["fingerprint"]


def from_text(name, spell):
    def read(rows, folder, **given):
        (folder / name).write_text(spell(rows))
        return replayed(folder / name, **given)

    return read


def from_parquet(rows, folder, **given):
    duckdb.read_json(str(write_events(folder / "rows", rows))).write_parquet(f"{folder}/t.parquet")
    return replayed(folder / "t.parquet", **given)


def from_python(rows, folder, **given):
    model = OnlineModel(**given)
    for row in rows:
        model.learn_one({name: row[name] for name in row.keys() - {"label"}}, row["label"])
    return model.fingerprint


def lines(wrap):
    return lambda rows: "".join(json.dumps(wrap(row)) + "\n" for row in rows)


def beside_the_label(row):
    return {"label": row["label"], "features": {k: v for k, v in row.items() if k != "label"}}


TYPED = {
    "lines": from_text("t.jsonl", lines(dict)),
    "nested": from_text("t.jsonl", lines(beside_the_label)),
    "array": from_text("t.json", json.dumps),
    "indented array": from_text("t.json", lambda rows: json.dumps(rows, indent=1)),
    "indented": from_text("t.json", lambda rows: "".join(json.dumps(r, indent=1) for r in rows)),
    "end to end": from_text("t.json", lambda rows: "".join(map(json.dumps, rows))),
    "encoded twice": from_text("t.jsonl", lines(json.dumps)),
    "connect": from_text("t.jsonl", lines(lambda row: {"schema": None, "payload": row})),
    "python": from_python,
    "parquet": from_parquet,
}
SOURCES = TYPED | {"csv": from_text("t.csv", as_csv)}


def every_third(**values):
    return [row | values if at % 3 == 0 else row for at, row in enumerate(ROWS)]


def each(change):
    return [row | change(row) for row in ROWS]


def without(name):
    return [{k: v for k, v in row.items() if k != name} for row in ROWS]


def worded(rows):
    return [row | {"label": {0: "ham", 1: "spam"}.get(row["label"], row["label"])} for row in rows]


# The rows as they come, the flags, and the clean rows.
KINDS = {
    "clean": (ROWS, {}, ROWS),
    "NaN": (every_third(amount=math.nan), {}, every_third(amount=None)),
    "NaN as a label": (every_third(label=math.nan), {}, every_third(label=None)),
    "a blank label": (
        worded(every_third(label=" ")),
        {"positive": "spam"},
        every_third(label=None),
    ),
    "NA as a label": (
        worded(every_third(label="NA")),
        {"positive": "spam"},
        every_third(label=None),
    ),
    "a stand-in": (every_third(amount=-9999.0), {"missing": "-9999"}, every_third(amount=None)),
    "a word for nothing": (every_third(city="?"), {"missing": "?"}, every_third(city=None)),
    "--numeric": (each(lambda row: {"amount": f"${row['amount']}"}), {"numeric": "am*"}, ROWS),
    "decomposed": (every_third(city="e\u0301"), {}, every_third(city="\u00e9")),
    "--only": (ROWS, {"only": "amount"}, without("city")),
    "--only *": (ROWS, {"only": "c*y"}, without("amount")),
    "--ignore *": (each(lambda row: {"C1": 1, "C2": "a"}), {"ignore": "C*"}, ROWS),
    "a currency": (each(lambda row: {"amount": f"${row['amount']}"}), {}, ROWS),
    "thousands": (
        each(lambda row: {"amount": f"{row['amount'] + 999:,.2f}"}),
        {},
        each(lambda row: {"amount": round(row["amount"] + 999, 2)}),
    ),
    "a decimal comma": (
        each(lambda row: {"amount": f"{row['amount']} €".replace(".", ",")}),
        {},
        ROWS,
    ),
    "an accountant's minus": (every_third(amount="(12.50)"), {}, every_third(amount=-12.5)),
    "a named month": (every_third(city="Jan 31, 2024"), {}, every_third(city="2024-01-31")),
    "a local time": (
        every_third(city="2/1/24 6:11 PM"),
        {"time_format": "%d/%m/%y"},
        every_third(city="2024-01-02T18:11"),
    ),
    "Python's dict": (every_third(city="{'a': True}"), {}, every_third(city='{"a": true}')),
    "NumPy's vector": (every_third(city="[1.  2.5]"), {}, every_third(city="[1.0, 2.5]")),
    "Postgres' array": (every_third(city='{a,"b c"}'), {}, every_third(city='["a", "b c"]')),
    "pairs in text": (
        every_third(city='[{"key": "a", "value": 2}]'),
        {},
        every_third(city='{"a": 2}'),
    ),
    "words like JSON": (every_third(city="[1e21]"), {}, every_third(city=" [1e21]")),
    "true for 1": (each(lambda row: {"label": str(row["label"] == 1)}), {"positive": "1"}, ROWS),
    "Debezium's marks": (each(lambda row: {"__op": "c", "__deleted": "false"}), {}, ROWS),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("kind", KINDS)
def test_every_source_reads_a_kind_alike(tmp_path, kind, source):
    rows, given, clean = KINDS[kind]
    if kind == "Debezium's marks" and source == "python":
        rows = clean  # the API takes features, not records
    assert SOURCES[source](rows, tmp_path, **given) == model_of(clean)


@pytest.mark.parametrize("source", TYPED)
def test_a_list_of_objects_gives_its_count_and_its_fields(tmp_path, source):
    items = [{"sku": "b", "n": 1.0}, {"sku": "a", "n": 2.5}, {"sku": "a", "n": math.nan}]
    clean = {"items": {"#": 3, "sku": ["a", "b"], "n": 3.5}}
    found = TYPED[source](each(lambda row: {"items": items}), tmp_path)
    assert found == model_of(each(lambda row: clean))


def ga4(name, value):
    slots = dict.fromkeys(["string_value", "double_value"])
    return {
        "key": name,
        "value": slots | {f"{'string' if name == 'city' else 'double'}_value": value},
    }


@pytest.mark.parametrize("source", TYPED)
def test_a_list_of_keys_and_values_is_an_object(tmp_path, source):
    rows = [
        {"p": [ga4(k, row[k]) for k in ("amount", "city")], "label": row["label"]} for row in ROWS
    ]
    clean = [{"p": beside_the_label(row)["features"], "label": row["label"]} for row in ROWS]
    assert TYPED[source](rows, tmp_path) == model_of(clean)


@pytest.mark.parametrize("source", TYPED)
def test_a_sparse_vector_of_spark_goes_by_its_indices(tmp_path, source):
    def sparse(row):
        return {"type": 0, "size": 9, "indices": [row["label"], 7], "values": [row["amount"], 1.5]}

    clean = each(lambda row: {"v": {"values": {row["label"]: row["amount"], 7: 1.5}}})
    assert TYPED[source](each(lambda row: {"v": sparse(row)}), tmp_path) == model_of(clean)


@pytest.mark.parametrize("source", ["lines", "csv", "parquet"])
def test_a_flat_weight_is_asked_about_and_then_read_as_told(tmp_path, source):
    rows = [{"weight": row["amount"], "city": row["city"], "label": row["label"]} for row in ROWS]
    with pytest.raises(AssertionError, match=r"--weight none .* --weight weight"):
        SOURCES[source](rows, tmp_path)
    assert SOURCES[source](rows, tmp_path, weight="none") == model_of(map(beside_the_label, rows))
    assert SOURCES[source](rows, tmp_path, ignore="weight") == model_of(without("amount"))
    weighted = [row | {"features": {"city": row["city"]}} for row in rows]
    assert SOURCES[source](rows, tmp_path, weight="weight") == model_of(weighted)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.json"])
def test_another_encoding_is_named_and_then_read(tmp_path, name, encoding):
    text = {
        "t.csv": as_csv(ROWS),
        "t.jsonl": "\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS),
        "t.json": json.dumps(ROWS, ensure_ascii=False),
    }[name]
    (tmp_path / name).write_bytes(text.encode(encoding))
    refused = cli("replay", tmp_path / name)
    assert refused.status == 1
    assert "--encoding" in refused.err
    assert replayed(tmp_path / name, encoding=encoding) == model_of(ROWS)


Event = namedtuple("Event", "id features labels weight time_ms")


def parsed(event, topic="events", key=None, **given):
    found = Parser(settings(**given)).parse(
        Records.of([Record(topic, 0, 0, 5, key, encoded(event))])
    )
    for each in found.rejections.values():
        raise BadEventError(each.reason, each.message)
    own = found.events
    labels = tuple(own.labels[0]) if own.has_labels[0] else None
    return Event(own.ids[0], own.features[0, 0], labels, own.weights[0], own.times_ms[0])


def features(event, **given):
    return unpack(parsed(event, derive=False, **given).features)


def test_nan_is_absent_wherever_it_stands():
    nan = math.nan
    event = parsed({"id": nan, "weight": nan, "time": nan, "features": {}}, label_window="1h")
    assert (event.id, event.weight, event.time_ms) == (None, 1, 5)
    found = features({"a": {"b": nan}, "v": [nan, 2], "t": ["x", nan], "c": nan}, categorical="c")
    assert found == {"v.1": 2, "t": ["x"]}


def test_pythons_own_missing_values_are_absent():
    model, clean = OnlineModel(), OnlineModel()
    model.learn_one(
        {"x": 1, "a": np.float32("nan"), "b": Decimal("NaN"), "v": np.array([np.nan])}, 1
    )
    clean.learn_one({"x": 1}, 1)
    assert model.fingerprint == clean.fingerprint


def test_lists_of_any_shape_are_read():
    found = features({"mixed": [1, "a"], "matrix": [[1, 2], ["x"]], "both": [1, {"a": 2}]})
    expected = {"matrix.0.0": 1, "matrix.0.1": 2, "matrix.1": ["x"], "both.0": 1, "both.1.a": 2}
    assert found == expected | {"mixed": ["1", "a"]}


def test_fields_are_selected_at_any_depth_and_what_is_dropped_is_not_judged():
    event = {"features": {"u": {"age": 3, "zip": 7, "n": {"a": 1}}, "huge": 1e200, "u.x": 2}}
    assert features(event, only=["u.age", "features.u.n"]) == {"u.age": 3, "u.n.a": 1}
    assert features(event, only="*.zip", categorical="u") == {"u.zip": "7"}
    assert features(event, ignore=["u", "h*"]) == {"u.x": 2}


def test_a_name_is_found_in_either_unicode_form():
    composed, decomposed = "größé", unicodedata.normalize("NFD", "größé")
    assert features({decomposed: 1, "x": 2}, only=composed) == {composed: 1}
    assert features({composed: 1, "x": 2}, only=decomposed) == {composed: 1}
    assert parsed({"x": 1, "label": decomposed}, positive=composed).labels == (1,)


def test_a_star_crosses_one_field_with_each_other():
    pipeline, *_ = learn([{"t": "a", "os": "ios", "c": "x", "label": 1}], cross="t:*")
    assert {"t=a × os=ios", "t=a × c=x"} <= set(map(str, pipeline.model.vocabulary.names()))
    assert "t=a × t=a" not in map(str, pipeline.model.vocabulary.names())


@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
@pytest.mark.parametrize("kind", [int, float, str])
def test_an_epoch_time_may_have_any_unit(unit, kind):
    event = parsed({"x": 1, "time": kind(1_780_012_800 * unit)}, label_window="1h")
    assert event.time_ms == 1_780_012_800_000


def test_a_path_goes_through_json_that_is_encoded_twice():
    event = parsed({"body": json.dumps({"y": 1, "x": 2})}, features="body", label="body.y")
    assert (event.labels, unpack(event.features)) == ((1,), {"x": 2})
    assert features({"features": '{"x": 2}'}) == {"x": 2}


def test_avros_json_unions_are_read():
    unions = {"id": {"string": "a"}, "label": {"int": 1}, "weight": {"double": 2}}
    event = parsed(unions | {"time": {"long": 9}, "features": {"x": {"int": 3}}}, label_window="1h")
    assert (event.id, event.labels, event.weight, event.time_ms) == ("a", (1,), 2, 9000)
    assert unpack(event.features) == {"x": 3, "time": "1970-01-01T00:00"}


def test_debeziums_flattened_rows_mean_what_op_does():
    def changes(row):
        return [row | {"__op": "r"}, row | {"__op": "u"}, row | {"__deleted": "true"}]

    _, predictions, rejections = learn(changes(ROWS[0]))
    assert (len(predictions), [each.reason for each in rejections]) == (1, ["updated", "deleted"])
    update = parsed({"id": 1, "x": 2, "label": 1, "__op": "u"}, label_window="1h")
    assert (update.features, update.labels) == (None, (1,))


@pytest.mark.parametrize("source", ["lines", "csv", "parquet"])
@pytest.mark.parametrize("given", [{"only": "amount"}, {"ignore": "__*"}])
def test_no_flag_hides_that_a_row_is_a_delete(tmp_path, source, given):
    rows = [row | {"__deleted": gone} for row in ROWS for gone in ("false", "true")]
    with pytest.raises(AssertionError, match="60 rejected"):
        SOURCES[source](rows, tmp_path, **given)


def test_a_path_goes_through_a_named_union():
    change = {"op": "c", "after": {"db.orders.Value": {"x": 2, "y": {"int": 1}}}}
    event = parsed(change, features="after", label="after.y")
    assert (event.labels, unpack(event.features)) == ((1,), {"x": 2})


def decimal(digits):
    return base64.b64encode(digits.to_bytes(3, signed=True)).decode()


DECIMAL = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
ROW_SCHEMA = [
    DECIMAL | {"field": "amount"},
    {"field": "all", "items": DECIMAL},
    {"field": "free", "name": "io.debezium.data.VariableScaleDecimal"},
]
ROW = {"amount": decimal(-1250), "all": [decimal(7)], "free": {"scale": 1, "value": decimal(15)}}


@pytest.mark.parametrize("start", ["", "payload."])
def test_connects_decimals_are_decoded_with_or_without_payload_in_the_paths(start):
    schema = {"fields": [{"field": "after", "fields": ROW_SCHEMA}]}
    payload = {"op": "c", "before": None, "after": ROW | {"y": 1}}
    paths = {"features": f"{start}after", "label": f"{start}after.y"}
    event = parsed({"schema": schema, "payload": payload}, **paths)
    assert unpack(event.features) == {"amount": -12.5, "all.0": 0.07, "free": 1.5}
    assert event.labels == (1,)

    payload["after"]["amount"] = "?"
    [rejection] = learn([{"schema": schema, "payload": payload}], **paths)[2]
    assert "'amount' is '?', not the decimal" in rejection.message


def test_a_click_needs_no_label_and_has_paths_of_its_own():
    join = {"label_window": "1h", "labels_topic": "clicks", "implied_label": True}
    join |= {"labels_id": "view.id", "labels_time": "at"}
    click = {"id": "own", "view": {"id": 7}, "at": 9, "label": "Buy now"}
    event = parsed(click, "clicks", **join)
    assert (event.id, event.labels, event.time_ms) == (7, (1,), 9000)
    assert parsed({"id": 7, "x": 1}, **join).labels is None
    assert settings(**join).join.missing_label == "negative"
    record = Record("clicks", 0, 0, 5, None, encoded(click))
    assert Parser(settings(**join)).times_ms(Records.of([record])) == [9000]
