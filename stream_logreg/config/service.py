"""The settings of a running process. Unlike a model's, they may change at any restart."""

from datetime import timedelta
from typing import Annotated, Literal

from msgspec import Meta

from stream_logreg.config.model import Settings
from stream_logreg.errors import SettingError


class RunSettings(Settings, frozen=True):
    """Running"""

    start: Annotated[
        Literal["earliest", "latest"] | None,
        Meta(description="Where a new model starts to read [default: earliest]"),
    ] = None
    start_after: Annotated[
        str | None, Meta(description="Start a new model where the live model of this name stopped")
    ] = None
    until_end: Annotated[
        bool, Meta(description="Become the learner, and stop at the end offsets seen at start")
    ] = False
    takeover_after: Annotated[
        timedelta, Meta(description="Silence after which a standby becomes the learner")
    ] = timedelta(seconds=10)
    history: Annotated[
        str, Meta(description="How much of the state log to keep: an age, a size, or both")
    ] = "24h,5GB"

    def __post_init__(self) -> None:
        if self.start and self.start_after:
            raise SettingError("give --start or --start-after, not both")


class ShardSettings(Settings, frozen=True):
    """Shards"""

    shard: Annotated[
        str | None, Meta(description="I/N: be the model NAME.I, on one Nth of the partitions")
    ] = None


class ListenSettings(Settings, frozen=True):
    """HTTP"""

    listen: Annotated[str, Meta(description="HOST:PORT for /metrics, /livez and /readyz")] = (
        "127.0.0.1:9464"
    )
