"""Reads the commands that a Starlark file of `prefix_rule` calls forbids. It runs none of it."""

import ast
import itertools
import shlex
from collections.abc import Iterator

#: Agents: Commands that one of an untrusted project's rules forbids. You are warned of more.
MAX_SPELLINGS = 1000


def forbidden(source: str) -> tuple[list[str], bool]:
    """As Tiller's deny rules, and whether that is all of them: a computed rule cannot be read."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return [], "forbidden" not in source
    names = {
        target.id: node.value
        for node in tree.body
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    rules: list[str] = []
    is_whole = True
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "prefix_rule":
            try:
                rules.extend(_rules_of(node, names))
            except ValueError:
                is_whole = False
    return rules, is_whole


def _rules_of(call: ast.Call, names: dict[str, ast.expr]) -> Iterator[str]:
    given = dict(zip(("pattern", "decision"), call.args, strict=False))
    given |= {keyword.arg or "decision": keyword.value for keyword in call.keywords}
    if "decision" not in given or _word(given["decision"], names) != "forbidden":
        return
    # Each place in a pattern is a word, or a list of the words that may stand there.
    places = [
        [_word(word, names) for word in _items(place, names) or [place]]
        for place in _items(given.get("pattern"), names)
    ]
    for count, words in enumerate(itertools.product(*places)):
        if not words or count == MAX_SPELLINGS:
            raise ValueError
        yield f"Shell({shlex.join(words)})"


def _items(node: ast.expr | None, names: dict[str, ast.expr]) -> list[ast.expr]:
    node = names.get(node.id) if isinstance(node, ast.Name) else node
    return node.elts if isinstance(node, ast.List) else []


def _word(node: ast.expr, names: dict[str, ast.expr]) -> str:
    found = names.get(node.id) if isinstance(node, ast.Name) else node
    if isinstance(found, ast.Constant) and isinstance(found.value, str):
        return found.value
    raise ValueError
