"""What a group of settings is, and how settings are spelled.

A field `label_window` is the flag `--label-window`, the variable `STREAM_LOGREG_LABEL_WINDOW` and
the config key `label_window`. The last of its annotations is its help text.
"""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, NamedTuple

from msgspec import Struct, structs

ENVIRONMENT_PREFIX = "STREAM_LOGREG_"
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION_PART = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*(ms|[smhdw])\s*")


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A group of settings, whose docstring is its title in `--help`. Checks that span fields go in
    `__post_init__`. Its repr hides passwords, and client properties, which may hold them."""

    def __rich_repr__(self) -> Iterator[tuple[str, object]]:  # type: ignore[override]
        for name, value in structs.asdict(self).items():
            yield name, "…" if value and name.endswith(("_password", "_property")) else value

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.__rich_repr__())
        return f"{type(self).__name__}({fields})"


class Placeholder(NamedTuple):
    """In a setting's annotations: what `--help` calls its value."""

    word: str


File = Annotated[str | None, Placeholder("FILE")]
FieldPath = Annotated[str, Placeholder("PATH")]
OptionalPath = Annotated[str | None, Placeholder("PATH")]
FieldPaths = Annotated[tuple[str, ...], Placeholder("PATH")]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable(name: str) -> str:
    return ENVIRONMENT_PREFIX + name.upper()


def spell(value: object) -> str:
    """A setting's value as a person would type it.

    >>> spell(timedelta(minutes=90)), spell(("a", "b")), spell(None), spell(False)
    ('90m', 'a,b', 'unset', 'off')
    """
    match value:
        case None | ():
            return "unset"
        case bool():
            return "on" if value else "off"
        case tuple():
            return ",".join(map(str, value))
        case timedelta():
            seconds = value.total_seconds()
            unit = next((unit for unit in "dhm" if seconds % _SECONDS_IN[unit] == 0), "s")
            return f"{seconds / _SECONDS_IN[unit]:g}{unit}"
    return str(value)


def parse_duration(text: str) -> timedelta:
    """
    >>> parse_duration("1h30m")
    datetime.timedelta(seconds=5400)
    """
    parts = _DURATION_PART.findall(text)
    seconds = sum(float(amount) * _SECONDS_IN[unit] for amount, unit in parts)
    if _DURATION_PART.sub("", text) or not 0.001 <= seconds < 1e10:
        raise ValueError(f"{text!r} is not a duration such as 500ms, 10s, 15m, 12h or 7d")
    return timedelta(seconds=seconds)
