"""What Tiller stores about an agent: its last handshake and the projects that it may trust."""

import zlib
from pathlib import Path

import msgspec
from msgspec import Struct

from tiller.store.database import KeyValues
from tiller.turn.prompts import SlashCommand, SlashCommands
from tiller_providers.acp.definition import Definition
from tiller_providers.acp.options import Value, find

_TRUST_KEY = "trusted-projects"


class Seen(Struct):
    launch: int  # a changed entry makes it another agent
    worker: str | None = None  # set by a handshake that succeeded
    version: str | None = None
    signed_out: bool = False
    login: str = ""  # the kind of account that it last said it uses
    failure: str | None = None  # of the last check
    models: list[Value] = []
    default_model: str = ""
    levels: dict[str, list[Value]] = {}  # by model
    revealed: dict[str, str] = {}  # the model that really answered for an alias

    def model_id(self, wanted: str | None) -> str:
        found = find(self.models, wanted) if wanted else None
        return found.id if found else wanted or self.default_model


class Memory:
    def __init__(self, memos: KeyValues, agent: Definition) -> None:
        self._memos = memos
        self._agent = agent
        self._key = f"agent/{agent.id}"
        entry_env = agent.entry.env if agent.entry else {}
        self._launch = zlib.crc32(msgspec.json.encode([agent.command, entry_env]))

    @property
    def seen(self) -> Seen:
        seen = self._memos.get(self._key, Seen)
        return seen if seen and seen.launch == self._launch else Seen(self._launch)

    def update(self, **changes: object) -> None:
        seen = self.seen
        if (changed := msgspec.structs.replace(seen, **changes)) != seen:
            self._memos.put(self._key, changed)

    def is_trusted(self, workspace: Path) -> bool:
        return (str(workspace), self._agent.id) in Trust(self._memos).all()

    def trust(self, workspace: Path) -> None:
        Trust(self._memos).add(str(workspace), self._agent.id)

    def keep_commands(self, workspace: Path, commands: list[SlashCommand]) -> None:
        SlashCommands(self._memos).keep(self._agent.id, str(workspace), commands)

    def running_cost(self, session: str) -> float | None:
        return self._memos.get(f"{self._key}/cost/{session}", float)

    def keep_running_cost(self, session: str, total: float) -> None:
        self._memos.put(f"{self._key}/cost/{session}", total)


class Trust:
    def __init__(self, memos: KeyValues) -> None:
        self._memos = memos

    def all(self) -> list[tuple[str, str]]:
        """Each folder with an agent's id."""
        return self._memos.get(_TRUST_KEY, list[tuple[str, str]]) or []

    def add(self, workspace: str, agent: str) -> None:
        self._memos.put(_TRUST_KEY, sorted({*self.all(), (workspace, agent)}))

    def revoke(self, workspace: str, agent: str) -> None:
        self._memos.put(_TRUST_KEY, [each for each in self.all() if each != (workspace, agent)])
