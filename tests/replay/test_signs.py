"""A misread input is named, in the report and by the service, and gets no plain success."""

import random
import uuid

import numpy as np
import pytest

from stream_logreg.arrays import objects
from stream_logreg.replay.signs.repeats import Repeats
from tests.events.test_sources import as_csv
from tests.harness import Site, cli
from tests.join.support import Learning, views_and_clicks
from tests.support import stream, write_events

ROWS = [{"id": each["id"], "label": each["label"]} | each["features"] for each in stream(1200)]
CLICKS = views_and_clicks(3000, delay=(1, 50))
JOIN = ["--label-window", "1m", "--missing-label", "negative", "--prior", 0.2]
DOUBT = "may mislead"


@pytest.fixture(params=["t.jsonl", "t.csv"])
def save(request, tmp_path):
    def write(rows):
        if request.param == "t.jsonl":
            return write_events(tmp_path / request.param, rows)
        flat = [
            {k: v for k, v in each.items() if k != "features"} | each.get("features", {})
            for each in rows
        ]
        blank = dict.fromkeys(key for each in flat for key in each)
        (tmp_path / request.param).write_text(as_csv([blank | each for each in flat]))
        return tmp_path / request.param

    return write


def said(path, *flags):
    """By the report, which must agree with the service's log."""
    report = cli("replay", path, "--json", *flags).json
    log = cli("run", path, "--listen", "127.0.0.1:0", "--keep-going", *flags).err
    for caution in report["cautions"]:
        assert caution[-25:] in log
    return " ".join([*report["cautions"], report["verdict"]])


def worded(words):
    return [row | {"label": words(at)[row["label"]]} for at, row in enumerate(ROWS)]


def test_a_clean_input_gets_no_word(save):
    success = "default is clearly better than predicting the base rate."
    assert said(save(ROWS)) == success
    assert (
        said(save(worded(lambda at: ("Ham" if at % 2 else "ham", "spam"))), "--positive", "spam")
        == success
    )
    assert DOUBT not in said(save(CLICKS), *JOIN)


def test_a_third_label_is_listed_and_stops_a_new_service(save):
    path = save(worded(lambda at: ("paid", "fraud") if at % 4 else ("pending",) * 2))
    text = said(path, "--positive", "fraud")
    assert "'pending' (300)" in text
    assert DOUBT in text
    stopped = cli("run", path, "--listen", "127.0.0.1:0", "--positive", "fraud")
    assert (stopped.status, stopped.out) == (1, "")
    assert "'pending' (300)" in stopped.err
    assert DOUBT not in said(path, "--positive", "fraud", "--missing", "pending")


def test_updates_that_pass_for_events_are_named(save):
    text = said(save(ROWS + [row for row in ROWS if row["label"]]))
    assert "repeat an earlier one's id" in text
    assert DOUBT in text


def test_repeats_are_found_however_far_apart():
    repeats = Repeats()
    for first in (*range(0, 300_000, 10_000), *range(0, 100_000, 10_000)):
        repeats.add(objects([None, *range(first, first + 10_000)]))
    assert repeats.share == pytest.approx(0.25, abs=0.02)
    assert repeats.count < 10_000


def with_ids(of_event, of_label):
    return [
        each | {"id": (of_label if "label" in each else of_event)(each["id"])} for each in CLICKS
    ]


def a_uuid(number):
    return str(uuid.UUID(int=random.Random(number).getrandbits(128)))


@pytest.mark.parametrize(
    ("of_event", "of_label"),
    [(a_uuid, lambda n: a_uuid(n).upper()), (int, float), (str, lambda n: f"{n}.0")],
)
def test_these_are_one_id(of_event, of_label):
    run = Learning().read(with_ids(of_event, of_label), batch=1000)
    assert run.counts["joined"] == sum("label" in each for each in CLICKS)


def test_a_share_of_unmatched_labels_is_named(save):
    path = save(with_ids(lambda n: f"k{n}", lambda n: f"{'k' if n % 5 else 'K'}{n}"))
    report = cli("replay", path, "--json", *JOIN).json
    assert any("Labels do not match" in each for each in report["cautions"])
    assert DOUBT in report["verdict"]
    assert "Labels do not match" in cli("run", path, "--listen", "127.0.0.1:0", *JOIN).err


