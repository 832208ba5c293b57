"""What Tiller last saw of an agent, so that menus need not start it."""

import re
import zlib
from pathlib import Path

import msgspec
from msgspec import Struct

from tiller.conversation.slash_commands import SlashCommand, SlashCommands
from tiller.store.database import KeyValues
from tiller_providers.acp.definition import Definition
from tiller_providers.acp.options import Value, find
from tiller_providers.acp.trust import Trust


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


def real_model(agent: Definition, seen: Seen, wanted: str | None) -> str | None:
    """The best known name of the model behind a route."""
    id, dialect = seen.model_id(wanted), agent.dialect
    if id in seen.revealed or not (value := find(seen.models, id)):
        return seen.revealed.get(id, id) or None
    value = find(seen.models, value.description) or value  # an alias described as just another
    pattern = dialect.model_pattern
    if pattern and (named := re.search(pattern, f"{value.name} {value.description}")):
        return dialect.model_prefix + re.sub(r"[ .]", "-", named[0].lower())
    return value.name if value.id.startswith(value.name) else value.id
