"""Reading under a consumer quota.

A broker lends a client about ten seconds of its quota at a time. It answers a fetch that would
exceed this with no records, and a delay. So large fetches leave much of the quota unused, and a
record batch of more than ten seconds' worth is never served, to any client.
"""

import logging
import math
import time

from stream_logreg.kafka.pace import WARN_EVERY_S

logger = logging.getLogger(__name__)

# A fetch under a tight quota, and the least chunk of the state log. They are equal because readers
# that share a quota compete for it, and the one that asks for less would win.
SMALL_BYTES = 32 << 10
# Over a request quota's longest delay, which more and smaller fetches would only make worse.
LONG_DELAY_S = 2.0
NEXT_ANSWER_S = 1.0  # after a delay's end, until the next fetch has been answered
CALM_S = 60.0  # with no delay for so long, fetches have their usual size again


class FetchQuota:
    """The delays that brokers have asked of one reader, and the size of fetch that suits them."""

    def __init__(self, doing: str) -> None:
        self._doing = doing
        self._resume_s = self._warned_s = -math.inf
        self._is_tight = False
        self._empty_since_s: float | None = None  # of the first delay since anything was fetched

    @property
    def is_throttled(self) -> bool:
        return time.monotonic() < self._resume_s + NEXT_ANSWER_S

    @property
    def fetch_bytes(self) -> int | None:
        """None for the usual size."""
        return SMALL_BYTES if self._is_tight and not self._is_calm() else None

    def note_progress(self) -> None:
        self._empty_since_s = None

    def note_delay(self, delay_s: float) -> None:
        """Takes the throttle time of a broker's response. May be called from any thread."""
        if delay_s <= 0:
            return
        now_s, since_s = time.monotonic(), self._empty_since_s
        if since_s is None or self._is_calm():
            self._empty_since_s = since_s = now_s
        self._is_tight = delay_s > LONG_DELAY_S or self.fetch_bytes is not None
        self._resume_s = max(self._resume_s, now_s + delay_s)
        if now_s - self._warned_s <= WARN_EVERY_S:
            return
        self._warned_s = now_s
        if self._is_tight and now_s - since_s > WARN_EVERY_S:
            logger.warning(
                "cannot %s: a broker's quota has let nothing through for %.0f s; raise"
                " consumer_byte_rate. Other clients may be using it up, and Kafka never serves a"
                " record batch of more than ten seconds of it: a batch of 1 MiB needs 110,000",
                self._doing,
                now_s - since_s,
            )
        else:
            logger.warning(
                "slowing down: a broker's quota is holding back reads; to go faster, raise this"
                " client's consumer_byte_rate or request_percentage"
            )

    def _is_calm(self) -> bool:
        return time.monotonic() > self._resume_s + CALM_S
