"""Settings from flags, variables and a config file, in that order of strength."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_args

import msgspec
from msgspec import inspect, structs

from stream_logreg.config import left_out
from stream_logreg.config.base import (
    ENVIRONMENT_PREFIX,
    Placeholder,
    Settings,
    flag,
    parse_duration,
    parse_list,
    spell,
)
from stream_logreg.config.model import (
    CAPS,
    LEFT_OUT,
    OF_LABELS_TOPIC,
    EventSettings,
    JoinSettings,
    LearningSettings,
    ModelSettings,
)
from stream_logreg.config.process import ProcessSettings
from stream_logreg.errors import SettingError

# Kubernetes sets these in every pod of a namespace that has a Service named stream-logreg.
_SERVICE_LINK = re.compile(r"(.*_)?(service_host|service_port(_.*)?|port(_\d+_.*)?)")
_KEYS_AND_VALUES = ("client_property", "sasl_extension", "where", "labels_where")

Group = TypeVar("Group", bound=Settings)
# A whole group, or the names of some of the `ProcessSettings`, with spaces between.
SettingsChoice = type[Settings] | str


class Option(NamedTuple):
    name: str
    type: inspect.Type  # without its `| None`
    default: Any
    help: str
    placeholder: str | None  # if its type and its name do not tell what its value is

    @property
    def can_be_negated(self) -> bool:
        return isinstance(self.type, inspect.BoolType) and self.default is not False

    @property
    def is_secret(self) -> bool:
        return self.name.endswith("_password")


def options_of(*selections: SettingsChoice) -> list[Option]:
    options = []
    for selection in selections:
        for field in structs.fields(ProcessSettings if isinstance(selection, str) else selection):
            kind = inspect.type_info(field.type)
            kind = kind.types[0] if isinstance(kind, inspect.UnionType) else kind
            if not isinstance(selection, str) or field.name in selection.split():
                *notes, text = get_args(field.type)
                word = next((each.word for each in notes if isinstance(each, Placeholder)), None)
                options.append(Option(field.encode_name, kind, field.default, text, word))
    return options


class Config:
    """The settings that a person gave, by name. Each group is checked when it is asked for."""

    def __init__(self, *known: SettingsChoice, keywords: Mapping[str, Any] | None = None) -> None:
        self._options = {option.name: option for option in options_of(*known)}
        self.values: dict[str, Any] = {}
        self.candidate_tables: Any = {}  # the config file's [candidates.NAME]
        for key, value in (keywords or {}).items():
            self.set(key, value, f"the keyword {key!r}")

    def read_config(self, path: Path) -> None:
        try:
            table = tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise SettingError(f"cannot read the config file {path}: {cause}") from None
        self.candidate_tables = table.pop("candidates", {})
        for key, value in table.items():
            self.set(key, value, f"the key {key!r} in {path}")

    def read_environment(self, environment: Mapping[str, str]) -> None:
        for variable, text in environment.items():
            name = variable.removeprefix(ENVIRONMENT_PREFIX).lower()
            ours = variable.startswith(ENVIRONMENT_PREFIX) and name != "config"
            if ours and text and not _SERVICE_LINK.fullmatch(name):
                option = self._options.get(name)
                is_list = option and isinstance(option.type, inspect.VarTupleType)
                value = parse_list(text, self._separator(name)) if is_list else text
                self.set(name, value, f"the variable {variable}")

    def _separator(self, name: str) -> str:
        """A pattern for the commas between a variable's values, and not those inside one."""
        if name == "candidate":
            keys = "|".join(re.sub("_", "[-_]", each) for each in self._options)
            return rf"(?<!\\),(?![^,:]*=|\s*(?:--)?(?:no[-_])?(?:{keys})(?:,|$))"
        if name == "time_format":
            return r",(?=%|spreadsheet)"
        return r",(?=[\w.@-]+=)" if name in _KEYS_AND_VALUES else ","

    def set(self, key: str, value: Any, origin: str) -> None:
        name = key.replace("-", "_")
        negated = self._options.get(name.removeprefix("no_")) if name.startswith("no_") else None
        option = negated if negated and negated.can_be_negated else self._options.get(name)
        if option is None:
            raise SettingError(f"{origin} is not a setting{suggest(name, self._options)}")
        try:
            value = _coerce(value, option.type)
        except ValueError as error:
            raise SettingError(f"{origin}: {error}") from None
        self.values[option.name] = not value if option is negated else value

    def apply_unset(self) -> None:
        """Give each of a model's settings that `unset` names its default. What it says of the
        fields that are left out stays in it, for `model_settings`."""
        defaults, of_fields = dict(ModelSettings().items()), []
        for key in self.values.pop("unset", ()):
            name = key.removeprefix("--")
            if name.startswith(left_out.ONE_IGNORED):
                if (field := name.partition("=")[2]) in self(EventSettings).ignore:
                    raise SettingError(f"give --ignore {field} or --unset {key}, not both")
                of_fields.append(name)
            elif (name := name.replace("-", "_")) not in defaults:
                raise SettingError(
                    f"--unset {key}: a model has no such setting{suggest(name, defaults)}"
                )
            elif name in LEFT_OUT:  # a list that is given too takes the place of the stored one
                self.values.setdefault(name, ())
                of_fields.append(name)
            elif name in self.values:
                raise SettingError(f"give {flag(name)} or --unset {key}, not both")
            elif name in CAPS:  # whose defaults depend on the outputs
                self.values[name] = None
            else:
                self.values[name] = defaults[name]
        if of_fields:
            self.values["unset"] = tuple(dict.fromkeys(of_fields))

    def inherit(self, values: Mapping[str, Any]) -> None:
        """Take these where it has none of its own. The fields that they leave out stay out."""
        own, self.values = self.values, dict(values)
        before, unset = self(EventSettings), own.get("unset", ())
        self.values |= own
        events = left_out.changed(before, self(EventSettings), set(unset) & set(LEFT_OUT))
        self.values |= {name: getattr(events, name) for name in LEFT_OUT if name in self.values}
        overruled = {left_out.ONE_IGNORED + field for field in own.get("ignore", ())}
        unset = (*unset, *(each for each in values.get("unset", ()) if each not in overruled))
        self.values["unset"] = tuple(dict.fromkeys(unset))

    def __call__(self, group: type[Group], base: Group | None = None) -> Group:
        """The group's settings. Those not given come from `base`, or are the defaults."""
        values = structs.asdict(base) if base else {}
        values |= {
            name: self.values[name]
            for name in group.__struct_encode_fields__
            if name in self.values and not (name in CAPS and self.values[name] is None)
        }
        try:
            return msgspec.convert(values, group, strict=False)
        except msgspec.ValidationError as error:
            fault, _, place = str(error).partition(" - at `$.")
            name = re.split(r"[`\[]", place)[0]
            kind = self._options[name].type
            if isinstance(kind, inspect.LiteralType):
                fault = f"choose one of {', '.join(map(str, kind.values))}"
            given = "" if self._options[name].is_secret else f" {spell(values[name])}"
            raise SettingError(f"{flag(name)}{given}: {fault}") from None

    @property
    def process(self) -> ProcessSettings:
        return self(ProcessSettings)

    def threshold_for(self, settings: ModelSettings) -> float:
        if "threshold" in self.values and (model := settings.learning.model) != "logistic":
            raise SettingError(f"--threshold is a probability, and {model} has none")
        return self.process.threshold

    def model_settings(self, base: ModelSettings | None = None) -> ModelSettings:
        """Those not given come from `base`, and the fields that it leaves out stay out."""
        # A new model takes the default of a cap that is not given, and any takes one that is unset.
        caps = [name for name in CAPS if self.values.get(name, base) is None]
        base = base or ModelSettings()
        former = base.join
        if bool(self.values.get("labels_topic", former.labels_topic)) != bool(former.labels_topic):
            former = structs.replace(former, labels_topic=None, **OF_LABELS_TOPIC)
        join = self(JoinSettings, former)
        if self.values.get("implied_label") and "missing_label" not in self.values:
            join = structs.replace(join, missing_label="negative")  # or there would be none
        learning = base.learning
        if self.values.get("optimizer") == "auto":  # a rate would select sgd
            learning = structs.replace(learning, learning_rate=None)
        unset = self.values.get("unset", ())
        events = left_out.changed(base.events, self(EventSettings, base.events), unset)
        return ModelSettings(events, self(LearningSettings, learning), join).with_default_caps(caps)


