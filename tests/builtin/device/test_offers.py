"""Which models are offered, and how they get onto the machine."""

import asyncio
import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest

from support.terminal import configure, json_lines, tiller
from tiller.settings.file import SettingsFile
from tiller.settings.schema import ModelSettings
from tiller.turn.provider import ProviderError
from tiller_providers.builtin.device import catalog, runtime
from tiller_providers.builtin.device.catalog import fetch, locate
from tiller_providers.builtin.device.servers import find_servers

COMMIT = "a" * 40
FILES = {
    "config.json": b"{}",
    "model.safetensors": b"w" * 5000,
    "own_code.py": b"print()",
    "onnx/config.json": b"{}",
    "q4/m-00001-of-00002.gguf": b"one",
    "q4/m-00002-of-00002.gguf": b"two",
    "q8.gguf": b"eight",
}


class Pages(BaseHTTPRequestHandler):
    def do_HEAD(self):
        body = self.server.pages.get(self.path.partition("?")[0])
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", len(body or b""))
        self.send_header("ETag", hashlib.sha256(body or b"").hexdigest())
        if self.path.startswith("/a/huge/"):
            self.send_header("X-Linked-Size", 1 << 50)
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return body or b""

    def do_GET(self):
        body = self.do_HEAD()
        self.server.gets.append(self.path)
        if self.path.endswith(".safetensors"):
            self.server.open.wait(30)
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(pages):
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        server.pages, server.gets, server.open = pages, [], threading.Event()
        server.url, server.handle_error = f"http://127.0.0.1:{server.server_port}", lambda *_: None
        server.open.set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.open.set()
            server.shutdown()


def repository(name):
    files = [{"rfilename": file} for file in FILES]
    listing = json.dumps({"id": name, "sha": COMMIT, "siblings": files}).encode()
    pages = {f"/{name}/resolve/{COMMIT}/{file}": body for file, body in FILES.items()}
    return pages | {f"/api/models/{name}": listing}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serving(repository("a/b") | repository("a/huge")) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("TILLER_LOCAL_SERVERS", "")
        yield server


def downloaded(location):
    files = (str(file.relative_to(location.folder)) for file in location.folder.rglob("*"))
    return sorted(set(files) & set(FILES))


@pytest.mark.parametrize(
    ("gigabytes", "best"),
    [
        (8, "qwen3.5-4b"),
        (16, "qwen3.5-9b"),
        (24, "qwen3.5-9b"),
        (32, "qwen3.8-27b"),
        (64, "qwen3.6-35b"),
    ],
)
def test_the_best_model_that_fits_is_first(gigabytes, best):
    models = catalog.fitting(gigabytes * 2**30)
    assert models[0].id == best
    for model in models:
        assert model.bytes < 0.6 * gigabytes * 2**30
        assert runtime.problem(msgspec.convert(catalog.entry(model), ModelSettings)) is None
    assert not catalog.fitting(4 * 2**30)


@pytest.mark.parametrize("model", ["smol", "../x", "a/../b", "a/b:c.gguf", "/no/such/folder", "~"])
def test_a_model_that_names_nothing_has_a_cure(model):
    assert "OWNER/REPOSITORY" in runtime.problem(ModelSettings(api="mlx", model=model))[1]


async def test_a_download_takes_data_and_no_code_and_happens_once(hub):
    location, progress = locate("mlx", "a/b"), []
    await fetch(location, lambda *sizes: progress.append(sizes))
    assert downloaded(location) == ["config.json", "model.safetensors"]
    assert (progress[-1], progress == sorted(progress)) == ((5002, 5002), True)
    hub.gets.clear()
    await fetch(location, print)
    assert not hub.gets


async def test_a_gguf_model_brings_its_parts_and_no_other_file(hub):
    await fetch(location := locate("llama-cpp", "a/b:q4/m-00001-of-00002.gguf"), print)
    assert downloaded(location) == ["q4/m-00001-of-00002.gguf", "q4/m-00002-of-00002.gguf"]
    assert (location.is_here, locate("llama-cpp", "a/b:q8.gguf").is_here) == (True, False)


async def test_a_cancelled_download_is_not_taken_for_a_whole_one(hub):
    hub.open.clear()
    fetching = asyncio.create_task(fetch(location := locate("mlx", "a/b"), print))
    while not any(path.endswith(".safetensors") for path in hub.gets) and not fetching.done():
        await asyncio.sleep(0.01)
    fetching.cancel()
    with pytest.raises(asyncio.CancelledError):
        await fetching
    assert not location.is_here
    hub.open.set()
    await fetch(location, print)
    assert (location.path / "model.safetensors").read_bytes() == FILES["model.safetensors"]
    assert not list(location.folder.rglob("*.incomplete"))


@pytest.mark.parametrize(
    ("api", "model", "words"),
    [
        ("mlx", "a/x", "404"),
        ("mlx", "a/huge", "Free some"),
        ("llama-cpp", "a/b:x.gguf", "no x.gguf"),
    ],
)
async def test_a_failed_download_names_its_cause(hub, api, model, words):
    with pytest.raises(ProviderError, match=words):
        await fetch(locate(api, model), print)


def test_models_add_downloads_the_recommended_model(hub):
    if not (best := catalog.recommend()):
        pytest.skip("no offered model fits this machine")
    assert tiller("models", "add").returncode == 1
    assert not SettingsFile().current.models
    hub.pages |= repository(best.repository)
    assert f"builtin/{best.id}" in tiller("models", "add").stdout
    assert SettingsFile().current.models[best.id].model == best.repository


async def test_running_servers_are_offered(home, monkeypatch):
    listing = json.dumps({"data": [{"id": "Qwen3:8b"}, {"id": "nomic-embed-text"}]}).encode()
    with serving({"/v1/models": listing}) as ollama, serving({"/v1/models": b"<html>"}) as other:
        (found,) = await find_servers({"Ollama": ollama.url, "Other": other.url})
        assert (found.id, found.base_url) == ("ollama-qwen3-8b", f"{ollama.url}/v1")
        monkeypatch.setenv("TILLER_LOCAL_SERVERS", f"Ollama={ollama.url}")
        assert json_lines("models", "offer")[-1]["id"] == found.id
        configure(home, f'[models.{found.id}]\nmodel = "mine"')
        assert tiller("models", "add", found.id).returncode == 2
        configure(home)
        tiller("models", "add", found.id)
    assert SettingsFile().current.models[found.id].model == "Qwen3:8b"
    monkeypatch.setenv("TILLER_LOCAL_SERVERS", "")
    assert await find_servers() == []
