"""A task as a Markdown document."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from tiller.base import redaction
from tiller.base.formatting import sentence_case
from tiller.base.markdown import escaped, literal
from tiller.decide.families.output_guardrail import blocks_answer
from tiller.model.events import (
    CheckRun,
    Event,
    Evidence,
    Lane,
    Limited,
    Notice,
    Permission,
    Plan,
    Prompt,
    Question,
    Result,
    Started,
    Steer,
    Text,
    ToolCall,
    Undone,
)
from tiller.model.lanes import outcome
from tiller.model.receipt import Receipt
from tiller.model.task import by_turn
from tiller.store.tasks import TaskStore
from tiller.turn.journal import join_chunks
from tiller.turn.masking import without_secrets
from tiller_app import event_words, undo_words

_CODE_OR_EMBED = re.compile(r"(`++)(?:[^`]++|(?!\1(?!`))`++)++\1|`+|\\.|(!(?=\[)|<)")
_EMBED = re.compile(r"(\\.)|(!(?=\[)|<)")
_READERS = (MarkdownIt(), MarkdownIt().enable("table"))
_BLOCKS = MarkdownIt(options_update={"html": False}).disable("inline")


def markdown(tasks: TaskStore, id: str) -> str:
    task = tasks.get(id)
    facts = [literal(task.project), task.created[:10], f"task {literal(task.id)}"]
    # Left out first, since such an event can fall in the middle of a word.
    events = join_chunks([e for e in _publishable(tasks, id) if type(e) is Text or any(_blocks(e))])
    events = list(map(without_secrets, events))  # earlier releases stored them
    blocks = [f"# {escaped(redaction.mask_title(task.title))}", " · ".join(facts)]
    blocks += [block for event in events for block in _blocks(event) if block]
    return redaction.mask("\n\n".join(blocks) + "\n")


def _publishable(tasks: TaskStore, id: str) -> Iterator[Event]:
    for turn in by_turn(event for _, event in tasks.events(id)):
        is_blocked = any(isinstance(event, Receipt) and blocks_answer(event) for event in turn)
        yield from (event for event in turn if not (is_blocked and isinstance(event, Text)))


def _blocks(event: Event) -> Iterator[str]:
    match event:
        case Prompt() | Steer():
            yield "## You"
            yield "\n".join(f"> {line}".rstrip() for line in _contained(event.text).splitlines())
            yield "\n".join(f"- Attached: {literal(file.name)}" for file in event.attachments)
        case Started():
            yield f"## {escaped(event.label)}"
        case Text():
            yield _contained(event.text)
        case Plan():
            marks = {"completed": "x"}
            yield "\n".join(
                f"- [{marks.get(entry.status, ' ')}] {escaped(entry.text)}"
                for entry in event.entries
            )
        case ToolCall(step=int()):  # as it begins, so that its evidence follows it
            is_beginning = event.status == "in_progress"
            yield f"- Step {event.step}: {escaped(event.title)}" if is_beginning else ""
        case ToolCall(status="completed" | "failed" | "cancelled"):
            what = f"Ran {literal(event.command)}" if event.command else escaped(event.title)
            yield f"- {what}" + ("" if event.status == "completed" else f" ({event.status})")
        case Permission(state="denied"):
            yield f"- Denied: {literal(event.call.command or event.call.title)}"
        case Question(state="answered"):
            yield f"- Asked: {escaped(event.text)} Answer: {escaped(event.answer or 'none')}"
        case CheckRun() if event.status != "running":
            yield _aside(event_words.check(event))
        case Lane() if not event.is_active:
            yield _aside(f"{event.title} {outcome(event)}")
        case Evidence():
            yield f"- Evidence {event.id}, from {literal(event.source)}: {escaped(event.text)}"
        case Limited():
            yield _aside(event_words.limit(event))
        case Undone():
            yield _aside(undo_words.done(event))
        case Notice():
            yield _aside(event.text)
        case Result():
            yield _aside(f"{sentence_case(event.status)}. {event.error or ''}")
            yield "\n".join(f"- {file.change} {literal(file.path)}" for file in event.changes)


def _contained(text: str) -> str:
    """Its Markdown stays, but it loads nothing, and an open code block ends with it."""
    if "<" not in text and "![" not in text:
        return _without_embeds(text, _EMBED)
    sparing, blunt = _without_embeds(text, _CODE_OR_EMBED), _without_embeds(text, _EMBED)
    # A code span that crosses a line, a cell or a link is not where the pattern sees it.
    return blunt if sparing == blunt or _loads_something(sparing) else sparing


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
