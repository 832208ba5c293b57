"""The one path to permission, for the built-in agent and for outside agents' requests."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from tiller.events import ToolCall
from tiller.permissions import verdicts
from tiller.permissions.command_ruling import CommandRequest
from tiller.permissions.denying import denial, hosts_in, paths_in_arguments
from tiller.permissions.paths import inside, protection, resolve
from tiller.permissions.rules import DomainRule, McpRule, rules_of
from tiller.permissions.verdicts import Ruling
from tiller.terms import Access

_READS = ("read", "search")
_EDITS = ("edit", "delete", "move")


def rule_on(
    call: ToolCall,
    *,
    access: Access,
    workspace: Path,
    allow: Sequence[str],
    deny: Sequence[str],
    sandboxed: bool,
    grants: Sequence[str] = (),
) -> Ruling:
    """Looks at the disk to see where names lead, and changes nothing.

    `grants` are the rules that "always allow" has kept for the project.
    """
    workspace = resolve(workspace)
    denied = denial(call, deny, workspace)
    if denied and denied.verdict == "deny":
        return denied
    ruling = _rule_on_access(call, access, workspace, allow, grants, sandboxed)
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
) -> Ruling:
    if call.mcp is not None:
        if any(map(protection(workspace), paths_in_arguments(call, workspace))):
            return verdicts.PROTECTED
        return _rule_on_tool(call.mcp, access, [*allow, *grants])
    if call.kind == "switch_mode":
        return verdicts.MODE_SWITCH
    if call.command is not None:  # whatever kind the agent calls it
        request = CommandRequest(call.command, call.cwd, workspace)
        return request.rule(access, allow, grants, sandboxed=sandboxed)
    if call.kind in _READS + _EDITS or call.diffs:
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
    if access == "edit" and call.kind in _EDITS:
        return verdicts.EDITS_ALLOWED
    return verdicts.CHANGES_FILES
