"""`tiller doctor`: what is there, what is missing, the cure, and a report safe to publish."""

import asyncio
import os
import platform
import pwd
import re
import shutil
import sqlite3
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import psutil
from msgspec import Struct

from tiller import __version__
from tiller.base.paths import data_folder, tasks_left_elsewhere
from tiller.browser import installation
from tiller.decide.state import scrub
from tiller.errors import StoreError, TillerError, UsageError
from tiller.host.host import Host
from tiller.permissions import sandbox
from tiller.settings import keys
from tiller.system.environment import ask_login_shell
from tiller.system.machine import NO_GIT, git_problem, is_from_a_launcher
from tiller_app.cli.asking import agrees, has_terminal
from tiller_app.cli.output import JsonFlag, say, say_json, tell
from tiller_app.first_launch import run_probes
from tiller_app.setup.agents import AgentService
from tiller_app.setup.services import Setup
from tiller_app.wiring import prepared_host
from tiller_providers.acp.setup import AgentState

PROBE_SECONDS = 120
_LIBRARIES = ("mlx", "mlx-lm", "PySide6-Essentials", "keyring", "psutil")
_VARIABLES = re.compile(
    r"(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|DEVELOPER_DIR"
    r"|TILLER_HOME|XDG_(DATA|CONFIG|CACHE)_HOME|CLAUDE_CONFIG_DIR|CODEX_HOME|LANG|LC_ALL"
)


class Finding(Struct):
    area: str
    id: str
    ok: bool
    state: str
    detail: str
    cure: str | None = None


async def doctor(*, report: bool = False, json: JsonFlag = False) -> None:
    """Agents, logins, models, sandbox, keychain: state and cure.

    Each installed agent is started once, for a handshake. A part of this machine that failed
    its first trial is tried again.

    Args:
        report: Print what a bug report needs, with no secret, content or user name.
    """
    if report:
        _print(await _report(), json=json)
        return
    async with prepared_host() as host:
        setup = Setup(host).agents
        agents = await setup.check_all()
        _print(await _examine(host, agents), json=json)
        if has_terminal() and not json:
            for agent in agents:
                await _offer_cure(setup, agent)


async def _report() -> list[Finding]:
    """It must work when nothing else does."""
    try:
        async with prepared_host() as host:
            agents = await Setup(host).agents.check_all()
            findings = await _examine(host, agents)
    except TillerError as error:
        agents, area = [], "settings" if isinstance(error, UsageError) else "machine"
        findings = [Finding(area, "start", False, "unusable", "unusable", str(error))]
        findings += await _machine()
    return bug_report(findings, {agent.id: agent.version for agent in agents})


async def _examine(host: Host, agents: list[AgentState]) -> list[Finding]:
    findings = [*_agents(agents), *_routes(host), _selector(host), *await _machine()]
    return [*findings, *_databases(host), _browser(), *_idle_settings(host), *_policy(host)]


def _print(findings: list[Finding], *, json: bool) -> None:
    if json:
        say_json(findings)
        return
    width = max(len(finding.id) for finding in findings)
    for finding in findings:
        mark = "✓" if finding.ok else "–" if finding.state in ("missing", "disabled") else "!"
        say(f"{mark} {finding.area:8} {finding.id:{width}}  {finding.detail}")
        if finding.cure and not finding.ok:
            say(f"{'':{width + 13}}{finding.cure}")


def _agents(agents: list[AgentState]) -> Iterator[Finding]:
    for agent in agents:
        detail = f"{' '.join(filter(None, [agent.name, agent.version]))}: {agent.detail}"
        yield Finding("agent", agent.id, agent.state == "ready", agent.state, detail, agent.cure)
        if agent.inherited_keys:
            detail = f"It inherits {', '.join(agent.inherited_keys)}, which may be billed by use."
            cure = f"To use its own login instead, run `tiller agents account {agent.id} login`."
            yield Finding("login", agent.id, agent.is_account_chosen, "inherits_key", detail, cure)
        if agent.withheld_keys:
            detail = (
                f"It uses its own login; Tiller withholds {', '.join(agent.withheld_keys)}. "
                f"To use the key, run `tiller agents account {agent.id} key`."
            )
            yield Finding("login", agent.id, True, "key_withheld", detail, None)


def _routes(host: Host) -> Iterator[Finding]:
    listings = host.routes.listings()
    for offer in (row.offer for row in listings if row.offer.route.provider == "builtin"):
        state = "unusable" if offer.problem else "ready"
        detail = offer.problem or offer.model or offer.label
        yield Finding("model", offer.route.id, not offer.problem, state, detail, offer.cure)
    if menu := host.routes.menu():
        yield Finding("routes", "auto", True, "ready", f"Auto may use {', '.join(menu)}.")
    else:
        cure = "Run `tiller routes allow ID` for an agent, or `tiller models offer` for a model."
        yield Finding("routes", "auto", False, "empty", "Auto has no route to use.", cure)


def _idle_settings(host: Host) -> Iterator[Finding]:
    """Entries of config.toml that are well formed and do nothing."""
    settings = host.settings.current
    selector = settings.selector
    for id in filter(None, [settings.default_route, *selector.allow, *selector.refuse]):
        try:
            host.routes.offer(id)
        except UsageError as error:
            cure = "Correct or remove it in config.toml."
            yield Finding("settings", id, False, "no_effect", str(error), cure)
    for rule in host.permissions.unusable_rules():
        is_managed = rule.text in settings.managed.deny
        cure = "Tell your administrator." if is_managed else "Correct or remove it in config.toml."
        yield Finding("settings", rule.text, False, "no_effect", rule.message, cure)


