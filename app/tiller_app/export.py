"""A task as a Markdown document."""

import re
from collections.abc import Iterable, Iterator

from markdown_it import MarkdownIt

from tiller.base import redaction
from tiller.base.markdown import escaped, literal
from tiller.decide.families.output_guardrail import blocks_answer
from tiller.model.events import (
    CheckRun,
    Compacted,
    Event,
    Evidence,
    Lane,
    Permission,
    Plan,
    Prompt,
    ProposedPlan,
    Question,
    Result,
    Started,
    Steer,
    Text,
    Thought,
    ToolCall,
    Usage,
)
from tiller.model.masking import without_secrets
from tiller.model.receipt import Receipt
from tiller.model.task import Task, by_turn
from tiller.turn.journal import join_chunks
from tiller_app import wording
from tiller_app.wording import MARKDOWN

_CODE_OR_EMBED = re.compile(r"(`++)(?:[^`]++|(?!\1(?!`))`++)++\1|`+|\\.|(!(?=\[)|<)")
_EMBED = re.compile(r"(\\.)|(!(?=\[)|<)")
_READERS = (MarkdownIt(), MarkdownIt().enable("table"))
_BLOCKS = MarkdownIt(options_update={"html": False}).disable("inline")


def markdown(task: Task, events: Iterable[Event]) -> str:
    facts = [literal(task.project), task.created[:10], f"task {literal(task.id)}"]
    # Hidden events go before chunks are joined, since one can fall in the middle of a word.
    shown = join_chunks([event for event in _without_blocked_answers(events) if _is_shown(event)])
    blocks = [f"# {escaped(redaction.mask_title(task.title))}", " · ".join(facts)]
    for event in map(without_secrets, shown):  # earlier releases stored secrets
        blocks += filter(None, _blocks(event))
    return redaction.mask("\n\n".join(blocks) + "\n")


def _without_blocked_answers(events: Iterable[Event]) -> Iterator[Event]:
    for turn in by_turn(events):
        is_blocked = any(isinstance(event, Receipt) and blocks_answer(event) for event in turn)
        yield from (event for event in turn if not (is_blocked and isinstance(event, Text)))


def _is_shown(event: Event) -> bool:
    match event:
        case Thought() | Receipt() | Usage() | Compacted():
            return False
        case Plan():
            return bool(event.entries)
        case ToolCall(step=int()):  # as it begins, so that its evidence follows it
            return event.status == "in_progress"
        case ToolCall():
            return event.status not in ("pending", "in_progress")
        case Permission():
            return event.state == "denied"
        case ProposedPlan():
            return event.state != "pending"
        case Question():
            return event.state == "answered"
        case CheckRun():
            return event.status != "running"
        case Lane():
            return not event.is_active
    return True


def _blocks(event: Event) -> Iterator[str]:
    match event:
        case Prompt() | Steer():
            yield "## You"
            yield "\n".join(f"> {line}".rstrip() for line in _contained(event.text).splitlines())
            yield _listed(wording.attachments(event, MARKDOWN))
        case Started():
            yield f"## {escaped(event.label)}"
        case Text():
            yield _contained(event.text)
        case ProposedPlan():
            yield "" if event.is_reply else _contained(event.text)
            yield _aside(wording.describe(event))
        case Plan():  # a Markdown checkbox is either ticked or empty
            yield _listed(wording.describe(event, MARKDOWN)).replace("- [>]", "- [ ]")
        case ToolCall() | Permission() | Question() | Evidence():
            yield _listed(wording.describe(event, MARKDOWN))
        case Result():
            yield _aside(f"{wording.describe(event)}. {event.error or ''}")
            yield "\n".join(f"- {file.change} {literal(file.path)}" for file in event.changes)
        case _:
            yield _aside(wording.describe(event))


def _listed(text: str) -> str:
    return "\n".join(f"- {line}" for line in text.splitlines())


def _contained(text: str) -> str:
    """Keeps the text's Markdown, but escapes images and HTML, and closes an open code block."""
    if "<" not in text and "![" not in text:
        return _without_embeds(text, _EMBED)
    outside_code, everywhere = _without_embeds(text, _CODE_OR_EMBED), _without_embeds(text, _EMBED)
    # The pattern misjudges code spans that cross a line, a cell or a link, so a parser checks it.
    if outside_code == everywhere or _loads_something(outside_code):
        return everywhere
    return outside_code


def _loads_something(text: str) -> bool:
    blocks = [block for reader in _READERS for block in reader.parse(text)]
    kinds = {token.type for block in blocks for token in [block, *(block.children or ())]}
    return bool(kinds & {"image", "html_inline", "html_block"})


def _without_embeds(text: str, pattern: re.Pattern[str]) -> str:
    lines = re.split(r"\r\n?|\n", text.strip("\r\n").rstrip())
    for token in _BLOCKS.parse("\n".join([*lines, "", "."])):
        start, end = token.map or (0, 0)
        if token.type == "inline":
            lines[start:end] = [pattern.sub(_disarmed, line) for line in lines[start:end]]
        elif token.type == "fence" and end > len(lines) + 1:
            return "\n".join([*lines, token.markup])
    return "\n".join(lines)


def _disarmed(match: re.Match[str]) -> str:
    return f"\\{match[0]}" if match[2] else match[0]


def _aside(text: str) -> str:
    return f"*{escaped(text)}*"
