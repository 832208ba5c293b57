"""Lists what is uncommitted, and tells whether git is in the middle of something."""

import io
import os
from pathlib import Path

from tiller.changes.diffs import FileDiff, compare
from tiller.errors import TillerError
from tiller.workspace.git import Argument, shown, split, without_filters
from tiller.workspace.plans import UNHELD
from tiller.workspace.project import repository_of
from tiller.workspace.shadow import MAX_FILE_BYTES, Checkpoint, Shadow
from tiller.workspace.versions import (
    LINK,
    MAX_NAMED,
    Version,
    blob_lines,
    entries,
    parse_blobs,
    parse_tree,
    store,
    stored_contents,
)

FILTERED = "Git stores this file through a filter, such as LFS, so Tiller cannot compare it."


def files(shadow: Shadow, now: Checkpoint, since: str = "") -> list[FileDiff]:
    """The files that differ from that commit, or the last. The caller holds the shadow's lock."""
    names = _candidates(shadow)
    if since:
        options = ("-r", "-z", "--name-only", "--relative", "--ignore-submodules=all")
        names = sorted({*names, *split(_ask(shadow, "diff-tree", *options, since, "HEAD", "--"))})
    facts = split(_ask(shadow, "check-attr", "-z", "--stdin", "filter", "eol", "text", names=names))
    filters, endings, texts = (
        dict(zip(facts[at::9], facts[at + 2 :: 9], strict=True)) for at in (0, 3, 6)
    )
    named = names if len(names) <= MAX_NAMED else ()
    # There may be no commit yet.
    listing = _ask(shadow, "ls-tree", "-rzl", since or "HEAD", "--", *named, check=False)
    committed, new = parse_tree(listing, names), entries(shadow, now.id, names)
    small = parse_tree(listing, names, MAX_FILE_BYTES)
    unheld = {}
    for name in names:
        if shown(name) in now.skipped or (name in committed and name not in small):
            unheld[name] = UNHELD
        elif filters[name] not in (b"unspecified", b"unset") and name in committed:
            unheld[name] = FILTERED
    committed = {name: entry for name, entry in committed.items() if name not in unheld}
    contents = parse_blobs(_ask(shadow, "cat-file", "--batch", feed=blob_lines(committed)))
    old = {
        name: Version(entry.mode, content)
        for (name, entry), content in zip(committed.items(), contents, strict=True)
    }
    new = {name: entry for name, entry in new.items() if name not in unheld}
    autocrlf = shadow.git.user_setting("core.autocrlf", shadow.workspace) if old else ""
    converted = [
        name
        for name, file in old.items()
        if (autocrlf in ("true", "input") or {texts[name], endings[name]} != {b"unspecified"})
        and texts[name] != b"unset"
        and file.mode != LINK
        and b"\0" not in file.content
        and b"\r\n" not in file.content  # git leaves alone what was committed with CRLF
    ]
    on_disk = stored_contents(shadow, {name: new[name] for name in converted if name in new})
    for name in converted:
        is_crlf = endings[name] == b"crlf" or (autocrlf == "true" and endings[name] != b"lf")
        content = _with_endings_of(old[name].content, on_disk.get(name, b""), is_crlf)
        old[name] = Version(old[name].mode, content)
    return compare(shadow, store(shadow, old), new) + [
        FileDiff(shown(name), name, name, unheld=why) for name, why in unheld.items()
    ]


def _with_endings_of(committed: bytes, on_disk: bytes, is_crlf: bool) -> bytes:
    """Git converts this file's line endings, so they are no change. `is_crlf` is for a checkout."""
    if b"\n" in on_disk:
        is_crlf = 2 * on_disk.count(b"\r\n") > on_disk.count(b"\n")
    usual, other = (b"\r\n", b"\n") if is_crlf else (b"\n", b"\r\n")
    present = set(io.BytesIO(on_disk))
    *lines, rest = committed.split(b"\n")
    endings = (
        other if line + other in present and line + usual not in present else usual
        for line in lines
    )
    return b"".join(map(bytes.__add__, lines, endings)) + rest


def _candidates(shadow: Shadow) -> list[bytes]:
    """What `git status` lists, less submodules and nested repositories."""
    if not (repository := repository_of(shadow.workspace)):
        raise TillerError("This folder is not in a git repository, so it has no commits.")
    env = without_filters(shadow.git, shadow.workspace)
    options = ("--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=all")
    status = shadow.git.start("status", *options, "--", ".", cwd=shadow.workspace, env=env)
    prefix = len(os.path.join(bytes(shadow.workspace), b"")) - len(bytes(repository.top)) - 1
    names = {line[3 + prefix :] for line in split(shadow.git.output(status))}
    return sorted(name for name in names if name and not name.endswith(b"/"))


def _ask(
    shadow: Shadow,
    *arguments: Argument,
    names: list[bytes] | None = None,
    feed: bytes = b"",
    check: bool = True,
) -> bytes:
    feed += b"".join(name + b"\0" for name in names or [])
    return shadow.git.output(shadow.git.start(*arguments, cwd=shadow.workspace), feed, check=check)


_UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
}


def refuse_if_under_way(workspace: Path) -> None:
    repository = repository_of(workspace)
    for marker, what in _UNDER_WAY.items():
        if repository and (repository.git_dir / marker).exists():
            raise TillerError(f"A {what} is in progress. Finish it with git, or abort it, first.")
