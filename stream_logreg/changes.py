"""Changes to a pipeline: other settings, a challenger more or less, a promotion.

Each leaves the pipeline as it is, and gives one that takes its place and may share its models.
One that is refused raises `SettingError`.
"""

import copy
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import structs

from stream_logreg.config import left_out
from stream_logreg.config.base import flag, spell
from stream_logreg.config.candidates import COMMON
from stream_logreg.config.change import MAX_CHANGES, Change, ChangeKind
from stream_logreg.config.loading import Config
from stream_logreg.config.model import LEFT_OUT, JoinSettings, ModelSettings
from stream_logreg.errors import SettingError
from stream_logreg.handover import carry_progress, hand_over, notes_on_waiting_events
from stream_logreg.join.pool import EARLY
from stream_logreg.model.challenger import MAX_CHALLENGERS, Challenger
from stream_logreg.model.model import Model
from stream_logreg.model.warm_start import (
    IncompatibleSettingsError,
    WarmStart,
    copy_forecasts,
    labels_become_late,
    waiting_shifts,
    warm_start,
)
from stream_logreg.pipeline import Pipeline


class Changed(NamedTuple):
    pipeline: Pipeline
    notes: tuple[str, ...] = ()  # for the operator: what was decided, and what is lost


def with_settings(live: Pipeline, given: Config) -> Changed:
    """Settings that are not given stay. Challengers take on those that all models must share, and
    stop reading the fields that the published model stops reading."""
    before, (settings, notes) = live.settings, _resolved(given, live.settings, live.model)
    if settings == before:
        return Changed(live)
    start = warm_start(live.model, before, settings)
    if start.lost_features and not len(start.model.vocabulary):
        raise IncompatibleSettingsError(
            "these settings name none of the model's features: check the names"
        )
    challengers = {name: copy.copy(each) for name, each in live.challengers.items()}
    left_out_now = left_out.newly_left_out(before.events, settings.events)
    for name, each in challengers.items():
        own = _sharing(each.settings, settings)
        try:
            events = left_out.within(
                left_out.kept_out(each.settings.events, own.events), left_out_now
            )
        except SettingError as error:
            raise SettingError(f"the challenger {name}: {error}; also give --drop {name}") from None
        if (own := structs.replace(own, events=events)) != each.settings:
            each.model, each.settings = warm_start(each.model, each.settings, own).model, own
    is_waiting = live.pending or (live.join and live.join.count(EARLY))
    if len(settings.events.label) != len(before.events.label) and (challengers or is_waiting):
        raise IncompatibleSettingsError(
            "--label: waiting events or labels, and challengers, are for other outputs"
        )
    new = _in_place_of(live, settings, live.name, start.model, challengers)
    notes += _notes_on(start, live.model, before, settings)
    notes += notes_on_waiting_events(live, new)
    for name, each in challengers.items():
        if fields := _no_longer_ignored(settings, each.settings):
            notes.append(f"The challenger {name} still reads {fields}, so that is still stored.")
    return Changed(new, tuple(notes))


def with_challenger(
    live: Pipeline, name: str, given: Config, loaded: Pipeline | None, now_ms: int
) -> Changed:
    """It starts from the `loaded` model, or else from the published one. Either way it reads no
    field that the published one leaves out, unless `given` says so."""
    if name == live.name or name in live.challengers:
        raise SettingError(f"there is a model named {name!r} already; choose another name")
    if len(live.challengers) >= MAX_CHALLENGERS:
        raise SettingError(f"there can be {MAX_CHALLENGERS} challengers; --drop one first")
    shared, source = dict(live.settings.items()), loaded or live
    base = _with_join(source.settings, live.settings.join)
    if loaded:
        unset = dict.fromkeys(set(given.process.unset) & set(LEFT_OUT), ())
        events = left_out.within(base.events, structs.replace(live.settings.events, **unset))
        base = structs.replace(base, events=events)
    stated, notes = _resolved(given, base, source.model)
    deciding = {"label", "positive"} if loaded else set()
    for key, value in stated.items():
        if key in (COMMON & given.values.keys()) | deciding and value != shared[key]:
            raise SettingError(
                f"{name} and {live.name} differ in {flag(key)}, so their losses would not compare"
            )
    settings = _sharing(stated, live.settings)
    settings = structs.replace(settings, events=left_out.kept_out(stated.events, settings.events))
    try:
        start = warm_start(source.model, source.settings, settings)
        model = start.model
        notes += _notes_on(start, source.model, source.settings, settings)
    except IncompatibleSettingsError as error:
        if loaded:
            raise
        model, notes = Model(settings.learning, settings.events), [f"{error}. It starts anew."]
    if loaded:
        notes += _fields_read_again(live.settings, settings)
        carry_progress(model, loaded, live)
    copy_forecasts(model, live.model)
    challengers = live.challengers | {name: Challenger(settings, model, now_ms, live.tickets)}
    new = _in_place_of(live, live.settings, live.name, live.model, challengers)
    return Changed(new, tuple(f"{name}: {note}" for note in dict.fromkeys(notes)))


