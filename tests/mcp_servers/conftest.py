import keyring
import pytest

from support.keychain import MemoryKeychain
from support.notes_server import Notes
from tiller.settings import keys
from tiller.settings.file import SettingsFile
from tiller_providers.mcp.server_setup import ServerSetup


@pytest.fixture
def notes(tmp_path):
    return Notes(tmp_path / "notes")


@pytest.fixture
def keychain():
    before = keyring.get_keyring()
    keyring.set_keyring(backend := MemoryKeychain())
    keys._from_keychain.clear()
    yield backend.saved
    keyring.set_keyring(before)
    keys._from_keychain.clear()


@pytest.fixture
def setup(home):
    return ServerSetup(SettingsFile())
