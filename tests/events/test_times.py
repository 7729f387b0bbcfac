"""One reader for an event's own time and for those among its features."""

import random
from datetime import UTC, datetime

import pytest

from stream_logreg.errors import SettingError
from stream_logreg.events.packed import unpack
from stream_logreg.events.records import BadEventError
from stream_logreg.events.times import TimeReader
from tests.events.test_sources import SOURCES, as_csv
from tests.harness import Site, cli
from tests.support import features_of, learn, model_of, settings, write_events

AT_MS = 1_706_711_400_000  # 2024-01-31T14:30Z
IN_UTC = [
    "31.01.2024 14:30",
    "1/31/24 2:30 PM",
    "1/31/2024 2:30:00\u202fp.m.",
    "31-01-2024, 14:30:00",
    "2024/1/31 14:30",
    "2024.01.31 14:30",
    "Jan 31, 2024 at 2:30pm",
    "Wednesday, January 31st, 2024 2:30 PM",
    "31-JAN-24 14:30",
    "31JAN2024:14:30:00",
    "Wed, 31 Jan 2024 14:30:00 GMT",
    "Wed Jan 31 14:30:00 +0000 2024",
    "31/Jan/2024:14:30:00 +0000",
]
IN_OSLO = [
    "Wed Jan 31 15:30:00 CET 2024",
    "Wed Jan 31 2024 15:30:00 GMT+0100 (Central European Time)",
]
IN_OSLO += ["2024-01-31T15:30+01:00[Europe/Oslo]", "2024-01-31 15:30 Europe/Amsterdam"]
IN_OSLO += ["2024-01-31 15:30:00 +0100 CET"]
NOT_TEXT = [
    202401311430,
    20240131143000,
    "20240131143000",
    "20240131143000.0",
    "202401311430.0",
    20240131143000000,
    [2024, 1, 31, 14, 30],
]
NOT_TEXT += ["1706711400.000000123", {"$date": {"$numberLong": str(AT_MS)}}]
NOT_TEXT += [{"seconds": "1706711400", "nanos": 5}, {"_seconds": 1706711400, "_nanoseconds": 0}]
NOT_TEXT += [{"epochSecond": 1706711400, "nano": 0}, "2024-01-31T14:30Z[UTC]"]


def parts_of(value):
    names = map(str, learn([{"at": value, "label": 1}])[0].model.vocabulary.names())
    return {each for each in names if each.startswith(("hour", "weekday", "month"))}


@pytest.mark.parametrize("value", [*IN_UTC, *IN_OSLO, *NOT_TEXT], ids=str)
def test_each_form_is_the_same_instant(value):
    assert TimeReader().time_ms(value) == AT_MS
    assert TimeReader().minute(value) == f"2024-01-31T{15 if value in IN_OSLO else 14}:30"


@pytest.mark.parametrize("value", [*IN_UTC, *IN_OSLO, *NOT_TEXT[:3], NOT_TEXT[4]], ids=str)
def test_a_feature_has_the_hour_that_was_written(value):
    clean = parts_of(f"2024-01-31T{15 if value in IN_OSLO else 14}:30")
    assert len(clean) == 3
    assert parts_of(value) == clean


def test_other_forms_among_features():
    assert parts_of(20240131) == parts_of("31 Jan 2024") == parts_of("2024-01-31") != set()
    assert parts_of("2:30 PM EST") == parts_of("14:30 at the dam") == parts_of("14:30") != set()


@pytest.mark.parametrize(
    "text",
    [
        "1.12.10",
        "10.0.0.1",
        "mary 1",
        "may",
        "31.01.2024 14:30 call me",
        "32.01.2024",
        "01/02/2024",
    ],
)
def test_what_is_no_certain_date_stays_text(text):
    assert unpack(features_of({"x": text})) == {"x": text}


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("01/02/2024", "--time-format '%d/%m/%Y' or '%m/%d/%Y'"),
        ("2024-01-31 14:30 IST", "zone that is not known"),
        ("2024-01-31 14:30 Europe/Atlantis", "zone that is not known"),
        ("2024-01-31 14:30 America/Indiana", "zone that is not known"),
        ("2024-01-31 14:30 +99", "--time-format"),
        ([2024, 13, 1], "--time-format"),
        ([10**30, 1, 1], "--time-format"),
        ({"seconds": [1]}, "--time-format"),
        ({"hours": 1}, "--time-format"),
        (float("inf"), "--time-format"),
    ],
)
def test_a_time_that_cannot_be_read_names_the_cause(value, cause):
    with pytest.raises(BadEventError, match=cause):
        TimeReader().time_ms(value)


