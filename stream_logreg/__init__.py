"""Online logistic regression on Apache Kafka. `OnlineModel` is the Python API."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stream_logreg.api import OnlineModel

__all__ = ["OnlineModel"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that the command line does not wait for numba and river.
    if name == "OnlineModel":
        from stream_logreg.api import OnlineModel

        return OnlineModel
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
