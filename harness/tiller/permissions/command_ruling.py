"""Rules on a shell command: every part of it must be allowed."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from tiller.permissions import verdicts
from tiller.permissions.keeping import is_unusual, narrowed, rule_for
from tiller.permissions.matching import guises, resembles_any
from tiller.permissions.reach import Reach
from tiller.permissions.reading import reading_of
from tiller.permissions.rules import AllowedCommand, rules_of
from tiller.permissions.script import Part, read_script
from tiller.permissions.tables import programs
from tiller.permissions.verdicts import Ruling
from tiller.permissions.words import Word
from tiller.terms import Access


class CommandRequest:
    def __init__(self, line: str, cwd: str | None, workspace: Path) -> None:
        self._script = read_script(line)
        self._reach = Reach(workspace, cwd, self._script)

    def rule(
        self, access: Access, allow: Sequence[str], grants: Sequence[str], *, sandboxed: bool
    ) -> Ruling:
        script, reach = self._script, self._reach
        if access == "full":
            return verdicts.FULL_ACCESS
        if not script.is_readable:
            if access == "read-only":
                return verdicts.UNREADABLE_READ_ONLY
            return verdicts.UNREADABLE
        others = [part for part in script.parts if not self._only_reads(part)]
        inputs_stay = reach.stays_inside(reach.expanded(script.inputs))
        if access == "read-only" and (others or script.outputs or not inputs_stay):
            is_reading = not script.outputs and all(map(_is_reader, script.parts))
            return verdicts.BEYOND_READ_ONLY if is_reading else verdicts.READ_ONLY
        if any(self._is_irreversible(words) for part in others for words in guises(part)):
            return verdicts.IRREVERSIBLE
        if not inputs_stay or not all(map(self._keeps_to_workspace, others)):
            return verdicts.BEYOND
        if script.outputs:
            return verdicts.REDIRECT
        if sandboxed and not others:
            return verdicts.ONLY_READS
        return self._apply(allow, grants, others if sandboxed else script.parts)

    def _apply(self, allow: Sequence[str], grants: Sequence[str], parts: list[Part]) -> Ruling:
        parts = [part for part in parts if not self._stays_put(part)]
        covering = [self._covering(part, allow, grants) for part in parts]
        left = [part for part, texts in zip(parts, covering, strict=True) if not texts]
        if parts and not left:
            matched = {text for texts in covering for text in texts}
            return replace(verdicts.RULED, matched=tuple(sorted(matched)))
        if not parts or sum(not self._stays_put(part) for part in self._script.parts) > 1:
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
        reading, ruled = reading_of(self._reach.expanded(part.words)), reading_of(rule.part.words)
        return not (reading and ruled) or set(reading.escapes()) <= set(ruled.escapes())

    def _only_reads(self, part: Part) -> bool:
        expanded = Part(self._reach.expanded(part.words), part.via)
        return _is_reader(expanded) and self._reach.stays_inside(self._reach.file_arguments(part))

    def _keeps_to_workspace(self, part: Part) -> bool:
        """Of an unknown program, only that it starts there and names nothing protected."""
        reach, table = self._reach, programs()
        arguments = reach.file_arguments(part)
        if reading_of(part.words) or resembles_any(part.words, table.writers + table.deleters):
            return reach.stays_inside(arguments)
        return not reach.is_lost and not reach.names_protected(arguments)

    def _is_irreversible(self, words: list[Word]) -> bool:
        if resembles_any(words, programs().irreversible):
            return True
        if not resembles_any(words, programs().deleters):
            return False
        from tiller.workspace.checkpoints import is_covered

        reach = self._reach
        targets = reach.expanded(words[1:])
        if not reach.stays_inside(targets):
            return True
        return not is_covered(reach.workspace, reach.paths(targets))

    def _stays_put(self, part: Part) -> bool:
        """Agents often start with a `cd` to where they already are."""
        if part.via or len(part.words) != 2 or part.words[0].text != "cd" or self._reach.is_lost:
            return False
        start = self._reach.folders[0]
        return os.path.normpath(start / part.words[1].text) == os.path.normpath(start)


def _is_reader(part: Part) -> bool:
    reading = reading_of(part.words)
    return reading is not None and reading.only_reads and not part.via
