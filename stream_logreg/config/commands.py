"""The settings that only the command line has."""

from typing import Annotated, Literal

from msgspec import Meta, field

from stream_logreg.config.model import Settings


class TopicSettings(Settings, frozen=True):
    """Input topic"""

    topic: Annotated[str | None, Meta(description="The topic of events")] = None


class NameSettings(Settings, frozen=True):
    """Live model"""

    name: Annotated[
        str | None,
        Meta(description="Names the model's topics, group and transactions [default: the topic]"),
    ] = None


class LoadSettings(Settings, frozen=True):
    """Model file to read"""

    load: Annotated[str | None, Meta(description="Start from this model, and its settings")] = None


class SaveSettings(Settings, frozen=True):
    """Model file to write"""

    save: Annotated[str | None, Meta(description="Write the whole model here at the end")] = None


class ThresholdSettings(Settings, frozen=True):
    """Deciding"""

    threshold: Annotated[
        float, Meta(gt=0, lt=1, description="The probability above which the prediction is 1")
    ] = 0.5


class OutputSettings(ThresholdSettings, frozen=True):
    """Output"""

    rejects: Annotated[
        str | None, Meta(description="In place of a dead-letter topic: write rejects to this file")
    ] = None


class JsonSettings(Settings, frozen=True):
    """Report"""

    json: Annotated[bool, Meta(description="Print one JSON object in place of tables")] = False


class LogSettings(Settings, frozen=True):
    """Logs"""

    log_format: Annotated[Literal["text", "json"], Meta(description="On standard error")] = "text"


class FeedSettings(Settings, frozen=True):
    """Feeding"""

    rate: Annotated[
        Annotated[float, Meta(gt=0)] | None, Meta(description="Events a second [default: no limit]")
    ] = None
    partitions: Annotated[
        Annotated[int, Meta(ge=1, le=10_000)] | None,
        Meta(description="If the topic is missing, create it with this many partitions"),
    ] = None


class ReplaySettings(Settings, frozen=True):
    """Evaluation"""

    from_: Annotated[
        str | None,
        Meta(description="Start at a time, an age such as 7d, an offset, or 0:500,1:730"),
    ] = field(default=None, name="from")
    to: Annotated[str | None, Meta(description="Stop before this place, given alike")] = None
    candidate: Annotated[
        tuple[str, ...],
        Meta(description="A model to compare, as in fast:learning-rate=0.1,l2=0.01, or river"),
    ] = ()
    slice: Annotated[tuple[str, ...], Meta(description="Break scores down by this field")] = ()
    html: Annotated[str | None, Meta(description="Write the report to this file, as a page")] = None
    audit: Annotated[
        bool, Meta(description="Learn a live model's input again, and confirm that the two agree")
    ] = False
    predictions: Annotated[
        str | None, Meta(description="Write every prediction to this file, as JSON Lines")
    ] = None
    check_river: Annotated[
        bool, Meta(description="Check every prediction and update against river, within 1e-9")
    ] = False
    epochs: Annotated[
        int,
        Meta(ge=1, description="Passes over the input; after the first, a loss is training loss"),
    ] = 1


class SkipSettings(Settings, frozen=True):
    """Skipping"""

    past: Annotated[
        tuple[str, ...],
        Meta(description="Also pass over all up to and including TOPIC:PARTITION:OFFSET"),
    ] = ()


class FreezeSettings(Settings, frozen=True):
    """Scoring a model file"""

    freeze: Annotated[bool, Meta(description="Score with --load's model, and learn nothing")] = (
        False
    )


class PastSettings(Settings, frozen=True):
    """A live model's past"""

    at: Annotated[
        str | None, Meta(description="Take it as it was at a time, an age such as 2h, or a step")
    ] = None


class InspectSettings(Settings, frozen=True):
    """Inspecting"""

    top: Annotated[int, Meta(ge=0, description="How many of the strongest weights to show")] = 20
    event: Annotated[
        str | None,
        Meta(description="Show each feature's share of this event's logit: JSON, a file, or -"),
    ] = None


class RollbackSettings(Settings, frozen=True):
    """Rolling back"""

    to: Annotated[
        str | None, Meta(description="A time, an age such as 2h, a step, or commit:NUMBER")
    ] = None
    rewind: Annotated[
        bool,
        Meta(
            description="Also go back in the input, whose events are then published a second time"
        ),
    ] = False
