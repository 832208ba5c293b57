"""Lists the routes to outside agents, and creates their providers."""

import os

from tiller.base.redaction import is_secret_name
from tiller.model.enums import Access
from tiller.model.route import AgentOption, Billing, Choice, Offer, Route
from tiller.settings.schema import Settings
from tiller.store.database import KeyValues
from tiller.turn.provider import OwnSessions, SessionSpec, StartsEarly
from tiller_providers.acp.auto_models import before_first_run, models_for_auto
from tiller_providers.acp.definition import Definition, definitions, entry_environment, resembled
from tiller_providers.acp.launch import inherited_keys, lookup_environment, status_of
from tiller_providers.acp.memory import Memory, model_label, real_model
from tiller_providers.acp.options import Extra, Value, find, pick_one, word_for


class AcpSource:
    def __init__(self, memos: KeyValues) -> None:
        self._memos = memos
        self._user_env = dict(os.environ)

    async def prepare(self, settings: Settings) -> None:
        self._user_env = await lookup_environment(settings)

    async def meet(self, route: Route, settings: Settings) -> None:
        from tiller_providers.acp.setup import AgentSetup  # a listing needs none of it

        await AgentSetup(self._memos).meet(route.provider, settings)

    def routes(self, settings: Settings) -> list[Route]:
        return [Route(id) for id in definitions(settings)]

    def offer(self, route: Route, settings: Settings, access: Access) -> Offer | None:
        if not (agent := definitions(settings).get(route.provider)):
            return None
        memory = Memory(self._memos, agent)
        seen = memory.seen
        model = real_model(agent, seen, route.model)
        levels = seen.levels.get(seen.model_id(route.model))
        picked = find(seen.models, route.model) if route.model else None
        named = model_label(picked.name, route.model or "") if picked else route.model
        parts = (agent.name, named, route.reasoning)
        now = status_of(agent, seen, self._user_env)
        is_policed = bool(settings.managed.forbid_routes and agent.entry)
        offer = Offer(
            route=route,
            label=" · ".join(filter(None, parts)),
            tier=agent.tier_of(model),
            model=model,
            resembles=resembled(agent, self._user_env.get("PATH")) if is_policed else [],
            worker=seen.worker,
            configured=agent.entry is not None and route == Route(agent.id),
            problem=now.problem,
            cure=now.cure,
            retry_when_pinned=now.state in ("needs_sign_in", "broken"),
            billing=self._billing(agent, settings, seen.login),
            caveat=_caveat(agent, access),
            quota=memory.quota if seen.worker else None,
            options=_options(seen.extras, settings.agents.options.get(agent.id, {})),
            models=_choices(seen.models),
            reasoning_levels=_choices(levels or seen.levels.get(seen.default_model, [])),
        )
        if offer.problem:
            return offer
        if seen.worker:
            offer.for_auto = models_for_auto(agent, seen, route.model)
        elif not route.model and self._is_the_known_program(agent):
            offer.for_auto, offer.is_unmet = before_first_run(agent), bool(agent.auto.models)
        offer.like = offer.for_auto[0].like if offer.for_auto else None
        if (access == "read-only" or settings.agents.confine) and (why := _sandbox_problem()):
            offer.problem, offer.cure = "no sandbox can start to confine it", why
        elif route.model and seen.worker and not picked:
            _lacks(offer, "model", seen.models)
        elif route.reasoning and levels is not None and not find(levels, route.reasoning):
            _lacks(offer, "reasoning level", levels)
        return offer

    def create(self, spec: SessionSpec) -> StartsEarly:
        from tiller_providers.acp.provider import AcpProvider  # a listing needs none of it

        agent = definitions(spec.settings)[spec.route.provider]
        return AcpProvider(agent, spec, Memory(self._memos, agent))

    def create_early(self, spec: SessionSpec) -> StartsEarly | None:
        return self.create(spec) if definitions(spec.settings)[spec.route.provider].early else None

    def sessions(self, agent: str, settings: Settings) -> OwnSessions:
        from tiller_providers.acp.own_sessions import AgentSessions

        found = definitions(settings)[agent]
        return AgentSessions(found, settings, self._user_env, Memory(self._memos, found))

    def _is_the_known_program(self, agent: Definition) -> bool:
        has_own_command = agent.entry and agent.entry.command
        return not has_own_command or agent.id in resembled(agent, self._user_env.get("PATH"))

    def _billing(self, agent: Definition, settings: Settings, login: str) -> Billing:
        own = entry_environment(agent, self._user_env)
        has_key = any(value and is_secret_name(name) for name, value in own.items())
        keys = inherited_keys(agent, settings, self._user_env)
        if has_key or keys.passed or (login == "api_key" and not keys.withheld):
            return "metered"
        return "subscription" if login == "account" else "unknown"


def _choices(values: list[Value]) -> list[Choice]:
    return [Choice(value.id, value.name) for value in values]


def _options(extras: list[Extra], chosen: dict[str, str | bool]) -> list[AgentOption]:
    return [
        AgentOption(
            e.id, e.name, word_for(chosen.get(e.id, e.current)), _choices(e.values), e.description
        )
        for e in extras
    ]


def _lacks(offer: Offer, what: str, offered: list[Value]) -> None:
    offer.problem, offer.cure = f"it does not offer that {what}", pick_one(offered)
    offer.retry_when_pinned = True  # its list may have grown since


def _sandbox_problem() -> str | None:
    from tiller.permissions import sandbox

    return sandbox.problem()


def _caveat(agent: Definition, access: Access) -> str:
    if access == "read-only":
        return "A sandbox keeps it from writing here; it can still read files and use the network."
    reach = (
        "Protected files and deny rules hold for its tools and commands, not inside scripts."
        if agent.guard and agent.guard.tools
        else "Protected files and deny rules hold only for what it asks about."
    )
    if access == "full":
        return reach
    if agent.unasked:
        return f"It runs {agent.unasked} without asking. {reach}"
    return f"Tiller answers what it asks, and cannot make it ask. {reach}"
