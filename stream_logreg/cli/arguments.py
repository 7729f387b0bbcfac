"""The commands, the settings that each takes, and a command line as a `Config`."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import inspect

from stream_logreg.config import process
from stream_logreg.config.base import flag, spell, variable
from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.config.loading import Config, Option, SettingsChoice, options_of, suggest
from stream_logreg.config.model import (
    OF_LABELS_TOPIC,
    EventSettings,
    JoinSettings,
    LearningSettings,
)
from stream_logreg.config.sources import FileSettings, RegistrySettings
from stream_logreg.errors import SettingError


class Command(NamedTuple):
    summary: str
    file: str | None  # what its one positional argument is
    own_settings: tuple[SettingsChoice, ...]
    # Settings that mean something else to other commands, and could do harm if taken from theirs.
    only_flags: tuple[str, ...] = ()
    metavar: str = "FILE"
    common: str = "brokers name"  # the settings that `--help` shows first

    @property
    def settings(self) -> tuple[SettingsChoice, ...]:
        names, *groups = self.own_settings
        return f"{names} log_format", *groups, ConnectionSettings


_MODEL = (EventSettings, LearningSettings, JoinSettings)
_READING = (*_MODEL, FileSettings, RegistrySettings)
_PREDICTING, _TOPICS = "threshold carry reasons", "predictions_topic outcomes_topic"
_NEED_A_BROKER = f"brokers shard start start_after history {_TOPICS}".split()
_WRITING = f"{_PREDICTING} outcomes rejects"
_EVENTS_FILE = "a file of events, or - for standard input, in place of --brokers and --topic"
_MODEL_FILE = "a model file, in place of --brokers and --name"
_IN_PLACE_OF: dict[str | None, str] = {_EVENTS_FILE: "--topic", _MODEL_FILE: "--name"}

COMMANDS = {
    "run": Command(
        "Predict, learn, publish and export metrics",
        _EVENTS_FILE,
        (
            f"topic name shard load unset save {_WRITING} {_TOPICS} keep_going listen",
            process.RunSettings,
            *_READING,
        ),
        only_flags=("candidate", "unset"),
        common="brokers topic name label ignore label_window threshold load",
    ),
    "feed": Command(
        "Put a file's events on a topic, keyed by id",
        "a file of events, or - for standard input",
        ("topic", process.FeedSettings, EventSettings, FileSettings),
        common="brokers topic partitions id",
    ),
    "replay": Command(
        "Evaluate and compare models offline, or audit a live one",
        _EVENTS_FILE,
        (
            f"topic name load unset freeze save {_WRITING} keep_going json",
            process.ReplaySettings,
            *_READING,
        ),
        only_flags=("save", "unset"),
        common="label positive ignore label_window html candidate predictions save",
    ),
    "inspect": Command(
        "Show a model's settings, history and strongest weights",
        _MODEL_FILE,
        ("topic name at load save json", process.InspectSettings),
        only_flags=("save",),
        common="brokers name event at save",
    ),
    "export": Command(
        "Print the served weights as JSON",
        _MODEL_FILE,
        ("topic name at load", process.ChoiceSettings),
        only_flags=("candidate",),
    ),
    "change": Command(
        "Change a live model's settings or its challengers, and keep what it has learned",
        None,
        ("topic name unset", process.ChangeSettings, *_MODEL),
        only_flags=("candidate", "drop", "unset"),
        common="brokers name candidate drop unset",
    ),
    "promote": Command(
        "Publish a challenger's predictions from now on",
        "the challenger",
        ("topic name",),
        metavar="NAME",
    ),
    "rollback": Command(
        "Put a live model back to an earlier state, or make a model file live",
        "a model file to make live, in place of --to",
        ("topic name load", process.RollbackSettings),
        only_flags=("load", "to", "rewind"),
        common="brokers name to rewind",
    ),
    "serve": Command(
        "Score events over HTTP, with a live model or a model file",
        _MODEL_FILE,
        (f"topic name load {_PREDICTING} listen", process.ServeSettings, process.ChoiceSettings),
        only_flags=("candidate",),
        common="brokers name record threshold listen",
    ),
    "forget": Command(
        "Erase one value from a live model, and delete the model's earlier states",
        "such as card=c-17. A * in the field stands for any characters",
        ("topic name", process.ForgetSettings),
        only_flags=("trim_anyway",),
        metavar="FIELD=VALUE",
    ),
    "reset": Command(
        "Replace a live model with a new one, of any settings",
        None,
        (f"topic name shard load unset {_TOPICS}", *_MODEL),
        only_flags=("unset",),
    ),
    "skip": Command(
        "Move a live model past input that is lost or cannot be read",
        None,
        (f"topic name {_TOPICS}", process.SkipSettings),
    ),
}


def parse(arguments: Sequence[str]) -> tuple[str, str | None, Config]:
    """The command's name, its file, and its settings from every source."""
    if arguments and arguments[0] not in COMMANDS and not arguments[0].startswith("-"):
        hint = suggest(arguments[0], COMMANDS) or f"; choose one of {', '.join(COMMANDS)}"
        raise SettingError(f"there is no command `{arguments[0]}`{hint}")
    namespace, unknown = _parser(arguments).parse_known_args(arguments)
    flags = vars(namespace)
    name, file = flags.pop("command"), flags.pop("file", None)
    if unknown:
        # What follows an unknown flag may be its value, which argparse takes for the file.
        has_file = file in arguments[: arguments.index(unknown[0])]
        word = unknown[0].partition("=")[0]
        raise SettingError(f"`{name}` does not take {word}{_hint(word, name, has_file)}")

    # A config file or the environment may serve several commands, so any known key is allowed.
    config = Config(*{each for command in COMMANDS.values() for each in command.settings})
    if path := flags.pop("config") or os.environ.get(variable("config")):
        config.read_config(Path(path))
    config.read_environment(os.environ)
    for key in COMMANDS[name].only_flags:
        config.values.pop(key, None)
    asked = {each.name for each in options_of("unset", process.ChangeSettings, *_MODEL)}
    if name == "change" and flags.keys() & asked:
        # The instances' file may be of an earlier version, and would undo the changes since.
        config.values = {key: value for key, value in config.values.items() if key not in asked}
    for key, value in flags.items():
        config.set(key, value, flag(key))
    if "unset" in flags:
        config.apply_unset()
    needs_broker = flags.keys() & _NEED_A_BROKER
    if file and needs_broker and name not in ("feed", "rollback", "promote", "forget"):
        raise SettingError(f"give a file or {flag(min(needs_broker))}, not both")
    if name == "replay" and "predictions" not in config.values:
        for key in sorted(
            flags.keys() & {"reasons", *["carry"] * ("outcomes" not in config.values)}
        ):
            raise SettingError(f"{flag(key)} adds to the predictions: give --predictions FILE")
    if file and name in ("run", "replay"):
        # A file has no labels topic, whatever a loaded model or the service's config file has.
        unset = {"labels_topic": None}
        if config.values.get("labels_topic"):
            unset |= OF_LABELS_TOPIC
        config.values |= {key: value for key, value in unset.items() if key not in flags}
    return name, file, config


