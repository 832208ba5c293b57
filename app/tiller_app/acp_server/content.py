"""What a client sends, in the host's terms: a prompt's blocks, and MCP servers."""

import base64
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from tiller.errors import UsageError
from tiller.model.events import Attachment
from tiller.settings.schema import McpSettings
from tiller.turn.attachments import NEW_TASK, attach_bytes, check_limits, discard, link
from tiller_providers.rpc.fields import Json, at, tables_at, text_at

#: MCP: Servers that an editor passes to Tiller.
MAX_SERVERS = 100


def read_prompt(blocks: list[Json], workspace: Path) -> tuple[str, list[Attachment]]:
    pieces: list[str] = []
    contexts: list[str] = []
    attachments: list[Attachment] = []
    try:
        for block in blocks:
            uri, kind = text_at(block, "uri", "resource.uri"), text_at(block, "type")
            if kind == "text":
                pieces.append(text_at(block, "text"))
            elif kind == "resource_link":
                linked = link(workspace, path) if (path := _path_of(uri)) else None
                pieces.append(linked.name if linked else uri)
                attachments += [linked] if linked else []
            elif kind == "resource" and (text := at(block, "resource.text", str)) is not None:
                # It may be a selection, or a buffer that is not saved, so the file is no stand-in.
                pieces.append(uri)
                contexts.append(f"<context uri={uri!r}>\n{text}\n</context>")
            elif kind in ("image", "resource"):
                content = _decoded(text_at(block, "data", "resource.blob"))
                attachments.append(attach_bytes(NEW_TASK, _path_of(uri) or kind, content))
                check_limits(attachments)
            else:
                raise UsageError(f"Tiller takes text, files and images, and not {kind[:40]!r}.")
    except UsageError:
        for attachment in attachments:
            discard(attachment)
        raise
    said = _joined(pieces) or ("See the attachment." if attachments else "")
    return "\n\n".join([said, *contexts]), attachments


def read_servers(listed: list[Json]) -> tuple[dict[str, McpSettings], list[str]]:
    """Those that Tiller can use, and what to say of the others."""
    if len(listed) > MAX_SERVERS:
        raise UsageError(f"A session takes at most {MAX_SERVERS} MCP servers. Switch some off.")
    servers, complaints = {}, []
    for server in listed:
        name = re.sub(r"[^A-Za-z0-9_.-]", "-", text_at(server, "name"))[:64] or "server"
        kind = text_at(server, "type") or "stdio"
        if kind == "http":
            entry: Json = {"url": server.get("url"), "headers": _pairs(server, "headers")}
        else:
            command = [server.get("command"), *(at(server, "args", list) or [])]
            entry = {"command": command, "env": _pairs(server, "env"), "in_project": True}
        try:
            if name in servers:
                raise ValueError("another has the same name")
            servers[name] = msgspec.convert(entry, McpSettings)
        except ValueError as error:
            why = error if kind in ("stdio", "http") else "Tiller takes stdio and HTTP servers"
            complaints.append(f"The editor's MCP server {name} is left out: {why}.")
    return servers, complaints


def _pairs(server: Json, place: str) -> dict[str, str]:
    return {text_at(pair, "name"): text_at(pair, "value") for pair in tables_at(server, place)}


def _path_of(uri: str) -> str:
    try:
        parts = urlsplit(uri)
    except ValueError:
        return ""
    return unquote(parts.path).replace("\0", "") if parts.scheme == "file" else ""


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError as error:
        raise UsageError("An attachment is not Base64. Attach it again.") from error


def _joined(pieces: list[str]) -> str:
    """A mention splits a sentence into blocks, with its spaces. Other blocks stand alone."""
    parts: list[str] = []
    for piece in filter(None, pieces):
        is_apart = parts and not (parts[-1][-1] in " \t\n(" or piece[0] in " \t\n.,;:?!)")
        parts.append(f"\n{piece}" if is_apart else piece)
    return "".join(parts).strip()
