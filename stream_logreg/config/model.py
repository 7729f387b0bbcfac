"""The settings that define a model. They are stored with it, and only `change` alters them."""

import re
from collections.abc import Container, Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from stream_logreg.config.base import (
    FieldPath,
    FieldPaths,
    OptionalPath,
    Placeholder,
    Settings,
    flag,
    spell,
)
from stream_logreg.errors import SettingError
from stream_logreg.printable import shell_word

# These describe the records of a labels topic, and go with it.
OF_LABELS_TOPIC: dict[str, Any] = {"labels_where": (), "implied_label": False}
OF_LABELS_TOPIC |= {"labels_id": None, "labels_time": None}
HEADER_PREFIX = "@header."  # of a path to a Kafka header
SPREADSHEET = "spreadsheet"  # the time format of serial days
Conditions = Annotated[tuple[str, ...], Placeholder("PATH=VALUE")]
# Left unset, these agree with whatever a stored model has.
_UNSTATED_AGREES = ("weight", "derive", "interpret", "entity", "learn_early")
# Every output adds to what a feature, an entity and a waiting event take. With more than so many
# outputs, the defaults of these caps fall in proportion, so that memory does not grow.
CAPS, OUTPUTS_AT_FULL_CAPS = ("max_features", "max_entities", "max_pending"), 2
MAX_ENTITY_FIELDS = 6
LEFT_OUT = ("ignore", "only")  # the lists that decide which fields are read: see left_out.py


class EventSettings(Settings, frozen=True):
    """Reading events (in a field's name, * stands for any characters)"""

    label: Annotated[
        FieldPaths, Meta(min_length=1, max_length=64), "Path to the label; one for each output"
    ] = ("label",)
    positive: Annotated[
        str | None, "The label value that means true; all others are then false"
    ] = None
    id: Annotated[FieldPath, "Path to the event's id"] = "id"
    features: Annotated[FieldPath, "Path to the features, or none if all events are flat"] = (
        "features"
    )
    weight: Annotated[
        OptionalPath, "Path to the event's weight, or none [default: weight, beside the features]"
    ] = None
    time: Annotated[FieldPath, "Path to the event's time"] = "time"
    time_format: Annotated[
        tuple[str, ...],
        Placeholder("FORMAT"),
        "How dates are written, as strptime has it, or spreadsheet [default: as the data shows]",
    ] = ()
    where: Annotated[Conditions, "Take only such records, and pass over the others"] = ()
    ignore: Annotated[FieldPaths, "Drop this field, besides those that a model drops already"] = ()
    only: Annotated[FieldPaths, "Drop every field but this"] = ()
    missing: Annotated[tuple[str, ...], "A value that means there is none, such as -9999"] = ()
    numeric: Annotated[FieldPaths, "Read this field's text as a number, or reject it"] = ()
    categorical: Annotated[FieldPaths, "Read this field's numbers as categories"] = ()
    text: Annotated[FieldPaths, "Split this field into words, whatever it looks like"] = ()
    cross: Annotated[
        tuple[str, ...], "Learn a weight for each combination of these fields, as in city:os"
    ] = ()
    derive: Annotated[
        bool | None,
        "Read bins, words, hours and crosses from raw values [default: on with logistic auto]",
    ] = None
    interpret: Annotated[
        bool | None,
        "Read a list of keys and values as an object, and text as the number, date or fields that"
        " it spells [default: on]",
    ] = None
    max_features: Annotated[
        int,
        Meta(ge=4, le=100_000_000),
        "Features with a weight of their own; fewer by default past 2 outputs",
    ] = 500_000
    entity: Annotated[
        FieldPaths,
        "Keep a history of this field's values; or auto, or none [default: auto if it derives]",
    ] = ()
    max_entities: Annotated[
        int,
        Meta(ge=100, le=100_000_000),
        "Values with a history, and as many pairs; fewer by default past 2 outputs",
    ] = 3_000_000

    @property
    def paths(self) -> tuple[str, ...]:
        return self.features, self.id, self.time, self.weight or "weight", *self.label

    @property
    def interprets(self) -> bool:
        return self.interpret is not False

    @property
    def may_be_flat(self) -> bool:
        return self.features in ("features", "none")

    def feature_name(self, path: str) -> str:
        """A field may be named from the top of the event, or from its features."""
        return path.removeprefix(self.features + ".")

    def __post_init__(self) -> None:
        if len(set(self.label)) < len(self.label):
            raise SettingError("--label names the same output twice")
        if "none" in self.entity and len(set(self.entity)) > 1:
            raise SettingError("--entity none cannot go with another --entity")
        if len(set(self.entity) - {"auto"}) > MAX_ENTITY_FIELDS:
            raise SettingError(f"--entity can name {MAX_ENTITY_FIELDS} fields at most")
        for cross in self.cross:
            fields = cross.split(":")
            if len(fields) < 2 or not all(fields):
                raise SettingError(f"--cross {cross}: name two or more fields, as in city:os")
        _check_conditions("where", self.where)
        for form in set(self.time_format) - {SPREADSHEET}:
            _check_time_format(form)


