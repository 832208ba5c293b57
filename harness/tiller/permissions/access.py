"""Answers a tool call of any agent with allow, ask or deny."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from tiller.model.enums import Access
from tiller.model.events import ToolCall
from tiller.permissions import verdicts
from tiller.permissions.commands import CommandPaths, reader_call
from tiller.permissions.denials import denial, hosts_in, paths_in_arguments
from tiller.permissions.grants import is_unusual, narrowed, rule_for
from tiller.permissions.paths import inside, protection, resolve
from tiller.permissions.patterns import commands_in, resembles_any
from tiller.permissions.rules import AllowedCommand, DomainRule, McpRule, rules_of
from tiller.permissions.script import Part, read_script
from tiller.permissions.syntax import Word
from tiller.permissions.tables import programs
from tiller.permissions.unconfined import UnconfinedReads
from tiller.permissions.verdicts import EDIT_KINDS, Ruling

_READS = ("read", "search")


def rule_on(
    call: ToolCall,
    *,
    access: Access,
    workspace: Path,
    allow: Sequence[str],
    deny: Sequence[str],
    sandboxed: bool,
    grants: Sequence[str] = (),
    search_path: str = "",
) -> Ruling:
    """Looks at the disk to see where names lead, and changes nothing.

    `grants` are the rules that "always allow" has kept for the project. For a command that is not
    `sandboxed` it may run git or a search, which it finds in `search_path`.
    """
    workspace = resolve(workspace)
    denied = denial(call, deny, workspace)
    if denied and denied.verdict == "deny":
        return denied
    ruling = _rule_on_access(call, access, workspace, allow, grants, sandboxed, search_path)
    if denied is None or ruling.verdict == "deny":
        return ruling
    return verdicts.UNREADABLE_READ_ONLY if access == "read-only" and call.command else denied


def _rule_on_access(
    call: ToolCall,
    access: Access,
    workspace: Path,
    allow: Sequence[str],
    grants: Sequence[str],
    sandboxed: bool,
    search_path: str,
) -> Ruling:
    if call.mcp is not None:
        if any(map(protection(workspace), paths_in_arguments(call, workspace))):
            return verdicts.PROTECTED
        return _rule_on_tool(call.mcp, access, [*allow, *grants])
    if call.kind == "switch_mode":
        return verdicts.MODE_SWITCH
    if call.command is not None:  # whatever kind the agent calls it
        request = _CommandLine(call.command, call.cwd, workspace, search_path)
        return request.rule(access, allow, grants, sandboxed=sandboxed)
    if call.kind in _READS + EDIT_KINDS or call.diffs:
        return _rule_on_files(call, access, workspace)
    if call.kind == "think":
        return verdicts.ONLY_THINKS
    if access == "read-only" and call.kind != "fetch":
        return verdicts.READ_ONLY
    if access == "full":
        return verdicts.FULL_ACCESS
    if call.kind == "fetch":
        return _rule_on_hosts(hosts_in(call), allow)
    if call.site:
        return verdicts.PAGE_ACTION
    return verdicts.TASK_EFFECT if call.step else verdicts.UNKNOWN_TOOL


def _rule_on_tool(tool: str, access: Access, allow: Sequence[str]) -> Ruling:
    """`tool` is SERVER/TOOL. What a server says of its own tools counts for nothing here."""
    if access == "read-only":
        return verdicts.READ_ONLY
    if access == "full":
        return verdicts.FULL_ACCESS
    for rule in rules_of(McpRule, allow, "allow"):
        if rule.covers(tool):
            return verdicts.allowed_by(rule.text)
    # A server could name a tool so that its rule would cover the others.
    kept = f"mcp:{tool}" if re.fullmatch(r"[\w.-]{1,100}/[\w./-]{1,100}", tool) else None
    return replace(verdicts.MCP_TOOL, rule=kept)


def _rule_on_hosts(hosts: list[str], allow: Sequence[str]) -> Ruling:
    """Every host that the fetch shows needs a rule."""
    rules = rules_of(DomainRule, allow, "allow")
    covering = [[r.text for r in rules if fnmatchcase(host, r.pattern)] for host in hosts]
    if hosts and all(covering) and all(re.fullmatch(r"[\w.-]+", host) for host in hosts):
        return replace(verdicts.RULED, matched=tuple(sorted({texts[0] for texts in covering})))
    return verdicts.NETWORK


def _rule_on_files(call: ToolCall, access: Access, workspace: Path) -> Ruling:
    names = [*call.paths, *(diff.path for diff in call.diffs)]
    paths = [workspace / (call.cwd or "") / name for name in names]
    is_read = call.kind in _READS and not call.diffs
    if any(inside(workspace, path) is None for path in paths):
        return verdicts.OUTSIDE
    if any(map(protection(workspace), paths)):
        return verdicts.PROTECTED
    if access == "full":
        return verdicts.FULL_ACCESS
    if access == "read-only" and not is_read:
        return verdicts.READ_ONLY
    if not paths:
        return verdicts.UNNAMED_FILES
    if is_read:
        return verdicts.ONLY_READS
    if call.kind == "delete":
        from tiller.workspace.checkpoints import is_covered

        if not is_covered(workspace, paths):
            return verdicts.IRREVERSIBLE
    elif call.kind in EDIT_KINDS:
        from tiller.workspace.checkpoints import lacks_copy

        if lacks_copy(workspace, paths):
            return verdicts.IRREVERSIBLE
    if access == "edit" and call.kind in EDIT_KINDS:
        return verdicts.EDITS_ALLOWED
    return verdicts.CHANGES_FILES


class _CommandLine:
    """A shell command is allowed only if every part of it is."""

    def __init__(self, line: str, cwd: str | None, workspace: Path, search_path: str) -> None:
        self._script = read_script(line)
        self._paths = CommandPaths(workspace, cwd, self._script)
        self._unconfined = UnconfinedReads(line, cwd, self._paths, search_path)

    def rule(
        self, access: Access, allow: Sequence[str], grants: Sequence[str], *, sandboxed: bool
    ) -> Ruling:
        script, paths = self._script, self._paths
        if access == "full":
            return verdicts.FULL_ACCESS
        if not script.is_readable:
            if access == "read-only":
                return verdicts.UNREADABLE_READ_ONLY
            return verdicts.UNREADABLE
        others = [part for part in script.parts if not self._only_reads(part)]
        inputs_stay = paths.stays_inside(paths.expanded(script.inputs))
        if access == "read-only" and (others or script.outputs or not inputs_stay):
            is_reading = not script.outputs and all(map(_is_reader, script.parts))
            return verdicts.BEYOND_READ_ONLY if is_reading else verdicts.READ_ONLY
        if any(self._is_irreversible(words) for part in others for words in commands_in(part)):
            return verdicts.IRREVERSIBLE
        if not inputs_stay or not all(map(self._keeps_to_workspace, others)):
            return verdicts.BEYOND
        if script.outputs:
            return verdicts.REDIRECT
        reads = [part for part in script.parts if part not in others]
        if reads and not sandboxed:
            has_odd_reader = any(reader_call(part.words) for part in others)  # unsafe to preview
            if has_odd_reader or not self._unconfined.are_harmless(reads):
                others = script.parts
        return self._apply(allow, grants, others) if others else verdicts.ONLY_READS

    def _apply(self, allow: Sequence[str], grants: Sequence[str], parts: list[Part]) -> Ruling:
        parts = [part for part in parts if not self._stays_put(part)]
        covering = [self._covering(part, allow, grants) for part in parts]
        left = [part for part, texts in zip(parts, covering, strict=True) if not texts]
        if parts and not left:
            matched = {text for texts in covering for text in texts}
            return replace(verdicts.RULED, matched=tuple(sorted(matched)))
        # Reads may follow it, as in `pytest | tail`. Before it they could feed it or move it.
        first = [part for part in self._script.parts if not self._stays_put(part)][:1]
        if not parts or parts != first:
            return verdicts.PARTLY_RULED
        kept = rule_for(left[0])
        would_cover = kept and self._covering(left[0], [], [kept])
        return replace(verdicts.UNRULED, rule=kept if would_cover else None)

    def _covering(self, part: Part, allow: Sequence[str], grants: Sequence[str]) -> list[str]:
        """The rules that allow the part."""
        found = [r.text for r in rules_of(AllowedCommand, allow, "allow") if self._covers(r, part)]
        for stored in rules_of(AllowedCommand, grants, "allow"):
            if stored.covers(part) and not is_unusual(part, stored.part):
                applied = rules_of(AllowedCommand, [narrowed(stored.text)], "allow")
                found += [stored.text for rule in applied if self._covers(rule, part)]
        return found

    def _covers(self, rule: AllowedCommand, part: Part) -> bool:
        """A rule for a reader does not stretch to the options that make it write or run."""
        if not rule.covers(part):
            return False
        reader, ruled = reader_call(self._paths.expanded(part.words)), reader_call(rule.part.words)
        return not (reader and ruled) or set(reader.escapes()) <= set(ruled.escapes())

    def _only_reads(self, part: Part) -> bool:
        expanded = Part(self._paths.expanded(part.words), part.via)
        return _is_reader(expanded) and self._paths.stays_inside(self._paths.file_arguments(part))

    def _keeps_to_workspace(self, part: Part) -> bool:
        """Whether it stays in the workspace.

        An unknown program must start there and name nothing protected.
        """
        paths, table = self._paths, programs()
        arguments = paths.file_arguments(part)
        if reader_call(part.words) or resembles_any(part.words, table.writers + table.deleters):
            return paths.stays_inside(arguments)
        return not paths.is_lost and not paths.names_protected(arguments)

    def _is_irreversible(self, words: list[Word]) -> bool:
        if resembles_any(words, programs().irreversible):
            return True
        if not resembles_any(words, programs().deleters):
            return False
        from tiller.workspace.checkpoints import is_covered

        paths = self._paths
        targets = paths.expanded(words[1:])
        if not paths.stays_inside(targets):
            return True
        return not is_covered(paths.workspace, paths.paths(targets))

    def _stays_put(self, part: Part) -> bool:
        """Whether it is a `cd` to the current folder, which agents often start with."""
        if part.via or len(part.words) != 2 or part.words[0].text != "cd" or self._paths.is_lost:
            return False
        start = self._paths.folders[0]
        return os.path.normpath(start / part.words[1].text) == os.path.normpath(start)


def _is_reader(part: Part) -> bool:
    reader = reader_call(part.words)
    return reader is not None and reader.only_reads and not part.via
