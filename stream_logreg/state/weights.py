"""A model's served weights, by name."""

from typing import Any

import numpy as np

from stream_logreg.learning.vocabulary import display
from stream_logreg.pipeline import Pipeline


def strongest_weights(pipeline: Pipeline, count: int) -> list[dict[str, Any]]:
    """A number's weight is for one standard deviation of it, unless scaling is off."""
    weights = pipeline.model.served().weights
    order = np.argsort(-np.abs(weights), axis=None, kind="stable")[:count]
    return [
        {
            "feature": display(pipeline.vocabulary.names[slot]),
            "output": pipeline.outputs[output],
            "weight": float(weights[slot, output]),
        }
        for slot, output in zip(*np.unravel_index(order, weights.shape), strict=True)
    ]
