"""The sandbox on macOS. Paths reach the profile only as parameters."""

import re
from pathlib import Path

from tiller.permissions import scratch
from tiller.permissions.confinement import GIT_SETTINGS, Confinement
from tiller.permissions.tables import protected
from tiller_resources import FOLDER

PROGRAM = "/usr/bin/sandbox-exec"
PROGRAMS = [FOLDER / "permissions/bin-seatbelt"]  # they come first on PATH
CAN_NEST = False
CURE = "Start Tiller outside any other sandbox: macOS does not nest them."

# Reading a file's size and times stays allowed, so git sees a hidden file as unchanged.
_CLOSED = "file-read-data file-read-xattr file-write* file-link file-clone"


def wrap(argv: list[str], confinement: Confinement) -> list[str]:
    parameters: dict[Path, str] = {}

    def at(path: Path, how: str = "subpath") -> str:
        return f'({how} (param "{parameters.setdefault(path, f"P{len(parameters)}")}"))'

    rules = [_fixed("seatbelt")]
    if confinement.network:
        rules.append(_fixed("seatbelt-network"))
    elif confinement.loopback:
        rules.append('(allow network-bind network-inbound (local ip "localhost:*"))')
        rules.append('(allow network-outbound (remote ip "localhost:*"))')
    rules += [f"(allow file-write* file-link {at(path)})" for path in _open_folders(confinement)]
    if confinement.scratch is None:
        rules.append(_fixed("seatbelt-agent"))
    else:
        rules.append(_fixed("seatbelt-command"))
        for path in (confinement.scratch, *scratch.darwin_folders(confinement.scratch)):
            rules.append(f"(allow network-bind network-inbound network-outbound {at(path)})")
    for path, right in confinement.in_order():
        if right == "hidden":
            rules.append(f"(deny {_CLOSED} {at(path)})")
            continue
        rules.append(f"(allow file-read-data file-read-xattr file-clone {at(path)})")
        verdict = "allow" if right == "write" else "deny"
        rules.append(f"({verdict} file-write* file-link {at(path)})")
    rules += [f"(deny file-write-unlink {at(each, 'literal')})" for each in _unmovable(confinement)]
    workspace = at(confinement.workspace)
    rules += [f"(deny {_CLOSED} (require-all {workspace} {test}))" for test in _secret_tests()]
    mixed = [path for path in confinement.secrets if path.name.casefold() in protected().mixed]
    rules += [f"(deny {_CLOSED} {at(path)})" for path in mixed]
    for path, right in confinement.in_order():
        if right == "write" and path != confinement.scratch:
            rules += _git_rules(at(path))
    defined = [f"-D{name}={path}" for path, name in parameters.items()]
    return [PROGRAM, "-p", "\n".join(rules), *defined, "--", *argv]


def _fixed(name: str) -> str:
    return (FOLDER / f"permissions/{name}.sb").read_text("utf-8")


def _unmovable(confinement: Confinement) -> list[Path]:
    """Forbid moving the parent folders, since a moved path would escape its rules."""
    writable = {path for path, right in confinement.rights.items() if right == "write"}
    guarded = list(confinement.rights)
    writable.update(_open_folders(confinement))
    if confinement.rights.get(confinement.workspace) == "write":
        guarded += [*confinement.secrets, *confinement.repositories]
    above = {folder for path in guarded for folder in path.parents}
    return sorted(writable | {each for each in above if not writable.isdisjoint(each.parents)})


def _secret_tests() -> list[str]:
    lists = protected()
    secret_file = f"(vnode-type REGULAR-FILE) (require-not {_named(lists.public)})"
    secrets = [name for name in lists.secrets if name not in lists.mixed]
    return [
        f"{_named(secrets)} {secret_file}",
        f"{_named(lists.keys)} {secret_file} (require-not {_named(lists.samples, then='/')})",
        _named(lists.folders, then="(/|$)"),
    ]


def _git_rules(within: str) -> list[str]:
    git, settings = _regex(".git"), "|".join(map(_regex, GIT_SETTINGS))
    tests = [
        f"/{git}/({settings})(/|$)",
        f"/{git}/worktrees/[^/]+/({settings})(/|$)",
        f"/{git}/modules/.+/({settings})(/|$)",
        f"/{git}$",
    ]
    return [
        f'(deny file-write* file-link (require-all {within} (regex #"{test}")))' for test in tests
    ]


def _named(globs: list[str], then: str = "$") -> str:
    return "(require-any " + " ".join(f'(regex #"/{_regex(glob)}{then}")' for glob in globs) + ")"


def _regex(glob: str) -> str:
    """A name of protected.toml, in any letter case."""
    any_case = re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", glob)
    return any_case.replace(".", r"\.").replace("*", "[^/]*")


def _open_folders(confinement: Confinement) -> list[Path]:
    """What may be written besides the paths of `rights`."""
    shared = Path("/private/tmp")
    if confinement.scratch:
        own = scratch.darwin_folders(confinement.scratch)
        return [*own, shared] if confinement.loopback else own
    # An agent's renewed login is lost unless it is saved in the Keychain.
    folders = [shared, Path.home() / "Library/Keychains"]
    if temporary := scratch.darwin_folder(scratch.DARWIN_USER_TEMP_DIR):
        folders.append(temporary)
    if cache := scratch.darwin_folder(scratch.DARWIN_USER_CACHE_DIR):
        folders.append(cache / "mds")  # the Security framework keeps a lock here
    return folders
