"""What is installed must run the service with no help from the checkout."""

import os
import re
import shutil
import site
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.harness import Site
from tests.support import model_of, stream

ROOT = Path(__file__).parents[1]


def lend_machine_code(installed):
    """It spares a compilation. numba takes it for a source of the same size and time."""
    for source in installed.glob("stream_logreg/**/*.py"):
        shutil.copystat(ROOT / source.relative_to(installed), source)
    for cached in ROOT.glob("stream_logreg/**/*.nb[ci]"):
        (copy := installed / cached.relative_to(ROOT)).parent.mkdir(exist_ok=True)
        shutil.copy(cached, copy)


def test_the_same_pythons_are_named_everywhere():
    oldest, newest = re.findall(r"EST_PYTHON := 3\.(\d+)", (ROOT / "Makefile").read_text())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == f">=3.{oldest},<3.{int(newest) + 1}"
    assert f"Python 3.{oldest} to 3.{newest}" in (ROOT / "README.md").read_text()


def test_the_wheel_runs_the_service_from_elsewhere(kafka, topic, tmp_path):
    def python(*arguments, **options):
        done = subprocess.run([sys.executable, *arguments], capture_output=True, **options)
        assert done.returncode == 0, done.stderr.decode()

    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    [wheel], installed = tmp_path.glob("*.whl"), tmp_path / "installed"
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", installed, wheel)

    # -S keeps the editable install out of sight. The dependencies come by their path alone.
    path = os.pathsep.join([str(installed), *site.getsitepackages()])
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": path}}
    command, where, events = installed / "bin" / "stream-logreg", Site(kafka, topic), stream(50)
    where.produce(events)
    expected = model_of(events)
    lend_machine_code(installed)
    python("-S", command, "run", *where.flags, "--until-end", "--listen", "127.0.0.1:0", **outside)
    python("-S", command, "replay", *where.flags, "--html", "page.html", **outside)
    assert where.inspect()["fingerprint"] == expected
    assert "Loss over time" in (tmp_path / "page.html").read_text()