def _check_conditions(name: str, conditions: tuple[str, ...]) -> None:
    for each in conditions:
        if each.find("=") < 1 or each.partition("=")[0].endswith(("!", "<", ">")):
            raise SettingError(f"{flag(name)} {each}: give a path and its value, as in type=order")


def _check_time_format(form: str) -> None:
    moment = datetime(2031, 12, 25, tzinfo=UTC)
    try:
        is_sound = "%y" in form.lower() and datetime.strptime(moment.strftime(form), form)
    except (ValueError, re.error):
        is_sound = False
    if not is_sound:
        raise SettingError(
            f"--time-format {form}: give a date's format as strptime has it, such as"
            f" '%d/%m/%Y %H:%M', or {SPREADSHEET}"
        )


class LearningSettings(Settings, frozen=True):
    """Learning"""

    model: Annotated[Literal["logistic", "perceptron", "adaline"], "The linear model"] = "logistic"
    optimizer: Annotated[
        Literal["auto", "sgd", "adagrad", "ftrl"], "How steps are sized; auto needs no rate"
    ] = "auto"
    learning_rate: Annotated[
        Annotated[float, Meta(gt=0, le=1e6)] | None, "The step size η; given alone, it selects sgd"
    ] = None
    scale: Annotated[bool, "Standardize numbers online"] = True
    l1: Annotated[float, Meta(ge=0, le=1e6), "L1 penalty"] = 0.0
    l2: Annotated[float, Meta(ge=0, le=1e6), "L2 penalty"] = 0.0
    batch_size: Annotated[int, Meta(ge=1), "Events in one step on the mean gradient"] = 1
    prior: Annotated[
        Annotated[float, Meta(gt=0, lt=1)] | None, "The share of positives to start from"
    ] = None
    negative_sample_rate: Annotated[
        float, Meta(ge=1e-6, le=1), "The share of negatives that was kept upstream"
    ] = 1.0
    learn_early: Annotated[
        bool | None,
        "Learn from an event before its window closes"
        " [default: on with logistic auto, under --missing-label negative]",
    ] = None

    @property
    def takes_shares(self) -> bool:
        """Of an event that waits, if a join gives any."""
        is_auto = (self.model, self.optimizer) == ("logistic", "auto")
        return is_auto if self.learn_early is None else self.learn_early

    def __post_init__(self) -> None:
        if self.learn_early and self.model != "logistic":
            raise SettingError(f"--learn-early needs the logistic model, not {self.model}")
        if self.optimizer == "auto" and self.learning_rate is not None:
            structs.force_setattr(self, "optimizer", "sgd")
        if self.model != "logistic" and self.negative_sample_rate < 1:
            raise SettingError(
                f"--negative-sample-rate corrects a probability, and --model {self.model} has "
                "none; give the negatives a weight instead"
            )
        if self.model == "perceptron" and self.prior is not None:
            raise SettingError("--prior means nothing to --model perceptron; leave it out")
        rate = {"auto": 1.0, "sgd": self.learning_rate or 0.01}.get(self.optimizer, 0.0)
        if rate * self.l2 > 1:
            raise SettingError(
                f"--l2 {self.l2:g} would push a weight past zero in one step; "
                f"with these settings it can be at most {1 / rate:g}"
            )


class JoinSettings(Settings, frozen=True):
    """Late labels"""

    label_window: Annotated[timedelta | None, "How long an event awaits its label, as in 1h"] = None
    missing_label: Annotated[
        Literal["drop", "negative"], "What an event with no label in time means"
    ] = "drop"
    labels_topic: Annotated[
        str | None, "The topic that labels arrive on, if not the events' own"
    ] = None
    labels_where: Annotated[Conditions, "Take only such records as labels"] = ()
    implied_label: Annotated[
        bool, "Each record of --labels-topic or --labels-where is a positive"
    ] = False
    labels_id: Annotated[OptionalPath, "Path to the id in those records [default: --id]"] = None
    labels_time: Annotated[
        OptionalPath,
        "Path to the time in those records [default: --time], or to when a row's own label"
        " became known",
    ] = None
    max_pending: Annotated[
        int, Meta(ge=1), "Events that may wait at once; fewer by default past 2 outputs"
    ] = 1_500_000

    @property
    def own_label_time(self) -> str | None:
        """The path to when the label that an event brings became known."""
        return None if self.labels_topic or self.labels_where else self.labels_time

    def __post_init__(self) -> None:
        _check_conditions("labels_where", self.labels_where)
        for name in ("labels_topic", "labels_where", "labels_time"):
            if self.label_window is None and getattr(self, name):
                raise SettingError(f"{flag(name)} needs --label-window, as in --label-window 1h")
        for name in ("implied_label", "labels_id"):
            if getattr(self, name) and not (self.labels_topic or self.labels_where):
                raise SettingError(f"{flag(name)} needs --labels-topic or --labels-where")
        if self.label_window is None and self.missing_label == "negative":
            raise SettingError("--missing-label needs --label-window, as in --label-window 1h")


def is_deriving(events: EventSettings, learning: LearningSettings) -> bool:
    is_auto = (learning.model, learning.optimizer) == ("logistic", "auto")
    return is_auto if events.derive is None else events.derive


