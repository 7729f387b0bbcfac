import json
import logging
import re
import subprocess
import sys

import pytest

from stream_logreg.cli import logs
from stream_logreg.cli.arguments import COMMANDS, parse
from stream_logreg.config.loading import options_of
from tests import support
from tests.admin.support import request
from tests.harness import cli


def learning(*arguments):
    return parse(["replay", *map(str, arguments)])[2].model_settings().learning


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    config = tmp_path / "config.toml"
    config.write_text('l1 = 1\nl2 = 1\nbatch-size = 7\nno_scale = true\nlisten = "for `run`"')
    monkeypatch.setenv("STREAM_LOGREG_L1", "2")
    monkeypatch.setenv("STREAM_LOGREG_L2", "2")
    monkeypatch.setenv("STREAM_LOGREG_SERVICE_PORT", "set by Kubernetes")
    found = learning("--config", config, "--l2", 3, "--learning-rate", ".05")
    assert (found.batch_size, found.l1, found.l2) == (7, 2, 3)
    assert (found.scale, found.optimizer, found.learning_rate) == (False, "sgd", 0.05)


def test_an_unknown_key_names_the_nearest(tmp_path, monkeypatch):
    config = tmp_path / "config.toml"
    config.write_text("lerning_rate = 1")
    results = [cli("replay", "x", "--config", config), cli("replay", "x", "--lerning-rate", 1)]
    monkeypatch.setenv("STREAM_LOGREG_LERNING_RATE", "1")
    for result in (*results, cli("replay", "x")):
        assert result.status == 2
        assert "learning_rate" in result.err.replace("-", "_")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("replay", "give a file"),
        ("reply x", "the nearest is replay"),
        ("train x", "choose one of run, feed"),
        ("run x --predictions p", "--predictions, which is for `replay`\n"),
        ("run --topic t --predictions p", "the nearest is --predictions-topic"),
        ("replay x --brokers 127.0.0.1:1", "not both"),
        ("run --brokers 127.0.0.1:1", "--topic is missing"),
        ("run --brokers 127.0.0.1:1 --topic a/b", "cannot name a topic"),
        ("run --brokers 127.0.0.1:1 --topic t --history 5", "--history"),
        ("run --brokers 127.0.0.1:1 --topic m.dead-letters --name m", "its own"),
        ("run --brokers 127.0.0.1:1 --topic t --predictions-topic t", "its own 't'"),
        ("run --brokers 127.0.0.1:1 --topic t --outcomes-topic t", "its own 't'"),
        ("run --brokers 127.0.0.1:1 --topic t --outcomes-topic t.predictions", "another use"),
        ("run --brokers 127.0.0.1:1 --topic t --predictions-topic t.1.state", "end in .state"),
        ("run --brokers 127.0.0.1:1 --topic t --outcomes-topic w.state", "end in .state"),
        ("skip --brokers 127.0.0.1:1 --name t --outcomes-topic w.dead-letters", "end in .state"),
        ("run --brokers 127.0.0.1:1 --topic t --predictions-topic none", "cannot be turned off"),
        ("run --brokers 127.0.0.1:1 --topic t --outcomes-topic a/b", "cannot name a topic"),
        ("run --brokers 127.0.0.1:1 --topic t --outcomes file", "give --outcomes-topic"),
        ("run x --outcomes-topic t", "not both"),
        ("run x --outcomes x", "overwritten"),
        ("replay x --outcomes x", "overwritten"),
        ("replay x --reasons 3", "give --predictions"),
        ("replay x --reasons -1 --predictions y", "--reasons -1"),
        ("run --brokers 127.0.0.1:1 --topic a --topic b", "--topic takes one value"),
        ("replay x --model adaline --model=perceptron", "--model takes one value"),
        ("run x --shard 0/2", "not both"),
        ("run x --listen 9464", "HOST:PORT"),
        ("replay x --learning-rate -1", "--learning-rate -1"),
        ("replay x --learning-rate nan", "--learning-rate nan"),
        ("replay x --learning-rate fast", "--learning-rate"),
        ("replay x --model tree", "choose one of"),
        ("replay x --label-window 5", "not a duration"),
        ("replay x --missing-label negative", "needs --label-window"),
        ("replay x --predictions x", "overwritten"),
        ("replay x --save no/such/folder", "folder that exists"),
        ("replay x --sasl-password hunter2", "does not take --sasl-password"),
    ],
)
def test_a_wrong_call_exits_2_and_says_why(arguments, cause):
    result = cli(*arguments.split())
    assert result.status == 2
    assert cause in result.err
    assert "hunter2" not in result.err


