"""The guide's commands, typed into one shell as they are written, and what it says of them."""

import json
import os
import re
import signal
import subprocess
import sys
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.harness import Site, cli, wait_for

ROOT = Path(__file__).parents[1]
GUIDE = (ROOT / "docs" / "guide.md").read_text()
README = (ROOT / "README.md").read_text()
BROKER, LEARNER, SERVER = "127.0.0.1:9092", "127.0.0.1:9464", "127.0.0.1:8080"


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


def commands_of(page):
    """An indented line continues a command."""
    return re.split(r"\n(?! )", "".join(blocks_of(page, "sh")).strip())


def shown_after(command):
    """The indented lines that follow the command's block."""
    found = re.search(re.escape(command) + r"\n```\n\n((?:    .*\n)+)", GUIDE)
    return found[1].split()


def plain(text):
    return " ".join(text.split())


def rounded(text):
    return re.sub(r"\d+\.\d{3,}", lambda number: f"{float(number[0]):.2f}", text)


def metric(address, name):
    with urllib.request.urlopen(f"http://{address}/metrics", timeout=30) as response:
        found = re.search(rf"^stream_logreg_{name}\{{.* (\S+)$", response.read().decode(), re.M)
    return found and float(found[1])


class Reader:
    """Has free ports in place of the guide's, and lets the services catch up between commands."""

    def __init__(self, site, shell, folder):
        self._site, self._shell, self._folder = site, shell, folder
        self.addresses = {BROKER: site.config["bootstrap.servers"]}

    def enter(self, command):
        # In one pass, since a free port may begin with the digits of one of the guide's.
        typed = re.sub(r"127\.0\.0\.1:\d+", self._own_address, command)
        output = self._folder / "output"
        print(f"{{ {typed}\n}} < /dev/null > '{output}' 2>&1; echo $?", file=self._shell.stdin)
        self._shell.stdin.flush()
        assert self._shell.stdout.readline() == "0\n", f"{command}\n{output.read_text()}"
        if started := re.search(r"(\w+\.log) &$", command):
            self._note_address(SERVER if " serve " in command else LEARNER, started[1])
        elif command.startswith("kill"):
            self.addresses.clear()
        elif LEARNER in self.addresses:
            self._await_learner()
        return output.read_text()

    def _own_address(self, written):
        return self.addresses.get(written[0], "127.0.0.1:0")

    def _note_address(self, written, log_name):
        log = self._folder / "guide" / log_name
        found = wait_for(
            lambda: log.exists() and re.search(r"http://(\S+)/\w+\n", log.read_text()), log_name
        )
        self.addresses[written] = found[1]

    def _await_learner(self):
        if server := self.addresses.get(SERVER):
            wait_for(lambda: metric(server, "recording_buffer_bytes") == 0, "the recording")
        with closing(Consumer(self._site.config | {"group.id": "reader"})) as consumer:
            _, end = consumer.get_watermark_offsets(TopicPartition("payments", 0), timeout=30)
        wait_for(lambda: metric(self.addresses[LEARNER], "events_total") == end, "the learner")


@pytest.fixture
def site(kafka, topic):
    return Site(kafka, topic)


@pytest.fixture
def reader(site, tmp_path):
    (tmp_path / "deploy.py").write_text("raise ImportError('only the clone has this')")
    environment = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)]),
        "STREAM_LOGREG_LISTEN": "127.0.0.1:0",
        "no_proxy": "127.0.0.1",
    }
    with subprocess.Popen(
        ["bash"],
        cwd=tmp_path,
        env=os.environ | environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            yield Reader(site, shell, tmp_path)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


def test_the_guide_works_as_it_is_written(reader, site, tmp_path):
    assert "only the clone has this" in reader.enter("! python -c 'import deploy'")
    outputs = {}
    for command in commands_of(GUIDE):
        if "/metrics" in command:
            # A batch's metrics are set one by one, so a look may come between two.
            shown = shown_after(command)
            wait_for(lambda c=command, s=shown: rounded(reader.enter(c)).split() == s, command)
            continue
        if command.startswith("kill"):
            server = reader.addresses[SERVER]
            wait_for(lambda s=server: metric(s, "step") == 34_605, "serve to follow the rollback")
        outputs[command] = reader.enter(command)
        if " rollback " in command:
            restored = cli("inspect", *site.connection, "--name", "payments", "--json").json
    reader.enter("wait")
    for name in "run.log", "serve.log":
        log = (tmp_path / "guide" / name).read_text()
        assert not re.search("ERROR|Traceback|^stream-logreg:", log, re.MULTILINE), log

    def output_of(words):
        [found] = [text for command, text in outputs.items() if words in command]
        return found

    def assert_quoted(words, text):
        assert plain(words) in plain(GUIDE)
        assert plain(words) in plain(text)

    samples = re.findall(r'^    (id,.*|p\d+,.*|\{"id".*)$', GUIDE, re.MULTILINE)
    files = [(tmp_path / "guide" / name).read_text() for name in ("history.csv", "week-1.jsonl")]
    assert len(samples) == 3
    assert set(samples) <= set("".join(files).splitlines())

    flattering, honest = output_of("--ignore reported_at"), output_of("--save history.model")
    precisions = [
        re.search(r"^default .* (0\.\d+) +\S+$", t, re.M)[1] for t in (flattering, honest)
    ]
    quoted = re.findall(r"average precision (?:of|is) (0\.\d+)", GUIDE)
    assert list(map(rounded, precisions)) == quoted
    assert "known at once" in plain(flattering)
    rows = re.findall(r"^ +([\d.]+ +[\d.]+% +[\d.]+% +[\d.]+%)", GUIDE, re.MULTILINE)
    assert len(rows) == 2
    for row in rows:
        assert_quoted(row, honest)

    [answer] = blocks_of(GUIDE, "json")
    assert json.loads(rounded(output_of("/predict"))) == json.loads(answer)
    sent = "".join(path.read_text() for path in (tmp_path / "guide").glob("*.jsonl"))
    count = sent.count('"card"') + 1
    published = [json.loads(m.value()) for m in site.await_messages("payments.predictions", count)]
    assert len(published) == len({each["id"] for each in published}) == count
    [blocked] = [each for each in published if each["id"] == "x1"]
    assert blocked["probability"] == json.loads(output_of("/predict"))["probability"]

    inspected = output_of(" inspect ")
    assert_quoted("step 34,605,", inspected)
    assert_quoted(re.search(r"^    (\+.*worse)$", GUIDE, re.MULTILINE)[1], inspected)
    assert_quoted("836 labels", output_of(" rollback "))
    assert f"fingerprint {restored['fingerprint']}" in inspected
    assert "histories (1)" in output_of(" forget ")


def test_the_readme_starts_as_the_guide_does():
    """So the test above runs its commands too."""
    ours = [each for each in commands_of(README) if "stream" in each]
    assert len(ours) == 4
    for command in ours:
        assert plain(re.split(r" build/| --html|  #", command)[0]) in plain(GUIDE)
