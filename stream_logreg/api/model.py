"""`OnlineModel`. pandas is imported only by the methods that are given a frame."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from msgspec import structs
from river.base import MiniBatchClassifier

from stream_logreg.api.values import features_of, plain
from stream_logreg.arrays import Floats
from stream_logreg.changes import without_challengers
from stream_logreg.config.connection import ConnectionSettings
from stream_logreg.config.loading import Config
from stream_logreg.config.model import EventSettings, LearningSettings
from stream_logreg.events.batch import Batch
from stream_logreg.events.event import MAX_FEATURES, Events
from stream_logreg.events.fields import as_object, read_weight
from stream_logreg.events.packed import NO_FEATURES
from stream_logreg.events.paths import Document, take
from stream_logreg.events.records import BadEventError, Reason
from stream_logreg.kafka.connect import connect
from stream_logreg.log.address import Address
from stream_logreg.log.follower import read_live
from stream_logreg.log.reader import StateLog
from stream_logreg.model.ieee import probabilities
from stream_logreg.model.stages import run_stages
from stream_logreg.model.trace import Tracer
from stream_logreg.pipeline import Pipeline
from stream_logreg.store import files
from stream_logreg.store.explain import reasons_of, strongest_weights
from stream_logreg.store.format import Snapshot, decode_snapshot, encode_snapshot, fingerprint
from stream_logreg.store.provenance import Provenance

_STEP_EVENTS = 4096


@dataclass
class _State:
    """It is pickled and copied as the bytes of a model file, which later releases can read."""

    snapshot: Snapshot

    def __getstate__(self) -> bytes:
        return encode_snapshot(self.snapshot)

    def __setstate__(self, data: bytes) -> None:
        self.snapshot = decode_snapshot(data, "the pickled model")


class OnlineModel(MiniBatchClassifier):
    """A river classifier. It takes the command line's settings for events and learning as keywords.

    >>> model = OnlineModel(learning_rate=0.1, scale=False)
    >>> model.learn_one({"amount": 2.0, "country": "DE"}, True)
    >>> round(model.predict_proba_one({"amount": 2.0, "country": "FR"})[True], 4)
    0.5622
    >>> model.weights, model.intercept
    ({'amount': 0.1, 'country=DE': 0.05}, 0.05)
    >>> model.reasons_one({"amount": -4.0, "country": "DE"})
    {'amount': -0.4, 'country': 0.05}

    With several outputs, as in `OnlineModel(label=["click", "buy"])`, labels and results are dicts
    by output name. Bad input raises `BadEventError`, a `ValueError`, and changes nothing.
    """

    def __init__(self, **settings: Any) -> None:
        config = Config(EventSettings, LearningSettings, keywords=settings)
        self._state = _State(Snapshot(Pipeline(config.model_settings())))
        events = self._pipeline.settings.events
        self._label_fields = list(map(events.feature_name, events.label))
        # river clones from this, and takes a tuple for a class with its parameters.
        self.settings = {k: list(v) if type(v) is tuple else v for k, v in settings.items()}

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls._of(files.load(Path(path)))

    @classmethod
    def live(cls, brokers: str, name: str, **connection: Any) -> Self:
        """A copy of a live model as it is now. Learning changes only the copy."""
        settings = Config(ConnectionSettings, keywords={"brokers": brokers, **connection})
        with closing(connect(settings(ConnectionSettings))) as cluster:
            replica = read_live(
                StateLog(cluster, Address(name, connection_flags=cluster.connection_flags))
            )
        return cls._of(Snapshot(replica.pipeline, Provenance(replica.head.inputs)))

    def save(self, path: str | os.PathLike[str]) -> None:
        files.save(Path(path), self._state.snapshot)

    @property
    def step(self) -> int:
        return self._pipeline.model.step

    @property
    def fingerprint(self) -> str:
        return fingerprint(self._pipeline.model)

    @property
    def weights(self) -> Any:
        """By feature, as `inspect` names and orders them: by size and, where features are derived,
        by use as well. A number's weight is for its scaled value, unless scaling is off."""
        pipeline = self._pipeline
        found: dict[str, dict[str, float]] = {output: {} for output in pipeline.outputs}
        for each in strongest_weights(pipeline, len(pipeline.model.table) * len(found)):
            found[each["output"]][each["feature"]] = each["weight"]
        return self._by_output(list(found.values()))

    @property
    def intercept(self) -> Any:
        """The logit of an event with no features."""
        return self._by_output(self._logits([NO_FEATURES])[0].tolist())

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        labels = list(map(self._read_label, self._each_output(plain(y))))
        self._run([self._packed(x)], np.array([labels]), np.array([read_weight(plain(w))]))

    def predict_proba_one(self, x: Mapping[Any, Any], **_: Any) -> Any:
        """`{False: 1 − p, True: p}`."""
        chances = self._probabilities(self._logits([self._packed(x)]))[0].tolist()
        return self._by_output([{False: 1 - p, True: p} for p in chances])

    def predict_one(self, x: Mapping[Any, Any], **_: Any) -> Any:
        return self._by_output((self._logits([self._packed(x)])[0] > 0).tolist())

    def score_one(self, x: Mapping[Any, Any]) -> Any:
        """W·x + b."""
        return self._by_output(self._logits([self._packed(x)])[0].tolist())

    def reasons_one(self, x: Mapping[Any, Any], count: int = MAX_FEATURES) -> Any:
        """Each field's share of the logit, the largest first, as `--reasons` gives them. All of
        them and the `intercept` add up to `score_one`."""
        if count < 1:
            raise ValueError(f"count is {count}, and must be 1 or more")
        found = reasons_of(self._pipeline.model, self._packed(x), min(count, MAX_FEATURES))
        return self._by_output([{r.field: r.share for r in each.reasons} for each in found])

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Exactly `learn_one` on each row in turn. `y` and `w` go by position, not by index."""
        from stream_logreg.api.frames import by_value

        rows = self._packed_rows(X)
        columns = [by_value(each, len(rows), self._read_label) for each in self._each_output(y)]
        self._run(rows, np.column_stack(columns), by_value(w, len(rows), read_weight))

    def predict_proba_many(self, X: Any) -> Any:
        """A frame with the columns `False` and `True`, and the index of `X`."""
        import pandas as pd

        def frame(p: Floats) -> Any:
            return pd.DataFrame({False: 1 - p, True: p}, X.index)

        return self._many(X, lambda logits: frame(self._probabilities(logits)))

    def predict_many(self, X: Any) -> Any:
        import pandas as pd

        return self._many(X, lambda logits: pd.Series(logits > 0, X.index))

    def score_many(self, X: Any) -> Any:
        import pandas as pd

        return self._many(X, lambda logits: pd.Series(logits, X.index))

    @classmethod
    def _of(cls, snapshot: Snapshot) -> Self:
        pipeline = without_challengers(snapshot.pipeline, *snapshot.pipeline.challengers)
        model = cls(
            **{
                name: value
                for group in (pipeline.settings.events, pipeline.settings.learning)
                for name, value in structs.asdict(group).items()
                if value != getattr(type(group)(), name)
            }
        )
        model._state = _State(snapshot._replace(pipeline=pipeline))
        # Events with `features` may have a field there that only shares the label's name.
        names = pipeline.model.vocabulary
        known = names.count_by_field("category")
        model._label_fields = [f for f in model._label_fields if not known[f] and names.slot(f) < 0]
        return model

    @property
    def _pipeline(self) -> Pipeline:
        return self._state.snapshot.pipeline

    def _packed(self, x: Mapping[Any, Any]) -> bytes:
        return self._flattened([features_of(x)])[0]

    def _packed_rows(self, X: Any) -> list[bytes]:
        from stream_logreg.api.frames import runs_of

        return [each for run in runs_of(X) for each in self._flattened(run)]

    def _flattened(self, events: list[Document]) -> list[bytes]:
        for field in self._label_fields:
            take(events, field)
        opened = [as_object(each) if len(each) == 1 else each for each in events]
        return self._pipeline.parser.flattener.flatten_all(opened)

    def _read_label(self, value: Any) -> float:
        return self._pipeline.parser.roles.read_label(value)

    def _logits(self, rows: list[bytes]) -> Floats:
        shape = len(rows), len(self._pipeline.outputs)
        return self._run(rows, np.full(shape, np.nan), None)

    def _run(self, rows: list[bytes], labels: Floats, weights: Floats | None) -> Floats:
        """Predict each row, and then learn it, unless there are no `weights`. Labels and logits are
        [rows, outputs]."""
        model, logits = self._pipeline.model, np.empty(labels.shape)
        for first in range(0, len(rows), _STEP_EVENTS):
            events = Events.of(rows[(at := slice(first, first + _STEP_EVENTS))], labels[at])
            events.weights[:] = 0 if weights is None else weights[at]
            batch = Batch.of(events).only_to_score() if weights is None else Batch.of(events)
            logits[at] = run_stages(Tracer(model, "none"), batch).forecasts.logits
        return logits

    def _many(self, X: Any, result_of: Callable[[Floats], Any]) -> Any:
        logits = self._logits(self._packed_rows(X))
        return self._by_output([result_of(each.copy()) for each in logits.T])

    def _probabilities(self, logits: Floats) -> Floats:
        if self._pipeline.settings.learning.model != "logistic":
            raise NotImplementedError("only the logistic model gives probabilities; use score_one")
        return probabilities(logits)

    def _each_output(self, y: Any) -> list[Any]:
        outputs = self._pipeline.outputs
        if len(outputs) == 1:
            return [y]
        if not hasattr(y, "keys") or not set(y.keys()) <= set(outputs):
            raise BadEventError(Reason.BAD_LABEL, f"y must be a dict with keys among {outputs}")
        return [y.get(output) for output in outputs]

    def _by_output(self, values: list[Any]) -> Any:
        outputs = self._pipeline.outputs
        return values[0] if len(outputs) == 1 else dict(zip(outputs, values, strict=True))
