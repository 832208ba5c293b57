"""A task's title, from its first prompt."""

import re

from tiller.base import redaction
from tiller.base.phrases import clipped

TITLE_LENGTH = 80
_COMMAND_WITH_COUNT = re.compile(r"\A/\w+\s+\d+\s+(?=\S)")
_LIST_ITEM = re.compile(r"^(?:[-*•]|\d{1,2}[.)])[ \t]+(\S.*)", re.MULTILINE)


def title_of(text: str) -> str:
    text = _COMMAND_WITH_COUNT.sub("", redaction.mask_secrets(text, typed=True).strip())
    line, _, rest = text.partition("\n")
    if line.rstrip().endswith(":"):  # "Fix these:" says nothing without its list
        items = _LIST_ITEM.findall(rest.partition("```")[0])
        line += " " + "; ".join(item.strip(" \t\r,;.") for item in items)
    return clipped(" ".join(line.split()).encode(errors="replace").decode(), TITLE_LENGTH)
