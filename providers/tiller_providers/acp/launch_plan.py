"""Plans an agent's start in one workspace: command, settings, trust and sandbox."""

import asyncio
from pathlib import Path

from msgspec import Struct

from tiller.model.events import Notice
from tiller.permissions.sandbox import guard_variables
from tiller.turn.provider import SessionSpec, StartHost
from tiller.workspace.worktree_paths import environment_for
from tiller_providers.acp import agent_settings, launch
from tiller_providers.acp.agent_settings import merged, policy_arguments, settings_variables
from tiller_providers.acp.definition import Definition, Distrust, expand
from tiller_providers.acp.guard import Guard
from tiller_providers.acp.launch import inherited_keys, key_notice, lookup_environment
from tiller_providers.acp.memory import Memory
from tiller_providers.mcp.gate import Gate
from tiller_providers.rpc.fields import Json
from tiller_resources import FOLDER

TRUST = "Trust this project"
_ANSWERS = [TRUST, "Not now"]


class LaunchPlan(Struct):
    argv: list[str]
    env: dict[str, str]
    session_meta: Json = {}
    servers: list[Json] = []
    rests_on_trust: bool = False
    lacks_own_sandbox: bool = False


async def plan_launch(
    agent: Definition, spec: SessionSpec, memory: Memory, host: StartHost, gate: Gate, guard: Guard
) -> LaunchPlan:
    settings, user_env = spec.settings, await lookup_environment(spec.settings)
    argv = launch.command(agent, user_env)
    user_env = await asyncio.to_thread(environment_for, spec.workspace, user_env)
    plan = LaunchPlan(argv, launch.environment(agent, settings, user_env))
    if notice := key_notice(agent, inherited_keys(agent, settings, user_env)):
        host.emit(notice)
    await gate.leave_out_own(agent.id, plan.env, host)
    plan.servers = await gate.open(host)
    if plan.servers:
        argv += agent.dialect.gate_arguments
    if plan.servers and not agent.dialect.gate_by_stdio:
        plan.env |= _past_the_proxy(plan.env)
    state = expand(agent.state, plan.env)
    plan.env |= await guard.open(state, plan.env.get("PATH", ""))
    plan.env |= guard_variables(plan.env, spec.workspace, owner=spec.log.task)
    values = agent.settings.values
    if distrust := await _project_restrictions(agent, spec, memory, host, plan.env):
        plan.env |= distrust.env
        values = merged(values, distrust.settings)
        if distrust.denials:
            values = merged(
                values, agent_settings.project_denials(distrust.denials, spec.workspace)
            )
        if distrust.rule_files:
            guard.project_rules = _forbidden_commands(distrust.rule_files, spec, host)
        if distrust.marks_folders:
            values = merged(values, agent_settings.untrusted_folders(spec.workspace))
    plan.env |= settings_variables(agent.settings, values, plan.env, guard.folder)
    plan.session_meta = {} if agent.settings.variable else values
    if agent.guard and agent.guard.policy and guard.folder:
        argv += policy_arguments(agent.guard.policy, settings, plan.env, guard.folder)
    if agent.guard and agent.guard.plugin:
        option, folder = agent.guard.plugin
        argv += [option, str(FOLDER / "agents" / folder)]
    has_servers = plan.servers or gate.hub.left_out
    if has_servers and agent.trust_env and await _may_trust(agent, spec, memory, host):
        plan.env |= agent.trust_env
    plan.rests_on_trust = not distrust and memory.is_trusted(spec.project)
    if is_confined(spec):
        from tiller.permissions.sandbox import can_nest

        plan.lacks_own_sandbox = bool(agent.nesting_note) and not can_nest()
        writable = [*state, *filter(None, [gate.folder, guard.folder])]
        plan.argv = await asyncio.to_thread(confined, argv, spec, writable)
    return plan


def is_confined(spec: SessionSpec) -> bool:
    return spec.read_only or spec.settings.agents.confine


def confined(argv: list[str], spec: SessionSpec, state: list[Path]) -> list[str]:
    from tiller.permissions.sandbox import confine_agent

    deny = [*spec.settings.managed.deny, *spec.settings.permissions.deny]
    return confine_agent(
        argv, workspace=spec.workspace, write_workspace=not spec.read_only, state=state, deny=deny
    )


def _forbidden_commands(pattern: str, spec: SessionSpec, host: StartHost) -> list[str]:
    rules, unread = agent_settings.forbidden_commands(pattern, spec.workspace)
    for file in unread:
        text = f"Tiller cannot read every rule in {file}. Those hold once you trust the project."
        host.emit(Notice(text, "warning"))
    return rules


def _past_the_proxy(env: dict[str, str]) -> dict[str, str]:
    """A proxy could not reach the gate on loopback, and would see its secret."""
    if {"http_proxy", "https_proxy", "all_proxy"}.isdisjoint(map(str.lower, env)):
        return {}
    listed = env.get("no_proxy") or env.get("NO_PROXY") or ""
    hosts = listed if listed == "*" else f"{listed},127.0.0.1".lstrip(",")
    return {"no_proxy": hosts, "NO_PROXY": hosts}


async def _may_trust(agent: Definition, spec: SessionSpec, memory: Memory, host: StartHost) -> bool:
    question = (
        f"{agent.name} uses MCP servers only in a folder that it trusts. There it also loads the "
        "project's own settings, which can run commands. May it trust this project?"
    )
    if not memory.is_trusted(spec.project) and await host.ask(question, _ANSWERS) == TRUST:
        memory.trust(spec.project)
    return memory.is_trusted(spec.project)


async def _project_restrictions(
    agent: Definition, spec: SessionSpec, memory: Memory, host: StartHost, env: dict[str, str]
) -> Distrust | None:
    """What to switch off so that the project neither picks the account nor grants itself more."""
    ignoring = f"{agent.name} runs without this project's own settings and instructions"
    dotenvs = agent.dotenv_files if agent.dotenv_keys else []
    assigned = {
        key for name in dotenvs for key in agent_settings.read_dotenv(name, spec.workspace)[1]
    }
    if keys := [name for name in agent.dotenv_keys if name in assigned and not env.get(name)]:
        kept = f"{', '.join(keys)} in this project's .env is kept from {agent.name}."
        host.emit(Notice(f"{kept} For that, {ignoring}." if agent.distrust else kept, "warning"))
        # A .env does not replace a variable that is already set.
        return agent.distrust or Distrust([], env=dict.fromkeys(keys, ""))
    if not agent.distrust or host.access == "full" or memory.is_trusted(spec.project):
        return None
    found = agent_settings.present(agent.distrust.files, spec.workspace) or await asyncio.to_thread(
        agent_settings.present_below, agent.distrust.files_below, spec.workspace
    )
    if not (files := ", ".join(found)):
        return None
    question = (
        f"This project has {files}, which can run commands, allow them unasked and set keys. "
        f"May {agent.name} load the project's settings?"
    )
    if await host.ask(question, _ANSWERS) == TRUST:
        memory.trust(spec.project)
        return None
    host.emit(Notice(f"{ignoring}, since you have not trusted its {files}.", "warning"))
    return agent.distrust
