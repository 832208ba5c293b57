"""Reads git's ignore rules, and lists the tracked files to which they do not apply."""

import os
import re
import tempfile
from collections.abc import Collection
from pathlib import Path

from tiller.base.paths import data_folder
from tiller.workspace.git import split
from tiller.workspace.project import Repository, read_small, repository_of
from tiller.workspace.shadow import Shadow, stamp_at
from tiller.workspace.versions import versions

_NEVER_SOURCE = [b".DS_Store", b"__pycache__/", b"node_modules/", b".tiller-*.tmp"]


def choose_root(shadow: Shadow) -> Repository | None:
    """Start names from the top of the enclosing repository, so that all its ignore files count."""
    repository = repository_of(shadow.workspace)
    if repository is None:
        return None
    if repository.top != shadow.workspace:
        ignored = shadow.git.ask(
            *_on(repository),
            *("check-ignore", "--no-index", shadow.workspace),
            cwd=repository.top,
            env={"GIT_LITERAL_PATHSPECS": "0"},
        )
        if ignored:
            return None  # that repository would hide the whole workspace
    shadow.root = repository.top
    return repository


def sources(repositories: list[Repository]) -> list[str]:
    """Stamps that change whenever the result of `write_excludes` or `list_tracked` might."""
    return [
        stamp_at(file)
        for repository in repositories
        for file in (repository.git_dir / "index", repository.common_dir / "info/exclude")
    ] + [stamp_at(Path.home() / ".gitconfig")]


def write_excludes(shadow: Shadow, repositories: list[Repository]) -> bytes:
    """Gather the ignore rules that lie outside the work tree. Returns them too."""
    lines = [*_NEVER_SOURCE, *_personal_excludes(shadow)]
    for repository in repositories:
        patterns = read_small(repository.common_dir / "info/exclude").splitlines()
        if repository.top != shadow.root:
            base = _literal(repository.top.relative_to(shadow.root))
            patterns = [
                _moved(line, base) for line in patterns if line.strip() and line[:1] != b"#"
            ]
        lines += patterns
    rules = b"\n".join([*lines, b""])
    (shadow.folder / "info/exclude").write_bytes(rules)
    return rules


def exclusions(shadow: Shadow) -> list[bytes]:
    """The options of `git ls-files` that apply the ignore rules."""
    data = data_folder().resolve()
    if not data.is_relative_to(shadow.workspace):
        return [b"--exclude-standard"]
    inner = data / "checkpoints" if data == shadow.workspace else data
    return [b"--exclude-standard", b"--exclude=" + _literal(inner.relative_to(shadow.root))]


def list_tracked(shadow: Shadow, repositories: list[Repository]) -> dict[bytes, bytes]:
    """What each of the user's repositories tracks, unparsed, by its folder in the workspace."""
    listings = {}
    for repository in repositories:
        folder = max(repository.top, shadow.workspace, key=lambda path: len(path.parts))
        prefix = os.path.join(bytes(folder)[len(bytes(shadow.workspace)) + 1 :], b"")
        listing = shadow.git.start(*_on(repository), "ls-files", "-zt", cwd=folder)
        # A damaged repository must not stop the checkpoint.
        listings[prefix] = shadow.git.output(listing, check=False)
    return listings


def tracked_names(listings: dict[bytes, bytes]) -> set[bytes]:
    return {
        prefix + entry[2:]
        for prefix, listing in listings.items()
        for entry in split(listing)
        if entry[:1] != b"S"  # outside a sparse checkout
    }


def _personal_excludes(shadow: Shadow) -> list[bytes]:
    settings = Path.home() / ".gitconfig"
    if not re.search(rb"(?i)excludesfile|\[include", read_small(settings)):
        return []  # git finds the default file by itself
    file = shadow.git.ask(
        "config", "--file", settings, "--includes", "--path", "core.excludesFile", cwd=Path("/")
    )
    return read_small(Path(file)).splitlines()


def _on(repository: Repository) -> list[str]:
    return [f"--git-dir={repository.git_dir}", f"--work-tree={repository.top}"]


def _literal(path: Path) -> bytes:
    return b"/" + re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", bytes(path)).replace(b"\n", b"?")


def _moved(pattern: bytes, base: bytes) -> bytes:
    """A nested repository's pattern, as it must read from the outer folder."""
    sign, body = (b"!", pattern[1:]) if pattern[:1] == b"!" else (b"", pattern)
    is_anchored = b"/" in body.rstrip(b"/ ")
    return sign + base + (b"/" + body.lstrip(b"/") if is_anchored else b"/**/" + body)


def ignored_at(shadow: Shadow, checkpoint: str, names: Collection[bytes]) -> list[bytes]:
    """Those of `names` that the ignore files of an earlier checkpoint hid."""
    if not names:
        return []
    folders = {folder for name in names for folder in Path(os.fsdecode(name)).parents}
    rules = versions(shadow, checkpoint, [bytes(folder / ".gitignore") for folder in folders])
    with tempfile.TemporaryDirectory(dir=shadow.folder, prefix="rules-") as scratch:
        for name, version in rules.items():
            file = Path(scratch, os.fsdecode(name))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(version.content)
        asking = shadow.git.start(
            *("check-ignore", "--no-index", "-z", "--stdin"),
            cwd=Path(scratch),
            env={
                "GIT_DIR": str(shadow.folder),
                "GIT_WORK_TREE": scratch,
                "GIT_LITERAL_PATHSPECS": "0",
            },
        )
        feed = b"".join(b"./%s\0" % name for name in names)
        return [name[2:] for name in split(shadow.git.output(asking, feed, check=False))]
