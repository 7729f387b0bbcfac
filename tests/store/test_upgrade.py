"""From the released code itself, which git supplies, to this code, on a real broker."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.harness import COMMAND, Process, Site, wait_for
from tests.support import encoded, stream, write_events

pytestmark = pytest.mark.exhaustive

RELEASE = "b50db0e"
JOIN = ["--label-window", "100s", "--missing-label", "negative"]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """A folder in which `python -m stream_logreg` is the release."""
    folder, root = tmp_path_factory.mktemp("release"), Path(__file__).parents[2]
    archive = subprocess.check_output(["git", "archive", RELEASE, "stream_logreg"], cwd=root)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    assert (folder / "stream_logreg" / "state" / "codec.py").exists()
    return folder


def released(release, *arguments):
    return subprocess.check_output([*COMMAND, *map(str, arguments)], cwd=release)


def timed(count):
    return [each | {"time": 1_700_000_000 + at} for at, each in enumerate(stream(count))]


def assert_as_released(predictions, release, events, flags):
    file = write_events(release / "events.jsonl", events)
    lines = released(release, "run", file, "--listen", "127.0.0.1:0", *flags).splitlines()
    expected = [json.loads(line) for line in lines]
    assert [(p["id"], p["step"]) for p in predictions] == [(e["id"], e["step"]) for e in expected]
    assert [p["probability"] for p in predictions] == pytest.approx(
        [e["probability"] for e in expected], rel=0, abs=1e-9
    )


@pytest.mark.parametrize("ending", ["stop", "kill"])
@pytest.mark.parametrize("flags", [[], [*JOIN, "--batch-size", "7"]], ids=["plain", "join"])
def test_a_rolling_upgrade(kafka, topic, client, release, ending, flags):
    site, events = Site(kafka, topic, client), timed(4000)
    run = ["run", *site.flags, "--takeover-after", "3s", *flags]
    with Process(*run, cwd=release) as old:
        site.produce(events[:1000])
        site.predictions(1000)
        early = json.loads(released(release, "inspect", *site.flags, "--json"))
        with Process(*run) as new, Process("serve", *site.flags) as server:
            new.await_role("standby")
            site.produce(events[1000:2000])
            site.predictions(2000)
            new.await_step(1800)
            getattr(old, ending)()
            site.produce(events[2000:3000])
            site.predictions(3000)
            server.await_step(2800)
            assert json.loads(server.get("/predict", encoded(events[0]))[1])["step"] >= 2800
            new.kill()
            site.produce(events[3000:])
            live = site.learn_all(*flags)
            wait_for(lambda: server.metric("step") == live["step"], "serve")
            assert "differs" not in new.log + server.log
    assert_as_released(site.predictions(4000), release, events, flags)

    assert site.cli("replay", "--audit", "--json").json["records"] == 2000
    past = site.inspect("--at", f"commit:{early['commit']}")
    assert (past["fingerprint"], past["pending"]) == (early["fingerprint"], early["pending"])
    assert site.cli("rollback", "--to", f"commit:{early['commit']}").status == 0
    assert site.inspect()["fingerprint"] == early["fingerprint"]
