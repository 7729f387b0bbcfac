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
        Metric(name, "summary", f"{what}, weighted. The mean is sum over count.", _OUTPUT),
        Metric(f"baseline_{name}", "summary", f"{what}, had it predicted the base rate.", _OUTPUT),
        Metric(f"recent_{name}", "gauge", f"{what} over about the last 10,000 labels.", _OUTPUT),
    ]


QUALITY = [
    *_losses("log_loss", "The logistic model's loss"),
    *_losses("perceptron_loss", "The perceptron's loss"),
    *_losses("squared_loss", "Adaline's loss"),
    Metric("labels", "counter", "Labels learned from.", _OUTPUT),
    Metric("positive_labels", "counter", "Those that were positive, each counted once.", _OUTPUT),
    Metric("one_class_labels", "gauge", "Labels in its whole life, while all are alike.", _OUTPUT),
    Metric("label_weight", "counter", "The weight of the labels learned from.", _OUTPUT),
    Metric("positives", "counter", "The weight of the positive labels.", _OUTPUT),
    Metric("expected_positives", "counter", "Probabilities given to labels, weighted.", _OUTPUT),
    Metric("squared_error", "counter", "Squared errors of probabilities (Brier).", _OUTPUT),
    Metric("true_positives", "counter", "The weight of positives predicted as 1.", _OUTPUT),
    Metric("false_positives", "counter", "The weight of negatives predicted as 1.", _OUTPUT),
    Metric("auc", "gauge", "Area under the ROC curve since the process started.", _OUTPUT),
    Metric("recent_auc", "gauge", "The same over about the last 10,000 labels.", _OUTPUT),
    Metric("probability", "histogram", "Published probabilities.", _OUTPUT, _PROBABILITIES),
    Metric("base_rate", "gauge", "The share of positives in all that it has learned.", _OUTPUT),
    Metric("drift_alarms", "counter", "Times that the loss was found to have worsened."),
    Metric("lane_share", "gauge", "A lane's share of the served logit.", ("lane",)),
    Metric("river_checked_events", "counter", "Events whose update river has repeated."),
    Metric("river_difference", "gauge", "The largest relative difference from river so far."),
    Metric("step", "gauge", "Events that the model has learned in its whole life."),
    Metric("features", "gauge", "Slots in use, shared ones included."),
    Metric("max_features", "gauge", "The slots at which names are dropped, or new ones share."),
    Metric(
        "entities",
        "gauge",
        "Values and pairs with a history, and evicted events' entities.",
        ("kind",),
    ),
    Metric("max_entities", "gauge", "The number of any kind at which some are evicted."),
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
        "The share of the published model's loss that a challenger has saved since it joined.",
        _CANDIDATE,
    ),
    Metric("candidate_least_gain", "gauge", "The low end of its 95% interval.", _CANDIDATE),
    Metric(
        "last_change_timestamp_seconds",
        "gauge",
        "When an operator last did this to the model.",
        ("action",),
    ),
]

SLICES = [
    *(
        Metric(f"slice_{name}", "summary", f"One slice's `{name}`.", _SLICE)
        for loss in _LOSSES
        for name in (loss, f"baseline_{loss}")
    ),
    Metric("slice_positives", "counter", "The weight of its positive labels.", _SLICE),
    Metric("slice_expected_positives", "counter", "Probabilities given to its labels.", _SLICE),
]

_FIELD, _SIDED = ("field",), ("field", "side")

INPUTS = [
    Metric("field_influence", "gauge", "A field's share of what moves the logit, roughly.", _FIELD),
    Metric("field_presence", "summary", "1 for a sampled event that has it, else 0.", _FIELD),
    Metric("field_learned_presence", "gauge", "The share of learned events that had it.", _FIELD),
    Metric("field_level", "summary", "Standard deviations from the learned mean.", _SIDED),
    Metric(
        "field_log2_size",
        "summary",
        "Doublings between a nonzero number's size and the learned geometric mean.",
        _SIDED,
    ),
]

STREAM = [
    Metric("events", "counter", "Records read."),
    Metric("passed_over", "counter", "Those that --where left out, or that were recorded twice."),
    Metric("predictions", "counter", "Predictions published, or given by `serve`."),
    Metric("learned", "counter", "Events learned."),
    Metric("rejected", "counter", "Records rejected.", ("reason",)),
    Metric("numbers_read_from_text", "counter", "Values of numeric fields that came as strings."),
    Metric("join", "counter", "What became of events and labels in the join.", ("outcome",)),
    Metric("join_labels", "counter", "Labels that came to the join, whether or not they matched."),
    Metric(
        "join_label_delay_seconds",
        "histogram",
        "From an event to its first label, in the stream's time, if that came within the window.",
        buckets=_LABEL_SECONDS,
    ),
    Metric("join_pending", "gauge", "Events that wait for a label, or for their window to close."),
    Metric("join_held_seconds", "gauge", "How far the slowest partition holds windows back."),
    Metric(
        "join_withheld_positives",
        "gauge",
        "Positives in a row, while they are not learned because other events get no label.",
        _OUTPUT,
    ),
    Metric(
        "join_max_pending", "gauge", "The number of waiting events past which some are evicted."
    ),
    Metric(
        "first_labels_due_timestamp_seconds",
        "gauge",
        "This process's start plus the label window, until the join has taught anything.",
    ),
    Metric("lag_records", "gauge", "Offsets not yet learned.", ("topic", "partition")),
    Metric(
        "prediction_delay_seconds",
        "histogram",
        "From a record's timestamp to the commit of its prediction.",
        buckets=_SECONDS,
    ),
]

PROCESS = [
    Metric("role", "gauge", "1 for the role that this instance has now.", ("role",)),
    Metric("commit_duration_seconds", "histogram", "Commits, by kind.", ("kind",), _SECONDS),
    Metric("last_commit_timestamp_seconds", "gauge", "When this instance last committed."),
    Metric("state_written_bytes", "counter", "Bytes written to the state log."),
    Metric("state_differences", "counter", "Times that a follower's model was not the learner's."),
    Metric("recoveries", "counter", "Times that a failure made this instance read its state anew."),
    Metric("build_info", "gauge", "Always 1.", ("version",)),
]

SERVING = [
    Metric(
        "request_duration_seconds",
        "histogram",
        "Requests to /predict, by HTTP status.",
        ("status",),
        _REQUEST_SECONDS,
    ),
    Metric(
        "model_timestamp_seconds",
        "gauge",
        "When the served model's last commit was written, heartbeats included.",
    ),
    Metric("recorded", "counter", "Events that --record has put on the input topic."),
    Metric("unrecorded", "counter", "Those that a full buffer or a refusal has kept from it."),
    Metric("recording_buffer_bytes", "gauge", "Of those that wait to be written."),
]

CATALOGUE = {
    metric.name: metric
    for metric in (*QUALITY, *CHALLENGERS, *SLICES, *INPUTS, *STREAM, *PROCESS, *SERVING)
}
