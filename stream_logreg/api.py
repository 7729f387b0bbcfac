"""The Python API, in river's manner, on the same pipeline and kernel as the service."""

import os
from collections.abc import Mapping
from contextlib import closing
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

import msgspec

from stream_logreg.changes import without_challengers
from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.config.loading import Config
from stream_logreg.config.model import EventSettings, LearningSettings
from stream_logreg.events.event import Event, Labels, teaches
from stream_logreg.events.fields import read_weight
from stream_logreg.events.records import BadEventError, Reason
from stream_logreg.kafka.connect import connect
from stream_logreg.log.address import Address
from stream_logreg.log.follower import read_live
from stream_logreg.log.reader import StateLog
from stream_logreg.model.ieee import probabilities
from stream_logreg.pipeline import Pipeline
from stream_logreg.store import files
from stream_logreg.store.format import Snapshot, fingerprint
from stream_logreg.store.provenance import Provenance


class OnlineModel:
    """Takes the command line's settings for events and learning as keywords.

    >>> model = OnlineModel(learning_rate=0.1, scale=False)
    >>> model.learn_one({"amount": 2.0, "country": "DE"}, True)
    >>> round(model.predict_proba_one({"amount": 2.0, "country": "FR"})[True], 4)
    0.5622

    With several outputs, as in `OnlineModel(label=["click", "buy"])`, labels and results are dicts
    by output name. Bad input raises `BadEventError`, a `ValueError`, and changes nothing.
    """

    def __init__(self, **settings: Any) -> None:
        config = Config(EventSettings, LearningSettings, keywords=settings)
        self._pipeline, self._provenance = Pipeline(config.model_settings()), Provenance()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls._of(files.load(Path(path)))

    @classmethod
    def live(cls, brokers: str, name: str, **connection: Any) -> Self:
        """A copy of a live model as it is now. Learning changes only the copy."""
        settings = Config(ConnectionSettings, keywords={"brokers": brokers, **connection})
        with closing(connect(settings(ConnectionSettings))) as cluster:
            replica = read_live(StateLog(cluster, Address(name)))
        return cls._of(Snapshot(replica.pipeline, Provenance(replica.head.inputs)))

    def save(self, path: str | os.PathLike[str]) -> None:
        files.save(Path(path), Snapshot(self._pipeline, self._provenance))

    @property
    def step(self) -> int:
        return self._pipeline.model.step

    @property
    def fingerprint(self) -> str:
        return fingerprint(self._pipeline.model)

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        self._pipeline.predict_and_learn([self._event(x, self._labels(y), read_weight(_plain(w)))])

    def predict_proba_one(self, x: Mapping[Any, Any]) -> Any:
        """`{False: 1 − p, True: p}`."""
        if self._pipeline.settings.learning.model != "logistic":
            raise TypeError("only the logistic model gives probabilities; use score_one")
        return self._by_output(
            [{False: 1 - p, True: p} for p in probabilities(self._logits(x)).tolist()]
        )

    def predict_one(self, x: Mapping[Any, Any]) -> Any:
        return self._by_output((self._logits(x) > 0).tolist())

    def score_one(self, x: Mapping[Any, Any]) -> Any:
        """W·x + b."""
        return self._by_output(self._logits(x).tolist())

    @classmethod
    def _of(cls, snapshot: Snapshot) -> Self:
        model = cls()
        pipeline, model._provenance = snapshot
        model._pipeline = without_challengers(pipeline, *pipeline.challengers)
        return model

    def _logits(self, x: Mapping[Any, Any]) -> Any:
        result = self._pipeline.predict_and_learn([self._event(x, None, 1.0)])
        return result.published.forecasts.logits[0]

    def _event(self, x: Mapping[Any, Any], labels: Labels | None, weight: float) -> Event:
        features = self._pipeline.parser.read_features(_plain(x))
        return Event(None, None, features, labels, weight, teaches(labels, weight))

    def _labels(self, y: Any) -> Labels | None:
        outputs, y = self._pipeline.outputs, _plain(y)
        if len(outputs) == 1:
            y = {outputs[0]: y}
        elif not isinstance(y, dict) or not y.keys() <= set(outputs):
            raise BadEventError(Reason.BAD_LABEL, f"y must be a dict with keys among {outputs}")
        return self._pipeline.parser.read_labels([y.get(output) for output in outputs])

    def _by_output(self, values: list[Any]) -> Any:
        outputs = self._pipeline.outputs
        return values[0] if len(outputs) == 1 else dict(zip(outputs, values, strict=True))


def _plain(value: Any) -> Any:
    """A copy made of the types that JSON has. Decimals and numpy's values are welcome."""
    if isinstance(value, Mapping):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(inner) for inner in value]
    if isinstance(value, Decimal):
        return float(value)
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' own ways to say NaN
        return None
    if isinstance(value, date):
        return value.isoformat()
    try:
        return msgspec.to_builtins(value, enc_hook=lambda other: other.tolist())
    except (AttributeError, TypeError):
        raise BadEventError(Reason.MALFORMED, f"a {type(value).__name__} is no feature") from None