def _hint(word: str, name: str, has_file: bool) -> str:
    """For a flag that the command does not take: those that do, and a near one that would serve."""
    if not word.startswith("-"):
        return ""
    known = {
        other: {flag(each.name) for each in options_of(*command.settings) if not each.is_secret}
        for other, command in COMMANDS.items()
    }
    takers = ", ".join(f"`{other}`" for other, flags in known.items() if word in flags)
    useless = map(flag, _NEED_A_BROKER if has_file and COMMANDS[name].file in _IN_PLACE_OF else ())
    near = suggest(word, sorted({*known[name], "--config"}.difference(useless)))
    return f", which is for {takers}" * bool(takers) + near


def input_file(name: str, file: str | None, config: Config) -> str | None:
    """The file that a command reads. None if it reads from Kafka."""
    if not file and config(ConnectionSettings).brokers is None:
        if COMMANDS[name].file == _MODEL_FILE:
            file = config.process.load
        if not file and (what := _IN_PLACE_OF.get(COMMANDS[name].file)):
            raise SettingError(f"give a file, or --brokers HOST:PORT and {what}")
    return file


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
            usage=f"stream-logreg {name} {f'[{command.metavar}] ' * bool(command.file)}[settings]",
            epilog=f"A flag beats a {variable('*')} variable, which beats the config file.",
            allow_abbrev=False,
            add_help=False,
        )
        if name in arguments:
            _add_settings(subparser, command)
    return parser


def _add_settings(parser: argparse.ArgumentParser, command: Command) -> None:
    common, general = map(parser.add_argument_group, ("Common settings", "General"))
    if command.file:
        common.add_argument("file", nargs="?", metavar=command.metavar, help=command.file)
    general.add_argument("-h", "--help", action="help", help="Show this list")
    general.add_argument(
        "--config", action=_Once, metavar="FILE", help="Read settings from a TOML file"
    )
    options = {option.name: option for option in options_of(*command.settings)}
    first = command.common.split()
    sections = [(common, [options[name] for name in first])]
    for each in command.settings:
        section = general if isinstance(each, str) else parser.add_argument_group(each.__doc__)
        sections.append(
            (section, [option for option in options_of(each) if option.name not in first])
        )
    for section, own in sections:
        # A secret has no flag, because every user of the machine can read a command line.
        for option in (option for option in own if not option.is_secret):
            section.add_argument(flag(option.name), default=argparse.SUPPRESS, **_how(option))


class _Once(argparse.Action):
    """argparse would keep the last of two values, and so drop the first in silence."""

    def __call__(self, _parser: Any, namespace: Any, values: Any, flag: str | None = None) -> None:
        if getattr(namespace, self.dest, None) not in (None, values):
            raise SettingError(f"{flag} takes one value, and was given two")
        setattr(namespace, self.dest, values)


def _how(option: Option) -> dict[str, Any]:
    """An option as the keywords of argparse's `add_argument`."""
    name, kind, default, text, placeholder = option
    is_number = isinstance(kind, inspect.IntType | inspect.FloatType)
    how: dict[str, Any] = {"action": _Once}
    how["metavar"] = placeholder or ("N" if is_number else name.split("_")[-1].upper())
    if isinstance(kind, inspect.BoolType):
        how = {"action": argparse.BooleanOptionalAction if option.can_be_negated else "store_true"}
    elif isinstance(kind, inspect.VarTupleType):
        how["action"], text = "append", text + ". Repeatable" * (placeholder != "NAME")
    elif isinstance(kind, inspect.TimeDeltaType):
        how["metavar"] = "DURATION"
    elif isinstance(kind, inspect.LiteralType):
        how["metavar"] = "|".join(map(str, kind.values))
    if default:
        text += f" [default: {spell(default)}]"
    return how | {"help": text.replace("%", "%%")}
