from contextlib import closing

import pytest

from tests.conftest import CLIENTS
from tests.kafka.support import connect_to
from tests.simulation.memory import MemoryKafka


@pytest.fixture
def real(kafka, client):
    """A connection to the real broker, by each client in turn."""
    with closing(connect_to(kafka.bootstrap, client)) as cluster:
        yield cluster


@pytest.fixture(params=[*CLIENTS, "memory"])
def cluster(request):
    """Each implementation of the protocol in turn."""
    if request.param == "memory":
        connection = MemoryKafka().connect()
    else:
        connection = connect_to(request.getfixturevalue("kafka").bootstrap, request.param)
    with closing(connection):
        yield connection
