from contextlib import closing

import pytest

from deploy.broker import DEFAULT_VERSION, OLDEST_VERSION
from tests.conftest import CLIENTS
from tests.kafka.support import connect_to
from tests.simulation.memory import MemoryKafka

ON_OLDEST = [
    pytest.param(f"{client} {OLDEST_VERSION}", marks=pytest.mark.exhaustive) for client in CLIENTS
]


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def real(kafka, client):
    """A connection to the real broker, by each client in turn."""
    with closing(connect_to(kafka.bootstrap, client)) as cluster:
        yield cluster


@pytest.fixture(params=[*CLIENTS, "memory", *ON_OLDEST])
def cluster(request):
    """Each implementation of the protocol in turn."""
    if request.param == "memory":
        connection = MemoryKafka().connect()
    else:
        client, _, version = request.param.partition(" ")
        broker = request.getfixturevalue("kafka_of")(version or DEFAULT_VERSION)
        connection = connect_to(broker.bootstrap, client)
    with closing(connection):
        yield connection
