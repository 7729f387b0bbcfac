"""A group of settings as argparse flags."""

import argparse
from typing import Any

from msgspec import inspect

from stream_logreg.config.loading import options_of
from stream_logreg.config.model import Settings, flag, spell


def add_flags(parser: argparse.ArgumentParser, group: type[Settings]) -> None:
    section = parser.add_argument_group(group.__doc__)
    # A secret has no flag, because every user of the machine can read a command line.
    for name, kind, default, text, _ in (each for each in options_of(group) if not each.secret):
        how: dict[str, Any] = {"metavar": "N" if _is_number(kind) else name.split("_")[-1].upper()}
        if isinstance(kind, inspect.BoolType):
            how = {"action": argparse.BooleanOptionalAction if default else "store_true"}
        elif isinstance(kind, inspect.VarTupleType):
            how["action"], text = "append", f"{text}. Repeatable"
        elif isinstance(kind, inspect.LiteralType):
            how["metavar"] = "|".join(map(str, kind.values))
        if default not in (None, ()) and default is not False:
            text += f" [default: {spell(default)}]"
        section.add_argument(
            flag(name), default=argparse.SUPPRESS, help=text.replace("%", "%%"), **how
        )


def _is_number(kind: inspect.Type) -> bool:
    return isinstance(kind, inspect.IntType | inspect.FloatType)
