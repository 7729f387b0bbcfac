"""`replay` and `run` with no broker."""

import gzip
import json
import subprocess

import pytest

from stream_logreg.files.json_text import split_lines
from stream_logreg.model.model import Model
from tests.harness import COMMAND, Process, cli, wait_for
from tests.support import PLAIN_SGD, encoded, log_loss, model_of, stream, write_events

EVENTS = stream(300)


@pytest.fixture
def file(tmp_path):
    return write_events(tmp_path / "events.jsonl", EVENTS)


def test_the_report_agrees_with_the_predictions(file, tmp_path):
    report = cli("replay", file, "--json", "--predictions", tmp_path / "out").json
    predictions = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]
    [model] = report["models"]
    assert (report["events"], report["rejected"], model["learned"]) == (300, 0, 300)
    assert model["log_loss"] == pytest.approx(log_loss(predictions), rel=1e-12)
    assert model["log_loss"] < 0.7 * model["baseline_log_loss"]
    assert model["fingerprint"] == model_of(EVENTS)
    assert cli("run", file, "--listen", "127.0.0.1:0").lines == predictions
    assert f"{model['log_loss']:.4f}" in cli("replay", file).out


def test_an_undefined_figure_is_null(tmp_path):
    file = write_events(tmp_path / "one", [{"x": 1, "label": 0}])
    [model] = cli("replay", file, "--json").json["models"]
    assert model["auc"] is model["calibration"] is None
    [model] = cli("replay", file, "--json", "--model", "adaline").json["models"]
    assert model["log_loss"] is None
    assert model["squared_loss"] == 0.5


def test_a_file_as_windows_saves_it_gives_the_same_model(tmp_path):
    file = tmp_path / "events.jsonl.GZ"
    file.write_bytes(gzip.compress(b"\xef\xbb\xbf" + b"\r\n\r\n".join(map(encoded, EVENTS))))
    report = cli("replay", file, "--json").json
    assert (report["rejected"], report["models"][0]["fingerprint"]) == (0, model_of(EVENTS))


def test_a_truncated_archive_fails(file):
    archive = file.with_suffix(".gz")
    archive.write_bytes(gzip.compress(file.read_bytes())[:-20])
    result = cli("replay", archive)
    assert result.status == 1
    assert "cannot read" in result.err


def test_an_endless_line_takes_bounded_memory():
    blocks = [b"x" * 2**20] * 20 + [b"\n{}"]
    long, short = (record for batch in split_lines(blocks) for record in batch)
    assert len(long.value) <= 3 * 2**20
    assert (short.offset, short.value) == (1, b"{}")


def test_rejects_are_counted_explained_and_kept(tmp_path):
    file = write_events(tmp_path / "events", [*EVENTS, {"x": 1, "label": "[red]\x1b"}])
    result = cli("replay", file, "--rejects", tmp_path / "rejects")
    assert "line 301" in result.out
    assert "[red]\\x1b" in result.out
    kept = json.loads((tmp_path / "rejects").read_text())
    assert json.loads(kept["value"]) == {"x": 1, "label": "[red]\x1b"}


@pytest.mark.parametrize(
    ("events", "causes"),
    [
        ([], ["no events"]),
        ([{"x": 1, "row": {"clicked": 1}}], ["label at 'label'", "'x', 'row.clicked'", "--label"]),
        ([{"x": 1, "label": "spam"}], ["bad_label", "line 1", "--positive"]),
        ([{"features": {}, "label": 1, "weight": 0}], ["weight of 0"]),
    ],
)
def test_a_replay_that_learns_nothing_fails_and_says_why(tmp_path, events, causes):
    result = cli("replay", write_events(tmp_path / "events", events))
    assert result.status == 1
    assert all(cause in result.err for cause in causes), result.err


@pytest.fixture
def planted_error(monkeypatch):
    process = Model.learn

    def overshoot(self, *arguments):
        forecasts = process(self, *arguments)
        self.parameters.table[1] *= 1 + 1e-5
        return forecasts

    monkeypatch.setattr(Model, "learn", overshoot)


