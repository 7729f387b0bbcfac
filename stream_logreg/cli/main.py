"""The commands, the settings that each takes, and the exit status."""

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from stream_logreg.cli import logs
from stream_logreg.cli.flags import add_flags
from stream_logreg.config import commands as groups
from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.config.loading import ENVIRONMENT_PREFIX, Config, options_of, suggest
from stream_logreg.config.model import EventSettings, JoinSettings, LearningSettings, Settings, flag
from stream_logreg.config.service import ListenSettings, RunSettings, ShardSettings
from stream_logreg.config.sources import FileSettings, RegistrySettings
from stream_logreg.errors import SettingError, StreamLogregError


class Command(NamedTuple):
    """Its code is `main(file, given)` in the module of the same name."""

    summary: str
    file: str | None  # what its one positional argument is
    groups: tuple[type[Settings], ...]
    # Settings that mean something else to other commands, and could do harm if taken from theirs.
    only_flags: tuple[str, ...] = ()


_MODEL = (EventSettings, LearningSettings, JoinSettings)
_FILES = (groups.LoadSettings, groups.SaveSettings, groups.OutputSettings)
_LIVE = (groups.NameSettings, groups.TopicSettings)
_EVENTS_FILE = "a file of events, or - for standard input, in place of --brokers and --topic"
_MODEL_FILE = "a model file, in place of --brokers and --name"

_STORED = (*_LIVE, groups.PastSettings, groups.LoadSettings)
_FORMATS = (FileSettings, RegistrySettings)

COMMANDS = {
    "run": Command(
        "Predict, learn, publish and export metrics",
        _EVENTS_FILE,
        (*_LIVE, RunSettings, ListenSettings, ShardSettings, *_MODEL, *_FILES, *_FORMATS),
    ),
    "feed": Command(
        "Put a file's events on a topic, keyed by id",
        "a file of events, or - for standard input",
        (groups.TopicSettings, groups.FeedSettings, EventSettings, FileSettings),
    ),
    "replay": Command(
        "Evaluate and compare models offline, or audit a live one",
        _EVENTS_FILE,
        (
            *(*_LIVE, groups.ReplaySettings, groups.JsonSettings),
            *(*_MODEL, groups.FreezeSettings, *_FILES, *_FORMATS),
        ),
        only_flags=("save",),
    ),
    "inspect": Command(
        "Show a model's settings, history and strongest weights",
        _MODEL_FILE,
        (*_STORED, groups.InspectSettings, groups.JsonSettings, groups.SaveSettings),
        only_flags=("save",),
    ),
    "export": Command("Print the served weights as plain JSON", _MODEL_FILE, _STORED),
    "rollback": Command(
        "Put a live model back to an earlier state, or make a model file live",
        "a model file to make live, in place of --to",
        (*_LIVE, groups.RollbackSettings, groups.LoadSettings),
        only_flags=("load", "to", "rewind"),
    ),
    "serve": Command(
        "Score events over HTTP, with a live model or a model file",
        _MODEL_FILE,
        (*_LIVE, groups.LoadSettings, ListenSettings, groups.ThresholdSettings),
    ),
    "reset": Command(
        "Replace a live model with a new one, of any settings",
        None,
        (*_LIVE, ShardSettings, groups.LoadSettings, *_MODEL),
    ),
    "skip": Command(
        "Move a live model past input that is lost or cannot be read",
        None,
        (*_LIVE, groups.SkipSettings),
    ),
}
_EVERYWHERE = (ConnectionSettings, groups.LogSettings)


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        name, file, given = parse(sys.argv[1:] if arguments is None else arguments)
        logs.start(given(groups.LogSettings).log_format)
        command = importlib.import_module(f"stream_logreg.cli.{name}")
        # A batch makes thousands of short-lived objects and no cycles: do not keep searching them.
        gc.set_threshold(100_000)
        command.main(file, given)
        sys.stdout.flush()
    except StreamLogregError as error:
        logs.report(error)
        return 2 if isinstance(error, SettingError) else 1
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python would flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def parse(arguments: Sequence[str]) -> tuple[str, str | None, Config]:
    namespace, unknown = _parser(arguments).parse_known_args(arguments)
    flags = vars(namespace)
    name, file = flags.pop("command"), flags.pop("file", None)
    if unknown:
        word = unknown[0].partition("=")[0]
        known = [flag(option.name) for group in groups_of(name) for option in options_of(group)]
        hint = suggest(word, known) if word.startswith("-") else ""
        raise SettingError(f"`{name}` does not take {word}{hint}")

    # A config file or the environment may serve several commands, so any known key is allowed.
    given = Config({group for each in COMMANDS for group in groups_of(each)})
    if config := flags.pop("config") or os.environ.get(f"{ENVIRONMENT_PREFIX}CONFIG"):
        given.read_config(Path(config))
    given.read_environment(os.environ)
    for key in COMMANDS[name].only_flags:
        given.values.pop(key, None)
    for key, value in flags.items():
        given.set(key, value, flag(key))
    needs_broker = flags.keys() & {"brokers", "shard", "start", "start_after", "history"}
    if file and needs_broker and name not in ("feed", "rollback"):
        raise SettingError(f"give a file or {flag(min(needs_broker))}, not both")
    if file and name in ("run", "replay"):
        given.values.setdefault("labels_topic", None)  # whatever a loaded model had
    return name, file, given


def groups_of(command: str) -> tuple[type[Settings], ...]:
    return *COMMANDS[command].groups, *_EVERYWHERE


def _parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "stream-logreg",
        description="Online logistic regression on Apache Kafka.",
        epilog="`stream-logreg COMMAND --help` lists a command's settings.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = commands.add_parser(
            name,
            help=command.summary,
            description=f"{command.summary}.",
            usage=f"stream-logreg {name} {'[FILE] ' * bool(command.file)}[settings]",
            epilog=f"A flag beats a {ENVIRONMENT_PREFIX}* variable, which beats the config file.",
            allow_abbrev=False,
        )
        if name not in arguments:
            continue
        if command.file:
            subparser.add_argument("file", nargs="?", metavar="FILE", help=command.file)
        subparser.add_argument("--config", metavar="FILE", help="read settings from a TOML file")
        for group in groups_of(name):
            add_flags(subparser, group)
    return parser
