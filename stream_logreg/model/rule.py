"""The rule by which a model learns: its lanes, and the constants that were tuned with them.

A lane is one set of weights with one way to size its steps. A named optimizer is a single lane;
`auto` is several, whose logits are mixed. A model is stored with its rule and keeps it, so a
release may choose another for new models.
"""

from typing import Literal

from msgspec import Struct, structs

from stream_logreg.config.model import LearningSettings

# Raise it when the same events, lanes and constants no longer give the same digests.
RULE_VERSION = 2


class Lane(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    optimizer: Literal["sgd", "adagrad", "ftrl", "bayes"]
    rate: float  # η; for bayes, a weight's variance before it is learned, which is its first η
    drift: float = 0.0  # for bayes: the share of its certainty that a weight loses at each use
    growth: float = 0.0  # for bayes: that variance is greater by this times the weight's square
    is_plain: bool = False  # it sees no derived feature
    # The share of a group's usual contribution that the intercept takes over at each sample. A lane
    # that forgets would else let the two drift apart, and leave rare names behind.
    recentring: float = 0.0

    @property
    def follows_latest_labels(self) -> bool:
        """Its steps never get small."""
        return self.optimizer == "sgd" or self.drift > 1e-3


class Constants(Struct, frozen=True, forbid_unknown_fields=True):
    scaled_limit: float  # of a scaled number's size
    max_sgd_move: float  # in a mix: of an event's own logit, for each unit of error
    intercept_variance: float  # in a Bayesian lane, at the start
    mixer_variance: float  # of a coefficient, at the start
    mixer_drift: float  # how far such a variance returns to that, for each unit of error
    wild_logit: float  # a lane that is this far from the baseline gets half of that drift
    # In the mix, a late label counts for (steps at its forecast / steps now) to this power.
    staleness_power: int = 0


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    lanes: tuple[Lane, ...]
    constants: Constants
    reads_intervals: bool = False  # between an event's times, and dates such as 20240131


_CONSTANTS = Constants(
    scaled_limit=5.0,
    max_sgd_move=4.0,
    intercept_variance=10.0,  # wide enough to reach a base rate of one in 10,000 in a few events
    mixer_variance=0.2,
    mixer_drift=1e-4,
    wild_logit=10.0,
    staleness_power=4,
)
_DEFAULT_RATES = {"sgd": 0.01, "adagrad": 0.1, "ftrl": 0.1}
_AUTO_LANES = (
    Lane("sgd", "sgd", 0.1),  # slow drift; also the lane that river can check
    Lane("cautious", "bayes", 0.1, drift=1e-5),  # many features, each of which says little
    Lane("bold", "bayes", 2.0),  # strong features, and rare ones
    Lane("tracking", "bayes", 0.5, drift=0.03, recentring=0.008),  # a concept that moves fast
)
# The Bayesian rule is for one event at a time. A mean gradient is steadier, and bears larger rates.
_AUTO_BATCH_LANES = (
    Lane("sgd", "sgd", 0.05),
    Lane("fast_sgd", "sgd", 0.5),
    Lane("adagrad", "adagrad", 0.2),
    Lane("fast_adagrad", "adagrad", 1.0),
)
# Where features are derived, the mix can fall back on lanes that do not see them.
_DERIVING_LANES = (
    _AUTO_LANES[0],
    *(structs.replace(lane, is_plain=True) for lane in _AUTO_LANES[1:]),
    Lane("sparse", "bayes", 0.005, drift=1e-5, growth=5.0),  # a few readings among many matter
    Lane("wide", "bayes", 1.0, growth=1.0),  # sharp edges, and rare cells
)
_DERIVING_BATCH_LANES = (
    *(structs.replace(lane, is_plain=True) for lane in _AUTO_BATCH_LANES),
    Lane("derived_adagrad", "adagrad", 0.1),
)


def rule_for(settings: LearningSettings, derives: bool) -> Rule:
    """The rule of a new model."""
    name, batched = settings.optimizer, settings.batch_size > 1
    lanes: tuple[Lane, ...] = _AUTO_BATCH_LANES if batched else _AUTO_LANES
    if derives:
        lanes = _DERIVING_BATCH_LANES if batched else _DERIVING_LANES
    if name != "auto":
        lanes = (Lane(name, name, settings.learning_rate or _DEFAULT_RATES[name]),)
    elif settings.model == "perceptron":
        lanes = (Lane("sgd", "sgd", 1.0),)
    elif settings.model == "adaline":
        # Neither can diverge: AdaGrad's step is bounded, and the Bayesian one never overshoots.
        lanes = (Lane("adagrad", "adagrad", 0.1) if batched else Lane("bayes", "bayes", 0.1, 1e-4),)
    return Rule(lanes, _CONSTANTS, reads_intervals=derives)
