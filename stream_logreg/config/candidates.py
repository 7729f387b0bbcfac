"""How a candidate is written, for `replay` and for a live model."""

import re
from collections.abc import Mapping
from typing import Any

from stream_logreg.config.loading import Config, SettingsChoice
from stream_logreg.config.model import EventSettings, JoinSettings, LearningSettings
from stream_logreg.errors import SettingError

RIVER = "river"
MODEL_GROUPS: tuple[SettingsChoice, ...] = (EventSettings, LearningSettings, JoinSettings)
# These decide which labels there are and what each weighs, so losses compare only if they agree.
COMMON = {"label", "positive", "id", "features", "weight", "time", "negative_sample_rate"}
COMMON |= {"time_format", "where"} | set(JoinSettings.__struct_fields__)


def tables_of(specifications: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    """A comma inside a value has a backslash before it.

    >>> tables_of(("a:l2=0.1,no-scale", "b:ignore=x,ignore=y"))
    {'a': {'l2': '0.1', 'no-scale': True}, 'b': {'ignore': ['x', 'y']}}
    """
    tables: dict[str, dict[str, Any]] = {}
    for specification in specifications:
        name, _, pairs = specification.partition(":")
        if not name or "=" in name or name in tables:
            raise SettingError(
                f"--candidate {specification}: give a new name, then its settings,"
                " as in fast:learning-rate=0.1,l2=0.01"
            )
        values: dict[str, list[Any]] = {}
        for pair in filter(None, re.split(r"(?<!\\),", pairs)):
            key, equals, value = pair.replace("\\,", ",").partition("=")
            values.setdefault(key.strip().removeprefix("--"), []).append(value if equals else True)
        tables[name] = {key: found if len(found) > 1 else found[0] for key, found in values.items()}
    return tables


def config_of(name: str, table: Mapping[str, Any]) -> Config:
    """The settings that the candidate states itself."""
    own = Config(*MODEL_GROUPS, "load freeze unset")
    for key, value in table.items():
        own.set(key, value, f"{key!r} of the candidate {name!r}")
    own.apply_unset()
    return own