def entity_setting(events: EventSettings, learning: LearningSettings) -> tuple[str, ...]:
    """With the default filled in."""
    is_auto = learning.model == "logistic" and is_deriving(events, learning)
    return events.entity or (("auto",) if is_auto else ("none",))


class ModelSettings(Struct, frozen=True, forbid_unknown_fields=True):
    events: EventSettings = EventSettings()
    learning: LearningSettings = LearningSettings()
    join: JoinSettings = JoinSettings()

    def __post_init__(self) -> None:
        if self.join.implied_label and len(self.events.label) > 1:
            raise SettingError("--implied-label cannot tell which of several outputs is meant")
        if self.learning.model != "logistic" and set(self.events.entity) - {"none"}:
            raise SettingError(f"--entity needs the logistic model, not {self.learning.model}")
        if self.learning.learn_early and self.join.missing_label != "negative":
            raise SettingError(
                "--learn-early is for --missing-label negative: other labels are learned as they"
                " come. Give --no-learn-early"
            )

    @property
    def paths(self) -> tuple[str, ...]:
        """Of all in an event that is no feature, and of its features."""
        return *self.events.paths, *filter(None, [self.join.own_label_time])

    @property
    def condition_paths(self) -> tuple[str, ...]:
        return tuple(each.partition("=")[0] for each in self.events.where + self.join.labels_where)

    def with_time_formats(self, more: tuple[str, ...]) -> "ModelSettings":
        events = structs.replace(self.events, time_format=self.events.time_format + more)
        return structs.replace(self, events=events)

    @property
    def learns_early(self) -> bool:
        return self.learning.takes_shares and self.join.missing_label == "negative"

    @property
    def derives(self) -> bool:
        return is_deriving(self.events, self.learning)

    @property
    def resolved(self) -> dict[str, object]:
        """The settings whose defaults depend on others, with those filled in."""
        entity = entity_setting(self.events, self.learning)
        return {
            "derive": self.derives,
            "interpret": self.events.interprets,
            "entity": entity,
            "learn_early": self.learns_early,
        }

    @property
    def defaults(self) -> dict[str, Any]:
        """Each setting's default, for so many outputs."""
        values: dict[str, Any] = dict(ModelSettings().items())
        outputs = max(len(self.events.label), OUTPUTS_AT_FULL_CAPS)
        return values | {name: values[name] * OUTPUTS_AT_FULL_CAPS // outputs for name in CAPS}

    def with_default_caps(self, names: Container[str]) -> "ModelSettings":
        caps = {name: self.defaults[name] for name in CAPS if name in names}
        events = structs.replace(
            self.events, **{n: caps[n] for n in caps if hasattr(self.events, n)}
        )
        join = structs.replace(self.join, **{n: caps[n] for n in caps if hasattr(self.join, n)})
        return ModelSettings(events, self.learning, join)

    def input_topics(self, topic: str) -> list[str]:
        if topic == self.join.labels_topic:
            raise SettingError("--labels-topic is the events' own topic: leave it out")
        return [topic, self.join.labels_topic] if self.join.labels_topic else [topic]

    def items(self) -> Iterator[tuple[str, object]]:
        for group in (self.events, self.learning, self.join):
            yield from structs.asdict(group).items()

    def describe(self) -> str:
        """Those that are not the defaults.

        >>> ModelSettings(learning=LearningSettings(l2=0.1, scale=False)).describe()
        '--no-scale --l2 0.1'
        """
        words = []
        for (name, value), default in zip(self.items(), self.defaults.values(), strict=True):
            if value is False and default is not False:
                words.append(flag(f"no_{name}"))
            elif value is True and default is not True:
                words.append(flag(name))
            elif value != default or (name == "missing_label" and self.join.implied_label):
                for text in map(spell, value if isinstance(value, tuple) else (value,)):
                    # Set apart, a value that starts with a hyphen could pass for a flag.
                    words.append(flag(name) + " ="[text.startswith("-")] + shell_word(text))
        return " ".join(words) or "the defaults"

    def differences(self, given: "ModelSettings") -> list[str]:
        """Describe each setting in which `given` departs from these, the stored ones."""
        stored = dict(self.items()) | self.resolved
        # A model of format 1 or 2 has these caps by default, whatever its outputs.
        full = dict(ModelSettings().items()) | {"max_pending": 1_000_000}
        unstated = [(name, full[name], given.defaults[name]) for name in CAPS]
        return [
            f"{flag(name)} is {spell(ours)} in the model, but {spell(theirs)} here"
            for (name, ours), (_, theirs) in zip(stored.items(), given.items(), strict=True)
            if not _agree(name, ours, theirs) and (name, ours, theirs) not in unstated
        ]


def _agree(name: str, stored: Any, given: Any) -> bool:
    if name in _UNSTATED_AGREES and given in (None, ()):
        return True
    if name == "time_format":  # the model adds those that its first records show
        return set(given) <= set(stored)
    is_set = name in (*LEFT_OUT, "entity", "where", "labels_where")
    return set(stored) == set(given) if is_set else bool(stored == given)
