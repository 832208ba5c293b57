"""What an agent's start depends on outside Tiller's settings, to tell if an early one is stale."""

import asyncio
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from glob import escape, glob
from pathlib import Path

from tiller.turn.provider import SessionSpec
from tiller.workspace.project import repository_of
from tiller.workspace.worktree_paths import environment_for
from tiller_providers.acp import agent_settings, launch
from tiller_providers.acp.definition import Definition, expand
from tiller_providers.acp.launch_plan import confined, is_confined
from tiller_providers.acp.memory import Memory
from tiller_providers.mcp.agent_servers import servers_of


async def start_inputs(agent: Definition, spec: SessionSpec, memory: Memory) -> object:
    """Equal for two starts that would give the same agent."""
    user_env = await launch.lookup_environment(spec.settings)
    command = launch.command(agent, user_env)
    user_env = await asyncio.to_thread(environment_for, spec.workspace, user_env)
    env = launch.environment(agent, spec.settings, user_env)
    on_disk = await asyncio.to_thread(_on_disk, agent, spec, env)
    return (command, env, memory.is_trusted(spec.project), on_disk)


def _on_disk(agent: Definition, spec: SessionSpec, env: dict[str, str]) -> object:
    early, workspace = agent.early, spec.workspace
    assert early
    below = agent.distrust.files_below if agent.distrust else []
    return (
        list(_stamps(_files(agent, workspace, env))),
        os.path.isdir(workspace) and workspace.stat().st_ino,  # it may have been replaced
        agent_settings.present(agent.distrust.files if agent.distrust else [], workspace),
        agent_settings.present_below(below, workspace),
        servers_of(agent.id, env, workspace),
        early.account and re.findall(early.account.pattern, launch.text_of(early.account, env)),
        is_confined(spec) and confined(["true"], spec, []),  # it names each secret to hide
    )


def _files(agent: Definition, workspace: Path, env: dict[str, str]) -> Iterator[Path]:
    assert agent.early
    places = [(folder, agent.early.user_files) for folder in expand(agent.state, env)]
    places += [
        (top, agent.early.project_files) for top in agent_settings.project_folders(workspace)
    ]
    if repository := repository_of(workspace):
        places.append((repository.git_dir, ["HEAD", "logs/HEAD"]))
    for folder, patterns in places:
        for pattern in patterns:
            found = glob(os.path.join(escape(str(folder)), pattern), recursive=True)
            yield from map(Path, sorted(found))


def _stamps(files: Iterator[Path]) -> Iterator[object]:
    for file in files:
        with suppress(OSError):
            status = file.stat()
            yield (file, status.st_ino, status.st_mtime_ns, status.st_size)
