"""The model quality dashboard: are the predictions any good?"""

from grafana_foundation_sdk.builders.common import ScaleDistributionConfig
from grafana_foundation_sdk.models import units
from grafana_foundation_sdk.models.common import ScaleDistribution

from deploy.monitoring.panels import (
    SELECTOR,
    Panel,
    alerts_tile,
    board,
    durations,
    graph,
    marks,
    spread,
    tile,
)
from deploy.monitoring.queries import CANDIDATE, FIELD, MODEL, OUTPUT, SLICE, Queries
from deploy.monitoring.rules import FAR_DEVIATIONS, FAR_TIMES
from stream_logreg.metrics.inputs import MAX_LEVEL, MAX_WATCHED_FIELDS, MIN_LEARNED

Q = Queries("$window", SELECTOR)
RATES = Queries("$__rate_interval", SELECTOR)
MIN_LABELS = MIN_SAMPLED = 20

_EACH = "{{model}} {{output}}"
_FEW = "Too few labels"
_NO_PROBABILITY = "Too few labels, or not logistic"
_CALIBRATION = Q.calibration(MIN_LABELS)


def dashboard() -> str:
    rows = {
        "Is it healthy? The worst of the chosen models": _verdict(),
        "Loss": _loss(),
        "Inputs, against what the model learned on. These need no labels": _inputs(),
        "Probabilities": _probabilities(),
        "Decisions and labels": _decisions(),
        "Challengers": _challengers(),
        "Slices": _slices(),
        "Inside the model": _inside(),
    }
    window = durations(
        "window",
        f"What each figure is taken over. Ratios need {MIN_LABELS} labels of each class in it.",
        ["15m", "1m", "5m", "1h", "6h", "1d"],
    )
    moments = Q.level("last_change_timestamp_seconds", f"{MODEL}, action")
    changes = marks("Changes and promotions", "purple", moments, "{{model}}: {{action}}")
    title = "stream-logreg: model quality"
    return board("stream-logreg-quality", title, rows, window, annotations=[changes])


def _verdict() -> list[Panel]:
    return [
        alerts_tile(),
        tile(
            "Loss ÷ baseline",
            "Lower is better. At 1, the model does no better than ignoring the features.",
            units.Number,
            f"max({Q.relative_loss(MIN_LABELS)})",
            ("green", {0.99: "orange", 1.05: "red"}),
            _FEW,
        ).decimals(2),
        tile(
            "Calibration",
            "Expected positives over actual ones, for the output that is furthest from 1.",
            units.Number,
            f"max(({_CALIBRATION}) and topk(1, abs(ln({_CALIBRATION}))))",
            ("orange", {0.8: "green", 1.25: "orange"}),
            _NO_PROBABILITY,
        ).decimals(2),
        tile(
            "AUC",
            "Over about the last 10,000 labels. 0.5 is chance.",
            units.Number,
            f"min({Q.series('recent_auc')})",
            ("red", {0.5: "orange", 0.55: "green"}),
            _FEW,
        ).decimals(3),
        tile(
            "Labels learned",
            "In the window. With none, the other figures cannot be known.",
            units.Short,
            f"min({Q.count('labels')})",
            ("orange", {1: "green"}),
            "No model",
        ).decimals(0),
        tile(
            "Drift alarms",
            "Times in the window that the loss rose beyond chance.",
            units.Number,
            f"max({Q.count('drift_alarms', MODEL)})",
            ("green", {0.5: "orange"}),
            "No model",
        ).decimals(0),
    ]


def _loss() -> list[Panel]:
    return [
        graph(
            "Loss",
            "The model's own: log loss, Adaline's squared loss, or the perceptron's. Each"
            " prediction was made before its label was learned. The baseline predicts the running"
            " share of positives. A late label counts when it is learned.",
            units.Number,
            {
                _EACH: Q.mean("log_loss", "squared_loss", "perceptron_loss"),
                f"{_EACH}, baseline": Q.mean("baseline_log_loss", "baseline_squared_loss"),
            },
            "No labels",
        ).min(0),
        graph(
            "Loss ÷ baseline",
            "1 is no better than ignoring the features. For the perceptron, whose loss has no"
            " scale, this is the share of positives missed plus the share of negatives mistaken.",
            units.Number,
            {_EACH: Q.relative_loss(MIN_LABELS)},
            _FEW,
        ).min(0),
        graph(
            "AUC",
            "The chance that a positive outranks a negative, over about the last 10,000 labels."
            " It starts anew with each process.",
            units.Number,
            {_EACH: Q.level("recent_auc", OUTPUT)},
            _FEW,
        ).max(1),
    ]


