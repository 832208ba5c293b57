"""Every key of config.toml. The `#:` comments become the manual's reference of settings."""

import getpass
import os
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from tiller.model.enums import Access, Mode, Preference, Stage, Tier
from tiller.settings.managed import Managed, Words

Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}\Z")]
Positive = Annotated[float, Meta(gt=0)]
Account = Literal["login", "key"]
Count = Annotated[int, Meta(gt=0)]


class Table(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class ProviderSettings(Table, kw_only=True):
    #: The program and its arguments. A known agent needs none.
    command: Annotated[list[str], Meta(min_length=1)] | None = None
    #: Added to its environment. A value that is exactly `"$NAME"` is read from yours.
    env: dict[str, str] = {}
    #: Its label in the window.
    name: str | None = None
    #: How strong Auto takes it to be. By default this follows its model.
    tier: Tier | None = None
    #: If false, it cannot run, even when pinned.
    enabled: bool = True


class AgentSettings(Table, kw_only=True):
    """For all outside agents."""

    #: Run outside agents in the sandbox at every access level.
    confine: bool = False
    #: Pass on the API keys in your environment to an agent that has no login.
    inherit_keys: bool = True
    #: Which account pays, by agent: its own `"login"`, or a `"key"` in your environment.
    account: dict[str, Account] = {}
    #: An agent's other options, by agent, such as `claude = { fast = "on" }`.
    options: dict[str, dict[str, str | bool]] = {}
    #: In the window, start Claude Code or Codex while you type. It gets nothing until you send.
    start_early: bool = True
    #: A turn fails when its agent sends nothing for this long, while no command runs.
    silence_seconds: Positive = 600
    #: How long a turn waits for background work that its agent will go on after.
    background_seconds: Positive = 600


class ModelSettings(Table, kw_only=True):
    #: The protocol, or the runtime on this machine.
    api: Literal["openai", "anthropic", "openrouter", "mlx", "llama-cpp"] = "openai"
    #: The service's name for the model. On this machine, a repository or a path.
    model: Words
    #: A compatible server. By default, the vendor's own address.
    base_url: str | None = None
    #: The environment variable that holds its key.
    api_key_env: str | None = None
    #: How strong Auto takes it to be, if it has no benchmark figures.
    tier: Tier = "strong"
    #: Its context, in tokens. By default, its known size.
    context: Count | None = None
    #: The longest reply, reasoning included, in tokens. By default, 32,000 for a vendor's model.
    max_tokens: Count | None = None
    #: If false, it cannot run, even when pinned.
    enabled: bool = True


class McpSettings(Table, kw_only=True):
    #: The server's program and its arguments.
    command: Annotated[list[str], Meta(min_length=1)] | None = None
    #: Its variables. `"$NAME"` is read from your environment.
    env: dict[str, str] = {}
    #: Start it in the task's folder instead of your home folder.
    in_project: bool = False
    #: Start it in this folder. A relative one leads from the folder above.
    cwd: str | None = None
    #: The server's HTTP address, in place of a command.
    url: Annotated[str, Meta(pattern=r"^(https?://|\$\{|\{env:)\S+\Z")] | None = None
    #: The address speaks MCP's older SSE transport.
    sse: bool = False
    #: Sent to that address. `"Bearer $NAME"` is read from your environment.
    headers: dict[str, str] = {}
    #: If given, only these of its tools are offered.
    tools: list[str] | None = None
    #: These of its tools are not offered.
    hidden_tools: list[str] = []
    #: The longest that one call may take.
    timeout_seconds: Positive = 120
    #: If false, it is not started.
    enabled: bool = True

    def __post_init__(self) -> None:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either `command` or `url`")
        if self.headers if self.command else self.env:
            raise ValueError("`env` goes with `command`, and `headers` with `url`")


class HostedSettings(Table, kw_only=True):
    #: Who answers in hosted mode.
    service: Literal["typesafe", "openrouter", "loopback"] = "typesafe"
    #: For `loopback` only: the address of a System One server on this machine.
    base_url: str | None = None
    #: By default, the version that Tiller has pinned for the service.
    model: str | None = None


class SelectorSettings(Table, kw_only=True):
    #: Where the selector runs. `normal` means no selector.
    mode: Mode = "local"
    #: The local model: `encoder`, `laya`, `mlx-lm`, `llama-cpp` or your own.
    backend: Name = "encoder"
    #: How much of the result Auto may trade for a lower cost.
    preference: Preference = "best"
    #: Routes that Auto may use.
    allow: list[Words] = []
    #: Routes that Auto never uses. You can still pin them. `claude` covers `claude/haiku`.
    refuse: list[Words] = []
    #: Families that may send excerpts of your content to a hosted selector.
    share_excerpts: list[Words] = []
    hosted: HostedSettings = field(default_factory=HostedSettings)


class PermissionSettings(Table, kw_only=True):
    #: The access level of a new task.
    access: Access = "ask"
    #: Rules for commands, MCP tools and web hosts that are allowed without asking.
    allow: list[Words] = []
    #: Rules for commands, MCP tools, paths and web hosts that are refused at every access level.
    deny: list[Words] = []
    #: Run the built-in agent's commands in the sandbox.
    sandbox: bool = True
    #: Let sandboxed commands use the network.
    network: bool = False


class BudgetSettings(Table, kw_only=True):
    """For one turn."""

    #: Tool calls in a turn.
    steps: Count = 500
    #: A turn's working time. Waiting for you does not count.
    minutes: Positive = 120
    #: A turn's cost, as reported or else estimated from tokens, including the selector's calls.
    dollars: Positive = 25
    #: The time for one run of the check.
    check_minutes: Positive = 15
    #: How long a lane may show no sign of life before it is ended as hung.
    silent_minutes: Positive = 15


class Config(Table, kw_only=True):
    #: The route that runs when no pick is applied. By default, the one with the best value.
    default_route: str | None = None
    #: Have another vendor's agent review the diff after each turn that changes files.
    second_opinion: bool = False
    #: The window's colours.
    theme: Literal["system", "light", "dark"] = "system"
    #: What Open a Terminal Here starts: an app such as `"iTerm"` on a Mac, a command on Linux.
    terminal: str | None = None
    #: How many turns run at once. The rest wait in a queue.
    max_parallel: Annotated[int, Meta(gt=0, le=64)] = 8
    #: The name recorded with each answer to a request. By default, your login name.
    approver: Annotated[str, Meta(pattern=r"\S", max_length=200)] | None = None
    #: Delete receipts older than this. By default, everything is kept.
    retention_days: Annotated[int, Meta(gt=0, le=36_500)] | None = None
    #: An OpenTelemetry collector to send the record to. By default, nothing is sent.
    otel_endpoint: Annotated[str, Meta(pattern=r"^https?://[^\s/]+\S*\Z")] | None = None
    providers: dict[Name, ProviderSettings] = {}
    agents: AgentSettings = field(default_factory=AgentSettings)
    models: dict[Name, ModelSettings] = {}
    mcp: dict[Name, McpSettings] = {}
    selector: SelectorSettings = field(default_factory=SelectorSettings)
    #: The stage of the decision family `X`, in place of the one that it ships with.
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
