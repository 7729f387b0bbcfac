"""The product as a user meets it: its command, its processes, and its topics seen from outside."""

import io
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import confluent_kafka
from confluent_kafka.admin import AdminClient, NewTopic
from prometheus_client.parser import text_string_to_metric_families

from stream_logreg.cli.main import main
from tests.support import encoded

COMMAND = [sys.executable, "-m", "stream_logreg"]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def lines(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]


def cli(*arguments):
    """Run a command in this process, which spares it a second of imports."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with redirect_stdout(out), redirect_stderr(err):
            status = main([str(argument) for argument in arguments])
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return Result(status, out.buffer.getvalue().decode(), err.getvalue())


def wait_for(condition, what, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


@contextmanager
def running(command, log, **options):
    with log.open("ab") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()


class Process:
    """A command that listens on a free port. Leaving the block kills it."""

    def __init__(self, *arguments, listen="127.0.0.1:0", **options):
        handle, name = tempfile.mkstemp(suffix=".log")
        self._log = Path(name)
        command = [*COMMAND, *map(str, arguments), "--listen", listen]
        self.popen = subprocess.Popen(command, stderr=handle, **options)
        os.close(handle)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        print(self.log)  # pytest shows it if the test fails
        self._log.unlink()

    @property
    def log(self):
        return self._log.read_text()

    @cached_property
    def url(self):
        return self.await_log(r"http://127\.0\.0\.1:\d+")

    def await_log(self, pattern):
        def found():
            ended = self.popen.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not ended, self.log
            return match

        return wait_for(found, repr(pattern))[0]

    def get(self, path, data=None):
        try:
            with urllib.request.urlopen(self.url + path, data, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name, **labels):
        """The sum of the matching samples, or None if there are none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"stream_logreg_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def await_role(self, role):
        wait_for(lambda: self.metric("role", role=role), f"the role {role}")

    def await_step(self, step):
        wait_for(lambda: (self.metric("step") or 0) >= step, f"step {step}")

    def wait(self):
        return self.popen.wait(90)

    def stop(self):
        self.popen.terminate()
        return self.wait()

    def kill(self):
        self.popen.kill()
        self.popen.wait()


def overridden(defaults, arguments):
    """`defaults` are flags, each with a value. Those among the `arguments` are left out."""
    pairs = zip(defaults[::2], defaults[1::2], strict=True)
    return [*(word for pair in pairs if pair[0] not in arguments for word in pair), *arguments]


class Site:
    """One input topic on a real broker. It is written and read with no code of the product's."""

    def __init__(self, kafka, topic, client="kafka-python", partitions=1, replicas=1):
        self.topic = topic
        self.config = {"bootstrap.servers": kafka.bootstrap, "log_level": 0}
        self.admin = AdminClient(self.config)
        self.connection = ["--brokers", kafka.bootstrap, "--client", client]
        self.flags = [*self.connection, "--topic", topic]
        self.create(topic, partitions, replicas)

    def create(self, topic, partitions=1, replicas=1, config=None):
        new = NewTopic(topic, partitions, replicas, config=config or {})
        self.admin.create_topics([new])[topic].result()
        wait_for(lambda: self.partitions(topic), "the topic")

    def delete(self, topic):
        self.admin.delete_topics([topic])[topic].result()
        wait_for(lambda: not self.partitions(topic), "the topic to go")

    def partitions(self, topic):
        found = self.admin.list_topics(timeout=30).topics.get(topic)
        return list(found.partitions) if found else []

    def producer(self, **config):
        safe = {"enable.idempotence": True, "message.max.bytes": 2**21}
        return confluent_kafka.Producer(self.config | safe | config)

    def produce(self, events, topic=None, producer=None, **options):
        producer, failures = producer or self.producer(), []
        for event in events:
            key = str(event["id"]) if isinstance(event, dict) and "id" in event else None
            producer.produce(
                topic or self.topic,
                encoded(event),
                on_delivery=lambda error, _: error and failures.append(error),
                **{"key": key} | options,
            )
        assert producer.flush(60) == 0
        assert not failures

    def consume(self, topic):
        """All that a read_committed consumer sees."""
        config = {
            "group.id": "outsider",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
            "fetch.wait.max.ms": 10,
        }
        unread, messages = set(self.partitions(topic)), []
        with closing(confluent_kafka.Consumer(self.config | config)) as consumer:
            start = confluent_kafka.OFFSET_BEGINNING
            consumer.assign([confluent_kafka.TopicPartition(topic, each, start) for each in unread])
            deadline = time.monotonic() + 90
            while unread:
                assert time.monotonic() < deadline
                for message in consumer.consume(10_000, 0.05):
                    if not message.error():
                        messages.append(message)
                    elif message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF:
                        unread.discard(message.partition())
        return messages

    def await_messages(self, topic, count):
        """A commit's markers reach each partition a moment after it returns."""
        return wait_for(
            lambda: len(found := self.consume(topic)) >= count and found, f"{count} in {topic}"
        )

    def predictions(self, count):
        messages = self.await_messages(f"{self.topic}.predictions", count)
        return [json.loads(message.value()) for message in messages]

    def dead_letters(self, count):
        return self.await_messages(f"{self.topic}.dead-letters", count)

    def start(self, *arguments):
        return Process("run", *overridden([*self.flags, "--takeover-after", "1s"], arguments))

    def run_to_end(self, *arguments):
        patient = ["--takeover-after", "1s", "--listen", "127.0.0.1:0"]
        return cli("run", "--until-end", *overridden([*self.flags, *patient], arguments))

    def learn_all(self, *arguments):
        result = self.run_to_end(*arguments)
        assert result.status == 0, result.err
        return self.inspect()

    def cli(self, command, *arguments):
        return cli(command, *overridden(self.flags, arguments))

    def inspect(self, *arguments):
        return self.cli("inspect", "--json", *arguments).json
