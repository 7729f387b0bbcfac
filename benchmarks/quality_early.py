"""A stream spread over four windows, in which only positives are reported, and late."""

import zlib
from collections.abc import Callable

import numpy as np

from benchmarks import quality_ours

DAY, WINDOW_DAYS, WINDOWS = 86_400, 30, 4
Delay = Callable[[np.random.Generator], float]
# In days. Conversions come within minutes or over weeks, and chargebacks after about a week.
DELAYS: dict[str, Delay] = {
    "conversions": lambda random: random.lognormal(-1.5, 3),
    "chargebacks": lambda random: random.gamma(3, 2.5),
}


def predict(events: list[dict], delay: Delay, **settings: object) -> list[float]:
    """Labels take half as long again for half the values of the first field."""
    random, field, records = np.random.default_rng(0), min(events[0]["features"]), []
    for number, event in enumerate(events):
        time_s = 1_700_000_000 + number * WINDOWS * WINDOW_DAYS * DAY // len(events)
        records.append({"id": number, "time": time_s, "features": event["features"]})
        if event["label"]:
            is_slow = zlib.crc32(str(event["features"].get(field)).encode()) % 2
            days = min(delay(random) * (1.5 if is_slow else 1), WINDOW_DAYS - 0.1)
            records.append({"id": number, "time": time_s + 1 + int(days * DAY), "label": 1})
    join = {"label_window": f"{WINDOW_DAYS}d", "missing_label": "negative", "ignore": "time"}
    return quality_ours.publish(sorted(records, key=lambda each: each["time"]), join | settings)
