"""river and Vowpal Wabbit on a stream of events: predict, then learn, in one pass.

Each runs with its defaults and over a grid, of which the best in hindsight counts as "tuned".
"""

from typing import NamedTuple

import numpy as np
import vowpalwabbit
from river import linear_model, optim, preprocessing

RIVER_GRID = [
    *((optim.SGD, rate) for rate in (0.003, 0.01, 0.03, 0.1, 0.3)),
    *((optim.AdaGrad, rate) for rate in (0.03, 0.1, 0.3, 1)),
]
VW_GRID = [
    "",
    *(f"-l {rate}" for rate in (0.1, 0.25, 1, 2, 5)),
    "--coin",
    "--ftrl --ftrl_alpha 0.1 --ftrl_beta 1",
]


class Peer(NamedTuple):
    default: float
    tuned: float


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
        workspace = vowpalwabbit.Workspace(
            f"--quiet --loss_function logistic --link logistic -b 22 {options}"
        )
        predictions = said[options or "default"] = []
        for line in lines:
            example = workspace.parse(line)
            workspace.learn(example)
            predictions.append(example.get_simplelabel_prediction())  # made before the update
            workspace.finish_example(example)
        workspace.finish()
    return _judge(events, said, default="default")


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
    labels = np.array([bool(event["label"]) for event in events])
    losses = {}
    for name, probabilities in said.items():
        likelihoods = np.where(labels, probabilities, 1 - np.array(probabilities))
        losses[name] = float(-np.log(likelihoods.clip(1e-15)).mean())
    return Peer(losses[default], min(losses.values()))
