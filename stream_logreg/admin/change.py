"""`change` and `promote`: each is one commit, which running instances adopt."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self

from stream_logreg import changes
from stream_logreg.admin.inheritance import Inheritance
from stream_logreg.admin.interventions import Done, Order, inputs_for, intervene
from stream_logreg.changes import Changed
from stream_logreg.config.candidates import MODEL_GROUPS, RIVER, config_of, tables_of
from stream_logreg.config.change import ChangeKind
from stream_logreg.config.loading import Config, options_of
from stream_logreg.config.process import ChangeSettings
from stream_logreg.errors import SettingError
from stream_logreg.log.reader import StateLog
from stream_logreg.log.replica import Replica
from stream_logreg.model.warm_start import IncompatibleSettingsError
from stream_logreg.pipeline import Pipeline
from stream_logreg.store import files

MAX_NAME_LENGTH = 64


class Request(NamedTuple):
    """What one `change` asks for: challengers to drop, then settings, then challengers to add."""

    drop: tuple[str, ...]
    settings: Config
    challengers: dict[str, Config]

    @classmethod
    def of(cls, config: Config) -> Self:
        options = config(ChangeSettings)
        config.apply_unset()
        has_settings = any(each.name in config.values for each in options_of(*MODEL_GROUPS))
        if not (has_settings or config.process.unset or options.candidate or options.drop):
            raise SettingError("give the settings to change, or --candidate, or --drop")
        return cls(options.drop, config, challengers_of(options.candidate))


def challengers_of(specifications: tuple[str, ...]) -> dict[str, Config]:
    found = {name: config_of(name, table) for name, table in tables_of(specifications).items()}
    for name, own in found.items():
        if name == RIVER or own.process.freeze:
            raise SettingError(
                f"{name}: river and frozen models can be candidates only in `replay`"
            )
        if len(name) > MAX_NAME_LENGTH or not name.isprintable() or name.startswith("-"):
            raise SettingError(
                f"{name!r} cannot name a challenger: use up to {MAX_NAME_LENGTH} printable"
                " characters, and no '-' first"
            )
    return found


def with_challengers(live: Pipeline, challengers: dict[str, Config], now_ms: int) -> Changed:
    notes: tuple[str, ...] = ()
    for name, own in challengers.items():
        loaded = files.load(Path(path)).pipeline if (path := own.process.load) else None
        try:
            live, more = changes.with_challenger(live, name, own, loaded, now_ms)
        except SettingError as error:
            raise SettingError(f"--candidate {name}: {error}") from None
        notes += more
    return Changed(live, notes)


def change(log: StateLog, request: Request) -> Done:
    def alter(live: Pipeline) -> tuple[ChangeKind, Changed]:
        fewer = changes.without_challengers(live, *request.drop)
        try:
            changed, notes = changes.with_settings(fewer, request.settings)
        except IncompatibleSettingsError as error:
            raise SettingError(
                f"{error}. Nothing was changed. A new model can take this one's place by `reset`,"
                " or, if it has the same labels, prove itself first by `change --candidate`"
            ) from None
        new, more = with_challengers(changed, request.challengers, log.clock.wall_ms())
        return "challenger" if changed is fewer else "change", Changed(new, notes + more)

    return _commit(log, alter)


def promote(log: StateLog, name: str) -> Done:
    return _commit(
        log, lambda live: ("promotion", changes.promoted(live, name, log.clock.wall_ms()))
    )


def _commit(log: StateLog, alter: Callable[[Pipeline], tuple[ChangeKind, Changed]]) -> Done:
    def decide(replica: Replica | None) -> Order:
        """It does all the work each time, so that none of it can first fail after the fence."""
        if replica is None:
            raise log.no_model()
        kind, (new, notes) = alter(replica.pipeline)
        if new is replica.pipeline:
            return Order(replica.head.inputs)
        inputs = inputs_for(log, replica, new.settings, {})
        return Order(inputs, lambda: Inheritance(new, notes=notes), kind)

    return intervene(log, decide)
