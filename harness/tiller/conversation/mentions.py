"""`@path` in a prompt: how it is written, and which files it names."""

import re
from pathlib import Path

from tiller.conversation.attachments import link
from tiller.events import Attachment

#: Prompts: `@` mentions in one prompt. The rest stay plain text.
MAX_MENTIONS = 100

_MENTION = re.compile(r'(?<![^\s(\[])@(?:"([^"\n]{1,1024})"|(\S{1,1024}))')
_PUNCTUATION = ".,;:!?)]}'\"`"


def spell(path: str) -> str:
    return f'@"{path}"' if re.search(r"\s", path) else f"@{path}"


def is_mention(attachment: Attachment, prompt: str) -> bool:
    """Whether the prompt's own text names it."""
    spellings = (f"@{attachment.name}", f'@"{attachment.name}')
    return not attachment.media_type and any(each in prompt for each in spellings)


def mentioned(prompt: str, workspace: Path) -> list[Attachment]:
    found = []
    for quoted, bare in list(dict.fromkeys(_MENTION.findall(prompt)))[:MAX_MENTIONS]:
        spellings = [quoted] if quoted else [bare, bare.rstrip(_PUNCTUATION)]
        links = (link(workspace, each) for each in spellings if each.strip("./"))
        found.append(next(filter(None, links), None))
    return list(filter(None, found))
