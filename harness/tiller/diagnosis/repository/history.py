"""What a function was before each of its recent changes."""

from functools import cache

from msgspec import Struct

from tiller.diagnosis.repository.source import Source, Symbol, functions_in


class Change(Struct, frozen=True):
    title: str  # a commit's id, date and subject, or UNCOMMITTED
    before: str  # the function's text; empty where the change added it


class History:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._versions = cache(self._read)

    def changes(self, function: Symbol) -> list[Change]:
        """The newest first."""
        found, after = [], self._source.text(function)
        for title, functions in self._versions(function.path):
            texts = functions.get(function.name, [""])  # several for a property or overloads
            if after not in texts:
                found.append(Change(title, after := texts[-1]))
            if not after:
                break
        return found

    def undone(self, function: Symbol, change: Change) -> str:
        """Today's file, with only this function as it was."""
        lines = self._source.lines(function.path)
        return "\n".join([*lines[: function.first - 1], change.before, *lines[function.last :]])

    def _read(self, path: str) -> list[tuple[str, dict[str, list[str]]]]:
        versions = []
        for title, text in self._source.revision.versions(path):
            lines, functions = text.split("\n"), dict[str, list[str]]()
            for each in functions_in(path, text):
                own = "\n".join(lines[each.first - 1 : each.last])
                functions.setdefault(each.name, []).append(own)
            versions.append((title, functions))
        return versions
