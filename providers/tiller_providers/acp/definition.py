"""The fields of an agent's TOML file, and how a `[providers.X]` entry overrides them."""

import os
import re
import shutil
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from string import Template
from typing import Any, Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from tiller.model.enums import Tier
from tiller.settings.schema import ProviderSettings, Settings
from tiller_providers.rpc.fields import Json, text_at
from tiller_resources import FOLDER

Extension = Literal["plan", "questions", "todos", "subagent", "image"]


class Adapter(Struct, forbid_unknown_fields=True):
    """The npm package that speaks ACP for a CLI that does not."""

    cli: str
    package: str
    version: str
    node: int


class Dialect(Struct, forbid_unknown_fields=True):
    """Where an agent goes beyond the protocol. A place is a dotted path into an update."""

    command_in_title: bool = False
    mode_message: str | None = None  # message text that starts so reports a new mode
    failed_when: dict[str, str] = {}  # a place, and its value in a turn that failed
    error_message: str | None = None  # a last chunk of text that starts so reports a failure
    refusal_message: str = ""  # what it says, as if its model did, on stopping at a refusal
    question_when: dict[str, str] = {}  # a place, and its value in a call that asks the user
    silence_is_failure: bool = False  # it ends normally where its model's reply was blocked
    gate_by_stdio: bool = False  # it is known to start Tiller's relay; others get HTTP if they can
    shows_mcp_instructions: bool = False  # to its model. Others get them in a prompt
    gate_call_when: dict[str, str | bool] = {}  # the same, in a call to Tiller's MCP gate
    gate_arguments: list[str] = []  # or these make it leave the asking to the gate
    gate_call_at: str | None = None  # its `tool` and `arguments`, if the agent cannot wait there
    tokens_cover_turn: bool = True
    reads_through_client: bool = True
    model_at: str | None = None  # the place that names the model at work
    model_pattern: str | None = None  # finds the model in the description of an alias
    model_prefix: str = ""
    parent_at: str = "_meta.parentToolCallId"  # the call that started the subagent at work
    child_sessions: bool = False  # it shows a subagent's work only as a session of its own
    notice_when: list[dict[str, str]] = []  # a place, and its value in text that is not the model's


class Sign(Struct, forbid_unknown_fields=True):
    """A kind of message from the agent. A place is a dotted path into its params, or `method`."""

    when: dict[str, str | bool] = {}
    id_at: str = ""  # the place that names the task
    id_pattern: str = ""  # or else finds its name at the start of a call's output
    label: str = ""  # lists a task that has no process
    about_at: str = ""  # more for that label
    due_at: str = ""  # the time of a wake-up, in milliseconds
    recurs: bool = False
    holds_turn: bool = False  # it can ask for permission at any time, so every turn waits for it


class BackgroundSigns(Struct, forbid_unknown_fields=True):
    """For an agent that goes back to work with no prompt, when a task of its own has ended."""

    working: list[Sign] = []
    idle: list[Sign] = []
    failed: list[Sign] = []
    task_begun: list[Sign] = []
    task_ended: list[Sign] = []
    task_dropped: list[Sign] = []  # it will not go back to work for that one
    subscription: dict[str, Any] = {}  # in `_meta` of Tiller's capabilities, to get the signs
    holds_prompt: bool = False  # it answers a prompt only once its background commands have ended
    awaits_commands: bool = False  # it has no background mode, so its children are its helpers


class Denials(Struct, forbid_unknown_fields=True):
    """The deny rules in a project's JSON settings, which hold though the project is not trusted."""

    files: list[str]
    lists: dict[str, str] = {}  # a list's place in a file, and its place in `settings.values`
    tables: list[str] = []  # the same places in both, of tables whose values may be "deny"


class ErrorLog(Struct, forbid_unknown_fields=True):
    """The file of JSON lines in which an agent notes each request to its model that fails."""

    files: list[str]  # globs, with "{session}"; the first that expands counts
    message_at: str
    status_at: str


class Budget(Struct, forbid_unknown_fields=True):
    """For an agent that takes a limit in dollars."""

    place: str  # in the session's `_meta`
    spent: str  # its error then holds these words

    def setting(self, dollars: float) -> dict[str, Any]:
        first, *inner = self.place.split(".")
        value: Any = max(dollars, 1e-6)  # zero would be no limit
        for key in reversed(inner):
            value = {key: value}
        return {first: value}


class Terminal(Struct, forbid_unknown_fields=True):
    """How to find the sessions that an agent keeps, and to continue one in its own terminal."""

    resume: list[str] = []  # arguments for its program, with "{session}"
    files: list[str] = []  # globs, with the folder as "{slug}"; the first that expands counts
    file_pattern: str = ""  # finds `id` and `title` in one, for an agent with no `session/list`
    not_typed: str = ""  # finds what it replays as the user's, though the user did not write it


