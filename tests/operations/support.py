"""The programs that check the deployment files, and a reading of the dashboards."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
RULES = DEPLOY / "prometheus/rules.yml"


def tool(*spellings):
    """The first that is installed. With none this skips, but not in CI, where it would mislead."""
    for words in map(str.split, spellings):
        if shutil.which(words[0]) and (len(words) == 1 or _answers(words)):
            return words
    reason = f"this needs {' or '.join(spellings)}, which .ci/run installs"
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def _answers(words):
    # Docker's client exits with 0 for the help of a plugin that it lacks.
    usage = subprocess.run([*words, "--help"], capture_output=True, text=True).stdout
    return " ".join(words) in usage


def output_of(*command, text=None):
    done = subprocess.run(list(map(str, command)), input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def dashboards():
    paths = sorted((DEPLOY / "grafana/dashboards").glob("*.json"))
    return {path.stem: json.loads(path.read_text()) for path in paths}


def panels_of(dashboard):
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]
