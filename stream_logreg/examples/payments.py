"""Made-up card payments for the guide: `python -m stream_logreg.examples.payments FOLDER`.

A stolen card makes a burst of payments, and each of those gets a chargeback days later. An honest
payment never gets a label. The files are the same each time.
"""

import argparse
import csv
import json
import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

START = datetime(2026, 2, 2)
CARDS, PAYMENTS_A_DAY, THEFTS_A_DAY = 1000, 800, 4
HISTORY_DAYS, BAD_DAY = 28, 49
LIVE_FILES = {"week-1": (HISTORY_DAYS, 35), "weeks-2-3": (35, BAD_DAY), "bad-day": (BAD_DAY, 50)}
COUNTRIES = ["DE", "FR", "GB", "US", "BR"]
GOODS = ["groceries", "train ticket", "shoes", "phone", "gift card"]
OWNERS_TASTE, THIEVES_TASTE = [8, 5, 4, 2, 1], [2, 2, 3, 4, 4]

Record = dict[str, Any]


def time_of(day: float) -> str:
    return (START + timedelta(days=day)).isoformat(timespec="seconds")


def payment(rng: random.Random, day: float, card: int, is_fraud: bool) -> Record:
    """A fraud has the time of its chargeback in `reported_at`."""
    taste = THIEVES_TASTE if is_fraud else OWNERS_TASTE
    usual_log_amount = 2.5 + card % 5 / 2
    return {
        "time": time_of(day),
        "card": f"c-{card}",
        "amount": round(rng.lognormvariate(usual_log_amount + is_fraud, 0.6), 2),
        "country": rng.choices(COUNTRIES, taste)[0],
        "goods": rng.choices(GOODS, taste)[0],
        "reported_at": time_of(day + rng.uniform(1, 6)) if is_fraud else None,
    }


def payments() -> list[Record]:
    """In order of time."""
    rng, made = random.Random(0), []
    for day in range(BAD_DAY + 1):
        for _ in range(PAYMENTS_A_DAY):
            made.append(payment(rng, day + rng.random(), rng.randrange(CARDS), is_fraud=False))
        for _ in range(THEFTS_A_DAY):
            card, stolen = rng.randrange(CARDS), day + rng.random()
            for _ in range(rng.randint(3, 9)):
                made.append(payment(rng, stolen + rng.uniform(0, 0.5), card, is_fraud=True))
    made.sort(key=lambda each: each["time"])
    return [{"id": f"p{number}"} | each for number, each in enumerate(made)]


def history() -> Iterator[Record]:
    """A table as it stood on its last day, when the latest frauds had not been reported yet."""
    end = time_of(HISTORY_DAYS)
    for each in payments():
        if each["time"] < end:
            reported_at = each.pop("reported_at")
            is_known = reported_at is not None and reported_at < end
            yield each | {"fraud": is_known, "reported_at": reported_at if is_known else None}


def stream() -> Iterator[Record]:
    """Payments and their chargebacks. On the bad day, a bug reports every payment at once."""
    for each in payments():
        reported_at = each.pop("reported_at")
        yield each
        if each["time"] >= time_of(BAD_DAY):
            reported_at = each["time"]
        if reported_at:
            yield {"id": each["id"], "time": reported_at, "fraud": True}


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rows = list(history())
    with (folder / "history.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)
    records = sorted(stream(), key=lambda each: each["time"])
    for name, days in LIVE_FILES.items():
        start, end = map(time_of, days)
        lines = (json.dumps(each) + "\n" for each in records if start <= each["time"] < end)
        (folder / f"{name}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m stream_logreg.examples.payments")
    parser.add_argument("folder", type=Path, help="where to write the files")
    write(parser.parse_args().folder)
