"""What a program meets on a Mac, as far as Linux can imitate it.

Seatbelt, Metal, the Keychain and signing cannot be imitated. For the disk, see
tests/kit/on_apfs.sh.
"""

import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.processes import write_program

FINDER_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
# What keeps a test away from the developer's own display, keychain, servers and skills.
TEST_VARIABLES = (
    "QT_QPA_PLATFORM DISPLAY XAUTHORITY PYTHON_KEYRING_BACKEND "
    "TILLER_LOCAL_SERVERS TILLER_SHARED_SKILLS TILLER_BROWSER"
).split()


def git_stub(folder):
    """Apple's git before the developer tools are installed. Returns the log of its dialogs."""
    note = "xcode-select: note: No developer tools were found, requesting install."
    dialogs = folder / "dialogs"
    write_program(folder / "git", f"echo dialog >> '{dialogs}'; echo '{note}' >&2; exit 1")
    dialogs.touch()
    return dialogs


def not_utf8(folder):
    """A file name that is not UTF-8, or an odd one that is where the disk refuses such names."""
    try:
        (folder / (name := os.fsdecode(b"\xff"))).mkdir()
    except OSError:
        return "ÿ"
    (folder / name).rmdir()
    return name


class Mac:
    """One user, whose shell is zsh and whose `mktemp` ignores TMPDIR."""

    def __init__(self, root):
        self.home = root / "Users/joanna"
        self.home.mkdir(parents=True)
        (root / "private/var").mkdir(parents=True)
        (root / "var").symlink_to("private/var")
        self.temporary = Path(str(root / "var/folders-").ljust(60, "x"))
        self.temporary.mkdir()
        self.programs = self.home / "bin"  # on the shell's PATH alone
        mktemp = f'TMPDIR={self.temporary} exec {shutil.which("mktemp")} "$@"'
        write_program(self.programs / "mktemp", mktemp)
        self.finder = {name: os.environ[name] for name in TEST_VARIABLES if name in os.environ} | {
            "HOME": str(self.home),
            "USER": self.home.name,
            "SHELL": shutil.which("zsh") or pytest.skip("zsh is not installed"),
            "TMPDIR": f"{self.temporary}/",
            "PATH": FINDER_PATH,
        }
        self._exported = {}
        self.export(PATH=f"{self.programs}:{FINDER_PATH}")

    @property
    def terminal(self):
        """The environment of a command typed in Terminal. `finder` is that of a double click."""
        return self.finder | self._exported | {"TERM": "xterm-256color"}

    def export(self, **variables):
        """Set them in .zshrc."""
        self._exported |= {name: str(value) for name, value in variables.items()}
        lines = [f"export {name}={shlex.quote(value)}\n" for name, value in self._exported.items()]
        (self.home / ".zshrc").write_text("echo 'Welcome back'\n" + "".join(lines))

    def open(self, *command, **options):
        """Run it as launchd does: in /, with a bare environment and 256 open files."""
        limited = ["/bin/sh", "-c", 'ulimit -Sn 256; exec "$@"', "launchd", *map(str, command)]
        options = {"cwd": "/", "env": self.finder, "input": "", "text": True} | options
        return subprocess.run(limited, capture_output=True, **options)


@contextmanager
def like_a_mac():
    with tempfile.TemporaryDirectory(dir="/tmp") as root:  # short, to leave TMPDIR its 60 bytes
        yield Mac(Path(root).resolve())
