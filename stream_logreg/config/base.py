"""What a group of settings is, and how settings are spelled.

A field `label_window` is the flag `--label-window`, the variable `STREAM_LOGREG_LABEL_WINDOW` and
the config key `label_window`. The last of its annotations is its help text.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Struct, structs

ENVIRONMENT_PREFIX = "STREAM_LOGREG_"
_SECONDS_IN: dict[str, Decimal | int]
_SECONDS_IN = {"ms": Decimal("0.001"), "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION_PART = re.compile(r"(\d{1,13}(?:\.\d+)?)\s*(ms|[smhdw])\s*")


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
    """A setting's value as a variable would hold it, or "unset". It parses back to the same value.

    >>> print(*map(spell, [timedelta(minutes=90), ("a", "b"), ("1,5",), None, False]))
    90m a,b ["1,5"] unset off
    """
    match value:
        case None | ():
            return "unset"
        case bool():
            return "on" if value else "off"
        case tuple():
            joined = ",".join(texts := list(map(str, value)))
            return joined if joined and parse_list(joined) == texts else json.dumps(texts)
        case timedelta():
            return _spell_duration(value)
    return str(value)


def _spell_duration(value: timedelta) -> str:
    """In one unit, unless several are shorter: 90m, but 14d1s."""
    seconds = rest = Decimal(value // timedelta.resolution) / 10**6
    unit = next((unit for unit in "dhm" if seconds % _SECONDS_IN[unit] == 0), "s")
    parts = {}
    for each in "dhm":
        parts[each], rest = divmod(rest, _SECONDS_IN[each])
    spellings = (
        "".join(f"{amount.normalize():f}{name}" for name, amount in amounts.items() if amount)
        for amounts in ({unit: seconds / _SECONDS_IN[unit]}, parts | {"s": rest})
    )
    return min(spellings, key=len)


def parse_list(text: str, separator: str = ",") -> list[str]:
    """A JSON list of strings, or else the values between the matches of a pattern."""
    with suppress(ValueError):
        return msgspec.json.decode(text, type=list[str])
    return re.split(separator, text)


def parse_duration(text: str) -> timedelta:
    """
    >>> parse_duration("1h30m")
    datetime.timedelta(seconds=5400)
    """
    parts = _DURATION_PART.findall(text)
    seconds = sum(Decimal(amount) * _SECONDS_IN[unit] for amount, unit in parts)
    if _DURATION_PART.sub("", text) or not _SECONDS_IN["ms"] <= seconds < 10**10:
        raise ValueError(f"{text!r} is not a duration such as 500ms, 10s, 15m, 12h or 7d")
    return timedelta(microseconds=round(seconds * 10**6))
