"""Installs an agent's pinned ACP adapter into the data folder."""

import asyncio
import re
import shutil
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from tiller.base.files import locked
from tiller.base.paths import data_folder
from tiller.base.redaction import mask
from tiller.errors import TillerError, UsageError
from tiller.system.child import spawn
from tiller.system.environment import find_program, user_environment
from tiller_providers.acp.definition import Adapter, Definition
from tiller_providers.acp.launch import adapter_folder

_INSTALL_SECONDS = 900
_NPM_FLAGS = ("--ignore-scripts", "--no-audit", "--no-fund", "--save-exact", "--loglevel=http")


async def install(agent: Definition, on_line: Callable[[str], None]) -> None:
    if not (adapter := agent.adapter):
        raise UsageError(f"{agent.name} needs no adapter. Install it with `{agent.install}`.")
    env = await user_environment(["node", "npm"])
    npm = await _find_npm(adapter, env)
    folder = adapter_folder(agent, adapter)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(data_folder("adapters") / f"{agent.id}.lock", wait=False))
            # Only a whole install gets the real name, so an interrupted one is never run.
            draft = folder.with_name(f"{folder.name}.partial")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            stack.callback(shutil.rmtree, draft, ignore_errors=True)
            package = f"{adapter.package}@{adapter.version}"
            on_line(f"Installing {package}")
            await _run([npm, "install", "--prefix", str(draft), *_NPM_FLAGS, package], env, on_line)
            if not (draft / "node_modules/.bin" / agent.command[0]).exists():
                raise TillerError(f"npm installed no `{agent.command[0]}`. Check its registry.")
            shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)
        except BlockingIOError:
            raise TillerError("That adapter is already being installed. Wait for it.") from None
        except OSError as error:
            raise TillerError(f"Cannot install into {folder}: {error.strerror}.") from error


async def _find_npm(adapter: Adapter, env: Mapping[str, str]) -> str:
    cure = f"Install Node.js {adapter.node} or later, for example with `brew install node`."
    node, npm = find_program("node", env), find_program("npm", env)
    if not (node and npm):
        raise TillerError(f"The adapter needs Node.js and npm, which were not found. {cure}")
    lines: list[str] = []
    await _run([node, "--version"], env, lines.append)
    found = re.search(r"v(\d+)\.", " ".join(lines))
    if not found or int(found[1]) < adapter.node:
        raise TillerError(f"Node.js {' '.join(lines)} is too old for the adapter. {cure}")
    return npm


async def _run(argv: list[str], env: Mapping[str, str], on_line: Callable[[str], None]) -> None:
    name = Path(argv[0]).name
    try:
        child = await spawn(argv, cwd=data_folder(), env=env, stdin=False, merge_stderr=True)
    except OSError as error:
        raise TillerError(f"Cannot run {name}: {error.strerror}. Reinstall Node.js.") from error
    tail: deque[str] = deque(maxlen=8)
    try:
        async with asyncio.timeout(_INSTALL_SECONDS):
            async for raw in child.stdout:
                if line := mask(raw.decode(errors="replace")).strip():
                    tail.append(line)
                    on_line(line)
            status = await child.wait()
    except TimeoutError:
        raise TillerError(f"{name} did not finish. Check the network and try again.") from None
    finally:
        await child.end(1)
    if status:
        said = "\n".join(tail)
        raise TillerError(f"{name} failed. Check the network and try again. It said:\n{said}")
