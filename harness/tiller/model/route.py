"""A route, and whether it can run right now."""

from typing import Literal

from msgspec import Struct

from tiller.model.enums import Tier
from tiller.model.quota import Quota

Billing = Literal["device", "subscription", "unknown", "metered"]  # by rising risk of a bill


class Route(Struct, frozen=True):
    """`PROVIDER[/MODEL][#REASONING]`. A model's own name may hold slashes."""

    provider: str
    model: str | None = None
    reasoning: str | None = None

    @classmethod
    def parse(cls, id: str) -> "Route":
        name, _, reasoning = id.strip().partition("#")
        provider, _, model = name.partition("/")
        return cls(provider.lower(), model or None, reasoning or None)

    @property
    def id(self) -> str:
        model = f"/{self.model}" if self.model else ""
        reasoning = f"#{self.reasoning}" if self.reasoning else ""
        return f"{self.provider}{model}{reasoning}"

    def covers(self, other: "Route") -> bool:
        """Whether `other` is this route or a narrower one, as `claude/opus` is of `claude`."""
        return (
            self.provider == other.provider
            and (not self.model or self.model.lower() == (other.model or "").lower())
            and (not self.reasoning or self.reasoning.lower() == (other.reasoning or "").lower())
        )


class Choice(Struct):
    """A model or a reasoning level that a provider offers."""

    id: str
    name: str


class AgentOption(Struct):
    """A setting of an agent besides its model and reasoning level, such as fast mode."""

    id: str
    name: str
    current: str
    values: list[Choice]
    description: str = ""


class Model(Struct, kw_only=True):
    """One of an agent's models, as Auto weighs it."""

    id: str | None = None  # None for the agent's default
    label: str = ""
    name: str | None = None  # as `Offer.model`
    aliases: list[str] = []  # every id that the agent has for it
    like: str | None = None
    tier: Tier
    efforts: list[str] = []
    is_extra: bool = False  # billed on top of the plan


class Offer(Struct, kw_only=True):
    route: Route
    label: str
    tier: Tier
    model: str | None = None  # the model behind it as far as is known, for the shipped prior
    like: str | None = None  # a measured model to stand for it, if its own line has none
    resembles: list[str] = []  # known providers that it seems to be, under another name
    billing: Billing = "unknown"
    worker: str | None = None  # name and version when last seen
    configured: bool = False  # the user wrote its entry, which allows it for Auto
    problem: str | None = None  # why it cannot run; enters receipts, so no path or agent's text
    cure: str | None = None
    retry_when_pinned: bool = False  # the problem is only remembered, as a failed sign-in is
    caveat: str | None = None  # what Tiller cannot enforce of the access level
    quota: Quota | None = None  # of its agent's login, where the agent reports one
    models: list[Choice] = []
    reasoning_levels: list[Choice] = []
    options: list[AgentOption] = []
    is_unmet: bool = False  # it has not yet named the models that Auto would choose from
    for_auto: list[Model] = []  # what allowing this route lets Auto choose from


class RouteRecord(Struct):
    """This user's experience of a route. Unchecked turns are neither passes nor failures."""

    passed: int = 0
    failed: int = 0
    unknown: int = 0
    mean_cost: float | None = None
    costed: int = 0  # turns behind `mean_cost`


class Agreement(Struct):
    """How a reviewer's findings were received. One that was left alone counts as neither."""

    route: str
    agreed: int = 0
    dismissed: int = 0