def _inputs() -> list[Panel]:
    each, absent = "{{model}} {{field}}", f"No events, or under {MIN_LEARNED} learned"
    no_number = f"{absent}, or no numbers"
    presence, learned = Q.of_sample("field_presence", MIN_SAMPLED), "field_learned_presence"
    return [
        graph(
            "Presence of fields",
            "The share of events that have the field, less that share in what the model learned"
            " on. At −100%, a field that was always there is gone.",
            units.PercentUnit,
            {each: f"{presence} - {Q.level(learned, FIELD)}"},
            absent,
        ),
        graph(
            "Level of numbers",
            "The mean, in standard deviations from the learned one. A value counts for at most"
            f" {MAX_LEVEL:g}, and beyond {FAR_DEVIATIONS} an alert fires.",
            units.Number,
            {each: Q.of_sample("field_level", MIN_SAMPLED)},
            no_number,
        ),
        graph(
            "Size of numbers",
            "The geometric mean of absolute values but 0, over the learned one. Cents for dollars"
            f" give 100, and beyond {FAR_TIMES} times either way an alert fires."
            " It needs --derive.",
            units.Number,
            {each: f"2 ^ ({Q.of_sample('field_log2_size', MIN_SAMPLED)})"},
            no_number,
        ).scale_distribution(ScaleDistributionConfig().type(ScaleDistribution.LOG).log(10)),
        graph(
            "Mean score",
            "The mean published probability, beside the share of positives in all that the model"
            " has learned.",
            units.PercentUnit,
            {_EACH: Q.mean("probability"), f"{_EACH}, learned": Q.level("base_rate", OUTPUT)},
            "No events, or not logistic",
        ).min(0),
        graph(
            "Influence of fields",
            "Roughly, each field's share of what moves the logit, for the first ten. The first"
            f" {MAX_WATCHED_FIELDS} are watched.",
            units.PercentUnit,
            {each: f"topk by ({MODEL}) (10, {Q.level('field_influence', FIELD)})"},
            f"Under {MIN_LEARNED} events learned",
        ).min(0),
    ]


def _probabilities() -> list[Panel]:
    return [
        graph(
            "Calibration",
            "Expected positives over actual ones. Above 1, probabilities are too high.",
            units.Number,
            {_EACH: _CALIBRATION},
            _NO_PROBABILITY,
        ),
        graph(
            "Share of positives",
            "Among the labels learned, by weight, beside what the model expected of them.",
            units.PercentUnit,
            {
                _EACH: Q.share("positives", "label_weight"),
                f"{_EACH}, expected": Q.share("expected_positives", "label_weight"),
            },
            "No labels",
        ).min(0),
        spread(
            "Spread of probabilities",
            "Predictions a second in each band, over all chosen logistic models. It needs no"
            " label, so with late labels it is the first to show a change in the input.",
            units.EventsPerSecond,
            RATES.rate("probability", "le", part="_bucket"),
        ),
    ]


def _decisions() -> list[Panel]:
    return [
        graph(
            "Precision and recall",
            "Of the published 0 or 1. With rare positives and the default --threshold, few"
            " predictions are 1, and low recall is no fault.",
            units.PercentUnit,
            {
                f"{_EACH}, precision": Q.with_enough(Q.precision(), MIN_LABELS),
                f"{_EACH}, recall": Q.with_enough(Q.recall(), MIN_LABELS),
            },
            _FEW,
        ).min(0),
        graph(
            "Labels",
            "Labels learned, and the positive ones among them, each counted once.",
            units.EventsPerSecond,
            {
                _EACH: RATES.rate("labels", OUTPUT),
                f"{_EACH}, positive": RATES.rate("positive_labels", OUTPUT),
            },
        ).min(0),
        graph(
            "Drift alarms",
            "Times in the window that the loss rose beyond chance.",
            units.Number,
            {"{{model}}": f"round({Q.count('drift_alarms', MODEL)})"},
        ).min(0),
    ]


