"""Runs the calls of one reply: each is checked against the focus, permitted, run and recorded."""

import asyncio
from itertools import groupby
from typing import Protocol

from msgspec.structs import replace
from pydantic_ai.messages import ToolCallPart

from tiller.base.ids import new_id
from tiller.decide.families.focus import Step
from tiller.errors import StoreError, TillerError
from tiller.model.events import ToolCall
from tiller_providers.builtin.content import Content, clip
from tiller_providers.builtin.history import History, Memory
from tiller_providers.builtin.masks import masked, refuse_masks
from tiller_providers.builtin.tools.interaction import Ask
from tiller_providers.builtin.tools.registry import TOOLS, parse
from tiller_providers.builtin.tools.tool import Done, Tool, ToolError, Workbench

AT_ONCE = 8
SHOWN_READ = 2000  # characters of a read or a search that the chat keeps
SHOWN_INPUT = 500


class Gate(Protocol):
    """Says which tools may run: a step's focus, or the limits of a subagent."""

    refusal: str | None

    def admits(self, tool: Tool) -> bool: ...

    def labelled(self, call: ToolCall) -> ToolCall:
        """With the focus decision that led to it."""


class Dispatch:
    def __init__(self, bench: Workbench, history: History, step: Gate) -> None:
        self._bench = bench
        self._history = history
        self._step = step

    async def run(self, parts: list[ToolCallPart]) -> list[Step]:
        """Runs the calls in order. Neighbouring reads run together."""
        steps: list[Step] = []
        for is_parallel, neighbours in groupby(parts, _is_parallel):
            group, size = list(neighbours), AT_ONCE if is_parallel else 1
            for start in range(0, len(group), size):
                steps += await self._together(group[start : start + size])
        for step in steps[1:]:
            step.batch = True
        return steps

    async def _together(self, parts: list[ToolCallPart]) -> list[Step]:
        tasks = [asyncio.create_task(self._one(part)) for part in parts]
        try:
            return await asyncio.gather(*tasks)
        finally:  # each has ended its processes before the turn ends
            for task in tasks:
                if not task.cancelling():
                    task.cancel()
            await asyncio.wait(tasks)

    async def _one(self, part: ToolCallPart) -> Step:
        bench, step, tool = self._bench, self._step, None
        call = step.labelled(ToolCall(new_id("c"), _valid(part.tool_name[:80])))
        is_described = False
        try:
            tool = parse(part, bench)
            if not step.admits(tool):
                raise ToolError(step.refusal)
            call, is_described = await tool.describe(call, bench), True
            for text in (call.command or "", *tool.outgoing()):
                refuse_masks(text, bench.memory.has_seen_masks)
            done = await self._permit_and_run(tool, call)
        except StoreError:
            raise
        except TillerError as error:
            done = Done(str(error), ok=False)
        except (OSError, ValueError) as error:  # from the system, as for a path that is too long
            done = Done(f"{call.title} failed: {getattr(error, 'strerror', error)}.", ok=False)
        if isinstance(tool, Ask):  # the user's own words
            text = self._history.from_user(done.text)
        else:
            text = masked(done.text, call.command or " ".join([*call.paths, call.input]))
        text = _valid(clip(text, bench.text_limit + SHOWN_INPUT))
        text = text if text.strip() else "[No output]"  # Anthropic refuses blank text
        given: Content = [text, *done.images] if done.images else text
        self._history.add_result(part, given, done.learned or Memory())
        if not is_described:
            call = replace(call, input=_valid(clip(masked(str(part.args or "")), SHOWN_INPUT)))
        shown = clip(text, SHOWN_READ) if _is_parallel(part) else text
        bench.host.emit(replace(call, status="completed" if done.ok else "failed", output=shown))
        if tool is None:
            return Step("inspect", "unknown", "", False, text)
        return Step(tool.focus(), tool.name, tool.subject(), done.ok, text)

    async def _permit_and_run(self, tool: Tool, call: ToolCall) -> Done:
        self._bench.host.emit(call)
        answer = await tool.permit(call, self._bench)
        if not answer.allowed:
            return Done(f"Not allowed. {answer.reason}", ok=False)
        if not self._step.admits(tool):  # the user may have taken long
            raise ToolError(self._step.refusal)
        self._bench.host.emit(call := replace(call, status="in_progress"))
        return await tool.run(call, self._bench)


def _is_parallel(part: ToolCallPart) -> bool:
    return part.tool_name in TOOLS and TOOLS[part.tool_name].is_parallel


def _valid(text: str) -> str:
    """Replaces what JSON cannot hold, since a file's name need not be Unicode."""
    return text.encode(errors="replace").decode()
