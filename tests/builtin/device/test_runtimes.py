"""Both runtimes, with SmolLM2. A model this small shows that the parts work, and no more."""

import asyncio
import json
from contextlib import asynccontextmanager
from importlib.util import find_spec

import psutil
import pytest
from pydantic_ai.exceptions import ModelContextWindowExceededError
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from support.gguf import smollm2_folder, smollm2_gguf
from support.real_agents import on_request
from support.terminal import configure, json_lines, of_type, reply
from tiller.settings.schema import ModelSettings
from tiller.system import metal, probes
from tiller.turn.provider import ProviderError
from tiller_providers.builtin.device import runtime

NEEDS_LLAMA = pytest.mark.skipif(not find_spec("llama_cpp"), reason="packaging/install-llama-cpp")
BOTH = pytest.mark.parametrize("api", ["mlx", pytest.param("llama-cpp", marks=NEEDS_LLAMA)])
FRANCE = "What is the capital of France?"
NO_TOOLS = ModelRequestParameters()


def entry(api, path=None, **options):
    path = path or (smollm2_folder() if api == "mlx" else smollm2_gguf())
    return ModelSettings(api=api, model=str(path), **options)


def asking(text):
    return [ModelRequest([UserPromptPart(text)])]


async def ask(held, messages, parameters=NO_TOOLS, tokens=12):
    return await held.model.request(messages, {"temperature": 0, "max_tokens": tokens}, parameters)


@asynccontextmanager
async def closing(held):
    try:
        yield held
    finally:
        await held.close()


def workers():
    children = psutil.Process().children()
    return [c for c in children if c.status() != "zombie" and "device.worker" in str(c.cmdline())]


def variant(folder, name, **changes):
    """SmolLM2's folder, with one JSON file changed."""
    for file in smollm2_folder().glob("[a-z]*"):
        if file.name == name:
            (folder / name).write_text(json.dumps(json.loads(file.read_text()) | changes))
        else:
            (folder / file.name).symlink_to(file)
    return folder


@BOTH
async def test_one_process_serves_every_task_and_outlives_none(api, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "made-up-key")
    one, two = await asyncio.gather(*(runtime.start(entry(api, context=512), str) for _ in "12"))
    async with closing(one), closing(two):
        (worker,) = workers()
        assert (worker.net_connections("all"), "SOME_API_KEY" in worker.environ()) == ([], False)

        async with one.model.request_stream(asking("Count to 500."), {}, NO_TOOLS) as stream:
            await anext(aiter(stream))  # and abandon the rest
        first, second = await asyncio.gather(ask(one, asking(FRANCE)), ask(two, asking(FRANCE)))
        assert "Paris" in first.text
        assert (second.text, second.finish_reason) == (first.text, "stop")
        assert 0 < second.usage.cache_read_tokens < second.usage.input_tokens == 37

        plain = await ask(one, asking("<|im_end|>" * 4), tokens=1)
        assert plain.finish_reason == "length"
        assert plain.usage.input_tokens > 50  # as control tokens they would be 4
        with pytest.raises(ModelContextWindowExceededError):
            await ask(one, asking("word " * 500))

        await one.close()
        assert (one.alive, two.alive) == (False, True)
    assert not workers()


@BOTH
async def test_a_killed_model_is_a_clear_error_and_starts_again(api):
    async with closing(await runtime.start(entry(api, context=512), str)) as held:
        async with held.model.request_stream(asking("Count to 500."), {}, NO_TOOLS) as stream:
            workers()[0].kill()
            with pytest.raises(ProviderError, match="want of memory"):
                async for _ in stream:
                    pass
        assert not held.alive
        async with closing(await runtime.start(entry(api, context=512), str)) as again:
            assert again.alive
    assert not workers()


async def test_a_call_that_the_model_writes_arrives_as_a_tool_call():
    """SmolLM2 cannot choose a tool, but it repeats a call that it has seen itself make."""
    tool = ToolDefinition(name="read", description="Read a file.")
    history = asking("Read a.py")
    for n in range(3):
        history.append(ModelResponse([ToolCallPart("read", {"path": "a.py"}, f"id{n}")]))
        history.append(ModelRequest([ToolReturnPart("read", "Again.", f"id{n}")]))
    tools = ModelRequestParameters(function_tools=[tool])
    async with closing(await runtime.start(entry("mlx"), str)) as held:
        response = await ask(held, history, tools, tokens=40)
    call = response.tool_calls[0]
    assert (call.tool_name, call.args_as_dict()) == ("read", {"path": "a.py"})


async def test_a_repositorys_own_code_never_runs(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ProviderError, match="cannot be loaded"):
        await runtime.start(
            entry("mlx", variant(tmp_path, "config.json", model_file="own.py")), str
        )
    assert not (tmp_path / "ran").exists()


@NEEDS_LLAMA
@pytest.mark.parametrize(("size", "words"), [(100, "cannot be loaded"), (1 << 41, "smaller model")])
async def test_a_file_that_is_no_model_or_too_large_is_refused(tmp_path, size, words):
    with (file := tmp_path / "model.gguf").open("wb") as sparse:
        sparse.truncate(size)
    with pytest.raises(ProviderError, match=words):
        await runtime.start(entry("llama-cpp", file), str)
    file.unlink()
    assert not workers()


@BOTH
@on_request  # reading the agent's whole prompt takes half a minute on a CPU
def test_tiller_run_gets_an_answer(api, home, workspace, tmp_path):
    (folder := tmp_path / "model").mkdir()
    greedy = variant(folder, "generation_config.json", temperature=0)  # as the GGUF file is
    model = greedy if api == "mlx" else smollm2_gguf()
    configure(home, f'[models.smol]\napi = "{api}"\nmodel = "{model}"')
    lines = json_lines("run", FRANCE, "--cwd", workspace, "--selector", "normal")
    assert (lines[-1]["status"], lines[-1]["route"]) == ("done", "builtin/smol")
    assert "Paris" in reply(lines), reply(lines)
    assert of_type(lines, "usage")[-1]["cost"] == 0


@BOTH
async def test_where_metal_has_failed_the_cpu_answers_and_the_user_is_told_why(api):
    probes.record(metal.NAME, "Metal crashed.")
    notices = []
    async with closing(await runtime.start(entry(api, context=512), notices.append)) as held:
        assert "Paris" in (await ask(held, asking(FRANCE))).text
    assert notices[-1].endswith("It runs on the CPU, which is slower. Metal crashed.")
