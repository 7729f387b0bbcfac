"""Reading format 1, which release 0.1.0 wrote. Nothing else knows of it, and it is never written.

Its payloads are not compressed. A commit holds the rows that changed, and a snapshot is the change
from an empty model. It names neither lanes nor columns, so those of that release are listed here.
"""

import functools
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from stream_logreg.arrays import StoredArray, copy_into
from stream_logreg.config.model import LearningSettings, ModelSettings
from stream_logreg.events import packed
from stream_logreg.events.packed import pack, unpack
from stream_logreg.events.selection import canonical
from stream_logreg.features.as_given import NUMERIC_STREAK
from stream_logreg.features.names import END
from stream_logreg.join.join import LabelJoin
from stream_logreg.join.pool import Pool
from stream_logreg.join.saved import SavedJoin
from stream_logreg.model.layout import ROWS_USED, UNFINISHED
from stream_logreg.model.model import Model
from stream_logreg.model.rule import Constants, Lane, Rule
from stream_logreg.pipeline import Pipeline
from stream_logreg.store import format_2
from stream_logreg.store.format_2 import Pending
from stream_logreg.store.provenance import Provenance


class _Changes(msgspec.Struct):
    removed: list[str]
    written: list[Pending]


class _Join(msgspec.Struct):
    event_clock: format_2.OldClock
    label_clock: format_2.OldClock
    arrivals: int
    events_nest: bool  # not used
    waiting: _Changes
    early: _Changes
    settled: _Changes


class _Body(msgspec.Struct):
    names: bytes
    arrays: dict[str, StoredArray]
    join: _Join | None
    # In a snapshot only:
    settings: ModelSettings | None = None
    provenance: Provenance | None = None


def upgrade_entry(value: bytes) -> bytes:
    """A record of the state log, as the present format would have it."""
    if not value.startswith(b"\xa4type\xa8commit/1", 1):
        return value
    commit = msgspec.msgpack.decode(value)
    return msgspec.msgpack.encode(commit | {"type": "commit/2", "snapshots": commit["marks"]})


def read_snapshot(data: memoryview) -> tuple[Pipeline, Provenance]:
    body = msgspec.msgpack.decode(data, type=_Body)
    if body.settings is None or body.provenance is None:
        raise ValueError("it holds a change to a model, not a whole one")
    events = msgspec.structs.replace(format_2.upgrade_settings(body.settings.events), derive=False)
    learning = format_2.upgrade_learning(body.settings.learning)
    rule = Rule(_lanes(learning), Constants(5.0, 4.0, 10.0, 0.2, 1e-4, 10.0))
    pipeline = Pipeline(
        ModelSettings(events, learning, body.settings.join),
        Model(learning, events, rule),
    )
    pipeline.join = _Unfolded.of(pipeline.settings)
    _apply(pipeline, body)
    return pipeline, body.provenance


def read_commit(data: memoryview) -> Callable[[Pipeline], None]:
    return functools.partial(_apply, body=msgspec.msgpack.decode(data, type=_Body))


def _apply(pipeline: Pipeline, body: _Body) -> None:
    model, arrays = pipeline.model, {name: each.view() for name, each in body.arrays.items()}
    model.vocabulary.extend(_canonical_names(body.names, model))
    model.vocabulary.streaks[:] = NUMERIC_STREAK  # one number made a field numeric
    tickets, logits = arrays["tickets"], arrays["ticket_table"]
    model.reserve(int(arrays["counters"][ROWS_USED]), int(tickets.max(initial=-1)) + 1)
    table, counters, totals, mixers = model.parameters
    columns = [model.columns.index(name) for name in _columns(model)]
    table[arrays["rows"][:, np.newaxis], columns] = arrays["table"]
    counters[:UNFINISHED], mixers[:] = arrays["counters"], arrays["mixers"]
    copy_into(totals, arrays["totals"])
    waiting = model.waiting
    waiting.lane_logits[tickets], waiting.logits[tickets] = logits[..., :-3], logits[..., -3]
    waiting.baseline_logits[tickets], waiting.steps[tickets] = logits[..., -2], logits[:, 0, -1]
    model.make_scratch()
    vars(model).pop("groups", None)

    if isinstance(pipeline.join, _Unfolded) and body.join:
        pipeline.join.apply(body.join, has_taught=model.step > 0)


