"""Prometheus's recording and alert rules. Each alert has an entry of its name in the runbook.

No alert is tied to an instance, and each looks back further than a restart takes, so a restart
neither raises one nor clears it.
"""

from typing import Any, Literal, NamedTuple

import yaml

from deploy.monitoring.queries import CANDIDATE, FIELD, MODEL, OUTPUT, Queries
from stream_logreg.join.positives import LONG_RUN
from stream_logreg.replay.cautions import FEWEST_OF_ONE_CLASS, FEWEST_UNMATCHED
from stream_logreg.replay.river_check import TOLERANCE

ALERT_PREFIX = "StreamLogreg"
LEARNERS = "model:stream_logreg_learners:count"

# The long window is for streams whose rarer class does not fill the short one.
SHORT, LONG = Queries("15m"), Queries("6h")
RECENT, HOUR, DAY = Queries("10m"), Queries("1h"), Queries("1d")

# Beyond these, a field is far from what the model learned on. The seasons of real streams come
# to about 4 standard deviations, and to a size of 20 times.
FAR_DEVIATIONS, FAR_TIMES = 6, 30
SCORE_SHIFT = 1.5


def _shortest(figure: str, by: str = "output", operation: str = "ratio") -> str:
    """Over the short window or, if that has held too little for as long, over the long one.
    A stream that merely goes quiet would otherwise raise a mended fault again."""
    short, long = (f"{by}:stream_logreg_{figure}:{operation}{window}" for window in ("15m", "6h"))
    return f"({short} or ({long} unless last_over_time({short}[6h])))"


_SCORE = "output:stream_logreg_probability:mean"
_PREDICTIONS = "model:stream_logreg_predictions:increase15m"
_STANDBYS = "model:stream_logreg_standbys:count"
_STEADY_STANDBYS = "model:stream_logreg_standbys:min30m"

RECORDS = {
    "output:stream_logreg_relative_loss:ratio15m": SHORT.relative_loss(labels=100),
    "output:stream_logreg_relative_loss:ratio6h": LONG.relative_loss(labels=100),
    # With 400 positives, chance moves this by 5%, a quarter of the way to the alert.
    "output:stream_logreg_calibration:ratio15m": SHORT.calibration(labels=400),
    "output:stream_logreg_calibration:ratio6h": LONG.calibration(labels=400),
    **{
        f"field:stream_logreg_{figure}:mean{each.window}": each.of_sample(f"field_{figure}", 100)
        for figure in ("presence", "level", "log2_size")
        for each in (SHORT, LONG)
    },
    **{_SCORE + each.window: each.mean_score(positives=50) for each in (SHORT, LONG)},
    _SCORE: _shortest("probability", operation="mean"),
    _PREDICTIONS: SHORT.predictions(),
    _STANDBYS: RECENT.standbys(),
    _STEADY_STANDBYS: f"min_over_time({_STANDBYS}[30m]) and {_STANDBYS} offset 30m",
    "model:stream_logreg_rejected:ratio10m": RECENT.rejected_share(),
    "model:stream_logreg_lag_records:sum": RECENT.lag(),
    "model:stream_logreg_served_age_seconds:max": RECENT.served_age(),
    LEARNERS: DAY.learners(),
}


class Alert(NamedTuple):
    name: str
    severity: Literal["critical", "warning", "info"]
    condition: str
    lasting: str
    summary: str


def _of_field(figure: str) -> str:
    return _shortest(figure, "field", "mean")


def _score_beyond(sign: str, factor: str, extreme: str) -> str:
    """Past the base rate, and past all of the last week, so that a daily or weekly round is no
    shift. The last day is left out once there is more, or a shift would soon excuse itself."""
    week, day = (f"{extreme}_over_time({_SCORE}{each})" for each in _PAST_SCORES)
    bounds = RECENT.last("base_rate", OUTPUT), f"({week} or {day})"
    return "\n".join([_SCORE, *(f"{sign} {bound} {factor}" for bound in bounds)])


