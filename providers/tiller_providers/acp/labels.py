"""Names for an agent and its models. They enter receipts, so only known words are kept."""

import re
from pathlib import PurePath

from tiller_providers.acp.definition import Definition
from tiller_providers.acp.memory import Seen
from tiller_providers.acp.options import find

_VERSION = re.compile(
    r"v?\d{1,4}(\.\d{1,4}){0,3}(-(alpha|beta|rc|preview|nightly)(\.\d{1,8})?)?(?![\w.])", re.ASCII
)
_SHAPE = re.compile(r"[\w@/. -]{1,60}", re.ASCII)


def worker(agent: Definition, name: str, version: str | None) -> str:
    """Its own name where that says no more than its definition does, and else its id."""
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


_KEY = "trusted-projects"


def _adds_nothing(text: str, known: str) -> bool:
    return bool(_SHAPE.fullmatch(text)) and _words(text) <= _words(known)


def _words(text: str) -> set[str]:
    return set(re.findall("[a-z0-9]+", text.lower()))
