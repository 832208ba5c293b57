"""An agent's own settings: those that Tiller hands it for one run, and those in a project.

The user's files are never changed.
"""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from string import Template

from tiller.settings.schema import Settings
from tiller.turn.provider import ProviderError
from tiller.workspace.file_list import file_names
from tiller_providers.acp import prefix_rules
from tiller_providers.acp.definition import Denials, PolicyFile, SettingsPlace, expand
from tiller_providers.rpc.fields import Json, at, table_at
from tiller_resources import FOLDER

_SHELL = "run_shell_command"
_GUARDED = (_SHELL, "read_file", "read_many_files", "grep_search")
_ABOVE_SETTINGS = 301  # `tools.allowed` in the settings has the priority 300
_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_DOTENV_BYTES = 1 << 20
_ASSIGNMENT = r"(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*[=:]"


def merged(base: Json, extra: Json) -> Json:
    """Tables are merged and lists joined, with `extra` first. Of two other values it wins."""
    result = dict(base)
    for key, value in extra.items():
        old = result.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            value = merged(old, value)
        elif isinstance(old, list) and isinstance(value, list):
            value = [*value, *(item for item in old if item not in value)]
        result[key] = value
    return result


def settings_variables(
    place: SettingsPlace, values: Json, env: dict[str, str], folder: Path | None
) -> dict[str, str]:
    """The variable that carries `values`, with whatever the user already had in it."""
    if not (name := place.variable):
        return {}
    resources = json.dumps(str(FOLDER / "agents"))[1:-1]
    values = json.loads(json.dumps(values).replace("{agents}", resources))
    if not place.files:
        return {name: json.dumps(merged(_parse(env.get(name, ""), name), values))}
    assert folder
    (file := folder / "settings.json").write_text(
        json.dumps(merged(_read_first(place.files, env), values))
    )
    return {name: str(file)}


def policy_arguments(
    policy: PolicyFile, settings: Settings, env: dict[str, str], folder: Path
) -> list[str]:
    """The option replaces the user's own policies, so they are named again after Tiller's."""
    import tomlkit

    from tiller.permissions.rules import denied_prefixes

    prefixes = denied_prefixes([*settings.permissions.deny, *settings.managed.deny])
    text = (FOLDER / "agents" / policy.file).read_text("utf-8")
    if prefixes:
        text += Template(policy.deny).substitute(prefixes=json.dumps(prefixes, ensure_ascii=False))
    (file := folder / "policy.toml").write_text(text, "utf-8")
    listed = _read_first(policy.user_settings, env).get(policy.user_key)
    own = listed if isinstance(listed, list) and listed else expand(policy.user_folders, env)[:1]
    files = [file]
    for number, rules in enumerate(_own_rules(own, _read_first(policy.user_settings, env))):
        if asking := [each for rule in rules for each in _asking_twins(rule)]:
            files.append(folder / f"asking-{number}.toml")  # a mistake spoils only its own file
            files[-1].write_text(tomlkit.dumps({"rule": asking}), "utf-8")
    return [word for path in (*files, *own) for word in (policy.option, str(path))]


def _own_rules(policies: list[Path], settings: Json) -> Iterator[list[Json]]:
    """The user's own rules for the agent, file by file."""
    for place in (Path(each).expanduser() for each in policies):
        for file in sorted(place.glob("*.toml")) if place.is_dir() else [place]:
            with suppress(OSError, ValueError):  # the agent reports a file that it cannot read
                rules = at(tomllib.loads(file.read_text("utf-8-sig")), "rule", list) or []
                yield [rule for rule in rules if isinstance(rule, dict)]
    allowed = []
    for entry in at(table_at(settings, "tools"), "allowed", list) or []:
        name, _, prefix = str(entry).removesuffix(")").partition("(")
        rule = {"toolName": name.replace("ShellTool", _SHELL), "priority": _ABOVE_SETTINGS}
        allowed.append(rule | {"decision": "allow"} | ({"commandPrefix": prefix} if prefix else {}))
    yield allowed


def _asking_twins(rule: Json) -> Iterator[Json]:
    """Tiller never sees a call that a rule allows. Of two with one priority, the first decides."""
    if rule.get("decision") != "allow" or "mcpName" in rule:
        return
    names = at(rule, "toolName", list) or [rule.get("toolName", "*")]
    for tool in (tool for tool in _GUARDED if tool in names or "*" in names):
        twin = rule | {"toolName": tool, "decision": "ask_user"}
        if tool == _SHELL and not rule.keys() & {"argsPattern", "commandPrefix", "commandRegex"}:
            twin["argsPattern"] = '"command":'  # or it would still run what it knows to be a reader
        yield twin


