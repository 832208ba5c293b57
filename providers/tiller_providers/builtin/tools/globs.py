"""Matching paths against a glob. ripgrep's own `--glob` would bring ignored files back."""

import re
from itertools import pairwise

from tiller_providers.builtin.tools.tool import ToolError

#: Built-in: A glob, in characters.
MAX_LENGTH = 500
#: Built-in: Stars in a glob, and likewise groups in braces.
MAX_WILDCARDS = 6  # stars, and groups in braces: each multiplies the time that a miss can take

_TOKEN = re.compile(r"\*\*/|\*+|\[[!^]?[^\]]+\]|\\.|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}
_CHOICES = ("(?:.*/)?", "[^/]*", ".*", "(?:", "|", ")")


def compile_glob(glob: str) -> re.Pattern[str]:
    """A glob with no slash matches a name at any depth."""
    if len(glob) > MAX_LENGTH:
        raise ToolError(f"The glob is over {MAX_LENGTH} characters. Use a simpler one.")
    tokens = _TOKEN.findall(glob.removeprefix("./") if "/" in glob else f"**/{glob}")
    if max(sum(token[0] == sign for token in tokens) for sign in "*{") > MAX_WILDCARDS:
        raise ToolError(f"The glob has over {MAX_WILDCARDS} wildcards. Use a simpler one.")
    depth, pieces = 0, []
    for token in tokens:
        if token == "{" or (depth and token in (",", "}")):
            depth += {"{": 1, ",": 0, "}": -1}[token]
            pieces.append({"{": "(?:", ",": "|", "}": ")"}[token])
        else:
            pieces.append(_translate(token))
    try:
        return re.compile("".join(_without_backtracking(pieces)), re.DOTALL)
    except re.error as error:
        raise ToolError(f"{glob!r} is not a valid glob. Check its brackets.") from error


def _without_backtracking(pieces: list[str]) -> list[str]:
    """Between two stars of a kind, the first place where the text fits is as good as any."""
    turns = [at for at, piece in enumerate(pieces) if piece in _CHOICES]
    for start, end in pairwise(turns):
        if (star := pieces[start]) == pieces[end] and star in (".*", "[^/]*"):
            pieces[start] = f"(?>{star}?"
            pieces[end - 1] += ")"
    return pieces


def _translate(token: str) -> str:
    if token in _WILDCARDS:
        return _WILDCARDS[token]
    if token.startswith("*"):
        return ".*"
    if token.startswith("[") and len(token) > 2:
        negated = token[1] in "!^" and len(token) > 3
        members = re.escape(token[1 + negated : -1]).replace(r"\-", "-").replace("--", r"-\-")
        return f"[{'^' * negated}{members}]"
    return re.escape(token[-1])
