"""Builds the content blocks of a prompt, and reads an agent's slash commands."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from tiller.model.enums import Media
from tiller.model.events import Attachment
from tiller.turn.attachments import as_text, content_of, media_of
from tiller.turn.prompts import SlashCommand
from tiller_providers.rpc.fields import Json, at, tables_at, text_at

#: Agents: An agent's slash commands. The rest are not listed.
MAX_COMMANDS = 1000

_CAPABILITIES: dict[Media, str] = {"image": "image", "pdf": "embeddedContext"}


def taken(hello: Json) -> list[Media]:
    return [media for media, name in _CAPABILITIES.items() if _can(hello, name)]


def blocks(text: str, attachments: Sequence[Attachment], hello: Json) -> list[Json]:
    return [{"type": "text", "text": text}, *(_block(each, hello) for each in attachments)]


def commands_in(update: Json) -> list[SlashCommand]:
    commands = [
        SlashCommand(
            text_at(item, "name").removeprefix("/")[:100],
            text_at(item, "description")[:300],
            text_at(item, "input.hint")[:100],
        )
        for item in tables_at(update, "availableCommands")[:MAX_COMMANDS]
    ]
    return [command for command in commands if len(command.name.split()) == 1]


def _can(hello: Json, name: str) -> bool:
    return bool(at(hello, f"agentCapabilities.promptCapabilities.{name}", bool))


def _block(attachment: Attachment, hello: Json) -> Json:
    """A copy goes whole, since it lies in Tiller's data, which no agent may read."""
    if not (media := media_of(attachment)):
        uri = Path(attachment.path).as_uri()
        return {"type": "resource_link", "name": attachment.name, "uri": uri}
    if media == "text" and not _can(hello, "embeddedContext"):
        return {"type": "text", "text": as_text(attachment)}
    content, kind = content_of(attachment), {"mimeType": attachment.media_type}
    if media == "image":
        return {"type": "image", "data": b64encode(content).decode(), **kind}
    if media == "text":
        body = {"text": content.decode("utf-8-sig")}
    else:
        body = {"blob": b64encode(content).decode()}
    uri = f"attachment:///{quote(attachment.name)}"
    return {"type": "resource", "resource": {"uri": uri, **kind, **body}}
