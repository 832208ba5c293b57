"""The base class of tools: arguments, a description for the model, and an action."""

from typing import ClassVar

from msgspec import Struct
from pydantic import BaseModel, ConfigDict

from tiller.errors import TillerError
from tiller.model.enums import Focus
from tiller.model.events import ToolCall
from tiller.turn.provider import Answered
from tiller_providers.builtin.history import Memory
from tiller_providers.builtin.tools.workbench import Workbench


class ToolError(TillerError):
    """Written for the model: what went wrong, and what to do instead."""


class Done(Struct):
    text: str
    ok: bool = True
    learned: Memory | None = None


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
