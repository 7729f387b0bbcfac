"""Slowing down under a producer quota.

A broker accepts a write that exceeds the quota, and then reads no more for a stated delay. A
transaction of the usual size would outlast its timeout, and a standby would take the learner for
dead. So delays are waited out, count against no deadline, and make transactions smaller.
"""

import logging
import math
import time
from collections.abc import Callable

logger = logging.getLogger(__name__)

HARMLESS_DELAY_S = 1.0
# For a quota that is not measured. Its first delay is short, being for the excess alone.
SAFE_SHARE = 1 / 8
LEAST_SHARE = 1 / 128
RECENT_HALF_LIFE_S = 5.0
# Well over the 11 s across which a broker averages, or each lull would undo the slowing.
DOUBLES_EVERY_S = 30.0
WARN_EVERY_S = 60.0


class Pace:
    """The delays that brokers have asked for, and the size of transaction that suits them.

    Once there has been a delay, `wait` calls `on_wait`, so that a slow learner counts as alive.
    """

    def __init__(self, on_wait: Callable[[], None] = lambda: None) -> None:
        self._on_wait = on_wait
        self.resume_s = 0.0  # the monotonic time at which the last delay ends
        self._cut = (1.0, 0.0)  # the share after the last cut, and its time
        self._warned_s = -math.inf

    @property
    def share(self) -> float:
        """How much of its usual size a transaction should have now, up to 1."""
        share, cut_s = self._cut
        doublings = min((time.monotonic() - cut_s) / DOUBLES_EVERY_S, -math.log2(LEAST_SHARE))
        return min(1.0, share * math.exp2(doublings))

    def note_delay(self, delay_s: float) -> None:
        """Takes the throttle time of a broker's response. May be called from any thread."""
        if delay_s <= 0:
            return
        now_s = time.monotonic()
        self.resume_s = max(self.resume_s, now_s + delay_s)
        share = self.share * min(1.0, HARMLESS_DELAY_S / delay_s)
        self._cut = min(max(share, LEAST_SHARE), SAFE_SHARE), now_s
        if now_s - self._warned_s > WARN_EVERY_S:
            self._warned_s = now_s
            logger.warning(
                "slowing down: a broker's quota is holding back writes; to go faster, raise this"
                " client's producer_byte_rate or request_percentage"
            )

    def wait(self) -> None:
        if (delay_s := self.resume_s - time.monotonic()) > 0:
            time.sleep(delay_s)
        if self.resume_s:
            self._on_wait()


class SlowStart:
    """Before any delay, a quota is unknown. A broker that has lately taken so much will soon take
    half as much again, so transactions reach their usual size only in a steady run of them."""

    def __init__(self) -> None:
        self._taken = RecentTotal()

    def share(self, now_s: float) -> float:
        return min(max(self._taken.at(now_s) / 2, SAFE_SHARE), 1.0)

    def note(self, share: float, now_s: float) -> None:
        """Takes a transaction's size, as a share of the usual one."""
        self._taken.add(share, now_s)


class RecentTotal:
    """A sum whose terms fade within seconds."""

    def __init__(self) -> None:
        self._total, self._total_s = 0.0, 0.0

    def add(self, amount: float, now_s: float) -> None:
        self._total, self._total_s = self.at(now_s) + amount, now_s

    def at(self, now_s: float) -> float:
        return self._total * math.exp2(min(0.0, self._total_s - now_s) / RECENT_HALF_LIFE_S)
