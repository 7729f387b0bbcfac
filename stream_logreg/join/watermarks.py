"""How far each partition of a topic has come, and how long one that is silent is waited for.

A partition's records that are still to come are no earlier. While a topic has one partition, none
of this is kept up.
"""

from numpy.typing import NDArray

from stream_logreg.arrays import Element
from stream_logreg.compiled import compiled, subroutine
from stream_logreg.join.state import DAY_MS, FEW_DUE, IN_A_ROW, MANY_DUE, Arrival

Partitions = NDArray[Element]  # of one topic
_MISSED_FOR_MS = 7 * DAY_MS


@compiled
def expect(topic: Element, partition: Element, now_ms: int, first_ms: int) -> None:
    """`first_ms` is when the partition begins, or 0 if that is not known."""
    topic.known += not partition.is_known
    topic.has_promises |= first_ms != 0
    partition.is_known = partition.holds = True
    partition.promised_ms, partition.reached_ms = first_ms, now_ms
    partition.moved_ms = topic.elapsed_ms


@compiled
def slowest_ms(topic: Element, partitions: Partitions, now_ms: int) -> int:
    for number in range(len(partitions) if topic.known > 1 else 0):
        if partitions[number].holds:
            now_ms = min(now_ms, partitions[number].reached_ms)
    return now_ms


@subroutine
def observe(
    topic: Element,
    partitions: Partitions,
    clock: Element,
    arrival: Arrival,
    before_ms: int,
    window_ms: int,
) -> bool:
    """`clock` is the topic's, which this record has just moved on from `before_ms`.

    Returns whether records up to now are missing, of a partition that holds no window open.
    """
    now_ms, own, hold_ms = clock.now_ms, partitions[arrival.partition], max(3 * window_ms, DAY_MS)
    if own.holds and own.reached_ms > now_ms:  # the clock was set back
        own.reached_ms = now_ms
    if 0 < before_ms < now_ms:
        # So neither a pause of the whole topic nor a wrong time uses up anybody's hold.
        topic.elapsed_ms += min(now_ms - before_ms, hold_ms // 4)
    _count(topic, own, window_ms)
    if topic.has_promises:
        _await_promised(topic, partitions, arrival.partition, now_ms)

    if topic.claims:
        _review_claims(topic, partitions, clock, now_ms != before_ms or not clock.leaps, hold_ms)
    own.owed = max(own.owed - 1, 0)
    if not own.owed:
        _note_claim(topic, partitions, clock, arrival.partition, arrival.time_ms, hold_ms)
    if topic.elapsed_ms > topic.next_dismissal_ms:
        _dismiss_silent(topic, partitions, hold_ms, max(DAY_MS, window_ms))
    if not topic.has_missing:
        return False
    own.is_intermittent |= own.missing_ms != 0 and arrival.time_ms >= now_ms - hold_ms // 2
    own.missing_ms, topic.has_missing = 0, False
    for each in partitions:
        each.missing_ms *= each.missing_ms > topic.elapsed_ms
        topic.has_missing |= each.missing_ms != 0
    return True


@compiled
def _count(topic: Element, own: Element, window_ms: int) -> None:
    heard = own.total_when_heard
    may_be_due = own.records * float(topic.records - heard) > FEW_DUE * (heard - own.records)
    if may_be_due and not own.owed and _due(topic, own) > FEW_DUE:
        # Its own time has leapt, and that needs witnesses as the topic's would.
        in_a_window = own.records * float(window_ms) // max(own.moved_ms, window_ms, 1)
        own.owed = int(min(_due(topic, own), max(in_a_window, MANY_DUE), IN_A_ROW))
    own.records += 1
    topic.records = own.total_when_heard = topic.records + 1


@compiled
def _due(topic: Element, own: Element) -> float:
    """The records that it has not given since it last moved: both by its usual pace, and by how
    many it usually gives for each of the other partitions'."""
    count, heard = float(own.records), own.total_when_heard
    moved_ms = own.moved_ms if own.holds else topic.elapsed_ms
    by_pace = count * (topic.elapsed_ms - moved_ms) // max(moved_ms, 1)
    return float(min(by_pace, count * (topic.records - heard) // max(heard - count, 1)))


@compiled
def _is_missed(topic: Element, own: Element) -> bool:
    """Whether its records were due, and the others have not taken on even half of them."""
    if own.is_intermittent or _due(topic, own) < MANY_DUE:
        return False
    since, before = topic.records - own.total_when_heard, own.total_when_heard - own.records // 2
    return bool(float(since) * own.moved_ms < float(before) * (topic.elapsed_ms - own.moved_ms))


@compiled
def _await_promised(topic: Element, partitions: Partitions, heard: int, now_ms: int) -> None:
    """A partition whose history begins later than the others' has not fallen silent."""
    topic.has_promises = False
    for number, each in enumerate(partitions):
        if each.promised_ms:
            each.moved_ms = topic.elapsed_ms
            each.promised_ms *= number != heard and each.promised_ms >= now_ms
            topic.has_promises |= each.promised_ms != 0


@compiled
def _review_claims(
    topic: Element, partitions: Partitions, clock: Element, has_news: bool, hold_ms: int
) -> None:
    """This leaves room for one more."""
    count, topic.claims = topic.claims, 0
    for place in range(count == IN_A_ROW, count):
        number, time_ms = topic.claimants[place], topic.claims_ms[place]
        if has_news:
            _note_claim(topic, partitions, clock, number, time_ms, hold_ms)
        else:
            _keep_claim(topic, number, time_ms)


@compiled
def _keep_claim(topic: Element, number: int, time_ms: int) -> None:
    topic.claimants[topic.claims], topic.claims_ms[topic.claims] = number, time_ms
    topic.claims += 1


@compiled
def _note_claim(
    topic: Element, partitions: Partitions, clock: Element, number: int, time_ms: int, hold_ms: int
) -> None:
    own = partitions[number]
    if time_ms > clock.now_ms:
        if clock.leaps:
            _keep_claim(topic, number, time_ms)
    # One that was dismissed holds again only if it is back within reach.
    elif time_ms > (own.reached_ms if own.holds else clock.now_ms - hold_ms):
        own.holds, own.reached_ms, own.moved_ms = True, time_ms, topic.elapsed_ms


@compiled
def _dismiss_silent(
    topic: Element, partitions: Partitions, hold_ms: int, short_hold_ms: int
) -> None:
    """One that has had few records, or none, gets the short hold."""
    first_moved_ms = topic.elapsed_ms
    for each in partitions:
        is_busy = each.records * float(hold_ms) >= MANY_DUE * max(each.moved_ms, hold_ms)
        if each.holds and each.moved_ms < topic.elapsed_ms - (
            hold_ms if is_busy else short_hold_ms
        ):
            if is_busy and _is_missed(topic, each):
                each.missing_ms, topic.has_missing = topic.elapsed_ms + _MISSED_FOR_MS, True
            each.holds = False
        if each.holds:
            first_moved_ms = min(first_moved_ms, each.moved_ms)
    topic.next_dismissal_ms = first_moved_ms + DAY_MS