def suggest(word: str, known: Iterable[str]) -> str:
    """A name that is spelled almost alike, or else one that holds the word. It may be none.

    >>> [suggest(word, ["--label-window", "--l2"]) for word in ("--lable_window", "--window", "-v")]
    ['; the nearest is --label-window', '; the nearest is --label-window', '']
    """

    def plain(name: str) -> str:
        return name.lower().replace("-", "_").strip("_")

    names, word = {plain(name): name for name in known}, plain(word)
    near = difflib.get_close_matches(word, names, n=1, cutoff=0.75)
    near += sorted((name for name in names if f"_{word}_" in f"_{name}_"), key=len)
    return f"; the nearest is {names[near[0]]}" if near else ""


def _coerce(value: Any, kind: inspect.Type) -> Any:
    """Take the spellings that people use and that msgspec does not."""
    match kind, value:
        case inspect.TimeDeltaType(), _ if not isinstance(value, timedelta):
            return parse_duration(str(value))
        case inspect.VarTupleType(), str():
            return (value,)
        case inspect.BoolType(), "on" | "off":
            return value == "on"
        case inspect.BoolType(), _:
            return msgspec.convert(value, bool, strict=False)
        case inspect.StrType(), int() | float():
            return str(value).lower()
        case inspect.StrType(), date():
            return value.isoformat()
        case inspect.FloatType(), str():
            return float(value)
    return value
