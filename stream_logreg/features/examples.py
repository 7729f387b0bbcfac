"""A batch of events as flat arrays: what the model takes, and what it gives back."""

from typing import NamedTuple

from stream_logreg.arrays import Floats, Indices


class Examples(NamedTuple):
    """Rows in stream order. A row holds a slot at most once, and a slot is of one kind for good.

    What a row asks of the model:

    | labels  | ticket | meaning                                                    |
    |---------|--------|------------------------------------------------------------|
    | some    | none   | predict, then learn                                        |
    | all NaN | none   | predict                                                    |
    | all NaN | set    | predict, and remember what was said under the ticket       |
    | some    | set    | learn; judge by what the ticket says, which is then free   |

    Tickets are small, and are used again, even within one batch.
    """

    number_starts: Indices  # row i's numbers are [number_starts[i], number_starts[i + 1])
    number_slots: Indices
    number_values: Floats  # as they came: finite, and at most 1e20 in size
    category_starts: Indices
    category_slots: Indices  # a category's value is 1, and is never scaled
    labels: Floats  # [rows, outputs]: 1, 0, or NaN where absent
    weights: Floats  # in (0, 1e9] for a row with a label
    tickets: Indices
    slot_count: int  # slots in use once this batch is done


class Verdicts(NamedTuple):
    """What the model said of each row before it learned from it. For a late label, that is what
    it said when the event was scored."""

    logits: Floats  # [rows, outputs]: W·x + b
    baseline_logits: Floats  # [rows, outputs]: the logit of the running base rate
    steps: Indices  # rows learned before this one
