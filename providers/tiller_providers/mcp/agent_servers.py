"""Reads the MCP servers that other agents have in their own settings. It changes no file."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tiller.base.redaction import is_secret_name
from tiller.base.untrusted import count_values
from tiller.settings.documents import parse_toml
from tiller.settings.schema import McpSettings
from tiller_providers.mcp.secrets import split_secrets
from tiller_providers.mcp.variables import REFERENCE, VARIABLE, with_texts
from tiller_providers.rpc.fields import Json, amount_at, at, table_at, text_at

#: MCP: An agent's settings file, in bytes. Its servers are not offered.
MAX_FILE_BYTES = 64 << 20
#: MCP: An agent's settings file with comments or in a repository, in bytes. It is not read.
MAX_COMMENTED_BYTES = 256 << 10
#: MCP: Brackets and commas in an agent's settings file. Its servers are not offered.
MAX_FILE_VALUES = 2_000_000


class Source(Struct):
    name: str
    folder: str  # from the home folder
    files: list[str]  # a later one wins
    project_files: list[str]
    key: str = "mcpServers"
    variable: str = ""  # moves the folder
    below_variable: str = ""


_OPENCODE = ["opencode.json", "opencode.jsonc"]
SOURCES = {
    "claude": Source(
        "Claude Code", "", [".claude.json"], [".mcp.json"], variable="CLAUDE_CONFIG_DIR"
    ),
    "codex": Source(
        "Codex", ".codex", ["config.toml"], [".codex/config.toml"], "mcp_servers", "CODEX_HOME"
    ),
    "gemini": Source(
        "Gemini CLI",
        ".gemini",
        ["settings.json"],
        [".gemini/settings.json"],
        variable="GEMINI_CLI_HOME",
        below_variable=".gemini",
    ),
    "opencode": Source(
        "OpenCode",
        ".config/opencode",
        ["config.json", *_OPENCODE],
        [*_OPENCODE, *(f".opencode/{name}" for name in _OPENCODE)],
        "mcp",
        "XDG_CONFIG_HOME",
        "opencode",
    ),
    "qwen": Source(
        "Qwen Code", ".qwen", ["settings.json"], [".qwen/settings.json"], variable="QWEN_HOME"
    ),
    "cursor": Source("Cursor", ".cursor", ["mcp.json"], [".cursor/mcp.json"]),
    "copilot": Source(
        "Copilot CLI",
        ".copilot",
        ["mcp-config.json"],
        [".github/mcp.json"],
        variable="COPILOT_HOME",
    ),
    "claude-desktop": Source(
        "Claude Desktop", "Library/Application Support/Claude", ["claude_desktop_config.json"], []
    ),
}


class Found(Struct):
    name: str
    agent: str
    file: Path
    entry: McpSettings | None = None  # with its secrets as they are written there
    problem: str = ""  # why there is no entry
    in_repository: bool = False


def servers_of(agent: str, env: Mapping[str, str], project: Path | None) -> list[Found]:
    """Those that the user gave it, for all projects or for this one."""
    if not (source := SOURCES.get(agent)):
        return []
    folder = Path(env.get("HOME") or Path.home()) / source.folder
    if moved := env.get(source.variable):
        folder = Path(moved) / source.below_variable
    found = (each for name in source.files for each in _read(agent, folder / name, project, False))
    return list({each.name: each for each in found}.values())


def servers_in(project: Path) -> list[Found]:
    """Those that the repository's own files name."""
    files = [(agent, name) for agent, source in SOURCES.items() for name in source.project_files]
    return [each for agent, name in files for each in _read(agent, project / name, project, True)]


def is_same(name: str, entry: McpSettings, other: Found) -> bool:
    """Whether both are one server, wherever each keeps its secrets."""
    if not other.entry:
        return False
    ours, theirs = _outline(entry), _outline(other.entry)
    if (ours.command, (ours.url or "").rstrip("/")) != (
        theirs.command,
        (theirs.url or "").rstrip("/"),
    ):
        return False
    folders = {ours.cwd, theirs.cwd} - {None}  # a project's server gets one without asking
    is_alike = (ours.env, ours.headers) == (theirs.env, theirs.headers) and len(folders) < 2
    return is_alike or name.lower() == other.name.lower()


def _outline(entry: McpSettings) -> McpSettings:
    def blank(found: re.Match[str]) -> str:
        return "${SECRET}" if found["item"] or is_secret_name(found["name"] or "") else found[0]

    clean, _ = split_secrets("", entry)
    return with_texts(clean, lambda text: REFERENCE.sub(blank, VARIABLE.sub(r"${\1}", text)))


