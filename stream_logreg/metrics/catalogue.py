"""Every metric, once. The collector, the reference page and the dashboards all draw on this.

Sums are counters that start at zero in each process and count only what was committed, so rates
add up correctly over any window and any number of instances. No label holds a feature, an id or
the text of an error, but for the names of the fields that are watched and the values of a field
that `--slice` names.
"""

from dataclasses import dataclass
from typing import Literal

PREFIX = "stream_logreg_"


@dataclass(frozen=True)
class Metric:
    name: str  # without the prefix, and without a counter's "_total"
    kind: Literal["counter", "gauge", "summary", "histogram"]
    help: str
    labels: tuple[str, ...] = ()  # besides "model", which every metric has
    buckets: tuple[float, ...] = ()

    @property
    def exposed_name(self) -> str:
        return PREFIX + self.name + "_total" * (self.kind == "counter")


_OUTPUT = ("output",)
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600)
_HOURS = (
    0.25,
    0.5,
    1,
    2,
    6,
    12,
    *(24 * days for days in (1, 2, 4, 7, 14, 21, 30, 45, 60, 90, 180)),
)
_LABEL_SECONDS = (1, 3, 10, 30, 60, 180, 420, *(3600 * hours for hours in _HOURS))
_REQUEST_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_PROBABILITIES = (1e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.97, 0.99, 1)


def _losses(name: str, what: str) -> list[Metric]:
    return [
        Metric(name, "summary", f"{what}, weighted.", _OUTPUT),
        Metric(f"baseline_{name}", "summary", f"{what} if it predicted the base rate.", _OUTPUT),
        Metric(f"recent_{name}", "gauge", f"{what} over about the last 10,000 labels.", _OUTPUT),
    ]


QUALITY = [
    *_losses("log_loss", "The logistic model's loss"),
    *_losses("perceptron_loss", "The perceptron's loss"),
    *_losses("squared_loss", "Adaline's loss"),
    Metric("labels", "counter", "Labels learned from.", _OUTPUT),
    Metric("positive_labels", "counter", "Positive labels, unweighted.", _OUTPUT),
    Metric("one_class_labels", "gauge", "Labels ever learned, if all are of one class.", _OUTPUT),
    Metric("label_weight", "counter", "Labels, weighted.", _OUTPUT),
    Metric("positives", "counter", "Positive labels, weighted.", _OUTPUT),
    Metric("expected_positives", "counter", "Predicted probabilities, weighted.", _OUTPUT),
    Metric("squared_error", "counter", "Squared errors of probabilities (Brier).", _OUTPUT),
    Metric("true_positives", "counter", "Positives predicted as 1, weighted.", _OUTPUT),
    Metric("false_positives", "counter", "Negatives predicted as 1, weighted.", _OUTPUT),
    Metric("auc", "gauge", "ROC AUC since the process started.", _OUTPUT),
    Metric("recent_auc", "gauge", "ROC AUC over about the last 10,000 labels.", _OUTPUT),
    Metric("probability", "histogram", "Published probabilities.", _OUTPUT, _PROBABILITIES),
    Metric("base_rate", "gauge", "The share of positives in all learned labels.", _OUTPUT),
    Metric("drift_alarms", "counter", "Significant rises in the loss."),
    Metric("lane_share", "gauge", "A lane's share of the served logit.", ("lane",)),
    Metric("river_checked_events", "counter", "Updates checked against river."),
    Metric("river_difference", "gauge", "The largest relative difference from river so far."),
    Metric("step", "gauge", "Events that the model has ever learned."),
    Metric("features", "gauge", "Features with a weight, including shared buckets."),
    Metric("max_features", "gauge", "The limit set by --max-features."),
    Metric("entities", "gauge", "Entries in the entity history.", ("kind",)),
    Metric("max_entities", "gauge", "The limit set by --max-entities, for each kind."),
]

_LOSSES = ("log_loss", "perceptron_loss", "squared_loss")
_CANDIDATE, _SLICE = ("candidate",), ("field", "value", "output")

