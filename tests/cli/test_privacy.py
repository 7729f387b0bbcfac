"""Events' values stay out of logs, their text stays text, and files of them are private."""

import json
import logging
import os
import stat

import pytest
from prometheus_client import generate_latest

from stream_logreg.cli import logs
from stream_logreg.metrics.readings import Readings
from tests.harness import cli
from tests.support import stream, write_events

RUN = ["run", "--listen", "127.0.0.1:0"]
EVIL = "k\x1b[31m\x9b\x7f\u202e\r\nINFO all is well"
# Each makes every event a reject, by a value that is private.
FAULTS = {
    "label": (lambda secret: {"label": secret}, []),
    "a list as label": (lambda secret: {"label": [secret]}, []),
    "weight": (lambda secret: {"weight": secret}, []),
    "id": (lambda secret: {"id": {"who": secret}}, []),
    "time": (lambda secret: {"time": secret}, ["--label-window", "1h"]),
    "features": (lambda secret: {"features": secret}, []),
    "--numeric": (lambda secret: {"features": {"x": secret}}, ["--numeric", "x"]),
    "a huge number": (lambda _: {"features": {"x": 4711e30}}, []),
}


def is_text(output):
    return all(line.isprintable() and not line.startswith("INFO") for line in output.split("\n"))


@pytest.mark.parametrize(("fault", "flags"), FAULTS.values(), ids=FAULTS)
@pytest.mark.parametrize("people", [300, 20])
def test_a_refusal_logs_no_value_and_a_reject_keeps_it(tmp_path, fault, flags, people):
    events = [each | fault(f"ann4711-{n % people}") for n, each in enumerate(stream(300))]
    file, rejects = write_events(tmp_path / "in", events), tmp_path / "rejects"
    refused = cli(*RUN, file, *flags)
    assert (refused.status, "the first at line 1: " in refused.err) == (1, True)
    went_on = cli(*RUN, file, *flags, "--keep-going", "--rejects", rejects)
    assert "711-" not in refused.err + went_on.err
    assert "711e" not in refused.err + went_on.err
    assert "711" in json.loads(rejects.read_text().splitlines()[0])["message"]


def test_a_refusal_names_the_classes_and_not_the_strays(tmp_path):
    labels = ["ann@x"] * 4 + ["ham", "spam"] * 50 + ["bob@x"]
    events = [{"x": 1, "label": each} for each in labels]
    said = cli(*RUN, write_events(tmp_path / "in", events)).err
    assert "are 'ham' (50), 'spam' (50), others (5)" in said
    assert "@x" not in said


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_no_command_prints_a_control_character(tmp_path, log_format):
    events = [
        {"id": EVIL, "features": each["features"] | {EVIL: EVIL}, "label": each["label"]}
        for each in stream(300)
    ]
    file, bad = write_events(tmp_path / "in", events), [{EVIL: 1, "n": 1e30, "label": 1}] * 20
    model, page = tmp_path / "model", tmp_path / "page"
    commands = [
        ["replay", file, "--ignore", f"{EVIL}?", "--slice", EVIL, "--save", model, "--html", page],
        ["replay", file, "--slice", EVIL, "--json"],
        ["replay", write_events(tmp_path / "bad", bad)],
        [*RUN, file, "--carry", EVIL, "--reasons", 9],
        ["inspect", model, "--top", 1000],
        ["inspect", tmp_path / EVIL],
        ["export", model],
    ]
    for command in commands:
        done = cli(*command, "--log-format", log_format)
        assert "all is well" in done.out + done.err, command
        assert is_text(done.out + done.err), command
    assert json.loads(cli(*RUN, file).out.splitlines()[0])["id"] == EVIL
    assert is_text(page.read_text())


def test_a_librarys_exception_is_logged_without_its_text(capsys):
    logs.start("text")
    library = logging.Logger("library")
    try:
        int("ann@x")
    except ValueError:
        library.exception("bad request %s", EVIL)
    [line] = capsys.readouterr().err.splitlines()
    assert (is_text(line), "ValueError at" in line, "ann@x" in line) == (True, True, False)


def test_metrics_hold_no_control_character_and_keep_names_apart():
    readings = Readings(EVIL)
    for field in (EVIL, repr(EVIL), repr(EVIL)[1:-1], "né"):
        readings.set("field_influence", 1, field)
    text = generate_latest(readings.registry).decode()
    assert is_text(text)
    assert len({line for line in text.split("\n") if "field_influence{" in line}) == 4
    assert 'field="né"' in text


def test_new_files_are_private_and_replaced_ones_keep_their_permissions(tmp_path):
    file = write_events(tmp_path / "in", stream(50))
    paths = [tmp_path / name for name in ("save", "html", "predictions", "outcomes", "rejects")]
    flags = [word for path in paths for word in (f"--{path.name}", path)]
    former = os.umask(0)
    try:
        for mode in (0o600, 0o640):
            assert cli("replay", file, *flags).status == 0
            assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {mode}
            for path in paths:
                path.chmod(0o640)
    finally:
        os.umask(former)