def _read(agent: str, file: Path, project: Path | None, in_repository: bool) -> Iterator[Found]:
    try:
        document = _parse(file, MAX_COMMENTED_BYTES if in_repository else MAX_FILE_BYTES)
    except (OSError, ValueError, RecursionError) as error:
        # A parser's own words may quote a secret.
        why = error.strerror if isinstance(error, OSError) else "it is too large or has a mistake"
        yield Found(file.name, agent, file, None, f"It cannot be read: {why}.", in_repository)
        return
    here = table_at(table_at(document, "projects").get(str(project)), "mcpServers")
    off = [*_list(document, "mcp.excluded")]
    off += _list(table_at(document, "projects").get(str(project)), "disabledMcpServers")
    allowed = at(document, "mcp.allowed", list)
    for name, server in (table_at(document, SOURCES[agent].key) | here).items():
        plain = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("_.-")[:48] or "server"
        found = Found(plain, agent, file, in_repository=in_repository)
        try:
            entry = _entry(agent, server)
            entry.enabled &= name not in off and (allowed is None or name in allowed)
            found.entry = _placed(entry, project if in_repository or name in here else None)
        except ValueError as error:
            found.problem = f"Tiller cannot use it: {error}."
        yield found


def _parse(file: Path, most: int) -> object:
    if not file.is_file():
        return {}
    content = file.read_bytes() if file.stat().st_size <= most else None
    if content is None or count_values(content, MAX_FILE_VALUES) > MAX_FILE_VALUES:
        raise ValueError("too large")
    if file.suffix == ".toml":
        return parse_toml(content)
    text = content.decode(json.detect_encoding(content)).strip() or "{}"
    try:
        return json.loads(text)
    except ValueError:
        if len(text) > MAX_COMMENTED_BYTES:
            raise
        import json5  # a hundred times slower

        return json5.loads(text)


def _entry(agent: str, server: Json) -> McpSettings:
    """The agents' keys do not clash, so one reading serves all. Raises ValueError."""
    if not isinstance(server, dict):
        raise ValueError("it is not a table")
    for key in ("envFile", "headersHelper", "http_headers_helper"):
        if server.get(key):
            raise ValueError(f"it relies on `{key}`")
    only = next(
        (
            server[k]
            for k in ("includeTools", "enabled_tools", "tools")
            if at(server, k, list) is not None
        ),
        None,
    )
    entry: Json = {
        "enabled": server.get("enabled") is not False and server.get("disabled") is not True,
        "tools": None if only is None or "*" in only else only,
        "hidden_tools": _list(server, "excludeTools") + _list(server, "disabled_tools"),
    }
    # OpenCode's `timeout` is for listing the tools.
    milliseconds = 0 if agent == "opencode" else amount_at(server, "timeout") or 0
    if seconds := amount_at(server, "tool_timeout_sec") or milliseconds / 1000:
        entry["timeout_seconds"] = seconds
    if url := text_at(server, "httpUrl", "url"):
        headers = _texts(server, "headers") | _texts(server, "http_headers")
        headers |= {k: f"${{{v}}}" for k, v in _texts(server, "env_http_headers").items()}
        if variable := text_at(server, "bearer_token_env_var"):
            headers["Authorization"] = f"Bearer ${{{variable}}}"
        kind = text_at(server, "type")
        is_sse = not server.get("httpUrl") and (agent == "qwen" or url.rstrip("/").endswith("/sse"))
        entry |= {
            "url": url,
            "headers": headers,
            "sse": kind == "sse" or (is_sse and kind in ("", "remote")),
        }
    elif command := server.get("command"):
        words = [*(command if isinstance(command, list) else [command]), *_list(server, "args")]
        env = {
            name: f"${{{name}:-}}" for name in _list(server, "env_vars") if isinstance(name, str)
        }
        env |= _texts(server, "env") | _texts(server, "environment")
        entry |= {
            "command": list(map(str, words)),
            "env": env,
            "cwd": text_at(server, "cwd") or None,
        }
    read = msgspec.convert(entry, McpSettings)
    if agent == "opencode" and "{file:" in repr(read):
        raise ValueError("it relies on `{file:…}`")
    if agent in ("gemini", "qwen", "copilot"):  # they expand `$NAME` anywhere
        return with_texts(read, lambda text: re.sub(r"\$([A-Z_][A-Z0-9_]*)\b", r"${\1}", text))
    return read


def _placed(entry: McpSettings, project: Path | None) -> McpSettings:
    """Agents start a server in the project, and Tiller in the home folder."""
    if project:  # in any other project, the same command would run that one's files
        entry = with_texts(entry, lambda text: text.replace("${workspaceFolder}", str(project)))
        return replace(entry, cwd=str(project / (entry.cwd or ""))) if entry.command else entry
    words = [*(entry.command or []), *entry.env.values()]
    is_relative = any(re.search(r"(^|=)\.\.?(/|$)", word) for word in words)
    if entry.cwd:
        is_relative = not entry.cwd.startswith(("/", "~", "$"))
    return replace(entry, in_project=is_relative and bool(entry.command))


def _list(table: object, place: str) -> list[object]:
    return at(table, place, list) or []


def _texts(server: Json, key: str) -> dict[str, str]:
    values = table_at(server, key).items()
    return {k: v if isinstance(v, str) else json.dumps(v) for k, v in values if v is not None}