def _challengers() -> list[Panel]:
    losses, absent = ("log_loss", "squared_loss", "perceptron_loss"), "No challenger"
    theirs = Q.mean(*(f"candidate_{loss}" for loss in losses), by=f"{CANDIDATE}, output")
    return [
        graph(
            "Challengers' loss",
            "Each is judged by what it said before the label came, as the published model is.",
            units.Number,
            {
                f"{_EACH}, {{{{candidate}}}}": theirs,
                f"{_EACH}, published": f"({Q.mean(*losses)}) and on ({OUTPUT}) ({theirs})",
            },
            absent,
        ).min(0),
        graph(
            "Gain since joining",
            "The share of the published model's loss that a challenger has saved. It is clearly"
            " better once the low end of the 95% interval is above 0.",
            units.PercentUnit,
            {
                "{{model}} {{candidate}}": Q.level("candidate_gain", CANDIDATE),
                "{{model}} {{candidate}}, at least": Q.level("candidate_least_gain", CANDIDATE),
            },
            absent,
        ),
    ]


def _slices() -> list[Panel]:
    each, absent = f"{_EACH}, {{{{field}}}}={{{{value}}}}", "No --slice, or no labels"
    losses = ("log_loss", "squared_loss", "perceptron_loss")
    ratios = (
        f"{Q.count(f'slice_{loss}', SLICE, part='_sum')}"
        f" / ({Q.count(f'slice_baseline_{loss}', SLICE, part='_sum')} > 0)"
        for loss in losses[:2]
    )
    return [
        graph(
            "Loss by slice",
            "For the commonest values of each field that `run --slice` names.",
            units.Number,
            {each: Q.mean(*(f"slice_{loss}" for loss in losses), by=SLICE)},
            absent,
        ).min(0),
        graph(
            "Loss ÷ baseline by slice",
            "The baseline predicts the whole stream's share of positives. A small slice is noisy.",
            units.Number,
            {each: " or ".join(ratios)},
            absent,
        ).min(0),
        graph(
            "Calibration by slice",
            "Expected positives over actual ones. A small slice is noisy.",
            units.Number,
            {each: Q.share("slice_expected_positives", "slice_positives", SLICE)},
            absent,
        ),
    ]


def _inside() -> list[Panel]:
    return [
        graph(
            "Lanes",
            "Each update rule's share of the served logit. `--optimizer auto` mixes several, and"
            " any other setting has one.",
            units.PercentUnit,
            {"{{model}} {{lane}}": Q.level("lane_share", f"{MODEL}, lane")},
        ).min(0),
        graph(
            "Vocabulary",
            "Features as a share of --max-features. At 100%, a model that derives frees a quarter."
            " In any other, new features then share hashed slots, up to 125%.",
            units.PercentUnit,
            {"{{model}}": f"{Q.level('features')} / {Q.level('max_features')}"},
        ).min(0),
        graph(
            "Entities",
            "Values and pairs that have a history, as a share of --max-entities. At 100%, an eighth"
            " are evicted: those that come seldom, or came long ago. A full join adds the"
            " entities of the events that it has evicted.",
            units.PercentUnit,
            {
                "{{model}} {{kind}}": f"{Q.level('entities', f'{MODEL}, kind')}"
                f" / on ({MODEL}) group_left {Q.level('max_entities')}"
            },
            "No entities",
        ).min(0),
        graph(
            "Difference from river",
            "River repeats a few updates a second. This is the largest relative difference since"
            " the process started. Above 1e-9 is a fault.",
            units.ScientificNotation,
            {"{{model}}": Q.level("river_difference")},
            "No update checked",
        ).min(0),
    ]
