"""The answer to a request, and the reasons that Tiller can give for one."""

import re
from typing import Literal

from msgspec import Struct

EDIT_KINDS = ("edit", "delete", "move")  # the calls that the access level `edit` allows
ONLY = "only: "  # starts a rule that takes no further arguments


class Ruling(Struct, frozen=True):
    verdict: Literal["allow", "ask", "deny"]
    reason: str
    rule: str | None = None  # what "always allow" would keep, where a narrow rule exists
    matched: tuple[str, ...] = ()  # the user's rules behind it

    @property
    def unquoted(self) -> str:
        """The reason without the user's rule that it quotes."""
        return re.sub(" ?“.*”", "", self.reason, flags=re.DOTALL)


def scope_of(rule: str) -> str:
    """What a rule that "always allow" keeps will let through."""
    if rule.startswith("mcp:"):
        return f"the tool “{rule.removeprefix('mcp:')}” with any arguments"
    if not rule.startswith(ONLY):
        return f"“{rule}” with any further arguments"
    command = rule.removeprefix(ONLY)
    has_slot = "*" in command and "'" not in command
    return f"“{command}”, where * is one name" if has_slot else f"exactly “{command}”"


def allowed_by(rule: str) -> Ruling:
    return Ruling("allow", f"The rule “{rule}” allows it.", matched=(rule,))


def denied_by(rule: str) -> Ruling:
    return Ruling("deny", f"The deny rule “{rule}” matches.", matched=(rule,))


def doubted_by(rule: str) -> Ruling:
    reason = f"Tiller cannot tell whether the deny rule “{rule}” applies."
    return Ruling("ask", reason, matched=(rule,))


_UNREADABLE = "Tiller cannot tell for sure what this command runs"

FULL_ACCESS = Ruling("allow", "The access level is full.")
READ_ONLY = Ruling("deny", "The access level is read-only, and this could change something.")
IRREVERSIBLE = Ruling("ask", "This cannot be undone.")
MODE_SWITCH = Ruling("deny", "Only you change the access level. An agent may not switch modes.")
ONLY_THINKS = Ruling("allow", "It only thinks.")
UNNAMED_COMMAND = Ruling("ask", "The agent does not say what it runs, so a deny rule might apply.")
NETWORK = Ruling("ask", "It uses the network.")
UNKNOWN_TOOL = Ruling("ask", "Tiller does not know what this tool does.")
OUTSIDE = Ruling("deny", "The path is outside the workspace.")
PROTECTED = Ruling("deny", "The path is protected: a secret, git's internals or Tiller's data.")
UNNAMED_FILES = Ruling("ask", "The agent does not say which files this touches.")
ONLY_READS = Ruling("allow", "It only reads, within the workspace.")
EDITS_ALLOWED = Ruling("allow", "The access level allows edits in the workspace.")
CHANGES_FILES = Ruling("ask", "It changes files in the workspace.")
REDIRECT = Ruling("ask", "It writes to a file through a redirect.")
PARTLY_RULED = Ruling("ask", "No rule allows every part of this command.")
UNREADABLE = Ruling("ask", f"{_UNREADABLE}.")
UNREADABLE_READ_ONLY = Ruling("deny", f"{_UNREADABLE}, and the access level is read-only.")
BEYOND = Ruling("ask", "It may reach outside the workspace, or a protected path.")
BEYOND_READ_ONLY = Ruling("deny", f"The access level is read-only. {BEYOND.reason}")
RULED = Ruling("allow", "A rule allows it.")
UNRULED = Ruling("ask", "No rule allows this command.")
CONCERNING = Ruling("ask", "It is allowed, but tool review finds it concerning.")
PAGE_ACTION = Ruling("ask", "It acts on a web page, which may send it on.")
TASK_EFFECT = Ruling("ask", "This tool of the task changes something outside the run.")
MCP_TOOL = Ruling("ask", "An MCP server runs outside the sandbox.")

# So that Insights can say which never fired.
RULINGS = [value for value in list(globals().values()) if isinstance(value, Ruling)]
