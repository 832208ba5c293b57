"""The temporary folder of an agent's commands, and the variables that send tools to it."""

import os
import secrets
import subprocess
import sys
import weakref
from contextlib import suppress
from pathlib import Path

# A socket's path may have 103 bytes, and a Mac's own TMPDIR takes about 50 of them.
PARENT = Path(os.path.realpath("/tmp"))
PREFIX = "tiller-"
# Their _CS_ names are in unistd.h.
DARWIN_USER_DIR, DARWIN_USER_TEMP_DIR, DARWIN_USER_CACHE_DIR = 65536, 65537, 65538

# Waits for a line. If the pipe closes without one, Tiller was killed, and the commands that
# still write here are about to be ended. Go makes its cache read-only, hence the chmod.
_REMOVER = 'read -r _ || sleep 2; rm -rf "$@" || { chmod -R u+rwX "$@"; rm -rf "$@"; }'
_VARIABLES = {
    "TMPDIR": "",
    "TMP": "",
    "TEMP": "",
    "TMPPREFIX": "zsh",
    "xcrun_db": "xcrun_db",
    "XDG_CACHE_HOME": "cache",
    "UV_CACHE_DIR": "cache/uv",
    "PIP_CACHE_DIR": "cache/pip",
    "npm_config_cache": "cache/npm",
    "BUN_INSTALL_CACHE_DIR": "cache/bun",
    "GOCACHE": "cache/go-build",
    "CCACHE_DIR": "cache/ccache",
    "CLANG_MODULE_CACHE_PATH": "cache/clang",
    "SWIFTPM_MODULECACHE_OVERRIDE": "cache/swiftpm",
    "MPLCONFIGDIR": "cache/matplotlib",
}


class Scratch:
    """Made at first use. It is removed on `close`, or when this process ends in any way."""

    def __init__(self) -> None:
        self._path = PARENT / f"{PREFIX}{secrets.token_hex(5)}"
        self._remove: weakref.finalize[[subprocess.Popen[bytes]], Scratch] | None = None

    @property
    def path(self) -> Path:
        folders = [self._path, *darwin_folders(self._path)]
        if self._remove is None:
            remover = subprocess.Popen(
                ["/bin/sh", "-c", _REMOVER, "tiller-scratch", *folders],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"PATH": os.defpath},
                start_new_session=True,
            )
            self._remove = weakref.finalize(self, _remove_now, remover)
        for folder in folders:
            folder.mkdir(mode=0o700, exist_ok=True)  # a command may have removed it
        return self._path

    def close(self) -> None:
        """Blocks until the folder is gone."""
        remove, self._remove = self._remove, None
        if remove:
            remove()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.close()


def _remove_now(remover: subprocess.Popen[bytes]) -> None:
    remover.communicate(b"\n")


def scratch_variables(scratch: Path) -> dict[str, str]:
    variables = {name: str(scratch / path) for name, path in _VARIABLES.items()}
    return variables | {"DIRHELPER_USER_DIR_SUFFIX": scratch.name}


def darwin_folders(scratch: Path) -> list[Path]:
    """Where Apple's mktemp, xcrun and Foundation keep temporary files. None on Linux.

    They ignore TMPDIR and use folders that all the user's programs share, or the subfolders
    of those that DIRHELPER_USER_DIR_SUFFIX names.
    """
    names = (DARWIN_USER_DIR, DARWIN_USER_TEMP_DIR, DARWIN_USER_CACHE_DIR)
    return [folder / scratch.name for folder in map(darwin_folder, names) if folder]


def darwin_folder(name: int) -> Path | None:
    with suppress(OSError):
        if sys.platform == "darwin" and (folder := os.confstr(name)):
            return Path(folder).resolve()
    return None