def without_challengers(live: Pipeline, *names: str) -> Pipeline:
    for name in names:
        _challenger(live, name)
    others = {name: each for name, each in live.challengers.items() if name not in names}
    return _in_place_of(live, live.settings, live.name, live.model, others) if names else live


def promoted(live: Pipeline, name: str, now_ms: int) -> Changed:
    """Every comparison begins anew, since it was with the former model."""
    if name == live.name:
        return Changed(live)
    winner, former = _challenger(live, name), Challenger(live.settings, live.model, now_ms)
    challengers = {
        other: Challenger(each.settings, each.model, now_ms, each.unjudged | winner.unjudged)
        for other, each in ({live.name: former} | live.challengers).items()
        if other != name
    }
    model = copy.copy(winner.model)
    if winner.settings.learning.model == live.settings.learning.model:
        # The outcome and the loss of an event that waits are those of what was published.
        count, shift = live.model.tickets_used, live.model.plan.sampling_shift
        logits = model.waiting.logits.copy()
        logits[:count] = live.model.waiting.logits[:count] + (shift - model.plan.sampling_shift)
        logits[:count] += waiting_shifts(live.model) - waiting_shifts(model)[:count]
        model.waiting = model.waiting._replace(logits=logits)
    new = _in_place_of(live, winner.settings, name, model, challengers)
    is_logistic = [each.settings.learning.model == "logistic" for each in (live, new)]
    field = "probability" if is_logistic[1] else "score"
    notes = (f'Predictions now have a "{field}".',) if is_logistic[0] != is_logistic[1] else ()
    return Changed(new, (*notes, *_fields_read_again(live.settings, winner.settings)))


def alone(live: Pipeline, name: str) -> Pipeline:
    """To score with the model of this name. It shares that, and so learns as `live` does."""
    if name == live.name:
        return live
    chosen = _challenger(live, name)
    pipeline = Pipeline(chosen.settings, chosen.model, name=name)
    pipeline.step_offset = live.step_count - chosen.model.step
    return pipeline


def recorded(
    new: Pipeline, live: Pipeline | None, kind: ChangeKind, now_ms: int, token: str = ""
) -> Pipeline:
    """`new`, with its taking the place of `live` added to its changes."""
    text = "; ".join(differences(live, new)) if live else ""
    former = live.settings if live and kind != "reset" else None
    change = Change(kind, now_ms, new.step_count, text, former, tuple(new.challengers), token)
    new, changes = copy.copy(new), [*new.changes, change]
    # The first settings are the likeliest to linger in a deployment.
    new.changes = changes[:1] + changes[1:][1 - MAX_CHANGES :]
    return new


def differences(live: Pipeline, new: Pipeline) -> Iterator[str]:
    if new.name != live.name:
        yield f"{new.name} is published in place of {live.name}"
    yield from _changed_settings(live.settings, new.settings)
    for name, each in live.challengers.items():
        successor = new.challengers.get(name)
        is_replaced = successor and new.name == live.name and successor.since_ms != each.since_ms
        if name != new.name and (successor is None or is_replaced):
            yield f"the challenger {name} is dropped"
    for name, each in new.challengers.items():
        former = live.challengers.get(name)
        if former is None or (new.name == live.name and former.since_ms != each.since_ms):
            yield f"{name} is a challenger, with {each.settings.describe()}"


