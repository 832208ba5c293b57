import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keyring
import pytest
from keyring.errors import KeyringLocked

from support.keychain import FileKeychain, LockedKeychain, MemoryKeychain
from support.terminal import configure, tiller
from tiller.base import redaction
from tiller.errors import TillerError, UsageError
from tiller.settings import keys


def find(name, env=None):
    return keys.look_up(name, env=env).result()


@pytest.fixture
def use(monkeypatch):
    for variable in [*keys.VARIABLES.values(), "TYPESAFE_API_KEY_FILE"]:
        monkeypatch.delenv(variable, raising=False)
    before = keyring.get_keyring()
    yield lambda backend: keyring.set_keyring(backend) or backend
    keyring.set_keyring(before)


def test_the_environment_comes_before_the_keychain(use, monkeypatch, tmp_path):
    use(MemoryKeychain())
    keys.save("typesafe", " made-up-1-keychain\r\n")
    assert find("typesafe") == "made-up-1-keychain"
    (file := tmp_path / "key").write_bytes(b"\xef\xbb\xbfmade-up-2-file\r\n")
    monkeypatch.setenv("TYPESAFE_API_KEY_FILE", str(file))
    assert find("typesafe") == "made-up-2-file"
    monkeypatch.setenv("TYPESAFE_API_KEY", "made-up-3-default")
    assert find("typesafe", env="MINE") == "made-up-3-default"
    monkeypatch.setenv("MINE", "made-up-4-named")
    assert find("typesafe", env="MINE") == "made-up-4-named"
    assert find("model-typesafe") is None
    assert "made-up" not in redaction.mask("made-up-2-file made-up-3-default made-up-4-named")
    assert keys.forget("typesafe")


def test_saving_and_forgetting_count_at_once(use):
    use(MemoryKeychain())
    assert keys.keychain_problem() is None
    assert find("model-a") is None
    keys.save("model-a", "made-up-5")
    assert find("model-a") == "made-up-5"
    assert [keys.forget("model-a"), keys.forget("model-a")] == [True, False]
    assert find("model-a") is None


@pytest.mark.parametrize("key", ["made-up-9", None])
def test_a_dialog_is_answered_once_until_a_key_changes(use, monkeypatch, key):
    dialogs, clock = [], time.monotonic

    def ask(service, name):
        if name == "model-other":
            return "made-up-10"
        dialogs.append(name)
        time.sleep(0.02)
        if not key:
            raise KeyringLocked("Keychain Access Denied")
        return key

    use(MemoryKeychain()).get_password = ask
    monkeypatch.setattr(keys, "_from_keychain", {})
    with ThreadPoolExecutor() as pool:
        assert set(pool.map(find, ["model-c"] * 4)) == {key}
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 600)
    assert (find("model-c"), len(dialogs)) == (key, 1)
    keys.save("model-other", "made-up-10")  # this process learns of it as any other would
    assert (find("model-c"), len(dialogs)) == (key, 2)


def test_a_keyring_that_writes_a_file_is_no_keychain(use):
    backend = use(FileKeychain())
    with pytest.raises(TillerError, match=r"no keychain.*OPENROUTER_API_KEY"):
        keys.save("openrouter", "made-up-6")
    assert not backend.saved
    assert "environment" in keys.keychain_problem()


def test_the_probe_leaves_nothing_and_finds_a_keychain_that_does_not_work(use):
    backend = use(MemoryKeychain())
    assert keys.probe() is None and not backend.saved
    backend.set_password = lambda *_: None
    assert "did not give it back" in keys.probe()
    with pytest.raises(TillerError, match=r"did not give it back.*OPENAI_API_KEY"):
        keys.save("openai", "made-up-11")
    use(LockedKeychain())
    assert "locked" in keys.probe()


def test_a_locked_keychain_is_explained_without_the_key(use):
    use(LockedKeychain())
    assert find("model-b") is None
    with pytest.raises(TillerError, match="locked") as caught:
        keys.save("model-b", "made-up-7")
    assert "made-up-7" not in str(caught.value)


@pytest.mark.parametrize("value", ["", "two words", "line\nbreak", "clé", "x" * 5000])
def test_what_cannot_be_a_key_is_refused(value):
    with pytest.raises(UsageError):
        keys.save("openai", value)


def test_the_command_never_writes_a_file(home):
    configure(home, '[models.Small]\nmodel = "m"')
    done = tiller("keys", "set", "TypeSafe", input="made-up-8\n")
    assert (done.returncode, "TYPESAFE_API_KEY" in done.stderr) == (1, True)
    assert "model-Small" in tiller("keys", "set", "nobody").stderr
    env = os.environ | {
        "PYTHON_KEYRING_BACKEND": "support.keychain.MemoryKeychain",
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    assert "model-Small" in tiller("keys", "set", "model-small", input="made-up-8", env=env).stdout
    assert "No key" in tiller("keys", "forget", "openai", env=env).stdout
    assert not any(b"made-up" in file.read_bytes() for file in home.rglob("*") if file.is_file())
