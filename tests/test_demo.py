import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("with_java", [True, False])
def test_the_demo_shows_the_loss_falling_and_cleans_up(request, tmp_path, with_java):
    if with_java:
        request.getfixturevalue("kafka_tools")
    hidden = {} if with_java else {"PATH": "", "JAVA_HOME": ""}
    out = subprocess.run(
        [sys.executable, "-m", "deploy.demo"],
        cwd=ROOT,
        env=os.environ | hidden | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    losses = [float(loss) for loss in re.findall(r"^ *[\d,]+ +(0\.\d+) ", out, re.MULTILINE)]
    assert losses[-1] < losses[0] / 5
    assert '"id":"49096"' in out
    assert "/metrics" in out
    assert ("read back from the topic" in out) == with_java == ("install" not in out)
    assert not list(tmp_path.iterdir())