def _in_place_of(
    live: Pipeline,
    settings: ModelSettings,
    name: str,
    model: Model,
    challengers: dict[str, Challenger],
) -> Pipeline:
    new = Pipeline(settings, model, challengers, name)
    new.changes, new.step_offset = live.changes, live.step_count - model.step
    new.recorded = live.recorded
    new.overflowed = [each for each in live.overflowed if each not in challengers]
    if live.join and new.join:
        hand_over(live.join.save(), live, new)
    return new


def _challenger(live: Pipeline, name: str) -> Challenger:
    if name not in live.challengers:
        why = ", since its weights overflowed" * (name in live.overflowed)
        why += ", since that is the published model" * (name == live.name)
        others = ", ".join(live.challengers) or "none"
        raise SettingError(f"there is no challenger named {name!r}{why}. There are: {others}")
    return live.challengers[name]


def _resolved(
    given: Config, before: ModelSettings, model: Model
) -> tuple[ModelSettings, list[str]]:
    """Only `--derive` and `--no-derive` change what is read by a model that has learned."""
    settings = given.model_settings(before)
    if settings.derives == before.derives or settings.events.derive is not None or not model.age:
        return settings, []
    events = structs.replace(settings.events, derive=before.derives)
    note = (
        "It goes on deriving features, unlike a new model of these settings: see --no-derive."
        if before.derives
        else "It still derives no features, unlike a new model of these settings: see --derive."
    )
    return structs.replace(settings, events=events), [note]


def _with_join(own: ModelSettings, join: JoinSettings) -> ModelSettings:
    """Only under `negative` is there anything to learn early."""
    learning = own.learning
    if learning.learn_early and join.missing_label != "negative":
        learning = structs.replace(learning, learn_early=None)
    return ModelSettings(own.events, learning, join)


def _sharing(own: ModelSettings, published: ModelSettings) -> ModelSettings:
    events, learning = (
        structs.replace(
            ours, **{key: getattr(theirs, key) for key in COMMON if hasattr(theirs, key)}
        )
        for ours, theirs in [(own.events, published.events), (own.learning, published.learning)]
    )
    return _with_join(structs.replace(own, events=events, learning=learning), published.join)


def _changed_settings(before: ModelSettings, after: ModelSettings) -> Iterator[str]:
    former, present = (dict(each.items()) | each.resolved for each in (before, after))
    for name, value in present.items():
        if value != former[name]:
            yield f"{flag(name)} goes from {spell(former[name])} to {spell(value)}"


def _notes_on(
    start: WarmStart, model: Model, before: ModelSettings, after: ModelSettings
) -> list[str]:
    notes, step = _fields_read_again(before, after), model.age
    had, has = (each.entities.fields if each.entities else [] for each in (model, start.model))
    if fields := ", ".join(each for each in had if each not in has):
        notes.append(f"The history of {fields} is dropped.")
    if lost := start.lost_features:
        total = lost + len(start.model.vocabulary)
        notes.append(f"{lost:,} of {total:,} features are dropped, with their weights.")
    elif step and (ignored := _no_longer_ignored(after, before)):
        notes.append(f"--ignore {ignored} names no feature that the model has: check the spelling.")
    if start.has_new_lanes:
        notes.append("The new update rule starts from the served weights.")
    if step and model.plan.mixed and labels_become_late(before, after):
        notes.append(
            "Its labels came at once until now, so it stops trusting what only that made useful."
        )
    former, present = ((each.events.label, each.events.positive) for each in (before, after))
    if step and former != present:
        notes.append("The label is taken to mean what it did. For another target, use `reset`.")
    return notes


def _no_longer_ignored(before: ModelSettings, after: ModelSettings) -> str:
    return ", ".join(each for each in before.events.ignore if each not in after.events.ignore)


def _fields_read_again(before: ModelSettings, after: ModelSettings) -> list[str]:
    fields = _no_longer_ignored(before, after)
    notes = [f"--ignore no longer names {fields}, which will be read and stored."] if fields else []
    if left_out.newly_left_out(after.events, before.events).only:
        notes.append("Fields that --only left out will be read and stored.")
    return notes
