import hashlib
import os
import random
import subprocess
import sys
import time

import pytest

from support.hub import serving

REVISION = "a" * 40
MODEL = random.Random(0).randbytes(3_500_000)
FILES = {"model.safetensors": MODEL, "sub/config.json": b"{}"}

# The hub's address is read when its library is imported, so each download gets a process.
ENSURE = f"""
import resource, signal, sys
from tiller.model.selector import SelectorError
from tiller_selectors.weights import File, Weights, ensure
pinned = "unpinned" not in sys.argv
if "small-disk" in sys.argv:
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
files = {[(n, len(c), hashlib.sha256(c).hexdigest()) for n, c in FILES.items()]}
files = tuple(File(*file) if pinned else File(file[0], 1, None) for file in files)
try:
    ensure(Weights("someone/tiny", "{REVISION}", files), print)
except SelectorError as error:
    sys.exit(str(error))
"""


@pytest.fixture
def hub(monkeypatch):
    with serving(dict(FILES), REVISION) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield hub


@pytest.fixture
def model(home):
    return home / "models/tiny@aaaaaaaa/model.safetensors"


def start(*flags):
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [sys.executable, "-uc", ENSURE, *flags], stdout=pipe, stderr=pipe, text=True
    )


def ensure(*flags):
    """The progress lines, and the error."""
    progress, error = start(*flags).communicate()
    return progress.splitlines(), error


def test_downloads_once_with_progress_and_no_token(hub, model, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    progress, error = ensure()
    assert (error, model.read_bytes()) == ("", MODEL)
    done = [int(line.split()[0]) for line in progress]
    assert done == sorted(done) and len(set(done)) > 3 and done[-1] >= len(MODEL)
    assert ensure() == ([], "")
    assert len(hub.gets) == 2 and not any(hub.authorizations)


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_an_interrupted_download_goes_on(hub, model, honours_ranges):
    hub.cut_after, hub.honours_ranges = 2_200_000, honours_ranges
    assert "Check the network" in ensure()[1]
    assert not model.exists()
    hub.cut_after = None
    assert ensure()[1] == ""
    assert model.read_bytes() == MODEL
    assert hub.gets[1] == ("model.safetensors", 2_000_000 if honours_ranges else 0)


def test_a_damaged_part_is_fetched_again(hub, model):
    model.parent.mkdir(parents=True)
    model.with_name("model.safetensors.part").write_bytes(b"junk")
    assert ensure()[1] == ""
    assert model.read_bytes() == MODEL


def test_damage_that_keeps_size_and_date_is_repaired(hub, model):
    ensure()
    before = model.stat()
    model.write_bytes(MODEL[:-1] + bytes([MODEL[-1] ^ 1]))
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ensure()[1] == ""
    assert model.read_bytes() == MODEL


def test_damage_is_named_where_it_cannot_be_repaired(hub, model):
    ensure()
    model.write_bytes(MODEL[::-1])
    del hub.files["model.safetensors"]
    assert ensure()[1].startswith("model.safetensors was damaged, and is removed. ")


@pytest.mark.parametrize("served", [MODEL[::-1], MODEL * 3], ids=["other", "longer"])
def test_other_content_is_refused_and_not_kept(hub, model, served):
    hub.files["model.safetensors"] = served
    assert "model.safetensors does not match its pinned hash" in ensure()[1]
    assert not list(model.parent.glob("model*"))


def test_a_mirror_with_only_the_main_branch_serves(hub, model):
    hub.branches = {"main"}
    assert ensure()[1] == ""
    assert model.read_bytes() == MODEL


def test_without_pinned_hashes_the_hubs_own_are_kept_and_enforced(hub, model, monkeypatch):
    assert ensure("unpinned")[1] == ""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert ensure("unpinned") == ([], "")
    (model.parent / "sub/config.json").write_bytes(b"[]")
    assert "HF_HUB_OFFLINE is set" in ensure("unpinned")[1]


def test_several_processes_download_once(hub, model):
    hub.open.clear()
    processes = [start() for _ in range(3)]
    for process in processes:
        assert process.stdout.readline()
    while not hub.gets:
        time.sleep(0.01)
    hub.open.set()
    assert [process.communicate()[1] for process in processes] == ["", "", ""]
    assert (model.read_bytes(), len(hub.gets)) == (MODEL, 2)


def test_a_disk_that_takes_no_more_is_named(hub):
    assert ensure("small-disk")[1].startswith("Cannot save the selector's model: File too large.")


def test_no_network_is_named(hub):
    hub.shutdown()
    hub.server_close()
    assert "the connection to the model hub failed" in ensure()[1]
