"""A route's state in the window's words. The host's own cures name terminal commands."""

from tiller.decide.routes.catalog import NOT_ALLOWED
from tiller_app.window.pages.core_calls.survey import RouteState
from tiller_app.window.theme import Tone

_AGENT_STATES: dict[str, tuple[str, Tone, str | None]] = {  # None: the host's words serve
    "ready": ("Ready", "good", ""),
    "unchecked": ("Installed", "good", ""),
    "needs_adapter": (
        "No adapter",
        "warning",
        "Tiller can install its ACP adapter with npm.",
    ),
    "needs_sign_in": ("Not signed in", "warning", "It uses its own login; Tiller never sees it."),
    "disabled": ("Disabled", "neutral", "Its entry turns it off."),
    "missing": ("Not installed", "neutral", None),
    "broken": ("Did not start", "bad", None),
}


def standing(route: RouteState) -> tuple[str, Tone]:
    if route.agent:
        word, tone, _ = _AGENT_STATES[route.agent.state]
        if tone != "good" or not route.offer.problem:
            return word, tone
    return ("Cannot run", "warning") if route.offer.problem else ("Available", "good")


def detail(route: RouteState) -> str:
    offer, agent = route.offer, route.agent
    advice = _AGENT_STATES[agent.state][2] if agent else ""
    if agent and advice is None:
        is_obvious = agent.detail == "not installed"
        return (agent.cure or "") if is_obvious else _sentences(agent.detail, agent.cure)
    if advice or offer.problem:
        return advice or _sentences(offer.problem or "", offer.cure)
    version = agent and agent.version and f"version {agent.version}"
    off_menu = route.reason != NOT_ALLOWED and route.reason
    facts = [route.id, route.model and route.model.model, version, f"{offer.tier} tier", off_menu]
    return " · ".join(fact for fact in facts if isinstance(fact, str))


def inherited(route: RouteState) -> str:
    if route.agent and (withheld := ", ".join(route.agent.withheld_keys)):
        return f"Uses its own login. Tiller withholds {withheld}: an API key is billed by use."
    if not (route.agent and route.agent.inherited_keys):
        return ""
    names = ", ".join(route.agent.inherited_keys)
    return f"Inherits {names} from your environment, and may bill that account."


def _sentences(problem: str, cure: str | None) -> str:
    return f"{problem[:1].upper()}{problem[1:].rstrip('.')}. {cure or ''}".strip()
