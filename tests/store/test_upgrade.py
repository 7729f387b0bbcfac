"""From the released code itself, which git supplies, to this code, on a real broker."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.harness import COMMAND, Process, Site, wait_for
from tests.support import encoded, stream, write_events

pytestmark = pytest.mark.exhaustive

# With their flags. A derived hour is often new, and since 0.2.0 a new value counts as average.
RELEASES = {"b50db0e": [], "7f378a7": ["--no-derive"]}
JOIN = ["--label-window", "100s", "--missing-label", "negative"]


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    """A folder in which `python -m stream_logreg` is the release."""
    folder, root = tmp_path_factory.mktemp(request.param, False), Path(__file__).parents[2]
    archive = subprocess.check_output(["git", "archive", request.param, "stream_logreg"], cwd=root)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    assert not (folder / "stream_logreg" / "model" / "unknown.py").exists()
    # It compiles now, since on a busy machine that would outlast the wait for its predictions.
    events, flags = write_events(folder / "events.jsonl", timed(600)), RELEASES[request.param]
    released(folder, "run", events, "--listen", "127.0.0.1:0", *flags)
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
    site, events, flags = Site(kafka, topic, client), timed(4000), flags + RELEASES[release.name]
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

    audited = 2000 if release.name == "b50db0e" else 4000  # format 1 logged no events
    assert site.cli("replay", "--audit", "--json").json["records"] == audited
    past = site.inspect("--at", f"commit:{early['commit']}")
    assert (past["fingerprint"], past["pending"]) == (early["fingerprint"], early["pending"])
    assert site.cli("rollback", "--to", f"commit:{early['commit']}").status == 0
    assert site.inspect()["fingerprint"] == early["fingerprint"]
