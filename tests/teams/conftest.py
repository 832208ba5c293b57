import pytest

from support.folders import repository
from support.review import numbered
from support.teams import Picking
from tiller_app.wiring import build_host


@pytest.fixture
def project(workspace):
    return repository(workspace, {"a.txt": numbered()})


@pytest.fixture
def selector():
    return Picking()


@pytest.fixture
async def host(selector):
    host = build_host(attended=True, selectors=selector)
    host.seen = []
    host.turns.subscribe(lambda task, position, events: host.seen.extend(events))
    yield host
    await host.close()
