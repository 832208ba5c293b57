"""A task's title: a short one from its prompt, and later its agent's, unless the user gave one."""

import re
from unicodedata import east_asian_width

from tiller.base import redaction
from tiller.base.formatting import clipped
from tiller.store.tasks import TaskStore

TITLE_LENGTH = 80
SHORT, SHORTEST = 48, 16  # columns, of which a Chinese or Japanese character takes two
_COMMAND_WITH_COUNT = re.compile(r"\A/\w+\s+\d+\s+(?=\S)")
_LIST_ITEM = re.compile(r"^(?:[-*•]|\d{1,2}[.)])[ \t]+(\S.*)", re.MULTILINE)
_COURTESY = re.compile(
    r"\A(?:#+ |(?:hi|hey|hello)[,!.] |(?:please|(?:can|could|would) you|i(?:'d| would) like you to"
    r"|i (?:want|need) you to|bitte|por favor|пожалуйста),? )+",
    re.IGNORECASE,
)
_FOLDERS = re.compile(r"(?<!\S)@?(?:[\w.~-]*/)+(?=[\w-]+\.\w)")
_SENTENCE_END = re.compile(r"(?<!e\.g|i\.e| vs)[.!](?= |$)|(?<=[?؟]) |[。！।]|(?<=？)")
_CLAUSE_END = re.compile(r"[,;:،] |[，、；：]| \(| [–—-] | (?=(?:so that|because|but|which) )")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:")


def title_of(text: str) -> str:
    """Text that is a title already, on one line and without secrets."""
    return clipped(_first_line(text), TITLE_LENGTH)


def short_title(prompt: str) -> str:
    """Its first sentence or clause. Only punctuation decides, so it suits any language."""
    line = _first_line(prompt)[:500]
    if len(_fitting(line)) == len(line):
        return line
    if (plain := _COURTESY.sub("", line)) and plain != line:
        first = plain.partition(" ")[0]
        line = plain[0].upper() + plain[1:] if first.isalpha() and first.islower() else plain
    line = _FOLDERS.sub("", line.replace("`", "").replace("**", "")) or line
    room = _fitting(line)
    if ends := _ends(_SENTENCE_END, line, len(room)):
        return line[: ends[0]]
    if room == line:
        return line
    if ends := _ends(_CLAUSE_END, line, len(room)):
        return line[: ends[-1]]
    words = line[: len(room) + 1].rpartition(" ")[0]
    return (words if _width(words) >= SHORTEST else room).rstrip(" ,;:") + "…"


class AgentTitles:
    """Takes an agent's titles for as long as the task's own is one that nobody chose."""

    def __init__(self, tasks: TaskStore, task: str, prompt: str) -> None:
        self._tasks, self._task = tasks, task
        self._replaceable = short_title(prompt)

    def offer(self, text: str) -> None:
        title, task = _first_line(text), self._tasks.find(self._task)
        is_title = 0 < len(title) <= TITLE_LENGTH and not _TIMESTAMP.search(title)
        if is_title and task and not task.parent and task.title == self._replaceable:
            self._tasks.update(task, title=title, updated=task.updated)
            self._replaceable = title


def _first_line(text: str) -> str:
    text = _COMMAND_WITH_COUNT.sub("", redaction.mask_secrets(text, typed=True).strip())
    line, _, rest = text.partition("\n")
    if line.rstrip().endswith(":"):  # "Fix these:" says nothing without its list
        items = _LIST_ITEM.findall(rest.partition("```")[0])
        line += " " + "; ".join(item.strip(" \t\r,;.") for item in items)
    return " ".join(line.split()).encode(errors="replace").decode()


def _ends(pattern: re.Pattern[str], line: str, most: int) -> list[int]:
    places = (found.start() for found in pattern.finditer(line))
    return [at for at in places if at <= most and _width(line[:at]) >= SHORTEST]


def _fitting(line: str) -> str:
    line = line[:SHORT]
    while _width(line) > SHORT:
        line = line[:-1]
    return line


def _width(text: str) -> int:
    return sum(2 if east_asian_width(each) in "WF" else 1 for each in text)
