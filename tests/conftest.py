"""Real brokers for the tests. No test meets a broker that it did not start."""

import os
import uuid
from contextlib import ExitStack
from functools import cache

import pytest
from hypothesis import settings

from deploy.broker import DEFAULT_VERSION, OLDEST_VERSION, LocalKafka, missing_tools

CLIENTS = ["kafka-python", "librdkafka"]
# For `parametrize`: the oldest release of Kafka is in the long form only.
VERSIONS = [DEFAULT_VERSION, pytest.param(OLDEST_VERSION, marks=pytest.mark.exhaustive)]
SLOWEST = ("test_demo", "test_guide")  # go first, or all would wait for them at the end

# A property's first example may wait for the compiler.
settings.register_profile("seeded", deadline=None, derandomize=True, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: item.path.stem not in SLOWEST)
    if "exhaustive" in config.option.markexpr:
        return
    long = [item for item in items if item.get_closest_marker("exhaustive")]
    config.hook.pytest_deselected(items=long)
    items[:] = [item for item in items if not item.get_closest_marker("exhaustive")]


@pytest.fixture(scope="session")
def kafka_tools():
    """Skips without Java and Maven, except in CI, where a silent skip would pass for a success."""
    if missing := missing_tools() or missing_tools(OLDEST_VERSION):
        reason = f"a real Kafka broker needs {' and '.join(missing)}"
        if os.environ.get("CI", "").lower() in ("true", "1"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)


@pytest.fixture(scope="session")
def kafka_of(kafka_tools, tmp_path_factory):
    """Call it with a release for the session's one broker of that release."""
    with ExitStack() as stack:

        @cache
        def start(version):
            prompt_compaction = {"log.cleaner.backoff.ms": 200}
            directory = tmp_path_factory.mktemp("kafka")
            broker = LocalKafka(directory, version=version, properties=prompt_compaction)
            return stack.enter_context(broker)

        yield start


@pytest.fixture(scope="session")
def kafka(kafka_of):
    """One broker for the whole session. Do not stop it: use `private_kafka` for that."""
    return kafka_of(DEFAULT_VERSION)


@pytest.fixture
def private_kafka(kafka_tools, tmp_path_factory):
    """Call it with `LocalKafka`'s options for a running cluster that ends with the test."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            LocalKafka(tmp_path_factory.mktemp("kafka"), **options)
        )


@pytest.fixture
def topic():
    """A name that no other test uses. The topic does not exist yet."""
    return f"t-{uuid.uuid4().hex[:12]}"


@pytest.fixture(params=[CLIENTS[0], pytest.param(CLIENTS[1], marks=pytest.mark.exhaustive)])
def client(request):
    """Above the adapters, which tests/kafka compares, the second client is in the long form."""
    return request.param
