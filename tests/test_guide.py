"""The guide's commands, run as they are written, and what it says of their results."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.harness import Site, cli

ROOT = Path(__file__).parents[1]
GUIDE = (ROOT / "docs" / "guide.md").read_text()


def test_the_guide_works_as_it_is_written(kafka, topic, tmp_path):
    script = "".join(re.findall(r"^```sh\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL))
    environment = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(ROOT),
        "STREAM_LOGREG_BROKERS": kafka.bootstrap,
        "STREAM_LOGREG_LISTEN": "127.0.0.1:0",
    }
    done = subprocess.run(
        ["bash", "-e", "-c", script],
        cwd=tmp_path,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr

    words = " ".join(done.stdout.split())
    rows = re.findall(r"^ +([\d.]+ +[\d.]+% +[\d.]+% +[\d.]+%)", GUIDE, re.MULTILINE)
    assert len(rows) == 3
    for shown in *rows, "hour of time = 3", "account_days in [64, 91)", "), worse", "'p28-17'":
        assert " ".join(shown.split()) in words
    *good, bad = map(float, re.findall(r"recent log loss ([\d.]+) .* lag 0", done.stderr))
    assert good[0] < 0.1 < 1.5 < bad < 1.7

    site = Site(kafka, topic)
    predictions = [
        json.loads(m.value()) for m in site.await_messages("payments.predictions", 15_000)
    ]
    [example] = map(json.loads, re.findall(r"^```json\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL))
    [found] = [each for each in predictions if each["id"] == example["id"]]
    assert json.loads(json.dumps(found), parse_float=lambda x: round(float(x), 2)) == example
    assert len(predictions) == len(site.await_messages("payments.outcomes", 15_000)) == 15_000

    # The last `inspect` of the guide came before the bad day.
    before = re.findall(r"^step 42,000, .* fingerprint (\w+)", done.stdout, re.MULTILINE)
    now = cli("inspect", *site.connection, "--name", "payments", "--json").json
    assert before == [now["fingerprint"]]
