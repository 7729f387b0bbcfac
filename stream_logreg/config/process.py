"""The settings of a process or a command. Unlike a model's, they may change at any start."""

from datetime import timedelta
from typing import Annotated, Literal

from msgspec import Meta, field

from stream_logreg.config.base import FieldPaths, File, Placeholder, Settings
from stream_logreg.errors import SettingError

_Text = str | None
_Point = Annotated[_Text, Placeholder("POINT")]  # in time, or in a log
_CHALLENGER = "A challenger, as in fast:learning-rate=0.1 or retrained:load=FILE"


class ProcessSettings(Settings, frozen=True):
    """What several commands share. Each takes those that it names."""

    topic: Annotated[_Text, "The topic of events"] = None
    name: Annotated[_Text, "Names the model's topics and group [default: the topic]"] = None
    shard: Annotated[
        _Text, Placeholder("I/N"), "Be the model NAME.I, on one Nth of the partitions"
    ] = None
    at: Annotated[_Point, "Take a live model as it was at a time, an age (2h) or a step"] = None
    load: Annotated[File, "Take the model, with its settings, from this file"] = None
    unset: Annotated[
        tuple[str, ...],
        "Put a stored setting back to its default, as in cross; ignore=FIELD reads that again",
    ] = ()
    freeze: Annotated[bool, "Score with --load's model, and learn nothing"] = False
    save: Annotated[File, "Write the whole model to this file"] = None
    threshold: Annotated[float, Meta(gt=0, lt=1), "Predict 1 above this probability"] = 0.5
    carry: Annotated[FieldPaths, "Copy this field of an event into its prediction"] = ()
    reasons: Annotated[
        int, Meta(ge=0, le=1_000_000), "List the N fields that moved each prediction's logit most"
    ] = 0
    predictions_topic: Annotated[_Text, "From now on, in place of NAME.predictions"] = None
    outcomes_topic: Annotated[
        _Text,
        "From now on, publish each learned event's probability and label here; none stops that",
    ] = None
    outcomes: Annotated[File, "Write each learned event's probability and label to this file"] = (
        None
    )
    rejects: Annotated[File, "In place of a dead-letter topic: write rejects to this file"] = None
    keep_going: Annotated[bool, "Start even if the settings do not fit the first records"] = False
    listen: Annotated[str, Placeholder("HOST:PORT"), "Serve /metrics, /livez and /readyz here"] = (
        "127.0.0.1:9464"
    )
    json: Annotated[bool, "Print one JSON object in place of tables"] = False
    log_format: Annotated[Literal["text", "json"], "Of the logs, on standard error"] = "text"


class RunSettings(Settings, frozen=True):
    """Running"""

    start: Annotated[
        Literal["earliest", "latest"] | None, "Where a new model starts to read [default: earliest]"
    ] = None
    start_after: Annotated[
        _Text, Placeholder("NAME"), "Start a new model where the live one so named stopped"
    ] = None
    until_end: Annotated[bool, "Become the learner; stop at the end offsets seen at start"] = False
    takeover_after: Annotated[timedelta, "Silence that makes a standby take over"] = timedelta(
        seconds=10
    )
    history: Annotated[str, "How much of the state log to keep: an age, a size or both"] = "24h,5GB"
    candidate: Annotated[tuple[str, ...], _CHALLENGER] = ()
    slice: Annotated[FieldPaths, "Export scores for the commonest values of this field"] = ()

    def __post_init__(self) -> None:
        if self.start and self.start_after:
            raise SettingError("give --start or --start-after, not both")


class FeedSettings(Settings, frozen=True):
    """Feeding"""

    rate: Annotated[Annotated[float, Meta(gt=0)] | None, "Events a second, at most"] = None
    partitions: Annotated[
        Annotated[int, Meta(ge=1, le=10_000)] | None, "Create a missing topic with this many"
    ] = None


class ReplaySettings(Settings, frozen=True):
    """Evaluation"""

    from_: Annotated[_Point, "Start at a time, an age such as 7d, an offset, or 0:500,1:730"] = (
        field(default=None, name="from")
    )
    to: Annotated[_Point, "Stop before this place, given alike"] = None
    candidate: Annotated[
        tuple[str, ...], "A model to compare, as in fast:learning-rate=0.1,l2=0.01, or river"
    ] = ()
    slice: Annotated[FieldPaths, "Break scores down by this field"] = ()
    html: Annotated[File, "Write the report to this file, as a page"] = None
    audit: Annotated[bool, "Learn a live model's logged events again, and compare"] = False
    predictions: Annotated[File, "Write the first model's predictions here, as JSON Lines"] = None
    check_river: Annotated[bool, "Check every prediction and update against river"] = False
    epochs: Annotated[int, Meta(ge=1), "Passes over the input; later ones give training loss"] = 1


class ChangeSettings(Settings, frozen=True):
    """Challengers"""

    candidate: Annotated[tuple[str, ...], _CHALLENGER] = ()
    drop: Annotated[tuple[str, ...], "Remove the challenger of this name"] = ()


class ChoiceSettings(Settings, frozen=True):
    """Choosing a model"""

    # A list, as every other command has it.
    candidate: Annotated[
        tuple[str, ...], Placeholder("NAME"), "Use this challenger in place of the published model"
    ] = ()

    @property
    def name(self) -> str | None:
        if len(self.candidate) > 1:
            raise SettingError("--candidate names one challenger here")
        return next(iter(self.candidate), None)


class ServeSettings(Settings, frozen=True):
    """Serving"""

    record: Annotated[bool, "Put each scored event on the model's input topic, with its score"] = (
        False
    )


class SkipSettings(Settings, frozen=True):
    """Skipping"""

    past: Annotated[tuple[str, ...], "Also pass over all through TOPIC:PARTITION:OFFSET"] = ()


class InspectSettings(Settings, frozen=True):
    """Inspecting"""

    top: Annotated[int, Meta(ge=0), "How many of the strongest weights to show"] = 20
    event: Annotated[_Text, "Explain this event's logit by feature: JSON, a file, or -"] = None


class ForgetSettings(Settings, frozen=True):
    """Forgetting"""

    trim_anyway: Annotated[bool, "Trim the state log even if the model now lacks the value"] = False


class RollbackSettings(Settings, frozen=True):
    """Rolling back"""

    to: Annotated[_Point, "A time, an age such as 2h, a step, or commit:NUMBER"] = None
    rewind: Annotated[bool, "Also go back in the input, and publish its predictions again"] = False
