"""Made-up card payments for docs/guide.md: `python -m deploy.payments FOLDER`.

There are four weeks of history as a CSV, and then 15 days as a live service would get them: the
payments, and apart from those their reviews, which come hours later. On the last day the
reviews are inverted.
"""

import csv
import json
import math
import random
import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

START = datetime(2026, 2, 2)
PAYMENTS_A_DAY = 1000
BAD_DAY = 42
COUNTRIES = {"DE": 0.0, "FR": 0.0, "GB": 0.3, "US": 0.5, "BR": 1.5}
GOODS = {"groceries": -1.5, "train ticket": -0.5, "shoes": 0.0, "new phone": 1.5, "gift card": 2.5}


def payments_of(day: int) -> list[dict[str, Any]]:
    rng, payments = random.Random(day), []
    for number in range(PAYMENTS_A_DAY):
        time = START + timedelta(days=day + number / PAYMENTS_A_DAY)
        [country], [goods] = (
            rng.choices(list(each), [8, 5, 4, 2, 1]) for each in (COUNTRIES, GOODS)
        )
        amount, age = round(rng.lognormvariate(3.5, 1), 2), int(rng.expovariate(1 / 400))
        logit = COUNTRIES[country] + GOODS[goods] + 2.5 * (amount > 150) + 3 * (age < 20) - 5.5
        logit += 1.5 * (time.hour < 5)
        payment = {"id": f"p{day}-{number}", "time": time.isoformat(timespec="seconds")}
        payment |= {"amount": amount, "country": country, "goods": goods, "account_days": age}
        payments.append(payment | {"fraud": rng.random() < 1 / (1 + math.exp(-logit))})
    return payments


def write_history(folder: Path) -> None:
    rows = [payment for day in range(28) for payment in payments_of(day)]
    with (folder / "history.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)


def write_days(folder: Path, name: str, days: range) -> None:
    with (
        (folder / f"payments-{name}.jsonl").open("w") as payments,
        (folder / f"reviews-{name}.jsonl").open("w") as reviews,
    ):
        for day in days:
            for payment in payments_of(day):
                is_fraud = payment.pop("fraud") != (day == BAD_DAY)
                reviewed = datetime.fromisoformat(payment["time"]) + timedelta(hours=6)
                review = {"id": payment["id"], "time": reviewed.isoformat(), "fraud": is_fraud}
                print(json.dumps(payment), file=payments)
                print(json.dumps(review), file=reviews)


if __name__ == "__main__":
    (target := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    write_history(target)
    write_days(target, "1", range(28, 35))
    write_days(target, "2", range(35, BAD_DAY))
    write_days(target, "3", range(BAD_DAY, BAD_DAY + 1))
