"""Fills in the variables and Keychain items that a server's entry names."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from tiller.base import redaction
from tiller.errors import TillerError
from tiller.settings import keys
from tiller.settings.schema import McpSettings

# As Claude Code, Cursor and OpenCode spell them. `$${` stands for `${`.
REFERENCE = re.compile(
    r"\$\$\{|\$\{keychain:(?P<item>[\w.-]+)\}"
    r"|(?:\$\{(?:env:)?|\{env:)(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}"
)
VARIABLE = re.compile(r"(?:^|(?<= ))\$([A-Za-z_]\w*)\Z")  # in `env` and `headers` only


def key_name(item: str) -> str:
    """The prefix keeps an entry from naming a model's key."""
    return f"mcp-{item}"


def sign_in_item(url: str) -> str:
    return f"oauth-{hashlib.sha256(url.encode()).hexdigest()[:24]}"


def uses_oauth(entry: McpSettings) -> bool:
    """A URL that has no credentials of its own."""
    has_login = re.match(r"https?://[^/]*@", entry.url or "")
    return (
        bool(entry.url) and not has_login and "authorization" not in map(str.lower, entry.headers)
    )


def items_in(entry: McpSettings) -> set[str]:
    texts = [*(entry.command or []), entry.url or "", *(entry.env | entry.headers).values()]
    return {found["item"] for text in texts for found in REFERENCE.finditer(text) if found["item"]}


def with_texts(entry: McpSettings, change: Callable[[str], str]) -> McpSettings:
    return replace(
        entry,
        command=entry.command and list(map(change, entry.command)),
        url=entry.url and change(entry.url),
        cwd=entry.cwd and change(entry.cwd),
        env={name: change(value) for name, value in entry.env.items()},
        headers={name: change(value) for name, value in entry.headers.items()},
    )


async def resolve(entry: McpSettings, workspace: Path) -> McpSettings:
    """Raises TillerError, with words that follow the server's name."""
    saved = {item: await keys.fetch(key_name(item)) for item in items_in(entry)}
    known = {"workspaceFolder": str(workspace), "userHome": str(Path.home()), **os.environ}

    def value_of(found: re.Match[str]) -> str:
        if item := found["item"]:
            if not (secret := saved[item]):
                raise TillerError(f"needs {item} from the Keychain. Enter it in Settings → Tools")
            return secret
        if not (name := found["name"]):
            return "${"
        if value := known.get(name, "").strip():
            redaction.remember_environment({name: value})
            return value
        if found["default"] is not None:
            return found["default"]
        if name in entry.env and name not in entry.env[name]:
            return found[0]  # for a shell or mcp-remote to fill in from the server's own variables
        raise TillerError(f"needs the variable {name} in Tiller's environment")

    def braced(values: dict[str, str]) -> dict[str, str]:
        return {name: VARIABLE.sub(r"${\1}", value) for name, value in values.items()}

    filled = replace(entry, env=braced(entry.env), headers=braced(entry.headers))
    filled = with_texts(filled, lambda text: REFERENCE.sub(value_of, text))
    values = filled.env | filled.headers
    redaction.remember_environment({k: v.rpartition(" ")[2] for k, v in values.items()})
    if filled.url and not re.match("https?://", filled.url):
        raise TillerError("has a `url` that does not start with https:// or http://")
    for name, value in filled.headers.items():
        if name.lower() == "authorization":
            redaction.remember(value.rpartition(" ")[2])
        if not (value.isascii() and value.isprintable()):
            raise TillerError(f"has a line break or a letter that is not ASCII in its {name}")
    return filled