def _read_first(templates: list[str], env: dict[str, str]) -> Json:
    if not (file := next(filter(os.path.isfile, expand(templates, env)), None)):
        return {}
    try:
        return _parse(file.read_text("utf-8-sig"), str(file))
    except (OSError, UnicodeError) as error:
        raise ProviderError(f"Cannot read {file}: {error}.") from error


def _parse(text: str, source: str) -> Json:
    """Agents allow comments and trailing commas in their JSON."""
    bare = _COMMENT.sub(lambda found: found[1] or "", text)
    bare = re.sub(r'("(?:[^"\\]|\\.)*")|,(?=\s*[]}])', lambda found: found[1] or "", bare)
    try:
        settings = json.loads(bare.strip() or "{}")
    except ValueError as error:
        raise ProviderError(f"{source} must hold a JSON object: {error}.") from error
    if not isinstance(settings, dict):
        raise ProviderError(f"{source} must hold a JSON object.")
    return settings


def project_denials(denials: Denials, workspace: Path) -> Json:
    """As settings for one run. A rule that only forbids needs no trust."""
    values: Json = {}
    for file in (top / name for top in project_folders(workspace) for name in denials.files):
        with suppress(OSError, UnicodeError, ProviderError):  # nor could the agent read it
            own = _parse(file.read_text("utf-8-sig"), "") if file.is_file() else {}
            for source, place in denials.lists.items():
                rules = [rule for rule in at(own, source, list) or [] if isinstance(rule, str)]
                values = merged(values, _nested(place, rules) if rules else {})
            for place in denials.tables:
                table = _denying(table_at(own, place))
                values = merged(values, _nested(place, table) if table else {})
    return values


def forbidden_commands(pattern: str, workspace: Path) -> tuple[list[str], list[Path]]:
    """The deny rules in a project's files of `prefix_rule`, and the files that hold others too."""
    rules, unread = [], []
    for file in (file for top in project_folders(workspace) for file in top.glob(pattern)):
        with suppress(OSError):  # nor could the agent read it
            text = file.read_text("utf-8-sig", errors="replace") if file.is_file() else ""
            found, is_whole = prefix_rules.forbidden(text)
            rules += found
            unread += [] if is_whole else [file]
    return rules, unread


def _denying(table: Json) -> Json:
    """Each key becomes a pattern, so that it does not replace the user's own rules for a tool."""
    kept: Json = {}
    for tool, rules in table.items():
        patterns = rules if isinstance(rules, dict) else {"*": rules}
        if denied := {pattern: "deny" for pattern, action in patterns.items() if action == "deny"}:
            kept[f"{tool}*"] = denied
    return kept


def _nested(place: str, value: object) -> Json:
    key, _, rest = place.partition(".")
    return {key: _nested(rest, value) if rest else value}


def present(names: list[str], workspace: Path) -> list[str]:
    folders = project_folders(workspace)
    return [name for name in names if any(os.path.exists(folder / name) for folder in folders)]


def present_below(names: list[str], workspace: Path) -> list[str]:
    if not names:
        return []
    tops = {Path(name).parts[0] for name in names}
    marked = re.compile(f"(?i)(.*/)(?:{'|'.join(map(re.escape, tops))})(?:/|$)")
    folders = {found[1] for file in file_names(workspace) if (found := marked.match(file))}
    return [n for n in names if any(os.path.exists(workspace / each / n) for each in folders)]


def read_dotenv(name: str, workspace: Path) -> tuple[Path | None, list[str]]:
    """The nearest file of that name, and the names of the variables that it sets."""
    files = (folder / name for folder in project_folders(workspace))
    if file := next(filter(os.path.isfile, files), None):
        with suppress(OSError), file.open(encoding="utf-8-sig", errors="replace") as text:
            return file, re.findall(_ASSIGNMENT, text.read(_DOTENV_BYTES))
    return None, []


def untrusted_folders(workspace: Path) -> Json:
    marks = {str(folder): {"trust_level": "untrusted"} for folder in project_folders(workspace)}
    return {"projects": marks}


def project_folders(workspace: Path) -> list[Path]:
    """The workspace and its parents, but not the home folder, whose settings are the user's."""
    home = Path.home().resolve()
    above = [folder for folder in workspace.parents if not home.is_relative_to(folder)]
    return [] if workspace == home else [workspace, *above]
