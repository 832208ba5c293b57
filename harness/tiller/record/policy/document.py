"""The policy as TOML, and its copy in the data folder. Editing the copy makes a proposal."""

import hashlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, get_args, get_type_hints

import msgspec
from msgspec import Struct

from tiller.base.files import locked, write_atomically
from tiller.base.paths import data_folder
from tiller.decide.policy import FamilyPolicy, Rules, shipped_rules
from tiller.errors import StoreError, UsageError
from tiller.record.policy.history import Change, Snapshot, changed, differences, flat, value_text
from tiller.record.policy.proposals import Proposal, Proposals
from tiller.settings.documents import convert, known, parse_toml, read_bytes
from tiller.settings.schema import Config, HostedSettings
from tiller.store.heads import head_file

OPENING = """\
# Tiller's policy, version {version}.
# An edit changes nothing until it is proposed, replayed and approved. A key left out stays.
#
# Also part of this version, set in config.toml or by your organisation, and applied at once:
"""
HOSTED = get_args(get_type_hints(HostedSettings)["service"])
_IN_CONFIG = {*Config.__struct_fields__, "mode", "backend", "allow", "refuse"} - {"families"}


def as_toml(policy: Snapshot) -> str:
    import tomlkit

    chosen = flat(policy.settings) | flat(policy.managed, ("managed",))
    remarks = [f"#   {'.'.join(key)} = {value_text(v)}\n" for key, v in chosen.items() if v]
    tables = _without_empty(msgspec.to_builtins(policy.rules))
    return f"{OPENING.format(version=policy.version)}{''.join(remarks)}\n{tomlkit.dumps(tables)}"


def changes_in(content: bytes, rules: Rules, backend: str) -> list[Change]:
    """`backend` is the user's own, which may be a plug-in's. Raises ValueError."""
    given = parse_toml(content)
    if misplaced := _IN_CONFIG & {key.lower() for key in given}:
        raise ValueError(f"`{min(misplaced)}` belongs in config.toml, where it applies at once")
    document = msgspec.to_builtins(rules)
    _merge(document, given, (), backend)
    new = convert(document, Rules)
    for name, family in new.families.items():
        _check_lists(name, family, rules.families[name])
    try:
        for name, digest in new.heads.items() - rules.heads.items():
            head_file(name, digest)
    except StoreError:
        raise ValueError(
            f"no head `{name}` has that hash, in [heads]. `tiller selector train` makes one"
        ) from None
    return differences(rules, new)


def _merge(table: dict[str, Any], given: dict[str, Any], at: tuple[str, ...], backend: str) -> None:
    place, seen = ".".join(at), set()
    where = f" in [{place}]" if at else ""
    for written, value in given.items():
        names = _keys_at(at, table, backend)
        key = known(written, names, f"key{where}:") if names else written
        if key in seen:
            raise ValueError(f"`{key}` is set twice{where}")
        seen.add(key)
        if at[2:] == ("thresholds",):
            table.setdefault(key, msgspec.to_builtins(table["default"]))
        if not isinstance(table.get(key), dict):
            table[key] = value
        elif isinstance(value, dict):
            _merge(table[key], value, (*at, key), backend)
        else:
            hint = "; a stage alone belongs in config.toml" if at == ("families",) else ""
            raise ValueError(f"`{key}`{where} must be a table{hint}")


def _keys_at(at: tuple[str, ...], table: dict[str, Any], backend: str) -> Collection[str]:
    """Empty where any key will do, as a route's id does."""
    families = shipped_rules().families
    match at[2:]:
        case ["thresholds"]:
            measured = [name for family in families.values() for name in family.thresholds]
            return dict.fromkeys([*table, *measured, *HOSTED, backend])
        case ["thresholds", _, "by_choice"]:
            return families[at[1]].bundles
        case ["bundles"] if not table:
            raise ValueError(f"the family `{at[1]}` has no bundles")
    return table


def _check_lists(name: str, family: FamilyPolicy, before: FamilyPolicy) -> None:
    """A policy can choose among the fields and the tools that the code has, and add none."""
    shipped = shipped_rules().families[name]

    def among(words: Iterable[str], choices: list[str], what: str) -> list[str]:
        return list(dict.fromkeys(known(word, choices, what) for word in words))

    fields = [*shipped.state_fields, *before.state_fields]
    family.state_fields = among(family.state_fields, fields, f"state field in [families.{name}]:")
    groups = [group for each in (shipped, before) for g in each.bundles.values() for group in g]
    what = f"group of tools in [families.{name}.bundles]:"
    family.bundles = {id: among(bundle, groups, what) for id, bundle in family.bundles.items()}


def _without_empty(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_empty(value) if isinstance(value, dict) else value
        for key, value in table.items()
        if value != {}
    }


SEEN_KEY = "policy.toml"
EDITED = "policy.toml was edited by hand."


class _Seen(Struct):
    content: str = ""  # its hash
    version: str = ""  # that it was written from, so that a stale copy reverts nothing
    proposal: str | None = None


def policy_file_path() -> Path:
    return data_folder() / "policy.toml"


def propose_text(review: Proposals, content: bytes, source: str, note: str) -> Proposal:
    """A mistake in the text is refused before anything changes."""
    return review.propose(_asked_for(review, content, review.policy.snapshot().rules, source), note)


def sync_policy_file(review: Proposals) -> None:
    """Turn an edit of policy.toml into a proposal, or else bring the file up to date.

    Raises UsageError while the edit has a mistake.
    """
    with locked(data_folder("locks") / "policy"):
        latest, content = review.policy.snapshot(), read_bytes(policy_file_path(), optional=True)
        seen = review.key_values.get(SEEN_KEY, _Seen) or _Seen()
        is_open = seen.proposal in [each.proposal for each in review.history.open_proposals()]
        if content and _hash(content) != seen.content:
            base = review.history.snapshot(seen.version) or latest
            changes = _asked_for(review, content, base.rules, str(policy_file_path()))
            is_news = changed(latest.rules, changes) != latest.rules
            proposal = review.propose(changes, EDITED).id if is_news else None
            if seen.proposal and is_open and seen.proposal != proposal:
                review.reject(seen.proposal, act="withdrawn")
            seen, is_open = _Seen(_hash(content), base.version, proposal), is_news
            review.key_values.put(SEEN_KEY, seen)
        if not is_open and (not content or seen.proposal or seen.version != latest.version):
            content = as_toml(latest).encode()
            try:
                write_atomically(policy_file_path(), content)
            except OSError as error:
                raise StoreError(f"Cannot save {policy_file_path()}: {error.strerror}.") from error
            review.key_values.put(SEEN_KEY, _Seen(_hash(content), latest.version))


def _asked_for(review: Proposals, content: bytes, rules: Rules, source: str) -> list[Change]:
    try:
        return changes_in(content, rules, review.policy.settings.last_good.selector.backend)
    except ValueError as error:
        raise UsageError(f"{source} has a mistake: {error}.") from error


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
