"""How much a waiting event is likely to teach, by which a full join keeps it."""

import math

import numpy as np

from stream_logreg.arrays import Floats, Indices
from stream_logreg.model.entities.readings import UNKNOWN, Codes
from stream_logreg.model.ieee import probabilities
from stream_logreg.model.layout import LOGISTIC
from stream_logreg.model.model import Model

_LEAST_IMPORTANCE = 0.15  # of an average event's 1, so that none stands for very many
_LEAST_SPREAD = 4.0  # of a reading's codes


def importances(model: Model, tickets: Indices) -> Floats:
    """The chance of the rarer class against its base rate. Where there is a history, that counts
    at full trust, and so does how unusual it is: a young model cannot yet tell what it means."""
    if model.plan.model != LOGISTIC or model.frozen or not len(tickets):
        return np.ones(len(tickets))
    logits, baselines = model.waiting.logits[tickets], model.waiting.baseline_logits[tickets]
    unusualness = np.ones(len(tickets))
    if model.entities and model.entities.fields:
        remembered = model.entities.remembered(tickets)
        logits, unusualness = logits + remembered.additions, _unusualness(remembered.codes[:, 0])
    signs = np.where(baselines > 0, -1, 1)
    ratios = probabilities(signs * logits) / probabilities(signs * baselines)
    return np.asarray(ratios.max(axis=1) * unusualness + _LEAST_IMPORTANCE)


def _unusualness(codes: Codes) -> Floats:
    """Of each event's readings among these. It is about 1 for an ordinary one."""
    distances = np.ones(len(codes))
    for column in codes.T.astype(np.int32):  # whole sums are the same on any processor
        known = column[is_known := column != UNKNOWN]
        mean, square = (int(each.sum()) / max(len(known), 1) for each in (known, known * known))
        spread = math.sqrt(max(square - mean * mean, 0)) + _LEAST_SPREAD
        distances[is_known] += np.square((known - mean) / spread)
    return np.square(distances * (len(distances) / math.fsum(distances.tolist())))
