import pytest

from tests.registry.stub import Registry


@pytest.fixture
def registry():
    with Registry() as stub:
        yield stub
