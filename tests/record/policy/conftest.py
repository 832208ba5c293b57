import pytest

from support.policy import Gate


@pytest.fixture
def process():
    """Each call is another Tiller on the same data folder."""
    started = []

    def start():
        started.append(Gate())
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture
def gate(process):
    return process()