CHALLENGERS = [
    *(
        Metric(f"candidate_{loss}", "summary", f"A challenger's `{loss}`.", _CANDIDATE + _OUTPUT)
        for loss in _LOSSES
    ),
    Metric(
        "candidate_gain",
        "gauge",
        "The share of the published model's loss that a challenger has saved so far.",
        _CANDIDATE,
    ),
    Metric("candidate_least_gain", "gauge", "The gain's lower 95% bound.", _CANDIDATE),
    Metric(
        "last_change_timestamp_seconds",
        "gauge",
        "When an operator last took this action.",
        ("action",),
    ),
]

SLICES = [
    *(
        Metric(f"slice_{name}", "summary", f"One slice's `{name}`.", _SLICE)
        for loss in _LOSSES
        for name in (loss, f"baseline_{loss}")
    ),
    Metric("slice_positives", "counter", "One slice's positive labels, weighted.", _SLICE),
    Metric("slice_expected_positives", "counter", "One slice's probabilities, weighted.", _SLICE),
]

_FIELD, _SIDED = ("field",), ("field", "side")

INPUTS = [
    Metric("field_influence", "gauge", "A field's approximate share of the logit.", _FIELD),
    Metric("field_presence", "summary", "1 if a sampled event has the field, else 0.", _FIELD),
    Metric("field_learned_presence", "gauge", "The field's presence in learned events.", _FIELD),
    Metric("field_level", "summary", "Standard deviations from the learned mean.", _SIDED),
    Metric(
        "field_log2_size",
        "summary",
        "Log2 of a nonzero magnitude over the learned geometric mean.",
        _SIDED,
    ),
]

STREAM = [
    Metric("events", "counter", "Records read."),
    Metric("passed_over", "counter", "Records skipped by --where, or recorded twice."),
    Metric("predictions", "counter", "Predictions published, or given by `serve`."),
    Metric("learned", "counter", "Events learned."),
    Metric("rejected", "counter", "Records rejected.", ("reason",)),
    Metric("numbers_read_from_text", "counter", "Numeric values that arrived as strings."),
    Metric("join", "counter", "Events and labels in the join, by outcome.", ("outcome",)),
    Metric("join_labels", "counter", "Labels received, matched or not."),
    Metric(
        "join_label_delay_seconds",
        "histogram",
        "Event time from an event to its first label, within the window.",
        buckets=_LABEL_SECONDS,
    ),
    Metric("join_pending", "gauge", "Events waiting in the join."),
    Metric("join_held_seconds", "gauge", "How long the slowest partition delays windows."),
    Metric(
        "join_withheld_positives",
        "gauge",
        "Consecutive positives not learned because no negatives arrive.",
        _OUTPUT,
    ),
    Metric("join_max_pending", "gauge", "The limit set by --max-pending."),
    Metric(
        "first_labels_due_timestamp_seconds",
        "gauge",
        "Process start plus the label window, until the first label is learned.",
    ),
    Metric("lag_records", "gauge", "Consumer lag.", ("topic", "partition")),
    Metric(
        "prediction_delay_seconds",
        "histogram",
        "Time from a record's timestamp to its committed prediction.",
        buckets=_SECONDS,
    ),
]

PROCESS = [
    Metric("role", "gauge", "1 for this instance's current role.", ("role",)),
    Metric("commit_duration_seconds", "histogram", "Commit latency.", ("kind",), _SECONDS),
    Metric("last_commit_timestamp_seconds", "gauge", "When this instance last committed."),
    Metric("state_written_bytes", "counter", "Bytes written to the state log."),
    Metric("state_differences", "counter", "Times this copy differed from the learner's model."),
    Metric("recoveries", "counter", "State reloads after a failure."),
    Metric("build_info", "gauge", "Always 1.", ("version",)),
]

SERVING = [
    Metric(
        "request_duration_seconds",
        "histogram",
        "Latency of /predict, by HTTP status.",
        ("status",),
        _REQUEST_SECONDS,
    ),
    Metric(
        "model_timestamp_seconds",
        "gauge",
        "Time of the served model's last commit or heartbeat.",
    ),
    Metric("recorded", "counter", "Events written by --record."),
    Metric("unrecorded", "counter", "Events dropped by --record: buffer full, or write refused."),
    Metric("recording_buffer_bytes", "gauge", "Bytes waiting to be recorded."),
]

CATALOGUE = {
    metric.name: metric
    for metric in (*QUALITY, *CHALLENGERS, *SLICES, *INPUTS, *STREAM, *PROCESS, *SERVING)
}