@pytest.mark.parametrize(
    ("word", "near"),
    [
        ("--broker", "--brokers"),
        ("--window", "--label-window"),
        ("--confg", "--config"),
        ("--verbose", None),
        ("--gpu", None),
        ("--epochs", None),
    ],
)
def test_a_name_is_suggested_only_if_it_is_near(word, near):
    assert cli("run", word).err.strip().partition("; the nearest is ")[2] == (near or "")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_a_few_common_settings_and_then_each_other_once(command, capsys):
    with pytest.raises(SystemExit):
        parse([command, "--help"])
    text = capsys.readouterr().out
    listed = re.findall(r"(?m)^  --([\w-]+)", text)
    common = re.findall(r"(?m)^  --([\w-]+)", text.partition("\nGeneral:")[0])
    assert 2 <= len(common) <= 8
    names = [each.name for each in options_of(*COMMANDS[command].settings) if not each.is_secret]
    assert sorted(listed) == sorted(name.replace("_", "-") for name in [*names, "config"])


def test_help_says_what_kind_of_value_a_flag_takes(capsys):
    with pytest.raises(SystemExit):
        parse(["run", "--help"])
    shown = dict(re.findall(r"(?m)^  --([\w-]+) (\w+)", capsys.readouterr().out))
    wanted = {"carry": "PATH", "label": "PATH", "outcomes": "FILE", "takeover-after": "DURATION"}
    assert wanted.items() <= shown.items()


def test_the_default_caps_fall_with_the_outputs():
    def caps(settings):
        return settings.events.max_features, settings.join.max_pending

    ten = {"label": list("abcdefghij")}
    assert caps(support.settings(label=["a", "b"])) == (500_000, 1_500_000)
    assert caps(default := support.settings(**ten)) == (100_000, 300_000)
    assert "--max" not in default.describe()
    full = support.settings(**ten, max_features=500_000, max_pending=1_000_000)
    assert caps(full) == (500_000, 1_000_000)
    # As release 0.2.0 stored it, for an instance with the same flags.
    assert not full.differences(default)
    assert len(default.differences(full)) == 2
    assert caps(request(l2=0.1).settings.model_settings(full)) == caps(full)
    assert caps(request(unset="max-features").settings.model_settings(full)) == (100_000, 1_000_000)


def test_help_loads_nothing_heavy():
    arguments = [sys.executable, "-X", "importtime", "-m", "stream_logreg", "run", "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "--brokers" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert not imported & {"numpy", "numba", "river", "kafka", "rich"}


def test_logs_can_be_json(tmp_path):
    result = cli("replay", tmp_path / "absent", "--log-format", "json")
    assert json.loads(result.err).keys() == {"time", "level", "message"}


def test_a_flood_of_one_log_line_is_limited_and_counted():
    limit = logs.RateLimit()
    lines = [logging.makeLogRecord({"msg": "again", "created": at}) for at in [0] * 25 + [60]]
    assert sum(map(limit.filter, lines)) == logs.BURST + 1
    assert "15 lines" in lines[-1].getMessage()


def test_the_services_config_cannot_make_other_commands_overwrite(tmp_path):
    config = tmp_path / "service.toml"
    config.write_text('load = "seed.model"\nsave = "keep.model"')
    assert "load" not in parse(["rollback", "--config", str(config)])[2].values
    assert "save" not in parse(["inspect", "--config", str(config)])[2].values
    assert "save" in parse(["run", "--config", str(config)])[2].values