@pytest.mark.parametrize(
    ("form", "value"),
    [
        ("spreadsheet", 45322 + 14.5 / 24),
        ("%y%m%d%H%M", 2401311430),
        ("%Y年%m月%d日 %H:%M", "2024年1月31日 14:30"),
        ("%y/%m/%d", "24/01/31 14:30"),
        ("%H:%M %d/%m/%y", "14:30 31/01/24"),
    ],
)
def test_a_format_reads_what_nothing_else_can(form, value):
    assert TimeReader((form,)).time_ms(value) == AT_MS


@pytest.mark.parametrize("form", ["dd/mm/yyyy", "%d/%m", "%Y-%Q", "%Y%Y"])
def test_a_format_that_strptime_cannot_use_is_refused(form):
    with pytest.raises(SettingError, match="as strptime has it"):
        settings(time_format=form)


def rows(form, field="day", count=300, step_s=7200):
    """From the first of January on."""
    rng = random.Random(0)
    moments = [datetime.fromtimestamp(1_704_067_200 + n * step_s, UTC) for n in range(count)]
    return [
        {"id": n, field: at.strftime(form), "x": rng.random(), "label": int(rng.random() < 0.4)}
        for n, at in enumerate(moments)
    ]


@pytest.mark.parametrize("source", ["lines", "connect", "parquet", "csv"])
@pytest.mark.parametrize("field", ["day", "time"])
@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%-m/%-d/%y %-I:%M %p", "%d.%m.%y %H:%M"])
def test_the_data_shows_the_form_of_its_dates(tmp_path, source, field, form):
    clean = model_of(rows("%Y-%m-%dT%H:%M", field))
    assert SOURCES[source](rows(form, field), tmp_path) == clean


def test_a_file_may_show_it_long_after_its_first_records(tmp_path):
    odd, clean = (rows(form, count=6000, step_s=180) for form in ("%d/%m/%Y", "%Y-%m-%d"))
    assert SOURCES["csv"](odd, tmp_path) == model_of(clean)


def test_dates_that_do_not_show_it_are_named_or_refused(tmp_path):
    (path := tmp_path / "t.csv").write_text(as_csv(rows("%d/%m/%Y", count=100)))
    [caution] = cli("replay", path, "--json").json["cautions"]
    assert "'day'" in caution
    assert "--time-format '%d/%m/%Y' or '%m/%d/%Y'" in caution
    flags = ["--time", "day", "--label-window", "1d"]
    assert "--time-format" in cli("replay", path, *flags).err
    assert cli("replay", path, *flags, "--time-format", "%d/%m/%Y", "--json").json["rejected"] == 0


def test_two_fields_that_disagree_are_named(tmp_path):
    both = [a | b for a, b in zip(rows("%d/%m/%Y"), rows("%m/%d/%Y", "other"), strict=True)]
    cautions = cli("replay", write_events(tmp_path / "t", both), "--json").json["cautions"]
    assert [each.split("'")[1] for each in cautions] == ["day", "other"]


def test_eight_digits_are_a_date_only_if_every_first_time_is_one(tmp_path):
    def times(values):
        events = [{"id": n, "time": each, "x": 1, "label": n % 2} for n, each in enumerate(values)]
        report = cli("replay", write_events(tmp_path / "t", events), "--json").json
        return report["models"][0]["settings"]

    assert times([20240101, 20240102, 20240201]) == "--time-format %Y%m%d"
    assert times([20240101, 20240131, 20240161]) == "the defaults"


def test_a_saved_model_keeps_the_form(tmp_path):
    path = write_events(tmp_path / "t", rows("%d/%m/%Y"))
    assert cli("replay", path, "--save", tmp_path / "model").status == 0
    event = '{"day": "02/01/2024"}', '{"day": "2024-01-02"}'
    odd, clean = (
        cli("inspect", tmp_path / "model", "--json", "--event", each).json for each in event
    )
    assert odd == clean


def test_a_live_model_takes_the_form_from_its_backlog_and_keeps_it(kafka, topic):
    site, flags = Site(kafka, topic, partitions=2), ["--label-window", "1h"]
    odd, clean = (rows(form, "time", 800) for form in ("%d/%m/%Y %H:%M", "%Y-%m-%dT%H:%M"))
    site.produce(odd[:300])
    site.learn_all(*flags)
    site.produce(odd[300:])
    expected = model_of(clean, label_window="1h")
    assert site.learn_all(*flags)["fingerprint"] == expected
    assert site.cli("replay", "--json", *flags).json["models"][0]["fingerprint"] == expected


def test_a_live_join_that_starts_late_in_a_month_does_not_wait_for_the_first(kafka, topic):
    site = Site(kafka, topic)
    with site.start("--label-window", "1h") as process:
        process.await_role("learner")
        site.produce(rows("%d/%m/%Y %H:%M", "time")[200:])
        assert process.wait() == 1
        assert "--time-format '%d/%m/%Y'" in process.log
    assert site.learn_all("--label-window", "1h", "--time-format", "%d/%m/%Y")["step"] == 100