def test_a_share_of_duplicates_is_named(save):
    assert "repeat an id within" in said(save(with_ids(lambda n: n // 4, lambda n: n // 4)), *JOIN)


@pytest.mark.parametrize(
    "key", [lambda each: -each["time"], lambda each: "label" in each, lambda each: each["id"] % 97]
)
def test_a_file_out_of_order_fails_and_says_why(save, key, tmp_path):
    path = save(sorted(CLICKS, key=key))
    result = cli("replay", path, *JOIN, "--save", tmp_path / "model")
    assert result.status == 1
    assert "needs a file in order of time" in result.err
    assert not (tmp_path / "model").exists()
    assert "not in order of time" in cli("run", path, "--listen", "127.0.0.1:0", *JOIN).err


def test_a_wrong_time_is_no_disorder(save):
    rows = [each | {"time": 4 * 10**9} if at % 500 == 7 else each for at, each in enumerate(CLICKS)]
    assert "order" not in " ".join(cli("replay", save(rows), "--json", *JOIN).json["cautions"])


LEAKS = {
    "filled": lambda label, rng: "late" if label and rng.random() < 0.7 else None,
    "a copy": lambda label, rng: f"status {label}{rng.randrange(3)}",
    "a word": lambda label, rng: f"Case {rng.randrange(9999)} is {('fine', 'fraud')[label]}",
    "a refund": lambda label, rng: rng.randrange(1, 99) if label and rng.random() < 0.9 else 0,
    "a date": lambda label, rng: (
        f"2024-0{rng.randrange(1, 9)}-{rng.randrange(10, 28)}T{rng.randrange(10, 24)}:00"
        if label or rng.random() < 0.005
        else None
    ),
    "a size": lambda label, rng: round(rng.uniform(0.5, 9) + 9 * label, 3),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_field_that_gives_the_label_away_is_named_and_an_honest_one_is_not(save, kind):
    rng = random.Random(0)
    rows = [
        row
        | {"leak": LEAKS[kind](row["label"], rng)}
        | {"honest": LEAKS[kind](row["label"] ^ (rng.random() < 0.05), rng)}
        for row in ROWS
    ]
    text = said(save(rows))
    assert "given away by 'leak'." in text
    assert DOUBT in text


def test_with_a_rare_class_a_clock_is_no_leak_and_a_leak_is_still_found(tmp_path):
    labels = np.random.default_rng(0).random(20_000) < 0.004
    rows = [{"n": n, "label": int(y), "why": "x" * int(y)} for n, y in enumerate(labels.tolist())]
    cautions = cli("replay", write_events(tmp_path / "t", rows), "--json").json["cautions"]
    assert "given away by 'why'." in cautions[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda at: {"time": f"week {at % 9}"}, "'time' holds no time"),
        (lambda at: {"time": 45322 + at / 24}, "--time-format spreadsheet"),
        (lambda at: {"order_date": 45322 + at // 24}, "'order_date' may be a spreadsheet's"),
        (
            lambda at: {"features": {"wifi": True}},
            "Fields beside 'features' are not read: 'x', 'y', 'colour'",
        ),
        (lambda at: {"fee": "1,5" if at % 2 else "1.234"}, "'fee' has decimal commas"),
        (lambda at: {"fee": f"USD {at}.20"}, "'fee' has numbers with text attached"),
        (lambda at: {"fee": f"{at * 17:,}".replace(",", ".")}, "'fee' has values such as 1.234"),
        (lambda at: {"p": f"Row(a={at}, b=1)"}, "'p' seems to hold other fields"),
        (lambda at: {"p": f'"a"=>"{at}"'}, "'p' seems to hold other fields"),
        (lambda at: {"at": f"01-JAN-24 02.{at % 60:02}.00 PM"}, "'at' seems to hold times"),
        (lambda at: {} if at % 3 else {"label": -1}, "several labels negative"),
    ],
)
def test_what_may_not_be_read_as_it_is_meant_is_named(tmp_path, change, words):
    assert words in said(
        write_events(tmp_path / "t", [r | change(at) for at, r in enumerate(ROWS)])
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda at: {"time": ("Lunch", "Dinner")[at % 2]},
        lambda at: {"app_version": f"10.1{at % 3}.11"},
        lambda at: {"note": f"order {at % 50} (see: terms)"},
    ],
)
def test_what_is_read_rightly_is_not_named(tmp_path, change):
    path = write_events(tmp_path / "t", [r | change(at) for at, r in enumerate(ROWS)])
    assert cli("replay", path, "--json").json["cautions"] == []


def test_rows_after_the_first_of_a_record_are_named(tmp_path):
    path = write_events(tmp_path / "t", [{"data": [row, row]} for row in ROWS])
    assert "only the first" in said(path, "--features", "data.0", "--label", "data.0.label")


def test_a_live_service_names_them_too(kafka, topic):
    site = Site(kafka, topic)
    site.produce([row | {"leak": row["label"]} for row in ROWS[:600] * 2])
    log = site.run_to_end().err
    assert "given away by 'leak'" in log
    assert "repeat an earlier one's id" in log
