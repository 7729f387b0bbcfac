"""What a process tells the outside: its metrics, its health, and a progress line."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum

import numpy as np

from stream_logreg.clock import Clock
from stream_logreg.config.change import Change
from stream_logreg.config.model import ModelSettings
from stream_logreg.events.fields import quote
from stream_logreg.events.records import Reason
from stream_logreg.join.turn import JoinOutcome
from stream_logreg.kafka.protocol import Offsets
from stream_logreg.kafka.stream import MAX_BATCH_RECORDS
from stream_logreg.log.entries import Kind
from stream_logreg.log.writer import LogWriter
from stream_logreg.metrics import catalogue
from stream_logreg.metrics.accounts import Counts, Scorecard
from stream_logreg.metrics.inputs import InputWatch, base_rates
from stream_logreg.metrics.readings import Readings
from stream_logreg.metrics.scores import LOSS_NAMES, SUMS
from stream_logreg.metrics.slices import OTHER, LiveSlicer
from stream_logreg.model.entities.entities import Entities
from stream_logreg.model.ieee import probabilities
from stream_logreg.pipeline import Pipeline
from stream_logreg.replay.cautions import (
    FEWEST_OF_ONE_CLASS,
    UNWATCHED,
    one_class_cautions,
    reading_cautions,
    self_labelled_cautions,
    unmatched_cautions,
    withheld_cautions,
)
from stream_logreg.replay.signs.signs import Signs
from stream_logreg.result import StepResult
from stream_logreg.service.comparisons import Comparisons
from stream_logreg.service.spot_check import SpotCheck

log = logging.getLogger(__name__)

PROGRESS_EVERY_S = 10.0
# Several client deadlines can pass in one turn of a loop that is alive and well.
STUCK_AFTER_S = 120.0
ADVISE_AFTER_EVENTS = 200
HELD_AFTER_MS = 3_600_000  # rare labels keep a short window behind as a matter of course
# A metric's name, and the name of the sum that it shows.
_SUMS = {name: name for name in ("labels", "positives", "true_positives", "false_positives")}
_SUMS |= {"label_weight": "weight"}
_PROBABILITY_SUMS = {"expected_positives": "predicted", "squared_error": "squared_error"}


class Role(StrEnum):
    RESTORING = "restoring"
    STANDBY = "standby"
    LEARNER = "learner"


class Monitor:
    def __init__(
        self,
        name: str,
        settings: ModelSettings,
        threshold: float,
        clock: Clock,
        slices: Sequence[str] = (),
    ) -> None:
        """`settings` are the process's. Those of the model that it is shown take their place."""
        self.readings = readings = Readings(name, self._show_accounts)
        self.spot_check = SpotCheck(readings, lambda: sum(self.lag.values()) > MAX_BATCH_RECORDS)
        self.role = Role.RESTORING
        self.lag: Offsets = {}
        self._given, self._threshold, self._clock = settings, threshold, clock
        self._counts, self._comparisons = Counts(), Comparisons(readings)
        self._inputs = InputWatch(readings, clock)
        self.slice_fields = slices  # which each step must be asked for
        self._slicers = {field: LiveSlicer(field) for field in slices}
        self._turned_s = self._reported_s = clock.monotonic_s()
        self._reported_events = 0
        self._advised: set[str] = set()
        self._holdups: dict[str, str] = {}
        self._entity_fields: list[str] = []
        self._last_forgetting: Change | None = None
        self._start_scores(settings)
        self._adopt(settings)

        # A counter that appears only with its first increase hides that increase from `rate`.
        readings.set("state_written_bytes", 0)
        readings.observe("prediction_delay_seconds", [])
        for kind in (Kind.LEARN, Kind.SNAPSHOT, Kind.HEARTBEAT):
            readings.observe("commit_duration_seconds", [], kind)

    def _start_scores(self, settings: ModelSettings) -> None:
        self._settings, self._scorecard = settings, Scorecard(settings, self._threshold)
        self._signs = Signs(len(settings.events.label))
        self._loss = LOSS_NAMES[settings.learning.model]
        self._probable = settings.events.label if settings.learning.model == "logistic" else ()
        for metric in catalogue.QUALITY:
            if "output" in metric.labels:
                self.readings.clear(metric.name)
        for output in self._probable:
            self.readings.observe("probability", [], output)

    def _adopt(self, settings: ModelSettings) -> None:
        if _scoring(settings) != _scoring(self._settings):
            self._start_scores(settings)
        self._settings, window = settings, settings.join.label_window
        now_s = self._clock.wall_ms() / 1000
        self._labels_due_s = now_s + window.total_seconds() if window else None
        for metric in catalogue.STREAM:
            if metric.name.startswith(("join", "first_labels")):
                self.readings.clear(metric.name)
        self.readings.set("join_max_pending", settings.join.max_pending if window else None)
        if window:
            self.readings.observe("join_label_delay_seconds", [])
        self.readings.set("max_features", settings.events.max_features)
        self.readings.set("max_entities", settings.events.max_entities)
        if differences := settings.differences(self._given):
            log.warning("following the model's stored settings: %s", "; ".join(differences))

    def is_alive(self) -> bool:
        return self._clock.monotonic_s() - self._turned_s < STUCK_AFTER_S

    def is_ready(self) -> bool:
        return self.role is not Role.RESTORING

    def turned(self) -> None:
        self._turned_s = self._clock.monotonic_s()
        if self._turned_s - self._reported_s >= PROGRESS_EVERY_S:
            self.report_progress()

    def become(self, role: Role) -> None:
        if role is Role.STANDBY and self.role is not role:
            log.info("standing by: another instance is the learner, or was a moment ago")
        self.role = role

    def recovering(self) -> None:
        self.role, self.lag = Role.RESTORING, {}

    def show_model(self, pipeline: Pipeline) -> None:
        model, show = pipeline.model, self.readings.set
        with self.readings.lock:
            self._inputs.follow(model)
            if pipeline.settings != self._settings:
                self._adopt(pipeline.settings)
            self._comparisons.show(pipeline)
            self._heed_forgetting(pipeline)
            for action, time_ms in {each.kind: each.time_ms for each in pipeline.changes}.items():
                show("last_change_timestamp_seconds", time_ms / 1000, action)
            show("step", pipeline.step_count)
            show("features", len(model.vocabulary))
            self._show_entities(model.entities)
            for name, (count, _) in zip(pipeline.outputs, model.labels_of_one_class(), strict=True):
                show("one_class_labels", count, name)
            for name, share in zip(self._probable, base_rates(model), strict=False):
                show("base_rate", share, name)
            if join := pipeline.join:
                show("join_pending", pipeline.pending)
                show("join_held_seconds", join.held_ms / 1000)
                for name, count in zip(pipeline.outputs, join.unlearned_positives, strict=True):
                    show("join_withheld_positives", count, name)
                due_s = None if join.state.watch[0].has_taught else self._labels_due_s
                show("first_labels_due_timestamp_seconds", due_s)
            self.readings.clear("lane_share")
            for lane, share in model.lane_shares().items():
                show("lane_share", share, lane)

    def _heed_forgetting(self, pipeline: Pipeline) -> None:
        """The log cannot say which value was forgotten, so every slice begins anew."""
        last = next((each for each in reversed(pipeline.changes) if each.kind == "forget"), None)
        if last != self._last_forgetting:
            self._last_forgetting = last
            self._slicers = {field: LiveSlicer(field) for field in self.slice_fields}
            for sums in self._scorecard.slice_sums.values():
                sums[0], sums[1:] = sums.sum(axis=0), 0

    def _show_entities(self, entities: Entities | None) -> None:
        self.readings.clear("entities")
        for kind, count in entities.counts.items() if entities else ():
            self.readings.set("entities", count, kind)
        if (fields := entities.fields if entities else []) != self._entity_fields:
            log.info("keeping a history of: %s", ", ".join(map(quote, fields)) or "no field")
            self._entity_fields = fields

    @contextmanager
    def committing(self, kind: Kind, writer: LogWriter) -> Iterator[None]:
        started_s, log_bytes = self._clock.monotonic_s(), writer.log_bytes
        yield
        took_s = self._clock.monotonic_s() - started_s
        self.readings.observe("commit_duration_seconds", [took_s], kind)
        self.readings.set("last_commit_timestamp_seconds", self._clock.wall_ms() / 1000)
        self.readings.add("state_written_bytes", writer.log_bytes - log_bytes)

    def count(self, pipeline: Pipeline, result: StepResult) -> None:
        """Count a step, once it is committed."""
        batch, forecasts = result.batch, result.published.forecasts
        times_ms = result.records.times_ms[result.answered]
        delays_s = np.maximum(self._clock.wall_ms() - times_ms[times_ms > 0], 0) / 1000
        with self.readings.lock:
            self._counts.add(result)
            sums = self._scorecard.slice_sums
            slices = {
                field: each.slices_of(result, sums[field]) for field, each in self._slicers.items()
            }
            alarms = self._scorecard.add(batch, forecasts, slices)
            self._comparisons.count(pipeline, result)
            self.readings.observe("prediction_delay_seconds", delays_s)
            if pipeline.join:
                delays_ms, stands_for = result.joined.delays.T
                self.readings.observe(
                    "join_label_delay_seconds", delays_ms / 1000, weights=stands_for
                )
            for name, logits in zip(self._probable, forecasts.logits.T, strict=False):
                self.readings.observe("probability", probabilities(logits[batch.scored]), name)
            self.show_model(pipeline)
            self._inputs.sample(batch)
        self.spot_check.observe(pipeline.model, result.published.traces)
        # A late label's forecast has the step at which it was made, a whole delay earlier.
        for since in alarms:
            log.warning("drift: the loss has worsened, at step %d", pipeline.step_count - since)
        self._tell_of_join(pipeline, result)
        for name in result.overflowed:
            log.warning("the challenger %s is dropped, because its weights overflowed", name)
        self._signs.add(result)
        self.advise(pipeline)
        if result.published.numbers_read_from_text:
            log.warning("a numeric field arrives as strings, which are read as numbers")

    def _tell_of_join(self, pipeline: Pipeline, result: StepResult) -> None:
        """Say why it learns nothing, once each time that this begins."""
        if not (join := pipeline.join):
            return
        found = {"withheld": " ".join(withheld_cautions(pipeline))}
        if join.held_ms > max(join.window_ms, HELD_AFTER_MS):
            found["held"] = (
                "windows are held open by a partition or the labels topic, which is silent or"
                f" {join.held_ms // 1000:,} s behind the events"
            )
        if (leap_ms := join.leap_ms) > join.window_ms:
            found["leap"] = (
                f"the events' time has leapt {leap_ms // 1000:,} s ahead."
                " It may be wrong, so no window closes until about a window's worth of them agree"
            )
        if count := result.joined.counts[JoinOutcome.UNWATCHED]:
            found["unwatched"] = UNWATCHED.format(count) + " More may follow."
        elif "unwatched" in self._holdups and not result.batch.learns.any():
            found["unwatched"] = self._holdups["unwatched"]
        for kind, text in found.items():
            if text and not self._holdups.get(kind):
                log.warning("%s", text)
        self._holdups = found

    def advise(self, pipeline: Pipeline, is_over: bool = False) -> None:
        """Say what `replay` would of the input so far, each thing once."""
        counts, step = self._counts, pipeline.model.age
        fewest = 1 if is_over else FEWEST_OF_ONE_CLASS
        found = {"one class": one_class_cautions(pipeline, fewest)}
        kind = "unmatched" if counts.has_seen_a_window_close else "not matched yet"
        found[kind] = unmatched_cautions(pipeline, counts, shows_ids=False)
        found["self-labelled"] = self_labelled_cautions(pipeline, counts)
        found |= {kind: [text] for kind, text in self._signs.of_labels(pipeline, counts).items()}
        if (is_over or self._signs.leaks.is_ample) and "leaks" not in self._advised:
            self._advised.add("leaks")
            for caution in self._signs.of_leaks(pipeline):
                log.warning("%s", caution)
        # Settings are likeliest to be wrong in a new model, which is also quick to look through.
        if counts.predictions >= ADVISE_AFTER_EVENTS and "reading" not in self._advised:
            self._advised.add("reading")
            if not step and not pipeline.join:
                log.warning(
                    "no event so far had a label; `replay` lists the fields, and see --label"
                )
            cautions = reading_cautions(pipeline) if step < 100_000 else []
            for caution in cautions + self._signs.of_first_events(pipeline):
                log.warning("%s", caution)
        for kind, cautions in found.items():
            if cautions and kind not in self._advised:
                self._advised.add(kind)
                log.warning("%s", " ".join(cautions))

    def report_progress(self) -> None:
        """Log one line, unless nothing has happened since the last."""
        now_s, counts = self._clock.monotonic_s(), self._counts
        if counts.events > self._reported_events:
            rate = (counts.events - self._reported_events) / max(now_s - self._reported_s, 1e-3)
            parts = [f"{counts.events:,} events ({rate:,.0f}/s)", f"{counts.learned:,} learned"]
            parts += [f"{counts.passed_over:,} passed over"] * bool(counts.passed_over)
            parts += [f"{count:,} rejected as {why}" for why, count in counts.rejected.items()]
            if (recent := self._scorecard.scores.summary(recent=True)).loss is not None:
                name = self._loss.replace("_", " ")
                parts += [f"recent {name} {recent.loss:.4f} (base rate {recent.baseline_loss:.4f})"]
            if self.lag:
                parts.append(f"lag {sum(self.lag.values()):,}")
            log.info("%s", ", ".join(parts))
        self._reported_s, self._reported_events = now_s, counts.events

    def _show_accounts(self) -> None:
        show, counts, card, role = self.readings.set, self._counts, self._scorecard, self.role
        for name in ("events", "passed_over", "predictions", "learned", "numbers_read_from_text"):
            show(name, getattr(counts, name))
        for reason in Reason:
            show("rejected", counts.rejected[reason], reason)
        for outcome in JoinOutcome if self._settings.join.label_window else ():
            show("join", counts.join[outcome], outcome)
        show("join_labels", counts.join_labels if self._settings.join.label_window else None)
        for each in Role:
            show("role", each is role, each)
        self.readings.clear("lag_records")
        for partition, records in self.lag.items():
            show("lag_records", records, partition.topic, str(partition.number))

        show("drift_alarms", len(card.drift_alarms))
        for output, name in enumerate(self._settings.events.label):
            sums, recent = card.scores.sums(output), card.scores.summary(output, recent=True)
            for metric, key in (_SUMS | _PROBABILITY_SUMS if self._probable else _SUMS).items():
                show(metric, sums[key], name)
            show("positive_labels", int(card.positive_labels[output]), name)
            show(self._loss, (sums["weight"], sums["loss"]), name)
            show(f"baseline_{self._loss}", (sums["weight"], sums["baseline_loss"]), name)
            show("auc", card.scores.summary(output).auc, name)
            # A former learner's recent scores would stand still beside its successor's.
            show(f"recent_{self._loss}", recent.loss if role is Role.LEARNER else None, name)
            show("recent_auc", recent.auc if role is Role.LEARNER else None, name)
        self._show_slices()
        self._inputs.show()

    def _show_slices(self) -> None:
        show = self.readings.set
        for metric in catalogue.SLICES:
            self.readings.clear(metric.name)
        for field, slicer in self._slicers.items():
            for value, place in ({OTHER: 0} | slicer.values).items():
                by_output = self._scorecard.slice_sums[field][place].tolist()
                for output, row in zip(self._settings.events.label, by_output, strict=True):
                    sums, labels = dict(zip(SUMS, row, strict=True)), (field, value, output)
                    baseline = sums["weight"], sums["baseline_loss"]
                    show(f"slice_{self._loss}", (sums["weight"], sums["loss"]), *labels)
                    show(f"slice_baseline_{self._loss}", baseline, *labels)
                    show("slice_positives", sums["positives"], *labels)
                    if self._probable:
                        show("slice_expected_positives", sums["predicted"], *labels)


def _scoring(settings: ModelSettings) -> object:
    """Sums that differ in this cannot be added up."""
    return settings.events.label, settings.learning.model, settings.learning.negative_sample_rate
