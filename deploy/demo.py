"""`make demo`: learn a real stream through a throwaway broker, and leave nothing behind."""

import itertools
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from deploy.broker import BrokerError, LocalKafka, missing_tools
from deploy.sample import sample_lines

COMMAND = [sys.executable, "-m", "stream_logreg"]
CHECKPOINTS = [30, 100, 300, 1000, 3000, 10_000, 30_000, None]
SHOWN = 3
PATIENCE_S = 180


def through_kafka(directory: Path) -> None:
    print("Starting Apache Kafka (the first run fetches its jars through Maven) ...")
    with LocalKafka(directory / "kafka") as kafka:
        where = ["--brokers", kafka.bootstrap, "--topic", "shuttle"]

        def feed(text: str) -> None:
            command = [*COMMAND, "feed", "-", *where, "--partitions", "1"]
            subprocess.run(command, input=text, text=True, check=True, stderr=subprocess.DEVNULL)

        feed("")
        with service(directory, where) as (_, url):
            count = watch_loss(url, feed)
        print("\nThe last predictions, read back from the topic shuttle.predictions:")
        for prediction in read_back(kafka.bootstrap, count)[-SHOWN:]:
            print(prediction)


def through_a_pipe(directory: Path) -> None:
    print(f"Running without Kafka. To run with it, install {' and '.join(missing_tools())}.")
    predictions = directory / "predictions.jsonl"
    with ExitStack() as stack:
        out = stack.enter_context(predictions.open("w"))
        started = service(directory, ["-"], stdin=subprocess.PIPE, stdout=out)
        process, url = stack.enter_context(started)
        watch_loss(url, lambda text: print(text, end="", file=process.stdin, flush=True))
    print("\nThe last predictions:", *predictions.read_text().splitlines()[-SHOWN:], sep="\n")


@contextmanager
def service(
    directory: Path, source: list[str], **streams: Any
) -> Iterator[tuple[subprocess.Popen[str], str]]:
    print("Starting `stream-logreg run` (the first run compiles its kernels) ...")
    log = directory / "service.log"
    command = [*COMMAND, "run", *source, "--listen", "127.0.0.1:0"]
    with log.open("w") as err, subprocess.Popen(command, stderr=err, text=True, **streams) as run:
        try:
            while not (url := re.search(r"http://\S+", log.read_text())):
                if run.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.1)
            print(f"Metrics, while the demo runs: {url[0]}")
            yield run, url[0]
        finally:
            run.terminate()


def watch_loss(url: str, feed: Callable[[str], None]) -> int:
    print("\nSpace shuttle sensors (UCI Statlog). Each event is predicted before it is learned.\n")
    print(f"{'events':>8}  {'log loss':>8}  {'base rate':>9}")
    lines, fed = sample_lines(), 0
    for checkpoint in CHECKPOINTS:
        part = list(itertools.islice(lines, checkpoint and checkpoint - fed))
        feed("".join(part))
        fed += len(part)
        deadline = time.monotonic() + PATIENCE_S
        while (now := scrape(url))["log_loss_count"] < fed:
            if time.monotonic() > deadline:
                sys.exit("the service has stopped learning")
            time.sleep(0.1)
        loss, baseline = now["log_loss_sum"] / fed, now["baseline_log_loss_sum"] / fed
        print(f"{fed:8,}  {loss:8.4f}  {baseline:9.4f}  {'#' * max(1, round(loss * 100))}")
    return fed


def scrape(url: str) -> dict[str, float]:
    with urllib.request.urlopen(url, timeout=PATIENCE_S) as response:
        families = text_string_to_metric_families(response.read().decode())
        samples = [sample for family in families for sample in family.samples]
    return {sample.name.removeprefix("stream_logreg_"): sample.value for sample in samples}


def read_back(bootstrap: str, count: int) -> list[str]:
    consumer = KafkaConsumer(
        bootstrap_servers=bootstrap,
        isolation_level="read_committed",
        auto_offset_reset="earliest",
        consumer_timeout_ms=PATIENCE_S * 1000,
    )
    with closing(consumer):
        consumer.assign([TopicPartition("shuttle.predictions", 0)])
        return [record.value.decode() for record in itertools.islice(consumer, count)]


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="stream-logreg-demo-") as directory:
            (through_a_pipe if missing_tools() else through_kafka)(Path(directory))
    except BrokerError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    print("\nDone. Everything that the demo started has been stopped and removed.")


if __name__ == "__main__":
    main()
