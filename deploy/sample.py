"""A real stream as JSON Lines: `python -m deploy.sample > events.jsonl`.

It is the UCI Statlog (Shuttle) data as river bundles it: 49,097 sensor readings, 7% of them
anomalies.
"""

import json
import sys
from collections.abc import Iterator

from river import datasets


def sample_lines() -> Iterator[str]:
    for number, (features, label) in enumerate(datasets.Shuttle()):
        yield json.dumps({"id": str(number), "features": features, "label": label}) + "\n"


if __name__ == "__main__":
    sys.stdout.writelines(sample_lines())
