"""The recipes of docs/change-data.md, on what the real Postgres, Connect and Debezium write."""

import json
import math
import random
import re
import shlex
from pathlib import Path

import pytest

from tests.debezium.stack import connect, postgres
from tests.harness import Site, cli, wait_for

pytestmark = pytest.mark.exhaustive

DOC = Path(__file__).parents[2] / "docs" / "change-data.md"
FLATTEN = {
    "transforms": "row",
    "transforms.row.type": "io.debezium.transforms.ExtractNewRecordState",
}
CONNECTORS = {
    "shipped": {},
    "flattened": FLATTEN,
    "marked": FLATTEN | {"transforms.row.add.fields": "op"},
    "nulls": {
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.replace.null.with.default": "false",
    },
}
TABLE = """create table accounts (
    id int primary key, plan text, fee numeric(8, 2), born date, created_at timestamptz,
    churned boolean default false)"""
COUNT = 600
RANDOM = random.Random(0)
FEES = [round(RANDOM.uniform(5, 95), 2) for _ in range(COUNT)]
CHURNED = {n for n, fee in enumerate(FEES) if RANDOM.random() < 1 / (1 + math.exp(6 - fee / 10))}
STAYED = set(range(0, COUNT, 2)) - CHURNED  # and were told so


def insert(number, fee, days):
    at = f"timestamptz '2026-01-01' + interval '{days} days {number} seconds'"
    return f"insert into accounts values ({number}, 'a', {fee}, '1990-05-17', {at}, null);"


@pytest.fixture(scope="module")
def captured(kafka, tmp_path_factory):
    """Rows come with NULL for a label, and updates then set it."""
    site = Site(kafka, "debezium")
    with postgres() as database:
        database.run(TABLE)
        with connect(tmp_path_factory.mktemp("connect"), kafka, database, CONNECTORS):
            active = "select count(*) from pg_replication_slots where active"
            wait_for(lambda: int(database.run(active)) == len(CONNECTORS), "the connectors", 300)
            labels = dict.fromkeys(CHURNED, "true") | dict.fromkeys(STAYED, "false")
            updates = [
                f"update accounts set churned = {v} where id = {n};"
                for n, v in sorted(labels.items())
            ]
            rows = [insert(number, fee, 0) for number, fee in enumerate(FEES)]
            database.run("".join([*rows, *updates, "delete from accounts where id = 0;"]))
            # A pause and then more rows, so that the windows close.
            database.run("select pg_sleep(12);")
            database.run("".join(insert(COUNT + n, 50, 40) for n in range(3 * COUNT)))
            for name in CONNECTORS:
                site.await_messages(f"{name}.public.accounts", 4 * COUNT + len(labels) + 1)
    return site


def recipe(number):
    """With a window that the test can outwait."""
    commands = re.findall(
        r"(?m)^    stream-logreg run --topic \S+ ((?:.*\\\n)*.*)", DOC.read_text()
    )
    return shlex.split(commands[number].replace("\\\n", "").replace("30d", "10s"))


def replay(site, name, *flags, outcomes=None):
    more = ["--outcomes", outcomes] if outcomes else []
    return cli(
        "replay", *site.connection, "--topic", f"{name}.public.accounts", "--json", *flags, *more
    )


def learned(path):
    outcomes = [json.loads(line) for line in path.read_text().splitlines()]
    assert len({each["id"] for each in outcomes}) == len(outcomes)
    return {each["id"]: each["label"] for each in outcomes if each["id"] < COUNT}


def test_the_recipe_learns_the_right_labels_with_every_default(captured, tmp_path):
    flags, topic = recipe(0), "shipped.public.accounts"
    report = replay(captured, "shipped", *flags, outcomes=tmp_path / "outcomes").json
    assert learned(tmp_path / "outcomes") == {n: int(n in CHURNED) for n in range(COUNT)}
    assert {each["reason"] for each in report["rejects"]} == {"deleted"}

    result = captured.run_to_end("--topic", topic, *flags, "--outcomes-topic", "shipped.outcomes")
    assert result.status == 0, result.err
    live = (json.loads(each.value()) for each in captured.await_messages("shipped.outcomes", COUNT))
    assert {e["id"]: e["label"] for e in live if e["id"] < COUNT} == learned(tmp_path / "outcomes")


def test_decimals_and_dates_are_read_by_the_schema(captured, tmp_path):
    carry = ["--carry", "fee", "--carry", "born", "--predictions", tmp_path / "predictions"]
    assert replay(captured, "shipped", *recipe(0), *carry).status == 0
    first = json.loads((tmp_path / "predictions").read_text().partition("\n")[0])
    assert first["carried"] == {"fee": FEES[0], "born": "1990-05-17"}


def test_a_default_in_place_of_null_stops_a_model_that_would_learn_it(captured, tmp_path):
    flags = [each for each in recipe(0) if each not in ("--missing-label", "negative")]
    refused = replay(captured, "shipped", *flags)
    assert refused.status == 1
    assert "replace.null.with.default=false" in refused.err
    assert replay(captured, "nulls", *flags, outcomes=tmp_path / "outcomes").status == 0
    assert learned(tmp_path / "outcomes") == dict.fromkeys(CHURNED, 1) | dict.fromkeys(STAYED, 0)


@pytest.mark.parametrize("name", ["flattened", "marked"])
def test_the_recipe_for_flattened_rows_learns_them_too(captured, tmp_path, name):
    assert replay(captured, name, *recipe(1), outcomes=tmp_path / "outcomes").status == 0
    assert learned(tmp_path / "outcomes") == {n: int(n in CHURNED) for n in range(COUNT)}


def test_flattened_updates_with_no_join_are_named(captured):
    report = replay(captured, "flattened", "--label", "churned", "--keep-going").json
    assert any("repeat an earlier one's id" in each for each in report["cautions"])
    assert "may mislead" in report["verdict"]
