"""The one path to permission, for the built-in agent and for outside agents' requests."""

from collections.abc import Sequence
from pathlib import Path

from tiller.events import ToolCall
from tiller.permissions import mcp_rules, verdicts
from tiller.permissions.paths import inside, protection, resolve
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
) -> Ruling:
    """Looks at the disk to see where names lead, and changes nothing."""
    if call.mcp is not None:
        return mcp_rules.rule_on_tool(call.mcp, access, allow, deny)
    allow, deny = mcp_rules.others(allow), mcp_rules.others(deny)
    workspace = resolve(workspace)
    if call.kind == "switch_mode":
        return verdicts.MODE_SWITCH
    if call.command is not None:  # whatever kind the agent calls it
        from tiller.permissions.command_ruling import CommandRequest

        request = CommandRequest(call.command, call.cwd, workspace)
        return request.rule(access, allow, deny, sandboxed=sandboxed)
    if call.kind in _READS + _EDITS or call.diffs:
        return _rule_on_files(call, access, workspace)
    if call.kind == "think":
        return verdicts.ONLY_THINKS
    if access == "read-only" and call.kind != "fetch":
        return verdicts.READ_ONLY
    if access == "full" and call.kind == "execute" and deny:
        return verdicts.UNNAMED_COMMAND
    if access == "full":
        return verdicts.FULL_ACCESS
    if call.kind == "fetch":
        return verdicts.NETWORK
    if call.site:
        return verdicts.PAGE_ACTION
    return verdicts.TASK_EFFECT if call.step else verdicts.UNKNOWN_TOOL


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
