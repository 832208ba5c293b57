import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tiller.system.machine import allow_more_open_files

allow_more_open_files()
# A background job ignores Ctrl+C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
# On a Mac, the offscreen platform warns that it lacks its default font, and a warning fails a test.
os.environ.setdefault("QT_LOGGING_RULES", "qt.qpa.fonts.warning=false")
# Tests never touch the real keychain.
os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
# Nor do they look for Ollama or LM Studio on ports that they do not own.
os.environ["TILLER_LOCAL_SERVERS"] = ""
os.environ["TILLER_SHARED_SKILLS"] = ""  # the developer's own
# The built-in agent has the same tools on every machine. tests/browser undoes this.
os.environ["TILLER_BROWSER"] = "no-browser"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

MODEL_CACHE = Path.home() / ".cache/tiller-test-models"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty data folder."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("TILLER_HOME", str(folder))
    return folder


@pytest.fixture
def shared_models(home):
    """Keeps downloaded weights between tests. A test that damages weights must not use it."""
    MODEL_CACHE.mkdir(parents=True, exist_ok=True)
    (home / "models").symlink_to(MODEL_CACHE)


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    return folder.resolve()


@pytest.fixture
def mac():
    from support.mac import like_a_mac

    with like_a_mac() as mac:
        yield mac


@pytest.fixture
async def host():
    """A real host with a person at it. `host.seen` gathers its events."""
    from tiller_app.wiring import build_host

    host = build_host(attended=True)
    host.seen = []
    host.turns.subscribe(lambda task, position, events: host.seen.extend(events))
    yield host
    await host.close()
