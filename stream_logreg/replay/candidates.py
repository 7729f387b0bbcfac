"""The candidates of a replay, from `--candidate` or from the config file's `[candidates.NAME]`."""

from collections.abc import Mapping
from typing import Any

from stream_logreg.changes import without_challengers
from stream_logreg.config.base import flag
from stream_logreg.config.candidates import COMMON, RIVER, config_of, tables_of
from stream_logreg.config.loading import Config
from stream_logreg.config.model import LearningSettings
from stream_logreg.config.process import (
    ReplaySettings,
)
from stream_logreg.errors import SettingError
from stream_logreg.files.sinks import refuse_overwriting
from stream_logreg.pipeline import DEFAULT_NAME, Pipeline
from stream_logreg.replay.candidate import Candidate
from stream_logreg.replay.river_check import RiverCheck
from stream_logreg.replay.river_peer import RiverPeer
from stream_logreg.store.files import first_model
from stream_logreg.store.format import Snapshot

_RIVER_TAKES = {"learning_rate", "l2", "scale"}


def candidates_of(config: Config) -> list[Candidate]:
    """Each starts from the command's own settings. A lone one is set against those."""
    tables = tables_of(config(ReplaySettings).candidate) or config.candidate_tables
    if not isinstance(tables, dict) or not all(isinstance(each, dict) for each in tables.values()):
        raise SettingError("in the config file, each candidate is a table: [candidates.NAME]")
    if len(tables) < 2:
        tables = {"base" if tables.get(DEFAULT_NAME) else DEFAULT_NAME: {}} | tables
    candidates = [
        _candidate(name, table, config, len(tables) > 1) for name, table in tables.items()
    ]

    first = dict(candidates[0].judged.items())
    for other in candidates[1:]:
        for name, value in other.judged.items():
            is_open = name == "weight" and None in (value, first[name])
            if name in COMMON and value != first[name] and not is_open:
                raise SettingError(
                    f"{candidates[0].name} and {other.name} differ in {flag(name)}, so their"
                    " losses would not compare; give it once, for all candidates"
                )
    return candidates


def _candidate(name: str, table: Mapping[str, Any], config: Config, has_rivals: bool) -> Candidate:
    own = config_of(name, table)
    inherited = config.values
    if name == RIVER or "load" in own.values:
        if name == RIVER and (others := own.values.keys() - _RIVER_TAKES):
            raise SettingError(f"the candidate river does not take {flag(min(others))}")
        # It has its own way to learn.
        apart = {*LearningSettings.__struct_fields__, "load", "freeze"} - COMMON
        inherited = {key: value for key, value in inherited.items() if key not in apart}
    if own.values.get("optimizer") == "auto":  # a rate would select sgd
        inherited = {key: value for key, value in inherited.items() if key != "learning_rate"}
    own.inherit(inherited)

    options, (load, freeze) = config(ReplaySettings), (own.process.load, own.process.freeze)
    written = [options.predictions, options.html, config.process.outcomes, config.process.rejects]
    refuse_overwriting([load], written)
    if freeze and (load is None or options.check_river):
        raise SettingError("--freeze needs --load FILE, and leaves --check-river no update")
    # A frozen model keeps the correction that it was trained with. The rate describes the input.
    rate = own.values.pop("negative_sample_rate", None) if freeze else None
    start = _river(own) if name == RIVER else first_model(own)
    start = start._replace(
        pipeline=without_challengers(start.pipeline, *start.pipeline.challengers)
    )
    start.pipeline.model.frozen = freeze
    if has_rivals or freeze:
        start.pipeline.forget_waiting_events()
    own.values = {} if rate is None else {"negative_sample_rate": rate}
    judged = own.model_settings(start.pipeline.settings)
    candidate = Candidate(name, start, config.threshold_for(judged), judged)
    if options.check_river and candidate.is_ours:
        candidate.river_check = RiverCheck(candidate.model)
        if not candidate.river_check.twins:
            raise SettingError(
                "--check-river: river has no twin for FTRL, --l1, --batch-size above 1,"
                " or Adaline with no --learning-rate"
            )
    return candidate


def _river(own: Config) -> Snapshot:
    own.values |= {"optimizer": "sgd", "derive": False, "entity": ()}
    settings = own.model_settings()
    if settings.learning.negative_sample_rate < 1:
        raise SettingError("the candidate river cannot correct for --negative-sample-rate")
    return Snapshot(Pipeline(settings, RiverPeer(settings.learning, settings.events), name=RIVER))
