"""One topic's time, read from its records and proof against wrong ones.

A window that closes cannot be opened again. So a small step is taken on trust, but a leap counts
only when the records after it agree: as many as the time that it passes over usually holds.
"""

from stream_logreg.arrays import Element
from stream_logreg.compiled import compiled, entry_point, subroutine
from stream_logreg.join.state import DAY_MS, FEW_DUE, IN_A_ROW

_YEAR_MS = 365 * DAY_MS


@compiled
def observe(clock: Element, time_ms: int, window_ms: int, witnesses: int) -> None:
    """`witnesses` is the fewest records in a row that must leap before the clock follows."""
    if time_ms > clock.now_ms + window_ms // 10:
        clock.records_behind = 0
        _observe_leap(clock, time_ms, window_ms, witnesses)
        return
    if time_ms < clock.now_ms - window_ms:
        clock.records_behind += 1
        if clock.records_behind >= IN_A_ROW:  # the clock was misled after all
            restart(clock, time_ms)
        return

    clock.records_behind = 0
    clock.records += 1
    if time_ms > clock.now_ms:
        clock.now_ms = time_ms
        if time_ms - clock.counted_since_ms > 2 * window_ms and clock.records > 2 * IN_A_ROW:
            clock.records //= 2
            clock.counted_since_ms = (clock.counted_since_ms + time_ms) // 2
    if clock.leaps:
        # One straggler ends a short run. A long one ends when it is outvoted.
        clock.leaps = clock.leaps - 1 if clock.leaping >= IN_A_ROW else 0


@compiled
def restart(clock: Element, time_ms: int) -> None:
    clock.now_ms = clock.counted_since_ms = time_ms
    clock.records_behind = clock.records = clock.leaping = clock.leaps = 0


@subroutine
def _observe_leap(clock: Element, time_ms: int, window_ms: int, witnesses: int) -> None:
    clock.leaping = clock.leaping + 1 if clock.leaps else 1
    clock.leap_to_ms = min(clock.leap_to_ms, time_ms) if clock.leaps else time_ms
    if clock.leaps == IN_A_ROW:
        clock.leaps -= 1
        for place in range(clock.leaps):
            clock.leaps_ms[place] = clock.leaps_ms[place + 1]
    clock.leaps_ms[clock.leaps] = time_ms
    clock.leaps += 1
    if clock.leaping < (IN_A_ROW if is_wild(clock, time_ms) else min(witnesses, IN_A_ROW)):
        return
    # Traffic may have fallen, so fewer are enough once they have gone on for a whole window.
    usual, has_lasted = due_in(clock, window_ms), time_ms - clock.leap_to_ms >= window_ms
    enough = min(usual, IN_A_ROW) if has_lasted else max(usual, IN_A_ROW)
    span_ms = clock.leap_to_ms - clock.now_ms
    due = min(due_in(clock, span_ms), enough, clock.records)
    # A short lull is common, and if it is false it cuts off only the ends of a few windows.
    if due <= max(clock.leaping, IN_A_ROW if 4 * span_ms < window_ms else FEW_DUE):
        _follow_leap(clock, window_ms // 10)


@compiled
def _follow_leap(clock: Element, step_ms: int) -> None:
    """To the earliest of the times, and on through those that are small steps from there."""
    clock.counted_since_ms = clock.counted_since_ms or clock.leap_to_ms
    now_ms = _earliest_leap_ms(clock)
    while True:
        clock.now_ms, leaps, clock.leaps = now_ms, clock.leaps, 0
        for place in range(leaps):
            if clock.leaps_ms[place] > now_ms:
                clock.leaps_ms[clock.leaps] = clock.leaps_ms[place]
                clock.leaps += 1
        now_ms = _earliest_leap_ms(clock)
        if not clock.leaps or now_ms > clock.now_ms + step_ms:
            break
    clock.records += clock.leaping - clock.leaps
    clock.leaping, clock.leap_to_ms = clock.leaps, now_ms


@compiled
def _earliest_leap_ms(clock: Element) -> int:
    earliest_ms = clock.leaps_ms[0] if clock.leaps else 0
    for place in range(clock.leaps):
        earliest_ms = min(earliest_ms, clock.leaps_ms[place])
    return int(earliest_ms)


@compiled
def due_in(clock: Element, span_ms: int) -> float:
    """How many records so much time holds, at the usual pace. A float cannot overflow."""
    return float(clock.records * float(span_ms) // max(clock.now_ms - clock.counted_since_ms, 1))


@entry_point
def latest_ms(clock: Element) -> int:
    """The latest time that no later record has contradicted."""
    return int(clock.leaps_ms[clock.leaps - 1] if clock.leaps else clock.now_ms)


@entry_point
def final_ms(clock: Element) -> int:
    """At the stream's end no witness can come, and only a leap of a year is doubted."""
    return int(clock.now_ms) if is_wild(clock, latest_ms(clock)) else latest_ms(clock)


@compiled
def is_wild(clock: Element, time_ms: int) -> bool:
    return bool(0 < clock.now_ms < time_ms - _YEAR_MS)