def _policy(host: Host) -> Iterator[Finding]:
    version, waiting = host.policy.current().version, host.policy.open_proposal_count()
    detail = f"It is in force. Proposals to review: {waiting}."
    state = "to_review" if waiting else "ready"
    yield Finding("policy", version, not waiting, state, detail, "See `tiller policy proposals`.")
    if limits := host.settings.current.managed.in_words():
        yield Finding("policy", "managed", True, "ready", " ".join(limits))


def _selector(host: Host) -> Finding:
    selector = host.settings.current.selector
    status = Setup(host).selector.local_status()
    detail = f"The mode is {selector.mode}. The local model is {status.state}."
    is_ready = status.state == "ready"
    return Finding(
        "selector", selector.backend, is_ready, status.state, detail, status.detail or None
    )


async def _machine() -> list[Finding]:
    failures = await asyncio.to_thread(_probe_again)
    no_ripgrep = "Install ripgrep for the built-in agent's search."
    problems = {
        "sandbox": sandbox.problem(),
        "keychain": keys.keychain_problem(),
        **failures,
        "ripgrep": None if shutil.which("rg") else no_ripgrep,
    }
    if sys.platform == "darwin" or is_from_a_launcher():  # the app depends on it
        problems["shell"] = (await asyncio.wrap_future(ask_login_shell())).problem
    findings = [_part(id, problem) for id, problem in problems.items()]
    findings.append(_part("git", git := git_problem(), "missing" if git == NO_GIT else "unusable"))
    if elsewhere := tasks_left_elsewhere():
        findings.append(Finding("data", "folder", False, "split", "There are two.", elsewhere))
    return findings


def _probe_again() -> dict[str, str | None]:
    """On a thread that can be left behind, since the keychain may wait for a dialog."""
    problems: dict[str, str | None] = {}

    def probe() -> None:
        with suppress(TillerError, OSError):  # an unusable data folder is reported elsewhere
            problems.update((r.name, r.why or None) for r in run_probes(retry=True))

    (thread := threading.Thread(target=probe, daemon=True)).start()
    thread.join(PROBE_SECONDS)
    if thread.is_alive():
        return {**problems, "trials": "A trial has not ended. Is a keychain dialog waiting?"}
    return problems


def _databases(host: Host) -> Iterator[Finding]:
    return (_part(name, problem) for name, problem in host.record.database_problems().items())


def _part(id: str, problem: str | None, bad_state: str = "unusable") -> Finding:
    state = bad_state if problem else "ready"
    return Finding("machine", id, not problem, state, state, problem)


def _browser() -> Finding:
    cure = installation.problem()
    state = "missing" if cure else "ready"
    return Finding("extra", "browser", not cure, state, state, cure)


async def _offer_cure(setup: AgentService, agent: AgentState) -> None:
    try:
        if agent.state == "needs_adapter" and agrees(f"Install the adapter for {agent.name}?"):
            await setup.install_adapter(agent.id, tell)
            agent = await setup.check(agent.id)
            tell(f"{agent.name}: {agent.detail}.")
        if agent.state == "needs_sign_in" and agrees(f"Sign in to {agent.name}?"):
            agent = await setup.sign_in(agent.id, in_this_terminal=True)
            tell(f"{agent.name}: {agent.detail}.")
    except TillerError as error:
        tell(str(error))


def bug_report(findings: list[Finding], versions: Mapping[str, str | None]) -> list[Finding]:
    """Only the machine's findings keep their reasons. Others may quote an agent or the settings."""
    report = [Finding("system", id, True, "known", detail) for id, detail in _system()]
    for each in findings:
        version = versions.get(each.id) if each.area == "agent" else None
        detail = _anonymous(f"{each.state}, version {version}") if version else each.state
        cure = _anonymous(each.cure) if each.cure and each.area == "machine" else None
        id = "entry" if each.state == "no_effect" else each.id  # which is as the user typed it
        id = _without_names(id) if each.area in ("agent", "login", "model") else id
        report.append(Finding(each.area, id, each.ok, each.state, detail, cure))
    return report


def _system() -> Iterator[tuple[str, str]]:
    release = platform.mac_ver()[0] or platform.release()
    gigabytes = round(psutil.virtual_memory().total / 2**30)
    yield "tiller", __version__
    yield "os", f"{sys.platform} {release}, {platform.machine()}, {gigabytes} GB"
    yield "python", f"{platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            yield name, metadata.version(name)
    yield "shell", Path(os.environ.get("SHELL", "")).name or "unknown"
    yield "variables", ", ".join(sorted(filter(_VARIABLES.fullmatch, os.environ))) or "none"


def _anonymous(text: str) -> str:
    with suppress(StoreError):
        text = text.replace(str(data_folder()), "DATA")
    if chosen := os.environ.get("TILLER_HOME"):
        text = text.replace(os.path.abspath(os.path.expanduser(chosen)), "DATA")
    return _without_names(scrub(text))


def _without_names(text: str) -> str:
    names = {os.environ.get("USER", ""), Path.home().name, platform.node().partition(".")[0]}
    with suppress(KeyError):
        account = pwd.getpwuid(os.getuid())
        names |= {account.pw_name, *re.findall(r"\w{3,}", account.pw_gecos)}
    for name in sorted(filter(None, names), key=len, reverse=True):
        text = re.sub(rf"(?i)(?<![a-z]){re.escape(name)}(?![a-z])", "USER", text)
    return text
