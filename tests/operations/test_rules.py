"""Each alert fires for its fault and no other, holds through a restart, and is otherwise quiet."""

import json

import pytest

from deploy.monitoring.rules import ALERT_PREFIX, ALERTS
from tests.operations.histories import (
    END,
    LAG,
    LEARNER,
    NO_LOG_LOSS,
    RESTART,
    labels,
    series_of,
    since,
    standing_by,
)
from tests.operations.support import RULES, output_of, tool

DUE = "first_labels_due_timestamp_seconds"
JOINED = 'join{outcome="joined"}'
GAIN = 'candidate_least_gain{candidate="c"}'
SERVED = "model_timestamp_seconds"


def perceptron(hits):
    losses = {"perceptron_loss_sum": 9000, "baseline_perceptron_loss_sum": 100}
    return NO_LOG_LOSS | losses | {"true_positives": 300 * hits, "false_positives": 700 * 0.3}


def adaline(relative_loss):
    losses = {"squared_loss_sum": 400 * relative_loss, "baseline_squared_loss_sum": 400}
    return NO_LOG_LOSS | losses


# A fault's name starts with its alert's, and a harmless case's with a small letter.
FAULTS = {
    "NoLearner": since(60, {LEARNER: 0}),
    "NoLearner: it hangs": since(60, {"last_commit_timestamp_seconds": 3600}),
    "NoLearner: it never commits": since(0, {"last_commit_timestamp_seconds": None}),
    "NoLearner: every instance is gone": lambda minute: {} if minute < 60 else None,
    "WorseThanBaseline": since(130, labels(1000, 300, relative_loss=1.2)),
    "WorseThanBaseline: rare positives": since(0, labels(1000, 1, relative_loss=1.2)),
    "WorseThanBaseline: Adaline": since(0, adaline(1.2)),
    "WorseThanBaseline: perceptron": since(0, perceptron(hits=0.2)),
    "Miscalibrated: too high": since(120, labels(1000, 300, calibration=1.4)),
    "Miscalibrated: too low": since(120, labels(1000, 300, calibration=0.7)),
    "Miscalibrated: rare positives": since(0, labels(1000, 4, calibration=2)),
    "Drift": lambda minute: {"drift_alarms": int(minute == 155)},
    "DisagreesWithRiver": lambda minute: {"river_difference": 1e-6 * (155 < minute < RESTART)},
    "FollowerDiffers": lambda minute: {"state_differences": int(minute == 155)},
    "NoLabels": since(60, labels(0, 0)),
    "NoLabels: the first window has passed": since(0, labels(0, 0) | {DUE: 100 * 60}),
    "NoPositives": since(60, labels(1000, 0)),
    "OneClass": since(0, labels(1000, 0) | {"one_class_labels": 5000}),
    "LabelsUnmatched": since(60, {"join_labels": 100, JOINED: 2}),
    "Rejects": since(140, {'rejected{reason="malformed"}': 100}),
    "JoinEvicting": since(140, {'join{outcome="evicted"}': 5}),
    "LagGrowing": since(120, lambda minute: {LAG: (minute - 119) * 2000}),
    "RepeatedRecoveries": since(120, lambda minute: {"recoveries": int(minute % 3 == 0)}),
    "RepeatedRecoveries: crashes": since(120, lambda minute: {"start": minute // 3 * 180}),
    "ServedModelStale": lambda minute: {SERVED: min(minute, 120) * 60},
    "ChallengerIsBetter": since(60, {GAIN: 0.03}),
}

HARMLESS = {
    "all is well": since(0, {}),
    "no events": since(60, labels(0, 0) | {"events": 0, 'rejected{reason="malformed"}': 0}),
    "a minute with no learner": lambda minute: {LEARNER: int(minute != 90)},
    "features that say nothing": since(0, labels(1000, 300, relative_loss=1.02)),
    "too few positives to judge": since(0, labels(1000, 0.2, relative_loss=2, calibration=3)),
    "heavy positives are still few": since(0, labels(1000, 300, 2, 3) | {"positive_labels": 0.2}),
    "too few negatives to judge": since(0, labels(1000, 999.8, relative_loss=2)),
    "a good Adaline": since(0, adaline(0.5)),
    "a good perceptron with a large loss": since(0, perceptron(hits=0.8)),
    "probabilities a little high": since(0, labels(1000, 300, calibration=1.15)),
    "an hour without a rare positive": lambda minute: labels(1000, 0.1 * (minute < 60)),
    "a few labels of one class": since(0, labels(2, 0) | {"one_class_labels": 300}),
    "half of the labels come too late": since(0, {"join_labels": 100, JOINED: 50}),
    "a stray label now and then": since(0, {"join_labels": 0.5, JOINED: 0}),
    "the first labels are not due yet": since(0, labels(0, 0) | {DUE: 24 * 3600}),
    "a change stream's deletes": since(60, {'rejected{reason="deleted"}': 400}),
    "one reject among few events": since(0, labels(2, 1) | {"events": 3}),
    "a backlog that shrinks": since(60, lambda minute: {LAG: 10**7 - minute * 1000}),
    "a small lag that grows": lambda minute: {LAG: minute * 10},
    "one outage with many retries": lambda minute: {"recoveries": 20 * (minute in (90, 91))},
    "a challenger that is hardly better": since(0, {GAIN: 0.005}),
    "a challenger's lucky half hour": lambda minute: {GAIN: 0.05 if 60 < minute < 90 else -0.1},
    "a served model that keeps up": lambda minute: {SERVED: minute * 60 - 2},
}

SUCCESSORS = {"restarted in place": "a", "restarted elsewhere": "c"}


def history(case, behaviour, successor):
    """A model named for its case, with a standby that must not hide the learner's fault."""

    def standby(minute):
        change = behaviour(minute)
        absent = {key: None for key, value in (change or {}).items() if value is None}
        return None if change is None else standing_by(minute) | absent

    return series_of(behaviour, case, "a", successor) + series_of(standby, case, "b")


def firing(minutes, where, cases):
    """Of the alerts that match, those that the cases name fire at each of the last `minutes`, and
    no other fires at any."""
    # Half a minute short, because Prometheus 2 and 3 differ on a window's first instant.
    samples = f'count_over_time(ALERTS{{alertstate="firing", {where}}}[{minutes * 60 - 30}s])'
    names = [f'{{alertname="{ALERT_PREFIX}{alert_of(case)}", model="{case}"}}' for case in cases]
    return {
        "expr": f"sum by (alertname, model) ({samples})",
        "eval_time": f"{END}m",
        "exp_samples": [{"labels": name, "value": minutes} for name in names],
    }


def alert_of(fault):
    return fault.partition(":")[0]


def test_every_alert_has_a_fault():
    assert set(map(alert_of, FAULTS)) == {alert.name for alert in ALERTS}


@pytest.mark.parametrize("run", SUCCESSORS)
def test_each_fault_raises_its_alert_alone_and_all_else_is_quiet(tmp_path, run):
    """The cases run side by side under one job, as shards do. The restart is ten minutes from the
    end, so each alert is seen before, during and after it."""
    cases = FAULTS | HARMLESS
    test = {
        "interval": "1m",
        "input_series": [
            series for case in cases for series in history(case, cases[case], SUCCESSORS[run])
        ],
        "promql_expr_test": [
            firing(20, 'model=~"[A-Z].*"', FAULTS),
            firing(END, 'model!~"[A-Z].*"', []),
        ],
    }
    path = tmp_path / "test.yml"
    path.write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))  # JSON is YAML
    output_of(*tool("promtool"), "test", "rules", path)
