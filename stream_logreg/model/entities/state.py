"""What the loop over entities works on."""

from typing import NamedTuple

from numpy.typing import NDArray

from stream_logreg.arrays import Element, Floats, Indices, Mask
from stream_logreg.compiled import compiled
from stream_logreg.features.examples import Lessons
from stream_logreg.model.entities.readings import Codes
from stream_logreg.model.entities.regression import Inputs, Weights
from stream_logreg.model.entities.sightings import Keys
from stream_logreg.model.entities.table import TableArrays
from stream_logreg.model.entities.waiting import Remembered
from stream_logreg.model.layout import Plan

_MAX_FIRST_LOGIT = 30.0  # against the base rate's


class EntityArrays(NamedTuple):
    subjects: NDArray[Element]  # the fields, and then the pairs
    of_labels: Mask  # the readings that are
    values: TableArrays
    pairs: TableArrays
    clock: Indices  # [1]
    usual_gaps: Floats  # [subjects, 2]
    weights: Weights
    unaided: Weights  # learned with no reading of labels, while those come at once
    trials: NDArray[Element]  # for each field
    waiting: Remembered
    # Of the event in hand:
    event: Remembered  # [1]
    inputs: Inputs
    rows: Indices  # for each subject
    sizes: Floats  # of its amounts
    scores: Floats  # [outputs, 2]: as `readings.note_event` takes them
    unaided_codes: Codes


class Columns(NamedTuple):
    """A row for each of the batch's. Logits are of the stream that is learned from."""

    lessons: Lessons
    keys: Keys
    amounts: Floats
    logits: Floats
    baseline_logits: Floats


class FirstModel(NamedTuple):
    plan: Plan
    totals: Floats  # a copy from before the batch, which is brought up to each row again
    is_frozen: bool


@compiled
def present_fields(state: EntityArrays) -> int:
    bits = 0
    for field, key in enumerate(state.event.keys[0]):
        bits |= (key != 0) << field
    return bits


@compiled
def against_base_rate(given: Columns, row: int, output: int) -> float:
    excess = given.logits[row, output] - given.baseline_logits[row, output]
    return float(min(max(excess, -_MAX_FIRST_LOGIT), _MAX_FIRST_LOGIT))