_PAST_SCORES = "[7d] offset 23h", "[1d] offset 1h"
_LEARNED_PRESENCE = RECENT.last("field_learned_presence", FIELD)
_NAMED_FIELD = '{{ $labels.field | printf "%q" }}'
_HAS_LEARNER = f"on (model) max_over_time({LEARNERS}[5m]) > 0"
_JOINED = 'outcome="joined"'
_LEAST_LAG = "min_over_time(model:stream_logreg_lag_records:sum[5m]{})"
_FIRST_LABELS_DUE = RECENT.over("max_over_time", "first_labels_due_timestamp_seconds")

ALERTS = [
    Alert(
        "NoLearner",
        "critical",
        f"{LEARNERS} == 0",
        "2m",
        "has no learner that commits, so no predictions are published",
    ),
    Alert(
        "WorseThanBaseline",
        "critical",
        f"{_shortest('relative_loss')} > 1.05",
        "5m",
        'loses {{ $value | printf "%.2f" }} times as much as ignoring the features would',
    ),
    Alert(
        "Miscalibrated",
        "warning",
        f"{_shortest('calibration')} > 1.25\nor {_shortest('calibration')} < 0.8",
        "15m",
        'expects {{ $value | printf "%.2f" }} times the positives that come',
    ),
    Alert(
        "Drift",
        "warning",
        f"{Queries('30m').count('drift_alarms', MODEL)} > 0",
        "0m",
        "has a loss that rose beyond chance",
    ),
    Alert(
        "FieldMissing",
        "warning",
        f"{_of_field('presence')}\n< {_LEARNED_PRESENCE} / 2\n< {_LEARNED_PRESENCE} - 0.25",
        "5m",
        f"gets the field {_NAMED_FIELD} in {{{{ $value | humanizePercentage }}}} of its events,"
        " under half as often as in those that it learned on",
    ),
    Alert(
        "FieldShifted",
        "warning",
        f"(abs({_of_field('level')}) > {FAR_DEVIATIONS}"
        f"\nor 2 ^ abs({_of_field('log2_size')}) > {FAR_TIMES})"
        f"\nand {RECENT.last('field_influence', FIELD)}",
        "5m",
        f"gets values of the field {_NAMED_FIELD} that are far from those that it learned on",
    ),
    Alert(
        "ScoresShifted",
        "warning",
        f"{_score_beyond('>', f'* {SCORE_SHIFT}', 'max')}"
        f"\nor {_score_beyond('<', f'/ {SCORE_SHIFT}', 'min')}",
        "10m",
        'gives a mean probability of {{ $value | printf "%.3g" }}, far from its usual range',
    ),
    Alert(
        "InputStopped",
        "warning",
        f"{_PREDICTIONS} == 0\nand avg_over_time({_PREDICTIONS}[1d]) >= 100\nand {_HAS_LEARNER}"
        # It was as quiet at about this time yesterday, or a week ago.
        + "".join(
            f"\nunless min_over_time({_PREDICTIONS}[2h] offset {hours - 1}h) < 10"
            for hours in (24, 7 * 24)
        ),
        "0m",
        "has had no event to predict for 15 minutes",
    ),
    Alert(
        "StandbyGone",
        "warning",
        f"max_over_time({_STANDBYS}[10m]) == 0"
        f"\nand max_over_time({_STEADY_STANDBYS}[1d]) > 0\nand {_HAS_LEARNER}",
        "0m",
        "has lost its standby, so a failure of the learner will last until a restart",
    ),
    Alert(
        "DisagreesWithRiver",
        "critical",
        f"max by ({MODEL}) ({HOUR.over('max_over_time', 'river_difference')}) > {TOLERANCE:g}",
        "0m",
        "made an update that differs from river's by {{ $value }}",
    ),
    Alert(
        "FollowerDiffers",
        "warning",
        f"{HOUR.count('state_differences', MODEL)} > 0",
        "0m",
        "has a standby or a `serve` replica that computed other weights than its learner",
    ),
    Alert(
        "NoLabels",
        "warning",
        f"{HOUR.count('labels')} == 0"
        f"\nand on ({MODEL}) {HOUR.count('events', MODEL)} >= 1000"
        f"\nunless on ({MODEL}) min by ({MODEL}) ({_FIRST_LABELS_DUE}) > time()",
        "10m",
        "has read events for an hour, and learned from no label",
    ),
    Alert(
        "NoPositives",
        "warning",
        f"{HOUR.count('positive_labels')} == 0"
        f"\nand {HOUR.count('labels')} * {DAY.share('positive_labels', 'labels')} >= 20",
        "10m",
        "has learned only negatives for an hour, which the last day makes implausible",
    ),
    Alert(
        "OneClass",
        "warning",
        f"max by ({OUTPUT}) ({RECENT.over('min_over_time', 'one_class_labels')})"
        f" >= {FEWEST_OF_ONE_CLASS}"
        f"\nor max by ({OUTPUT}) ({RECENT.over('min_over_time', 'join_withheld_positives')})"
        f" >= {LONG_RUN}",
        "0m",
        "has had {{ $value | humanize }} labels in a row, all of one class",
    ),
    Alert(
        "LabelsUnmatched",
        "warning",
        f"{HOUR.count('join_labels', MODEL)} >= {FEWEST_UNMATCHED}"
        f"\n> 10 * {HOUR.count('join', MODEL, _JOINED)}",
        "5m",
        "got {{ $value | humanize }} labels in an hour, and under a tenth matched an event's id",
    ),
    Alert(
        "Rejects",
        "warning",
        f"model:stream_logreg_rejected:ratio10m > 0.05\nand {RECENT.faulty_records()} >= 20",
        "5m",
        "rejects {{ $value | humanizePercentage }} of its records",
    ),
    Alert(
        "JoinEvicting",
        "warning",
        RECENT.count("join", MODEL, 'outcome="evicted"') + " > 0",
        "5m",
        "drops events that wait for a label, for lack of room",
    ),
    Alert(
        "LagGrowing",
        "warning",
        f"{_LEAST_LAG.format('')} > 10000\nand {_LEAST_LAG.format('')}"
        f" > {_LEAST_LAG.format(' offset 5m')}",
        "10m",
        "is {{ $value | humanize }} records behind, and falling further",
    ),
    Alert(
        "RepeatedRecoveries",
        "warning",
        f"{RECENT.interruptions()}\n>= 2",
        # Longer than the window, so that one outage is not enough, however many retries it took.
        "15m",
        "keeps recovering from failures, or restarting",
    ),
    Alert(
        "ServedModelStale",
        "warning",
        # A model file is as old as it is, and a model with no learner has an alert already.
        f"max_over_time(model:stream_logreg_served_age_seconds:max[5m]) > 300\nand {_HAS_LEARNER}",
        "10m",
        "is served from a state that is {{ $value | humanizeDuration }} old",
    ),
    Alert(
        "EventsAreNotRecorded",
        "warning",
        f"{RECENT.count('unrecorded', MODEL)} > 0",
        "0m",
        "has scored {{ $value | humanize }} events that it could not record, and will not learn",
    ),
    Alert(
        "ChallengerIsBetter",
        "info",
        f"max by ({CANDIDATE}) ({RECENT.over('last_over_time', 'candidate_least_gain')}) > 0.01",
        "1h",
        "has a challenger, {{ $labels.candidate }}, whose loss is lower by"
        " {{ $value | humanizePercentage }} or more",
    ),
]


def _alert_rule(alert: Alert) -> dict[str, Any]:
    subject = "{{ $labels.model }}{{ with $labels.output }} ({{ . }}){{ end }}"
    return {
        "alert": ALERT_PREFIX + alert.name,
        "expr": alert.condition,
        "for": alert.lasting,
        "labels": {"severity": alert.severity},
        "annotations": {
            "summary": f"The model {subject} {alert.summary}.",
            "runbook": f"docs/runbook.md#{alert.name.lower()}",
        },
    }


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def rules_file() -> str:
    records = [{"record": name, "expr": query} for name, query in RECORDS.items()]
    # One group runs in order, so an alert sees the records of the same moment.
    group = {"name": "stream_logreg", "rules": [*records, *map(_alert_rule, ALERTS)]}
    text = yaml.dump({"groups": [group]}, Dumper=_Dumper, sort_keys=False, width=1000)
    return f"# Drawn from deploy/monitoring/rules.py by `make monitoring`.\n{text}"
