"""river, Vowpal Wabbit and LightGBM on a stream of events, with features made by hand.

The linear peers predict, then learn, in one pass. Each runs with its defaults and over a grid, of
which the best in hindsight counts as "tuned". LightGBM is retrained in batches.
"""

import itertools
from typing import NamedTuple

import lightgbm
import numpy as np
import vowpalwabbit
from river import linear_model, optim, preprocessing
from sklearn.feature_extraction import DictVectorizer

from benchmarks.quality_cache import cached, digest
from benchmarks.quality_features import by_hand

RIVER_GRID = [
    *((optim.SGD, rate) for rate in (0.003, 0.01, 0.03, 0.1, 0.3)),
    *((optim.AdaGrad, rate) for rate in (0.03, 0.1, 0.3, 1)),
]
VW_OPTIONS = "--quiet --loss_function logistic --link logistic -b 22"
VW_GRID = [
    "",
    *(f"-l {rate}" for rate in (0.1, 0.25, 1, 2, 5)),
    "--coin",
    "--ftrl --ftrl_alpha 0.1 --ftrl_beta 1",
]
LIGHTGBM_PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.1,
    "num_iterations": 300,
    "early_stopping_round": 20,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
RETRAININGS = 10
VALIDATION_SHARE = 1 / 7


class Peer(NamedTuple):
    default: float
    tuned: float


class Peers(NamedTuple):
    river: Peer
    vowpal_wabbit: Peer
    lightgbm_second_half: float


def run_peers(raw_events: list[dict]) -> Peers:
    """Every peer's loss, from the cache if it is there."""
    events = by_hand(raw_events)
    stream = digest(events)
    wabbit, trees = (VW_OPTIONS, VW_GRID), (LIGHTGBM_PARAMETERS, RETRAININGS, VALIDATION_SHARE)
    return Peers(
        Peer(*cached("river", RIVER_GRID, stream, lambda: run_river(events))),
        Peer(*cached("vowpalwabbit", wabbit, stream, lambda: run_vowpal_wabbit(events))),
        cached("lightgbm", trees, stream, lambda: run_lightgbm(events)),
    )


def run_river(events: list[dict]) -> Peer:
    """With `StandardScaler` on the numbers, and one-hot categories."""
    models = {
        f"{optimizer.__name__}({rate})": linear_model.LogisticRegression(
            optimizer(rate), intercept_lr=rate if optimizer is optim.SGD else 0.01
        )
        for optimizer, rate in RIVER_GRID
    }
    scaler = preprocessing.StandardScaler()
    said = {name: [] for name in models}
    for event in events:
        numbers, categories = _split(event["features"])
        before = scaler.transform_one(numbers) | categories
        scaler.learn_one(numbers)
        after = scaler.transform_one(numbers) | categories
        for name, model in models.items():
            said[name].append(model.predict_proba_one(before)[True])
            model.learn_one(after, bool(event["label"]))
    return _judge(events, said, default="SGD(0.01)")


def run_vowpal_wabbit(events: list[dict]) -> Peer:
    """With raw values, which it normalizes itself, and 22 bits."""
    names: dict[object, int] = {}
    lines = []
    for event in events:
        numbers, categories = _split(event["features"])
        terms = [
            f"f{names.setdefault(name, len(names))}:{value}"
            for name, value in (numbers | categories).items()
        ]
        lines.append(f"{1 if event['label'] else -1} | {' '.join(terms)}")

    said = {}
    for options in VW_GRID:
        workspace = vowpalwabbit.Workspace(f"{VW_OPTIONS} {options}")
        predictions = said[options or "default"] = []
        for line in lines:
            example = workspace.parse(line)
            workspace.learn(example)
            predictions.append(example.get_simplelabel_prediction())  # made before the update
            workspace.finish_example(example)
        workspace.finish()
    return _judge(events, said, default="default")


def run_lightgbm(events: list[dict]) -> float:
    """The loss on the second half, each part of which is scored by a model of all before it.

    It has the linear peers' features, and stops early on a random share of its training events.
    """
    rows = (itertools.chain(*map(dict.items, _split(event["features"]))) for event in events)
    table = DictVectorizer().fit_transform({str(name): x for name, x in row} for row in rows)
    labels = np.array([bool(event["label"]) for event in events], dtype=float)
    half, random = len(events) // 2, np.random.default_rng(0)
    probabilities = []
    for start, end in itertools.pairwise(
        np.linspace(half, len(events), RETRAININGS + 1, dtype=int)
    ):
        check, fit = np.split(random.permutation(start), [int(start * VALIDATION_SHARE)])
        training = lightgbm.Dataset(table[fit], labels[fit])
        validation = training.create_valid(table[check], labels[check])
        model = lightgbm.train(LIGHTGBM_PARAMETERS, training, valid_sets=[validation])
        probabilities.extend(model.predict(table[start:end], num_threads=1))
    return log_loss(events[half:], probabilities)


def log_loss(events: list[dict], probabilities: list[float]) -> float:
    labels = np.array([bool(event["label"]) for event in events])
    likelihoods = np.where(labels, probabilities, 1 - np.array(probabilities))
    return float(-np.log(likelihoods.clip(1e-15)).mean())


def _split(features: dict) -> tuple[dict, dict]:
    numbers, categories = {}, {}
    for name, value in features.items():
        if isinstance(value, str | list):
            tokens = [value] if isinstance(value, str) else value
            categories |= {(name, token): 1.0 for token in tokens}
        elif value is not None:
            numbers[name] = float(value)
    return numbers, categories


def _judge(events: list[dict], said: dict[str, list[float]], default: str) -> Peer:
    losses = {name: log_loss(events, probabilities) for name, probabilities in said.items()}
    return Peer(losses[default], min(losses.values()))