class QuotaPools(Struct, forbid_unknown_fields=True):
    """What the pools of its quota are. If `plan` is named, each other pool is one model's."""

    plan: str | None = None
    paid: str | None = None
    model_label: str = "(.+)"  # finds the model in the label of its pool


class PlanSpec(Struct, forbid_unknown_fields=True):
    """How an agent plans. A call is known by the start of its tool's name, or else of its id."""

    mode: str | None = None  # set for a turn that only plans
    option: tuple[str, str, str] | None = None  # or an option's id, its value then, and otherwise
    enter_call: str | None = None
    exit_call: str | None = None  # asks to go on
    file_after: str | None = None  # that call's title names the plan's file after these words
    approval: str | None = None  # of several options that allow once, the one that keeps it asking

    def is_entry(self, piece: Json) -> bool:
        return _is_call_of(self.enter_call, piece)

    def is_exit(self, piece: Json) -> bool:
        return _is_call_of(self.exit_call, piece)


def _is_call_of(tool: str | None, piece: Json) -> bool:
    return bool(tool and text_at(piece, "name", "_meta.toolName", "toolCallId").startswith(tool))


class Distrust(Struct, forbid_unknown_fields=True):
    """For an agent that obeys a project's own settings without asking: how to make it not."""

    files: list[str]
    files_below: list[str] = []  # which it also loads from any folder inside the workspace
    env: dict[str, str] = {}
    settings: dict[str, Any] = {}  # added to the agent's `settings.values`
    denials: Denials | None = None
    rule_files: str | None = None  # a glob for files of `prefix_rule`; the guard holds denials
    marks_folders: bool = False  # its settings take a table of `projects`, each with a trust level


class SettingsPlace(Struct, forbid_unknown_fields=True):
    """Settings for one run. They go in the session's `_meta`, unless a variable is named."""

    values: dict[str, Any] = {}  # "{agents}" in a text is the folder of the agents' files
    variable: str | None = None  # holds them as JSON or, with `files`, names a file that does
    files: list[str] = []  # what the agent would have read; the first that exists is merged in


class PolicyFile(Struct, forbid_unknown_fields=True):
    """Rules that make an agent with no hook ask before it reads."""

    option: str
    file: str
    deny: str  # appended to the file; $prefixes is the list of Tiller's deny rules
    user_folders: list[str]  # the first that can be expanded holds the user's own policies
    user_settings: list[str]  # unless this file lists others, under `user_key`
    user_key: str


class GuardSpec(Struct, forbid_unknown_fields=True):
    """How Tiller sees the calls that the agent would make without asking."""

    tools: dict[str, Literal["execute", "read", "search"]] = {}  # by their names in its hook
    runs_any_program: bool = False  # unasked, not only those that it knows to be readers
    relays: bool = False  # its hook also passes on the requests and calls of its subagents
    policy: PolicyFile | None = None
    plugin: tuple[str, str] | None = None  # an option, and the folder of hooks that it loads
    search_title: str | None = None  # finds `pattern`, `glob` and `path` in a search's title


class FileSign(Struct, forbid_unknown_fields=True):
    files: list[str]  # the first whose variables are set is the one that the agent uses
    pattern: str  # a regular expression


class Login(Struct, forbid_unknown_fields=True):
    """How to tell, without starting the agent, that it is signed in."""

    signs: list[FileSign] = []
    variables: list[str] = []  # that hold a login's token
    key_signs: list[FileSign] = []  # that the user chose "{key}" in the agent's own settings
    endpoint: str | None = None  # names the server that gets the key, or else the login's token


class Early(Struct, forbid_unknown_fields=True):
    """For an agent that can start while the user types: a session with no prompt leaves no trace.

    A change to what it read at its start makes Tiller start it again.
    """

    user_files: list[str]  # patterns, in its `state` folders
    project_files: list[str]  # in the workspace and the folders above it
    account: FileSign | None = None  # finds the login, in a file that it rewrites all the time
    schedules: list[str] = []  # a project's files from which a session may prompt itself


class Auto(Struct, forbid_unknown_fields=True):
    """What Auto may choose once the agent is ticked, besides its default model's efforts."""

    models: str | None = None  # matches the names of the models that its login covers
    extra: str | None = None  # found in the name or description of one billed on top of the plan
    efforts: list[str] = []  # assumed until the agent has listed its own
    like: str | None = None  # a measured model, for a strong one of an unknown line


