"""`tiller doctor`: what is there, what is missing, and the cure."""

import asyncio
import shutil
from collections.abc import Iterator

from msgspec import Struct

from tiller import keys
from tiller.audit.maintenance import backlog
from tiller.browser import installation
from tiller.errors import TillerError, UsageError
from tiller.permissions import sandbox
from tiller.tasks.host import Host
from tiller_app.cli.asking import agrees, has_terminal
from tiller_app.cli.output import JsonFlag, say, say_json, tell
from tiller_app.wiring import prepared_host
from tiller_providers.acp.setup import AgentSetup, AgentState
from tiller_selectors.registry import Selectors


class Finding(Struct):
    area: str
    id: str
    ok: bool
    state: str
    detail: str
    cure: str | None = None


async def doctor(*, json: JsonFlag = False) -> None:
    """Agents, logins, models, sandbox, keychain: state and cure.

    Each installed agent is started once, for a handshake.
    """
    async with prepared_host() as host:
        setup, settings = AgentSetup(host.memos), host.settings.current
        found = await setup.survey(settings)
        agents = await asyncio.gather(*(setup.check(agent.id, settings) for agent in found))
        findings = [*_agents(agents), *_routes(host), _selector(host), *_machine(host)]
        findings += [*_idle_settings(host), *_policy(host)]
        if json:
            say_json(findings)
            return
        width = max(len(finding.id) for finding in findings)
        for finding in findings:
            mark = "✓" if finding.ok else "–" if finding.state in ("missing", "disabled") else "!"
            say(f"{mark} {finding.area:8} {finding.id:{width}}  {finding.detail}")
            if finding.cure and not finding.ok:
                say(f"{'':{width + 13}}{finding.cure}")
        if has_terminal():
            for agent in agents:
                await _offer_cure(host, setup, agent)


def _agents(agents: list[AgentState]) -> Iterator[Finding]:
    for agent in agents:
        detail = f"{' '.join(filter(None, [agent.name, agent.version]))}: {agent.detail}"
        yield Finding("agent", agent.id, agent.state == "ready", agent.state, detail, agent.cure)
        if agent.inherited_keys:
            detail = f"It inherits {', '.join(agent.inherited_keys)}, which may be billed by use."
            cure = "To use its own login instead, set `inherit_keys = false` under [agents]."
            yield Finding("login", agent.id, False, "inherits_key", detail, cure)


def _routes(host: Host) -> Iterator[Finding]:
    listings = host.routes.listings(host.settings.current.permissions.access)
    for offer in (row.offer for row in listings if row.offer.route.provider == "builtin"):
        state = "unusable" if offer.problem else "ready"
        detail = offer.problem or offer.model or offer.label
        yield Finding("model", offer.route.id, not offer.problem, state, detail, offer.cure)
    if menu := [row.offer.route.id for row in listings if row.reason is None]:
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
            host.routes.find(id, "ask")
        except UsageError as error:
            cure = "Correct or remove it in config.toml."
            yield Finding("settings", id, False, "no_effect", str(error), cure)


def _policy(host: Host) -> Iterator[Finding]:
    version, waiting = host.policy.current().version, host.policy.history.open_proposals()
    detail = f"It is in force. Proposals to review: {len(waiting)}."
    state = "to_review" if waiting else "ready"
    yield Finding("policy", version, not waiting, state, detail, "See `tiller policy proposals`.")
    if limits := host.settings.current.managed.in_words():
        yield Finding("policy", "managed", True, "ready", " ".join(limits))


def _selector(host: Host) -> Finding:
    selector = host.settings.current.selector
    status = Selectors().local(host.settings.current).status()
    detail = f"The mode is {selector.mode}. The local model is {status.state}."
    is_ready = status.state == "ready"
    return Finding(
        "selector", selector.backend, is_ready, status.state, detail, status.detail or None
    )


def _machine(host: Host) -> Iterator[Finding]:
    problems = {
        "sandbox": sandbox.problem(),
        "keychain": keys.keychain_problem(),
        "git": None if shutil.which("git") else "Install git: Tiller reads changes with it.",
        "ripgrep": None
        if shutil.which("rg")
        else "Install ripgrep for the built-in agent's search.",
        "tasks": host.tasks.database.check(),
        "receipts": host.receipts.database.check()
        or host.receipts.verify(quick=True).problem
        or backlog(host.receipts.database, host.settings.last_good),
    }
    for id, problem in problems.items():
        state = "unusable" if problem else "ready"
        yield Finding("machine", id, not problem, state, state, problem)
    cure = installation.problem()
    state = "missing" if cure else "ready"
    yield Finding("extra", "browser", not cure, state, state, cure)


async def _offer_cure(host: Host, setup: AgentSetup, agent: AgentState) -> None:
    settings = host.settings.current
    try:
        if agent.state == "needs_adapter" and agrees(f"Install the adapter for {agent.name}?"):
            await setup.install_adapter(agent.id, tell)
            agent = await setup.check(agent.id, settings)
            tell(f"{agent.name}: {agent.detail}.")
        if agent.state == "needs_sign_in" and agrees(f"Sign in to {agent.name}?"):
            agent = await setup.sign_in(agent.id, settings, in_this_terminal=True)
            tell(f"{agent.name}: {agent.detail}.")
    except TillerError as error:
        tell(str(error))