class _Unfolded(LabelJoin):
    """Commits name entries by id, so they are applied to dicts. The pool is made when needed."""

    def __init__(self, settings: ModelSettings, window_ms: int, *others: Any) -> None:
        super().__init__(settings, window_ms, *others)
        self._tables: list[dict[str, Pending]] = [{}, {}, {}]

    def apply(self, old: _Join, has_taught: bool) -> None:
        clocks = format_2.OldClocks(old.event_clock, old.label_clock)
        self._state = format_2.OldState(clocks, old.arrivals, has_taught)
        self.state = format_2.upgrade_state(self._state, self._outputs)
        packed.check([each.features for each in old.waiting.written])
        old.waiting.written[:] = map(_canonical_features, old.waiting.written)
        for table, changes in zip(self._tables, (old.waiting, old.early, old.settled), strict=True):
            for entry_id in changes.removed:
                del table[entry_id]
            table |= {each.id: each for each in changes.written}
        vars(self).pop("_pool", None)

    @functools.cached_property
    def _pool(self) -> Pool:  # type: ignore[override]
        old = format_2.OldJoin(self._state, *(list(each.values()) for each in self._tables))
        stored = format_2.upgrade_join(old, self._outputs).stored()
        self.restore(SavedJoin.of(stored, self._outputs, 1)._replace(state=self.state))
        return self._pool


def _canonical_names(names: bytes, model: Model) -> bytes:
    """Text is now read in one Unicode form. A name that was learned in another takes that form,
    unless the model knows both."""
    text = names.decode(errors="surrogateescape")
    if canonical(text) == text:
        return names
    end = bytes([END]).decode(errors="surrogateescape")
    known = set((model.vocabulary.save() + names).decode(errors="surrogateescape").split(end))
    renamed = (name if canonical(name) in known else canonical(name) for name in text.split(end))
    return end.join(renamed).encode(errors="surrogateescape")


def _canonical_features(entry: Pending) -> Pending:
    def tidy(value: Any) -> Any:
        if type(value) is list:
            return sorted(set(map(canonical, value)))
        return canonical(value) if type(value) is str else value

    fields = unpack(entry.features)
    tidied = {canonical(name): tidy(value) for name, value in fields.items()}
    return entry if tidied == fields else msgspec.structs.replace(entry, features=pack(tidied))


def _lanes(settings: LearningSettings) -> tuple[Lane, ...]:
    name, batched = settings.optimizer, settings.batch_size > 1
    if name != "auto":
        return (Lane(name, name, settings.learning_rate or (0.01 if name == "sgd" else 0.1)),)
    if settings.model == "perceptron":
        return (Lane("sgd", "sgd", 1.0),)
    if settings.model == "adaline":
        return (Lane("adagrad", "adagrad", 0.1) if batched else Lane("bayes", "bayes", 0.1, 1e-4),)
    if batched:
        sgd = Lane("sgd", "sgd", 0.05), Lane("fast_sgd", "sgd", 0.5)
        return *sgd, Lane("adagrad", "adagrad", 0.2), Lane("fast_adagrad", "adagrad", 1.0)
    bayes = [("cautious", 0.1, 1e-5), ("bold", 2.0, 0.0), ("tracking", 0.5, 0.03)]
    return Lane("sgd", "sgd", 0.1), *(
        Lane(name, "bayes", rate, drift) for name, rate, drift in bayes
    )


def _columns(model: Model) -> list[str]:
    memory = {"adagrad": ["squares"], "ftrl": ["squares", "sums"], "bayes": ["certainty"]}
    lanes = model.rule.lanes
    block = [f"{lane.name}/weight" for lane in lanes]
    block += [f"{lane.name}/{each}" for lane in lanes for each in memory.get(lane.optimizer, [])]
    if model.settings.batch_size > 1:
        block += [*(f"{lane.name}/gradient" for lane in lanes), "batch_events"]
    scaling = ["count", "mean", "variance", "first_step", "misfits"] * model.settings.scale
    return scaling + [f"{output}/{name}" for output in range(model.outputs) for name in block]
