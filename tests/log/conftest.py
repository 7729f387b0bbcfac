import pytest

from tests.log.support import memory_kafka


@pytest.fixture
def kafka():
    """In place of the real broker, since damage can be planted in this one."""
    return memory_kafka()
