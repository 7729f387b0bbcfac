"""Machine code that is kept on disk is used again only while it is still right."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numba

import stream_logreg.compiled

MODULES = {
    "__init__": "",
    "constants": "FACTOR = 2",
    "unrelated": "",
    "callee": """
from stream_logreg.compiled import compiled
from stream_logreg.constants import (
    FACTOR,
)
@compiled
def scaled(value):
    return FACTOR * value
""",
    "read_only": """
import runpy, tempfile
def refuse(*_, **__):
    raise PermissionError
tempfile.TemporaryFile = refuse  # by which numba tells, even for root
runpy.run_module("stream_logreg.caller", run_name="stream_logreg.caller", alter_sys=True)
""",
    "caller": """
from stream_logreg import callee
from stream_logreg.compiled import entry_point
@entry_point
def run(value):
    return callee.scaled(value) + 1
print(run(10), "cached" if run.stats.cache_hits else "compiled")
""",
}


def test_a_change_two_imports_away_compiles_again_and_an_unrelated_one_does_not(tmp_path: Path):
    package = tmp_path / "stream_logreg"
    package.mkdir()
    shutil.copy(stream_logreg.compiled.__file__, package)
    for name, source in MODULES.items():
        (package / f"{name}.py").write_text(source)

    def run(module="caller", **variables) -> str:
        command = [sys.executable, "-B", "-m", f"stream_logreg.{module}"]
        environment = os.environ | {"NUMBA_BOUNDSCHECK": "0"} | variables
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    assert run() == "21 compiled"
    (package / "unrelated.py").write_text("FACTOR = 5")
    assert run() == run("read_only") == "21 cached"
    (package / "constants.py").write_text("FACTOR = 3")
    assert run() == "31 compiled"
    assert run(NUMBA_BOUNDSCHECK="1") == "31 compiled"

    [index] = package.rglob("caller.run*.nbi")
    index.write_bytes(pickle.dumps(numba.__version__) + b"cstream_logreg.constants\nGone\n.")
    assert [run(), run()] == ["31 compiled", "31 cached"]
