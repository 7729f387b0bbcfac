"""Each alert fires for its fault and no other, holds through a restart, and is otherwise quiet."""

import itertools
import json

import pytest

from deploy.monitoring.rules import ALERT_PREFIX, ALERTS
from stream_logreg.metrics.catalogue import PREFIX
from tests.operations.histories import (
    END,
    LAG,
    LEARNER,
    NO_LOG_LOSS,
    RESTART,
    field,
    labels,
    scores,
    series_of,
    since,
    standing_by,
)
from tests.operations.support import RULES, output_of, tool

DUE = "first_labels_due_timestamp_seconds"
JOINED = 'join{outcome="joined"}'
GAIN = 'candidate_least_gain{candidate="c"}'
NO_EVENTS = labels(0, 0) | {"events": 0, "predictions": 0, 'rejected{reason="malformed"}': 0}
ALONE = {"alone": True}  # the standby is down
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
    "FieldMissing": since(130, field(present=0), field()),
    "FieldMissing: it was on a third": since(130, field(100, 0, 0.33), field(100, 0.33, 0.33)),
    "FieldMissing: few events": since(0, field(sampled=1, present=0.4)),
    "FieldShifted: its level": since(130, field(level=-8), field()),
    "FieldShifted: too large": since(130, field(times=100), field()),
    "FieldShifted: too small": since(130, field(times=0.01), field()),
    "ScoresShifted: up": since(130, scores(0.2), scores(0.1)),
    "ScoresShifted: down": since(130, scores(0.04), scores(0.1)),
    "InputStopped": since(140, NO_EVENTS),
    "StandbyGone": since(120, ALONE),
    "DisagreesWithRiver": lambda minute: {"river_difference": 1e-6 * (155 < minute < RESTART)},
    "FollowerDiffers": lambda minute: {"state_differences": int(minute == 155)},
    "NoLabels": since(60, labels(0, 0)),
    "NoLabels: the first window has passed": since(0, labels(0, 0) | {DUE: 100 * 60}),
    "NoPositives": since(60, labels(1000, 0)),
    "OneClass": since(0, labels(1000, 0) | {"one_class_labels": 5000}),
    "OneClass: late in a model's life": since(140, {"join_withheld_positives": 80}),
    "LabelsUnmatched": since(60, {"join_labels": 100, JOINED: 2}),
    "Rejects": since(140, {'rejected{reason="malformed"}': 100}),
    "JoinEvicting": since(140, {'join{outcome="evicted"}': 5}),
    "LagGrowing": since(120, lambda minute: {LAG: (minute - 119) * 2000}),
    "RepeatedRecoveries": since(120, lambda minute: {"recoveries": int(minute % 3 == 0)}),
    "RepeatedRecoveries: crashes": since(120, lambda minute: {"start": minute // 3 * 180}),
    "ServedModelStale": lambda minute: {SERVED: min(minute, 120) * 60},
    "EventsAreNotRecorded": since(120, {"unrecorded": 50}, {"unrecorded": 0}),
    "ChallengerIsBetter": since(60, {GAIN: 0.03}),
}

HARMLESS = {
    "all is well": since(0, {}),
    "no events yet": since(0, NO_EVENTS),
    "ten minutes with no events": lambda minute: NO_EVENTS if 90 <= minute < 100 else {},
    "a trickle that pauses": since(60, NO_EVENTS, NO_EVENTS | {"predictions": 2}),
    "never a standby": since(0, ALONE),
    "a standby only during an upgrade": lambda minute: {} if minute % 60 < 5 else ALONE,
    "a standby that restarts": lambda minute: ALONE if 90 <= minute < 95 else {},
    "a field's season": since(60, field(present=0.6, level=4, times=0.05), field()),
    "a rare field's pause": since(60, field(100, 0, 0.2), field(100, 0.2, 0.2)),
    "too few events to judge a field": since(0, field(0.5, present=0, level=20, times=100)),
    "scores that were always high": since(0, scores(0.3)),
    "scores that return to the base rate": since(120, scores(0.1), scores(0.03)),
    "too few to judge scores": since(120, scores(0.004, 0.001, 100), scores(0.001, 0.001, 100)),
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
    "a short run of positives": since(0, {"join_withheld_positives": 20}),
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

# The successor's address, and the minutes between two evaluations of the rules.
RUNS = [
    pytest.param("c", 2, id="restarted elsewhere, in brief"),
    pytest.param("c", 1, id="restarted elsewhere", marks=pytest.mark.exhaustive),
    pytest.param("a", 1, id="restarted in place", marks=pytest.mark.exhaustive),
]


def history(case, behaviour, successor):
    """A model named for its case, with a standby that must not hide the learner's fault."""

    def standby(minute):
        change = behaviour(minute)
        absent = {key: None for key, value in (change or {}).items() if value is None}
        return None if change in (None, ALONE) else standing_by(minute) | absent

    def learner(minute):
        return {} if (change := behaviour(minute)) == ALONE else change

    return series_of(learner, case, "a", successor) + series_of(standby, case, "b")


def firing(minutes, every, where, cases):
    """Of the alerts that match, those that the cases name fire at each of the last `minutes`, and
    no other fires at any."""
    # Half a minute short, because Prometheus 2 and 3 differ on a window's first instant.
    samples = f'count_over_time(ALERTS{{alertstate="firing", {where}}}[{minutes * 60 - 30}s])'
    names = [f'{{alertname="{ALERT_PREFIX}{alert_of(case)}", model="{case}"}}' for case in cases]
    return {
        "expr": f"sum by (alertname, model) ({samples})",
        "eval_time": f"{END}m",
        "exp_samples": [{"labels": name, "value": minutes // every} for name in names],
    }


def alert_of(fault):
    return fault.partition(":")[0]


def test_every_alert_has_a_fault():
    assert set(map(alert_of, FAULTS)) == {alert.name for alert in ALERTS}


@pytest.mark.parametrize(("successor", "every"), RUNS)
def test_each_fault_raises_its_alert_alone_and_all_else_is_quiet(tmp_path, successor, every):
    """The cases run side by side under one job, as shards do. The restart is ten minutes from the
    end, so each alert is seen before, during and after it."""
    cases = FAULTS | HARMLESS
    test = {
        "interval": "1m",
        "input_series": [
            series for case in cases for series in history(case, cases[case], successor)
        ],
        "promql_expr_test": [
            firing(20, every, 'model=~"[A-Z].*"', FAULTS),
            firing(END, every, 'model!~"[A-Z].*"', []),
        ],
    }
    assert_passes(test, tmp_path, every)


def test_a_daily_round_is_no_shift_and_no_stop_and_a_real_shift_lasts(tmp_path):
    """Two days, a sample every five minutes. The last half day is judged."""

    def by_hour(name, labels, value, is_counter=True):
        values = [value(at // 12) for at in range(48 * 12 + 1)]
        values = itertools.accumulate(values) if is_counter else values
        return {"series": f"{PREFIX}{name}{{{labels}}}", "values": " ".join(map(str, values))}

    def model(name, count, mean):
        own = f'model="{name}"'
        commits = f"{PREFIX}last_commit_timestamp_seconds{{{own}}}"
        return [
            by_hour("predictions_total", own, count),
            by_hour("probability_count", own, count),
            by_hour("probability_sum", own, lambda hour: count(hour) * mean(hour)),
            by_hour("base_rate", own, lambda _: 0.1, is_counter=False),
            by_hour("role", f'{own},role="learner"', lambda _: 1, is_counter=False),
            {"series": commits, "values": f"0+300x{48 * 12}"},
        ]

    series = model("shut at night", lambda hour: 1000 * (hour % 24 < 16), lambda _: 0.1)
    series += model("risky nights", lambda _: 1000, lambda hour: 0.05 if hour % 24 < 16 else 0.3)
    series += model("ScoresShifted", lambda _: 1000, lambda hour: 0.1 if hour < 31 else 0.2)
    series += model("InputStopped", lambda hour: 1000 * (hour < 31), lambda _: 0.1)
    fired = 'sum by (alertname, model) (count_over_time(ALERTS{alertstate="firing"}[719m]))'
    expected = [
        {"labels": f'{{alertname="{ALERT_PREFIX}{name}", model="{name}"}}', "value": 12 * 12}
        for name in ("ScoresShifted", "InputStopped")
    ]
    check = {"expr": fired, "eval_time": "48h", "exp_samples": expected}
    assert_passes(
        {"interval": "5m", "input_series": series, "promql_expr_test": [check]}, tmp_path, 5
    )


def assert_passes(test, folder, every):
    whole = {"rule_files": [str(RULES)], "evaluation_interval": f"{every}m", "tests": [test]}
    (path := folder / "test.yml").write_text(json.dumps(whole))  # JSON is YAML
    output_of(*tool("promtool"), "test", "rules", path)
