import pytest

from tests.sources.registry_stub import Registry


@pytest.fixture
def registry():
    with Registry() as stub:
        yield stub
