"""The settings of a running process. Unlike a model's, they may change at any restart."""

from datetime import timedelta
from typing import Annotated, Literal

from msgspec import Meta

from stream_logreg.settings import Settings


class RunSettings(Settings, frozen=True):
    """Running"""

    start: Annotated[
        Literal["earliest", "latest"] | None,
        Meta(description="Where a new model starts to read [default: earliest]"),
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
    listen: Annotated[str, Meta(description="HOST:PORT for /metrics, /livez and /readyz")] = (
        "127.0.0.1:9464"
    )
