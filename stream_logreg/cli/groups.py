"""The settings that only the command line has."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_logreg.settings import Settings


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


class OutputSettings(Settings, frozen=True):
    """Output"""

    threshold: Annotated[
        float, Meta(gt=0, lt=1, description="The probability above which the prediction is 1")
    ] = 0.5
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
