"""The base class of tools, and the workbench: what a session's tools share."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, ClassVar, Protocol, TypedDict, TypeVar, cast

from msgspec import Struct
from pydantic import BaseModel, ConfigDict, Field
from pydantic_ai.messages import BinaryContent

from tiller.errors import TillerError
from tiller.model.enums import Focus
from tiller.model.events import Notice, ToolCall
from tiller.permissions.scratch import Scratch
from tiller.turn.provider import Answered, TurnHost
from tiller.turn.skills import Skill
from tiller.workspace.spelling import as_on_disk
from tiller_providers.builtin.history import Memory
from tiller_providers.mcp.hub import Hub

PathText = Annotated[str, Field(max_length=4096)]


class About(TypedDict):
    title: str
    paths: list[str]


class Closable(Protocol):
    async def close(self) -> None: ...


Held = TypeVar("Held", bound=Closable)


class Workbench:
    """The workspace, the turn's host, and whatever the tools keep open between calls."""

    host: TurnHost
    text_limit: int  # characters in one result
    takes_images: bool = False
    explore: Callable[[str, ToolCall], Awaitable[str]]  # puts a question to a subagent

    def __init__(self, workspace: Path, read_only: bool, memory: Memory, task: str = "") -> None:
        self.task = task
        self.workspace = workspace
        self.read_only = read_only
        self.memory = memory
        self.hub = Hub(workspace)
        self.skills: dict[str, Skill] = {}
        self.commanded: set[str] = set()  # the skills that the user has asked for as /name
        self._held: dict[type, Closable] = {}
        self._warnings: set[str] = set()
        self._scratch = Scratch()

    @property
    def scratch(self) -> Path:
        """The commands' temporary folder."""
        return self._scratch.path

    @property
    def shown_workspace(self) -> str:
        return str(self.workspace).encode(errors="replace").decode()

    @property
    def usable_skills(self) -> dict[str, Skill]:
        return {n: s for n, s in self.skills.items() if s.is_for_the_model or n in self.commanded}

    def begin_turn(self, host: TurnHost, text_limit: int) -> None:
        self.host, self.text_limit = host, text_limit

    def held(self, kind: type[Held]) -> Held:
        """The session's one `kind`, made at first use and closed at the session's end."""
        if kind not in self._held:
            self._held[kind] = kind()
        return cast(Held, self._held[kind])

    def about(self, action: str, name: str) -> About:
        """The title and the paths of a call on one file or folder."""
        path = self.workspace / (os.path.expanduser(name) if name.startswith("~/") else name)
        path = as_on_disk(path)
        shown = "the workspace" if path == self.workspace else self.shown(path)
        return {"title": f"{action} {shown}", "paths": [str(path)]}

    def shown(self, path: Path) -> str:
        is_inside = path.is_relative_to(self.workspace)
        return str(path.relative_to(self.workspace) if is_inside else path)

    def warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            self.host.emit(Notice(text, "warning"))

    async def close(self) -> None:
        await asyncio.gather(self.hub.close(), *(each.close() for each in self._held.values()))
        await asyncio.to_thread(self._scratch.close)


class ToolError(TillerError):
    """Written for the model: what went wrong, and what to do instead."""


class Done(Struct):
    text: str
    ok: bool = True
    learned: Memory | None = None
    images: list[BinaryContent] = []


class Arguments(BaseModel):
    """Written by a model. The validator is built at first use, which keeps it out of start-up."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


class Tool(Arguments):
    """An instance is one call. A subclass's docstring is what the model reads."""

    name: ClassVar[str]
    is_parallel: ClassVar[bool] = False  # it changes nothing and waits for nobody
    group: ClassVar[str]

    @classmethod
    def is_offered(cls, bench: Workbench) -> bool:
        """Whether the model gets this tool. A change within a session loses the prompt cache."""
        return True

    def needs(self) -> set[str]:
        """The groups, as the policy's bundles name them, that this call falls in."""
        return {self.group}

    def focus(self) -> Focus:
        """What this call amounts to, whatever was picked for its step."""
        return "inspect"

    def subject(self) -> str:
        """The call's path, pattern or command."""
        return ""

    def outgoing(self) -> list[str]:
        """Besides a command, the texts that it hands to another program."""
        return []

    async def describe(self, call: ToolCall, bench: Workbench) -> ToolCall:
        """The call as the user and the permission rules see it. It changes nothing."""
        raise NotImplementedError

    async def permit(self, call: ToolCall, bench: Workbench) -> Answered:
        return await bench.host.permit(call)

    async def run(self, call: ToolCall, bench: Workbench) -> Done:
        raise NotImplementedError
