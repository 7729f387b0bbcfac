"""The PromQL that dashboards and rules share, so that a panel shows what its alert saw.

A figure over a window is a ratio of counters' increases, summed over instances. So a standby adds
nothing to it, and a restart or a takeover leaves it right. Shards are models, and are kept apart.
"""

from dataclasses import dataclass

from stream_logreg.metrics.catalogue import CATALOGUE
from stream_logreg.metrics.inputs import SIDES

MODEL = "job, model"
OUTPUT = "job, model, output"
CANDIDATE = "job, model, candidate"
FIELD = "job, model, field"
SLICE = "job, model, field, value, output"

# An idle learner commits a heartbeat every two seconds.
SILENT_AFTER_S = 60


@dataclass(frozen=True)
class Queries:
    window: str
    selector: str = ""

    def series(self, name: str, where: str = "", part: str = "") -> str:
        """A name that is not in the catalogue raises."""
        matchers = ", ".join(filter(None, (self.selector, where)))
        return CATALOGUE[name].exposed_name + part + f"{{{matchers}}}" * bool(matchers)

    def over(self, function: str, name: str, where: str = "", part: str = "") -> str:
        return f"{function}({self.series(name, where, part)}[{self.window}])"

    def count(self, name: str, by: str = OUTPUT, where: str = "", part: str = "") -> str:
        return f"sum by ({by}) ({self.over('increase', name, where, part)})"

    def rate(self, name: str, by: str = MODEL, where: str = "", part: str = "") -> str:
        return f"sum by ({by}) ({self.over('rate', name, where, part)})"

    def level(self, name: str, by: str = MODEL, where: str = "") -> str:
        """A gauge that learner and standby both export, and that a sum would double."""
        return f"max by ({by}) ({self.series(name, where)})"

    def last(self, name: str, by: str) -> str:
        """A `level` that outlasts a restart."""
        return f"max by ({by}) ({self.over('last_over_time', name)})"

    def quantile(self, share: float, name: str, by: str = MODEL, where: str = "") -> str:
        """`>= 0` drops the NaN of a window with no observations."""
        buckets = self.rate(name, f"{by}, le", where, "_bucket")
        return f"histogram_quantile({share}, {buckets}) >= 0"

    def share(self, part: str, whole: str, by: str = OUTPUT) -> str:
        return f"{self.count(part, by)} / ({self.count(whole, by)} > 0)"

    def mean(self, *summaries: str, by: str = OUTPUT) -> str:
        """Of whichever of these a model exports."""
        return " or ".join(
            f"{self.count(name, by, part='_sum')} / ({self.count(name, by, part='_count')} > 0)"
            for name in summaries
        )

    def with_enough(self, figure: str, labels: int) -> str:
        """Only where both classes have this many labels: the rarer one decides the noise."""
        positives = self.count("positive_labels")
        return (
            f"({figure})\nand {positives} >= {labels}"
            f"\nand {self.count('labels')} - {positives} >= {labels}"
        )

    def relative_loss(self, labels: int) -> str:
        """1 is no better than ignoring the features, for every model.

        The perceptron's loss grows with its weights, so it cannot be compared with a baseline's.
        Its figure is the sum of its two error rates, which is 1 for any blind guess.
        """
        ratios = [
            f"{self.count(loss, part='_sum')} / {self.count(f'baseline_{loss}', part='_sum')}"
            for loss in ("log_loss", "squared_loss")
        ]
        ratios.append(f"1 - {self.recall()} + {self.false_positive_rate()}")
        return self.with_enough("\nor ".join(ratios), labels)

    def calibration(self, labels: int) -> str:
        return self.with_enough(self.share("expected_positives", "positives"), labels)

    def recall(self) -> str:
        return self.share("true_positives", "positives")

    def precision(self) -> str:
        hits = self.count("true_positives")
        return f"{hits} / ({hits} + {self.count('false_positives')} > 0)"

    def false_positive_rate(self) -> str:
        negatives = f"{self.count('label_weight')} - {self.count('positives')}"
        return f"{self.count('false_positives')} / ({negatives} > 0)"

    def of_sample(self, summary: str, events: int) -> str:
        """A watched field's mean, where the sample holds this many events."""
        total, count = (self.count(summary, FIELD, part=part) for part in ("_sum", "_count"))
        if "side" in CATALOGUE[summary].labels:
            sums = (self.count(summary, FIELD, f'side="{side}"', "_sum") for side in SIDES)
            total = f"({' - '.join(sums)})"
        return f"{total} / ({count} >= {events})"

    def mean_score(self, positives: int) -> str:
        """Where the base rate would give the predictions this many positives."""
        count = self.count("probability", part="_count")
        expected = f"{count} * {self.last('base_rate', OUTPUT)}"
        return f"{self.mean('probability')}\nand {expected} >= {positives}"

    def predictions(self) -> str:
        """Those that were published: `serve` counts its own too, and has no role."""
        of_run = f"and on ({MODEL}, instance) {self.over('last_over_time', 'role')}"
        return f"sum by ({MODEL}) ({self.over('increase', 'predictions')} {of_run})"

    def standbys(self) -> str:
        standby = self.series("role", 'role="standby"')
        return f"sum by ({MODEL}) ({standby})"

    def faulty_records(self) -> str:
        """A change stream's deletes and updates are rejected too, but are nobody's fault."""
        return self.count("rejected", MODEL, 'reason!~"deleted|updated"')

    def rejected_share(self) -> str:
        return f"{self.faulty_records()} / ({self.count('events', MODEL)} > 0)"

    def lag(self) -> str:
        return f"sum by ({MODEL}) ({self.level('lag_records', f'{MODEL}, topic, partition')})"

    def learners(self) -> str:
        """Learners that commit: 0 for a model that has none, and was seen within the window."""
        learner = self.series("role", 'role="learner"')
        commits = f"time() - {self.series('last_commit_timestamp_seconds')} <= {SILENT_AFTER_S}"
        return (
            f"count by ({MODEL}) ({learner} == 1 and ignoring (role) {commits})"
            f"\nor 0 * group by ({MODEL}) ({self.over('last_over_time', 'role')})"
        )

    def of_process(self, figure: str) -> str:
        """Give the model's name to a figure from the `process_` metrics, which lack it."""
        names = f"group by ({MODEL}, instance) ({self.over('last_over_time', 'build_info')})"
        return f"{names} * on (job, instance) group_left () max by (job, instance) ({figure})"

    def interruptions(self) -> str:
        """Recoveries and restarts. A process that crashes cannot count that itself."""
        restarts = self.of_process(f"changes(process_start_time_seconds[{self.window}])")
        recoveries = self.count("recoveries", MODEL)
        return f"{recoveries}\n+ (sum by ({MODEL}) ({restarts})\nor 0 * {recoveries})"

    def served_age(self) -> str:
        return f"time() - min by ({MODEL}) ({self.series('model_timestamp_seconds')})"
