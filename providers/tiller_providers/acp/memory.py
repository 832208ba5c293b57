"""What Tiller remembers of an agent (its last handshake, trusted projects), and its labels."""

import re
import zlib
from pathlib import Path, PurePath

import msgspec
from msgspec import Struct

from tiller.model.quota import Quota, QuotaWindow
from tiller.store.database import KeyValues
from tiller.store.quotas import Quotas
from tiller.turn.prompts import SlashCommand, SlashCommands
from tiller_providers.acp.definition import Definition
from tiller_providers.acp.options import Extra, Value, find

_TRUST_KEY = "trusted-projects"
_VERSION = re.compile(
    r"v?\d{1,4}(\.\d{1,4}){0,3}(-(alpha|beta|rc|preview|nightly)(\.\d{1,8})?)?(?![\w.])", re.ASCII
)
_SHAPE = re.compile(r"[\w@/. -]{1,60}", re.ASCII)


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
    is_cached: bool | None = None  # whether its last longer turn read from a prompt cache
    extras: list[Extra] = []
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
            if changed.signed_out or (seen.login and changed.login not in (seen.login, "")):
                self.keep_quota([])  # it was another login's

    @property
    def quota(self) -> Quota | None:
        return Quotas(self._memos).get(self._agent.id)

    def keep_quota(self, windows: list[QuotaWindow]) -> None:
        Quotas(self._memos).keep(self._agent.id, windows)

    def is_trusted(self, workspace: Path) -> bool:
        return (str(workspace), self._agent.id) in Trust(self._memos).all()

    def trust(self, workspace: Path) -> None:
        Trust(self._memos).add(str(workspace), self._agent.id)

    def keep_commands(self, workspace: Path, commands: list[SlashCommand]) -> None:
        SlashCommands(self._memos).keep(self._agent.id, str(workspace), commands)

    def running_cost(self, session: str) -> float | None:
        return self._memos.get(f"{self._key}/cost/{session}", float) or None

    def keep_running_cost(self, session: str, total: float | None) -> None:
        self._memos.put(f"{self._key}/cost/{session}", total or 0)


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


def worker_label(agent: Definition, name: str, version: str | None) -> str:
    """The agent's own name if it holds only known words, or else its id. It enters receipts."""
    programs = [PurePath(word).stem for word in agent.command[:3] if not word.startswith("-")]
    package = agent.adapter.package if agent.adapter else ""
    known = " ".join([agent.id, agent.name, package, *programs, "acp agent cli"])
    name = name if _adds_nothing(name, known) else agent.id
    number = _VERSION.match(version or "")
    return f"{name} {number[0]}" if number else name


def model_label(name: str, id: str) -> str:
    """Such as `Haiku 5.5` for `haiku`. `id` is what the user chose."""
    return name if _adds_nothing(re.sub(r" \d\d?(\.\d\d?)?\Z", "", name), id) else id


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


def _adds_nothing(text: str, known: str) -> bool:
    return bool(_SHAPE.fullmatch(text)) and _words(text) <= _words(known)


def _words(text: str) -> set[str]:
    return set(re.findall("[a-z0-9]+", text.lower()))