class Definition(Struct, forbid_unknown_fields=True, kw_only=True):
    id: str
    name: str
    command: list[str]
    env: dict[str, str] = {}
    certificate_variables: list[str] = []  # its own names for a file of authorities to trust
    install: str | None = None
    adapter: Adapter | None = None
    sign_in_args: list[str] | None = None  # for its program, in a terminal
    sign_in_method: str | None = None  # for ACP's `authenticate`
    keys: list[str] = []  # variables that would bill an account other than its login
    login: Login = field(default_factory=Login)
    dotenv_keys: list[str] = []  # those that it would take from a project's .env
    dotenv_files: tuple[str, ...] = (".env",)
    state: list[str] = []  # what a sandbox keeps writable
    settings: SettingsPlace = field(default_factory=SettingsPlace)
    guard: GuardSpec | None = None
    distrust: Distrust | None = None
    trust_env: dict[str, str] = {}  # for one that loads MCP servers only in a trusted folder
    asking_modes: list[str] = []  # the first is set; it may move to the others
    nesting_note: str = ""  # added to its prompts where its own sandbox cannot start in Tiller's
    unasked: str | None = None  # what it still does without asking, where that is known
    tier: Tier = "strong"
    cheap_models: list[str] = []
    terminal: Terminal = field(default_factory=Terminal)
    auto: Auto = field(default_factory=Auto)
    budget: Budget | None = None
    early: Early | None = None
    error_log: ErrorLog | None = None
    quota: QuotaPools = field(default_factory=QuotaPools)
    dialect: Dialect = field(default_factory=Dialect)
    plans: PlanSpec = field(default_factory=PlanSpec)
    extensions: dict[str, Extension] = {}  # what each of its own methods is for
    background: BackgroundSigns = field(default_factory=BackgroundSigns)
    entry: ProviderSettings | None = None

    @property
    def enabled(self) -> bool:
        return self.entry is None or self.entry.enabled

    def tier_of(self, model: str | None) -> Tier:
        if self.entry and self.entry.tier:
            return self.entry.tier
        words = re.split(r"[^a-z]+", (model or "").lower())
        return "cheap" if set(words) & set(self.cheap_models) else self.tier


def definitions(settings: Settings) -> dict[str, Definition]:
    """By id: the user's entries, then the known agents."""
    entries = {id.lower(): _of_entry(id.lower(), entry) for id, entry in settings.providers.items()}
    return entries | {id: known for id, known in _shipped().items() if id not in entries}


def extension(method: str) -> Extension | None:
    """Each bears its maker's name, so it is known under any id and any command."""
    return next((a.extensions[method] for a in _shipped().values() if method in a.extensions), None)


def resembled(agent: Definition, path: str | None) -> list[str]:
    """The known agents that its command names: outright, through a link, a launcher or a shell."""
    words = " ".join(agent.command).split()
    found = filter(None, (shutil.which(word, path=path) for word in words))
    spelled = " ".join([*words, *map(os.path.realpath, found)]).lower()
    names = {*re.findall(r"[\w-]+", spelled)}
    return [id for id, known in _shipped().items() if names & _program_names(known)]


def entry_environment(agent: Definition, user_env: Mapping[str, str]) -> dict[str, str]:
    """A value that is just `$NAME` is taken from the user's environment, so no key is in a file."""
    written = agent.entry.env if agent.entry else {}
    return {
        name: user_env.get(value[1:], "")
        if value[:1] == "$" and value[1:].isidentifier()
        else value
        for name, value in written.items()
    }


def expand(templates: list[str], env: Mapping[str, str]) -> list[Path]:
    """Paths with `~` and variables filled in. One whose variable is not set is left out."""
    values = {name: value for name, value in env.items() if os.path.isabs(value)}
    is_mac = os.path.isdir(f"{values.get('HOME')}/Library")
    templates = [path for path in templates if is_mac or not path.startswith("~/Library/")]
    homed = (path.replace("~", "$HOME", 1) for path in templates)
    expanded = (Template(path).safe_substitute(values) for path in homed)
    return [Path(path) for path in expanded if os.path.isabs(path)]


def _program_names(agent: Definition) -> set[str]:
    packages = [agent.adapter.package] if agent.adapter else []
    packages += re.findall(r"^npm install -g (\S+)", agent.install or "")
    return {agent.command[0], *(package.rpartition("/")[2] for package in packages)}


@cache
def _shipped() -> dict[str, Definition]:
    return {
        file.stem: msgspec.convert(
            tomllib.loads(file.read_text("utf-8")) | {"id": file.stem}, Definition
        )
        for file in sorted(FOLDER.glob("agents/*.toml"))
    }


def _of_entry(id: str, entry: ProviderSettings) -> Definition:
    base = _shipped().get(id) or _unknown_agent(id, entry.command or [])
    return replace(
        base,
        name=entry.name or base.name,
        command=entry.command or base.command,
        adapter=None if entry.command else base.adapter,
        install=None if entry.command else base.install,
        entry=entry,
    )


def _unknown_agent(id: str, command: list[str]) -> Definition:
    # A known program under another id must still be made to ask.
    program = os.path.basename(command[0]) if command else None
    for known in _shipped().values():
        if known.command[0] == program:
            return replace(known, id=id, name=id)
    keys = {key for known in _shipped().values() for key in known.keys if key.endswith("_API_KEY")}
    return Definition(id=id, name=id, command=command, keys=sorted(keys))
