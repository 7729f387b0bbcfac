"""Whatever is printed of a setting parses back to the same value."""

import random
import subprocess
from datetime import timedelta

import pytest

from stream_logreg.cli.arguments import parse
from stream_logreg.config.base import parse_duration, spell, variable
from stream_logreg.config.candidates import tables_of
from tests.support import settings

AWKWARD = ["a,b", "-x", "--l2", "it's", "a b", "$HOME", "\x1b[0m\n", "é\u2028", "\\", '["a"]', ""]
SETTINGS = [
    {"label_window": "14d1s", "l2": 1.2345678901e-7, "max_features": 12_345_678, "scale": False},
    {"label_window": "1h", "labels_topic": "t", "implied_label": True, "missing_label": "drop"},
    {"missing": AWKWARD, "derive": True, "learning_rate": 1 / 3},
    *({"ignore": each, "positive": each or "x"} for each in AWKWARD),
]


def test_a_duration_is_spelled_exactly():
    for text in ("14d1s", "90m", "36h", "0.5s", "7d", "100000d1s", "1d0.001s"):
        assert spell(parse_duration(text)) == text
    rng = random.Random(0)
    for _ in range(2000):
        unit_us = rng.choice([1, 10**3, 10**6, 60 * 10**6, 3600 * 10**6])
        duration = timedelta(microseconds=unit_us * -(-int(10 ** rng.uniform(3, 15.9)) // unit_us))
        assert parse_duration(spell(duration)) == duration


@pytest.mark.parametrize("given", SETTINGS, ids=ascii)
def test_printed_flags_can_be_pasted_into_a_shell(given):
    printed = settings(**given).describe()
    assert printed.isprintable()
    words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {printed}"]).decode()
    assert parse(["replay", *words.split("\0")[:-1]])[2].model_settings() == settings(**given)


@pytest.mark.parametrize("given", SETTINGS, ids=ascii)
def test_printed_values_can_be_put_in_variables(given, monkeypatch):
    for name, value in settings(**given).items():
        if name in given:
            monkeypatch.setenv(variable(name), spell(value))
    assert parse(["replay"])[2].model_settings() == settings(**given)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("candidate", ["fast:learning-rate=0.1,l2=0.01"]),
        (
            "candidate",
            ["a:no-scale,cross=x:y,freeze", "river", "b:l1=1,cross=y:z,--no_derive", "c"],
        ),
        ("candidate", [r"a:ignore=x\,y", "scale:l2=1"]),
        ("client_property", ["debug=broker,topic", "client.rack=a"]),
        ("sasl_extension", ["scope=a,b", "cluster=c"]),
        ("ignore", ["email", "phone"]),
    ],
    ids=str,
)
def test_a_variable_is_split_only_between_its_values(name, values, monkeypatch):
    monkeypatch.setenv(variable(name), ",".join(values))
    assert parse(["replay"])[2].values[name] == values


def test_a_candidates_value_may_hold_a_comma():
    assert tables_of((r"a:missing=1\,5,l2=1",)) == {"a": {"missing": "1,5", "l2": "1"}}
