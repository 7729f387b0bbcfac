"""The Python API: a river classifier on the same pipeline and kernel as the service."""

from stream_logreg.api.model import OnlineModel

__all__ = ["OnlineModel"]
