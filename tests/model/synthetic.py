"""Seeded streams of kinds on which a default tends to fail. The benchmark uses them too."""

import numpy as np


def rare_dense(seed, count=5000, rate=0.004, width=30, separation=2.5):
    """Correlated, skewed features on scales from 0.01 to 1,000, and few positives."""
    random = np.random.default_rng(seed)
    labels = random.random(count) < rate
    factors = random.normal(size=(count, 6))
    direction = random.normal(size=6)
    factors[labels] += separation * direction / np.linalg.norm(direction)
    values = factors @ random.normal(size=(6, width)) / 3 + random.normal(size=(count, width)) / 2
    values[:, ::3] = np.exp(values[:, ::3])
    values = (values + random.normal(size=width)) * 10 ** random.uniform(-2, 3, width)
    return [
        {"features": {f"x{column}": value for column, value in enumerate(row)}, "label": int(label)}
        for row, label in zip(values.tolist(), labels, strict=True)
    ]


def tf_idf(seed, count=4000, words=5000):
    """Documents of about 40 words with Zipf's frequencies, which the label tilts."""
    random = np.random.default_rng(seed)
    labels = random.random(count) < 0.3
    tilts = random.normal(size=words) * (random.random(words) < 0.3) * 0.6
    frequencies = np.exp([-tilts, tilts]) / (np.arange(words) + 10)
    frequencies /= frequencies.sum(axis=1, keepdims=True)
    cumulative = frequencies.cumsum(axis=1)
    rarity = -np.log(-np.expm1(-40 * frequencies.mean(axis=0))) + 1
    events = []
    for label in labels.astype(int).tolist():
        drawn = cumulative[label].searchsorted(random.random(5 + random.poisson(35)))
        present, counts = np.unique(drawn, return_counts=True)
        values = counts * rarity[present]
        values /= np.linalg.norm(values)
        features = {f"w{word}": value for word, value in zip(present, values.tolist(), strict=True)}
        events.append({"features": features, "label": label})
    return events


def card_payments(seed, count, cards=300):
    """A stolen card is used several times in a few minutes. No other field says anything."""
    random, stolen, events = np.random.default_rng(seed), [], []
    for _ in range(count):
        if random.random() < 0.002:
            stolen += [random.integers(cards)] * 5
        is_fraud = bool(stolen) and random.random() < 0.3
        features = {
            "card": f"c{stolen.pop() if is_fraud else random.integers(cards)}",
            "entry": str(random.choice(["chip", "chip", "chip", "online"])),
            "currency": str(random.choice(["EUR", "GBP"])),
            "basket": int(random.integers(1, 5)),
            "amount": round(float(random.lognormal(3, 1)), 3),
        }
        events.append({"features": features, "label": int(is_fraud)})
    return events


def card_fraud(seed, count, cards=300, shops=100):
    """A payment a minute, and a label for each fraud within ten hours, in order of time.

    One payment shows next to nothing. A stolen card pays several times within the hour, and more
    than it usually does, and a shop that is compromised has many frauds for some days.
    """
    random, records, stolen = np.random.default_rng(seed), [], []
    usual, compromised_until = random.normal(3, 1.2, cards), np.zeros(shops)
    for number in range(count):
        if random.random() < 0.003:
            stolen += [int(random.integers(cards))] * 6
        if random.random() < 0.0005:
            compromised_until[random.integers(shops)] = number + 4000
        is_stolen = bool(stolen) and random.random() < 0.2
        card, shop = stolen.pop() if is_stolen else random.integers(cards), random.integers(shops)
        features = {
            "card": f"c{card}",
            "shop": 1000 + int(shop),
            "entry": ("chip", "online")[random.integers(2)],
            "amount": round(float(random.lognormal(usual[card] + is_stolen, 0.4)), 2),
        }
        time_s = 1_700_000_000 + 60 * number
        records.append({"id": number, "time": time_s, "features": features})
        if is_stolen or (compromised_until[shop] > number and random.random() < 0.5):
            delay_s = int(random.integers(1800, 36_000))
            records.append({"id": number, "time": time_s + delay_s, "label": 1})
    return sorted(records, key=lambda record: record["time"])
