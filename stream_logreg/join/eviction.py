"""Which events a full join keeps: a sample in which each has a chance by its importance.

This is priority sampling (Duffield, Lund and Thorup 2007). An event's priority is its importance
over a fixed, even draw, and the highest priorities stay. One that stays stands for the inverse of
its chance, so sums over the sample are unbiased, after any number of rounds.
"""

from collections.abc import Callable

import numpy as np

from stream_logreg.arrays import Floats, Indices, Mask
from stream_logreg.draws import even_draw
from stream_logreg.join import delays, watch
from stream_logreg.join.pool import BY_AGE, WAITING, Pool
from stream_logreg.join.releasing import BYTES_AN_EVENT
from stream_logreg.join.state import EVENTS, JoinState, Rules
from stream_logreg.join.stream_clock import latest_ms

_ROUNDS_PER_CAP = 16  # a round frees so small a part of the room
_LEAST_OUTSTANDING = 0.25  # the scores need events that reach their close


def choose(
    rules: Rules, state: JoinState, pool: Pool, importances_of: Callable[[Indices], Floats]
) -> Indices:
    """Returns the slots to evict, in order of arrival. Those that stay now stand for them.

    `importances_of` is given the tickets of the events that have come since the last round.
    """
    entries = pool.entries
    slots = pool.heaps[BY_AGE + WAITING, : pool.sizes[BY_AGE + WAITING]]["slot"].copy()
    is_new = entries["importance"][slots] == 0
    new = slots[is_new][entries["arrival"][slots[is_new]].argsort()]
    entries["importance"][new] = importances_of(entries["ticket"][new])

    labels, teaches = pool.labels[slots], _can_teach(rules, state, pool, slots)
    is_labelled = (labels == 1 if rules.infers_negatives else labels >= 0).any(axis=1)
    is_labelled &= (entries["known_ms"][slots] == 0) & teaches
    importances = entries["importance"][slots].astype(float)
    if rules.learns_early:  # an old event has then taught most of what it can
        importances *= _outstanding(state)[entries["age"][slots]]
    importances[is_labelled] = 1

    # Labelled events are sampled apart, and get half of the room if they need it.
    room, others = _room(rules, pool), teaches & ~is_labelled
    own_room = min(max(room // 2, room - int(others.sum())), int(is_labelled.sum()))
    priorities = importances / even_draw(entries["arrival"][slots])
    cut = _cut(priorities[others], room - own_room)
    cuts = np.where(is_labelled, _cut(priorities[is_labelled], own_room), cut)
    entries["stands_for"][slots] = np.maximum(entries["stands_for"][slots], cuts / importances)
    entries["thinning"][new] = np.maximum(cut / entries["importance"][new], 1)
    evicted = slots[~teaches | (priorities <= cuts)]
    return np.asarray(evicted[entries["arrival"][evicted].argsort()])


def _can_teach(rules: Rules, state: JoinState, pool: Pool, slots: Indices) -> Mask:
    """Nor is it worth keeping one with a time far in the future, which would stay for good."""
    entries, horizon_ms = pool.entries, latest_ms(state.clocks[EVENTS]) + 2 * rules.window_ms
    teaches = (entries["weight"][slots] > 0) & (entries["deadline_ms"][slots] <= horizon_ms)
    if rules.infers_negatives:
        times_ms, arrivals = entries["time_ms"][slots], entries["arrival"][slots]
        teaches &= ~watch.is_in_gap(state.watch[0], times_ms, arrivals)
    return np.asarray(teaches)


def _outstanding(state: JoinState) -> Floats:
    """For each next age, the share of positives that is yet to be reported. The last is for an
    event that has no ages."""
    ages = [*range(-1, delays.AGES), -1]
    reported = [min(delays.share_by(own, age) for own in state.delays) for age in ages]
    return np.array([max(1 - each, _LEAST_OUTSTANDING) for each in reported])


def _room(rules: Rules, pool: Pool) -> int:
    count, feature_bytes = int(pool.sizes[BY_AGE + WAITING]), int(pool.totals[0].feature_bytes)
    cap = min(rules.max_pending, count * rules.max_pending * BYTES_AN_EVENT // feature_bytes)
    return cap - cap // _ROUNDS_PER_CAP


def _cut(priorities: Floats, room: int) -> float:
    """The highest that there is no room for, or 0."""
    return float(np.partition(priorities, -room - 1)[-room - 1]) if len(priorities) > room else 0.0
