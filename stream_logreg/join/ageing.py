"""What happens to an event while it waits: its label becomes known, and it teaches in shares."""

import math

from stream_logreg.arrays import Element, Floats
from stream_logreg.compiled import compiled, subroutine
from stream_logreg.events.batch import AFTER, REPORT, SHARE
from stream_logreg.join import delays, watch
from stream_logreg.join.delays import AGES
from stream_logreg.join.pool import AGELESS
from stream_logreg.join.turn import Turn, add_waiting_row, next_age_ms

LEAST_SHARE = 0.15  # a smaller one is not worth a step, and is left for the next age


@compiled
def is_positive(turn: Turn, slot: int, output: int) -> bool:
    """As far as is known by now."""
    return bool(turn.pool.labels[slot, output] == 1 and not turn.pool.entries[slot].known_ms)


@compiled
def _weight_among_its_like(entry: Element) -> float:
    """How many events of its own score it stands for."""
    return float(float(entry.stands_for) / entry.thinning)


@subroutine
def note_arrival(turn: Turn, slot: int, labels: Floats) -> None:
    """Of labels for a waiting event, before it is given them."""
    entry = turn.pool.entries[slot]
    for output, own in enumerate(turn.state.delays):
        if entry.age != AGELESS and labels[output] == 1 and not is_positive(turn, slot, output):
            delays.note_arrival(own, entry.age, _weight_among_its_like(entry))


@subroutine
def pass_age(turn: Turn, slot: int) -> None:
    """The last age is the close, at which the caller teaches the rest."""
    entry, own, now_ms = turn.pool.entries[slot], turn.state.watch[0], turn.progress[0].now_ms
    age, entry.age = entry.age, entry.age + 1 if entry.age < AGES else AGELESS
    if not entry.weight > 0 or watch.is_in_gap(own, entry.time_ms, entry.arrival):
        return
    may_share = turn.rules.gives_shares and age < AGES and next_age_ms(turn.rules, entry) > now_ms
    if may_share and watch.are_labels_coming(turn.state, now_ms, turn.rules.window_ms):
        _give_share(turn, slot, age)
    were_known, entry.known_positives = entry.known_positives, 0
    for output, estimate in enumerate(turn.state.delays):
        if is_positive(turn, slot, output):
            was_known = were_known >> output & 1 == 1
            delays.observe(estimate, age, was_known, _weight_among_its_like(entry))
            entry.known_positives |= 1 << output


@compiled
def _give_share(turn: Turn, slot: int, age: int) -> None:
    """Whether it does must not depend on the event's own labels, or it would be biased."""
    entry, is_worthwhile = turn.pool.entries[slot], False
    for own in turn.state.delays:
        gain = delays.share_by(own, age) - delays.share_by(own, entry.shared_ages - 1)
        is_worthwhile |= gain >= LEAST_SHARE
    if not is_worthwhile:
        return
    row, entry.shared_ages = add_waiting_row(turn, SHARE, slot), age + 1
    for output, own in enumerate(turn.state.delays):
        share = delays.share_by(own, age)
        is_known = share > 0 and is_positive(turn, slot, output)
        turn.out.shares[row, output, AFTER] = 1.0 if is_known else share or math.nan


@compiled
def reweigh(turn: Turn, slot: int, weight: float) -> None:
    """Its shares so far are taken back. The next one makes up for them, at the new weight."""
    entry = turn.pool.entries[slot]
    if entry.shared_ages and entry.weight > 0:
        turn.out.shares[add_waiting_row(turn, SHARE, slot), :, AFTER] = 0.0
    turn.out.counts[0].withdrawn += weight == 0
    entry.weight, entry.shared_ages = weight, 0


@compiled
def report(turn: Turn, slot: int) -> None:
    """Entities hear of a positive as soon as it is known."""
    has_positive = False
    for output in range(turn.pool.labels.shape[1]):
        has_positive |= is_positive(turn, slot, output)
    if has_positive and turn.pool.entries[slot].weight > 0:
        row = add_waiting_row(turn, REPORT, slot)
        for output in range(turn.pool.labels.shape[1]):
            turn.out.shares[row, output, AFTER] = is_positive(turn, slot, output)