@pytest.mark.parametrize("flags", [[], PLAIN_SGD])
def test_the_river_check_passes(file, flags):
    [model] = cli("replay", file, "--check-river", "--json", *flags).json["models"]
    assert model["river_check"]["checked"] == 300
    assert model["river_check"]["largest_difference"] < 1e-12
    assert "largest difference" in cli("replay", file, "--check-river", *flags).out


def test_both_river_checks_catch_a_planted_error(file, planted_error):
    result = cli("replay", file, "--check-river", *PLAIN_SGD)
    assert result.status == 1
    assert "differs from river" in result.err
    assert "differs from river" in cli("run", file, "--listen", "127.0.0.1:0", *PLAIN_SGD).err


def test_later_epochs_are_marked_as_training_loss(file):
    descent = ["--learning-rate", 1, "--batch-size", 300]
    [model] = cli("replay", file, "--json", "--epochs", 4, *descent).json["models"]
    assert model["log_loss"] == pytest.approx(0.6931, abs=1e-4)
    assert len(model["training_loss"]) == 3
    assert sorted(model["training_loss"], reverse=True) == model["training_loss"]
    assert "training loss" in cli("replay", file, "--epochs", 2).out


def test_standard_input_is_answered_as_it_comes_and_sigterm_saves(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with Process("run", "-", "--save", tmp_path / "model", **pipes) as process:
        for event in EVENTS[:3]:
            process.popen.stdin.write(encoded(event) + b"\n")
            assert json.loads(process.popen.stdout.readline())["id"] == event["id"]
        wait_for(lambda: process.metric("learned_total") == 3, "the count")
        wait_for(lambda: process.metric("river_checked_events_total"), "river")
        assert process.metric("river_difference") < 1e-12
        assert process.get("/livez")[0] == process.get("/readyz")[0] == 200
        assert process.stop() == 0
    assert cli("inspect", tmp_path / "model", "--json").json["fingerprint"] == model_of(EVENTS[:3])


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--ignore Colour", "--ignore Colour matched no field"),
        ("--categorical nope", "--categorical nope matched no field"),
        ("--cross x:y --no-derive", "--cross x:y made no feature"),
        ("--cross x:z", "--cross x:z made no feature"),
        ("--id other --no-derive", "give --derive"),
        ("--label label --label lable", "for the output 'lable'"),
        ("--positive spam", "Every label was negative"),
        ("--id other", "'id' has 300 categories"),
        ("--only x --only y*z", "--only y*z matched no field"),
    ],
)
def test_a_likely_misreading_is_pointed_out(tmp_path, flags, said):
    flat = [e["features"] | {"id": e["id"], "label": e["label"]} for e in EVENTS]
    result = cli("replay", write_events(tmp_path / "flat", flat), *flags.split())
    assert said in result.out + result.err


def test_a_sound_reading_draws_no_caution(file):
    flags = ["--ignore", "y", "--cross", "colour:x"]
    assert cli("replay", file, "--json", *flags).json["cautions"] == []


def test_the_last_mini_batch_is_applied_however_short(file):
    def fingerprint(size):
        flags = ["--learning-rate", 1, "--batch-size", size, "--save", file.with_name("model")]
        assert cli("replay", file, *flags).status == 0
        return cli("inspect", file.with_name("model"), "--json").json["fingerprint"]

    assert fingerprint(5000) == fingerprint(len(EVENTS))


def test_a_candidate_that_asks_for_auto_gets_it(file, tmp_path):
    flags = [*PLAIN_SGD[:2], "--candidate", "a:optimizer=auto", "--predictions", tmp_path / "out"]
    report = cli("replay", file, "--json", *flags).json
    predictions = map(json.loads, (tmp_path / "out").read_text().splitlines())
    assert log_loss(predictions) == pytest.approx(report["models"][0]["log_loss"])
    assert report["models"][1]["fingerprint"] == model_of(EVENTS)


@pytest.mark.parametrize("command", ["replay", "inspect"])
def test_a_reader_that_has_had_enough_costs_no_saved_model(file, tmp_path, command):
    cli("replay", file, "--save", tmp_path / "first")
    source = file if command == "replay" else tmp_path / "first"
    arguments = [*COMMAND, command, source, "--save", tmp_path / "model"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert cli("inspect", tmp_path / "model", "--json").json["fingerprint"] == model_of(EVENTS)
