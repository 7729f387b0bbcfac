"""Batch gradient descent: gradients add up in the table, and then make one step on their mean."""

from stream_logreg.arrays import Floats
from stream_logreg.compiled import compiled
from stream_logreg.features.examples import INTERCEPT
from stream_logreg.model.layout import Plan, Scratch, Vector
from stream_logreg.model.shares import Share, as_example
from stream_logreg.model.update import answer_and_target, descend


@compiled
def add(
    plan: Plan,
    table: Floats,
    scratch: Scratch,
    x: tuple[Vector, Vector],
    output: int,
    weight: float,
    share: Share,
) -> None:
    """`x` is the event's whole vector, and its plain part."""
    lanes, logits = plan.lanes[output], scratch.forecast.lane_logits[0, output]
    for lane in range(len(lanes)):
        logit, label, part = as_example(share, logits[lane])
        a, y = answer_and_target(plan.model, logit, label)
        gradients, event = table[:, lanes[lane].gradient], x[1] if lanes[lane].is_plain else x[0]
        for feature in range(len(event.rows)):
            gradients[event.rows[feature]] += weight * part * (a - y) * event.values[feature]
    events = table[:, lanes[0].batch_events]
    for row in x[0].rows:
        if not events[row]:
            scratch.batch_rows[scratch.batch_sizes[output], output] = row
            scratch.batch_sizes[output] += 1
        events[row] += 1


@compiled
def finish(plan: Plan, table: Floats, scratch: Scratch, output: int) -> Vector:
    """Step on the events that had a label for this output. Returns the rows that changed."""
    lanes, size = plan.lanes[output], scratch.batch_sizes[output]
    # The batch becomes one event, whose x is the sum of the gradients and whose a − y is 1.
    batch = Vector(scratch.batch.rows[:size], scratch.batch.values[:size])
    events = table[INTERCEPT, lanes[0].batch_events]
    for feature in range(size):
        batch.rows[feature] = row = scratch.batch_rows[feature, output]
        table[row, lanes[0].batch_events] = 0.0
    for lane in range(len(lanes) if size else 0):
        gradients = table[:, lanes[lane].gradient]
        for feature, row in enumerate(batch.rows):
            batch.values[feature], gradients[row] = gradients[row], 0.0
        descend(plan, table, lanes[lane], batch, 1 / events, (1.0, 0.0), True)
    scratch.batch_sizes[output] = 0
    return batch
