"""Every key of config.toml. docs/settings.md describes them."""

import getpass
import os
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from tiller.settings.managed import Managed, Words
from tiller.terms import Access, Mode, Preference, Stage, Tier

Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}\Z")]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(gt=0)]


class Table(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class ProviderSettings(Table, kw_only=True):
    command: Annotated[list[str], Meta(min_length=1)] | None = None
    env: dict[str, str] = {}
    name: str | None = None
    tier: Tier | None = None
    enabled: bool = True


class AgentSettings(Table, kw_only=True):
    """For all outside agents."""

    confine: bool = False
    inherit_keys: bool = True
    silence_seconds: Positive = 600


class ModelSettings(Table, kw_only=True):
    api: Literal["openai", "anthropic", "openrouter", "mlx", "llama-cpp"] = "openai"
    model: Words
    base_url: str | None = None
    api_key_env: str | None = None
    tier: Tier = "strong"
    context: Count | None = None
    enabled: bool = True


class McpSettings(Table, kw_only=True):
    command: Annotated[list[str], Meta(min_length=1)] | None = None
    env: dict[str, str] = {}
    in_project: bool = False
    url: Annotated[str, Meta(pattern=r"^https?://\S+\Z")] | None = None
    headers: dict[str, str] = {}
    timeout_seconds: Positive = 120
    enabled: bool = True

    def __post_init__(self) -> None:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either `command` or `url`")
        if self.headers if self.command else self.env:
            raise ValueError("`env` goes with `command`, and `headers` with `url`")


class HostedSettings(Table, kw_only=True):
    service: Literal["typesafe", "openrouter", "loopback"] = "typesafe"
    base_url: str | None = None
    model: str | None = None


class SelectorSettings(Table, kw_only=True):
    mode: Mode = "local"
    backend: Name = "encoder"
    preference: Preference = "best"
    allow: list[Words] = []
    refuse: list[Words] = []
    share_excerpts: list[Words] = []
    hosted: HostedSettings = field(default_factory=HostedSettings)


class PermissionSettings(Table, kw_only=True):
    access: Access = "ask"
    allow: list[Words] = []
    deny: list[Words] = []
    sandbox: bool = True
    network: bool = False


class BudgetSettings(Table, kw_only=True):
    """For one turn."""

    steps: Count = 500
    minutes: Positive = 120
    dollars: Positive = 25
    check_minutes: Positive = 15
    silent_minutes: Positive = 15  # after which a lane counts as hung


class Config(Table, kw_only=True):
    default_route: str | None = None
    theme: Literal["system", "light", "dark"] = "system"
    terminal: str | None = None
    max_parallel: Annotated[int, Meta(gt=0, le=64)] = 8
    approver: Annotated[str, Meta(pattern=r"\S", max_length=200)] | None = None
    retention_days: Annotated[int, Meta(gt=0, le=36_500)] | None = None
    otel_endpoint: Annotated[str, Meta(pattern=r"^https?://[^\s/]+\S*\Z")] | None = None
    providers: dict[Name, ProviderSettings] = {}
    agents: AgentSettings = field(default_factory=AgentSettings)
    models: dict[Name, ModelSettings] = {}
    mcp: dict[Name, McpSettings] = {}
    selector: SelectorSettings = field(default_factory=SelectorSettings)
    families: dict[str, Stage] = {}
    permissions: PermissionSettings = field(default_factory=PermissionSettings)
    budget: BudgetSettings = field(default_factory=BudgetSettings)


class Settings(Config, kw_only=True):
    """config.toml, as far as the managed file lets it stand."""

    managed: Managed = field(default_factory=Managed)


def approver_name(settings: Settings) -> str:
    try:
        return settings.approver or getpass.getuser()
    except (KeyError, OSError):  # an account with no name, as in a container
        return f"user {os.getuid()}"
