"""Points a command in a worktree at the worktree's code, where it would find the user's folder."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from tiller.base.paths import worktrees_folder
from tiller.errors import TillerError
from tiller.workspace.git import Git
from tiller.workspace.project import origins_of
from tiller_resources import FOLDER

SUPPORT = ".tiller-support"  # beside the worktree, where no agent can write
MAX_SCRIPT_BYTES = 1 << 20
_NOT_MOVED = re.compile(r"HOME|TMPDIR|OLDPWD|_|(TILLER|GIT|XDG|DIRENV|CONDA)_.*")


class WorktreePaths:
    def __init__(self, root: Path, sources: list[Path]) -> None:
        self.root = root
        self.sources = sources  # what it is a copy of, the nearest first

    @classmethod
    def of(cls, workspace: Path) -> "WorktreePaths | None":
        if not (origins := list(origins_of(workspace))):
            return None
        parts = workspace.relative_to(worktrees_folder()).parts
        depth = len(parts[2:])  # of a project that is a subfolder of its repository
        tops = [origin.parents[depth - 1] if depth else origin for origin in origins]
        sources = [top for top in tops if not Path.home().resolve().is_relative_to(top)]
        return cls(worktrees_folder().joinpath(*parts[:2]), sources)

    def counterpart(self, path: str) -> Path | None:
        """The worktree's place for a path in the user's folder, whether or not it exists."""
        if not os.path.isabs(path) or path.startswith("//"):  # that is the rest of a URL
            return None
        # The last part stays as it is: a virtual environment's python is a link that leads out.
        folder, name = os.path.split(os.path.normpath(path))
        for real in (Path(os.path.realpath(folder), name), Path(os.path.realpath(path))):
            for source in () if real.is_relative_to(self.root) else self.sources:
                if real.is_relative_to(source):
                    return self.root / real.relative_to(source)
        return None

    def moved(self, path: str) -> str:
        """What git ignores was not copied, so that stays the user's until the worktree has it."""
        place = self.counterpart(path)
        return str(place) if place and (place.exists() or not _is_ignored(path)) else path

    def command(self, command: str) -> str:
        """Rewrite the user's command so that paths in their folder lead into the worktree."""
        spellings = {str(source): source for source in self.sources}
        for source in self.sources:
            if source.is_relative_to(home := Path.home().resolve()):
                inside = source.relative_to(home)
                spellings |= {f"{start}/{inside}": source for start in ("~", "$HOME", "${HOME}")}

        def move(match: re.Match[str]) -> str:
            path = f"{spellings[match[1]]}{match[2]}"
            if (moved := self.moved(path)) == path:
                return match[0]
            is_quoted = any(command.count(quote, 0, match.start()) % 2 for quote in "'\"")
            return moved if is_quoted else shlex.quote(moved)

        starts = "|".join(map(re.escape, spellings))
        pattern = rf"(?<![\w./~-])({starts})((?:/[\w.@+-]*)*)(?![\w.@+-])"
        return re.sub(pattern, move, command) if spellings else command

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        result = dict(env)
        if (venv := env.get("VIRTUAL_ENV")) and (own := self._own_venv(Path(venv))):
            swap = {os.path.join(venv, "bin"): str(own / "bin")}
            path = (swap.get(entry, entry) for entry in env.get("PATH", os.defpath).split(":"))
            result |= {"VIRTUAL_ENV": str(own), "PATH": ":".join(path)}
        elif conda := _active_conda(env):
            own = self._conda_layer(conda)
            result["PATH"] = env["PATH"].replace(f"{conda}/bin", f"{own}/bin:{conda}/bin", 1)
            if env.get("CONDA_DEFAULT_ENV") != "base":  # which uv and Poetry pass over
                result["VIRTUAL_ENV"] = str(own)
        for name, value in result.items():
            if "/" in value and not _NOT_MOVED.fullmatch(name):
                result[name] = ":".join(map(self.moved, value.split(":")))
        hook = self.root.parent / SUPPORT / "python"
        if not hook.exists():
            with _staged(hook) as folder:
                (folder / "sitecustomize.py").write_text(self._import_hook(), "utf-8")
        result["PYTHONPATH"] = ":".join(filter(None, [str(hook), result.get("PYTHONPATH")]))
        return result

    def variables_left(self, env: Mapping[str, str]) -> list[str]:
        """The variables that still name something in the user's folder."""

        def is_left(path: str) -> bool:
            return bool(self.counterpart(path)) and os.path.exists(path)

        moved = self.environment(env).items()
        names = (name for name, value in moved if any(map(is_left, value.split(":"))))
        return sorted(name for name in names if not _NOT_MOVED.fullmatch(name))

    def layer_of(self, venv: Path) -> Path:
        """Where the stand-in for an active virtual environment lies."""
        return self.root.parent / SUPPORT / re.sub(r"\W", "-", str(venv.resolve()))[-80:]

    def layer_venv(self, venv: Path, place: Path, into: Path | None = None) -> None:
        """A virtual environment for `place` that sees the packages of `venv` and copies none.

        What is installed goes into the new one, so `pip install -e .` cannot repoint the user's.
        """
        into = into or place
        (into / "bin").mkdir(parents=True, exist_ok=True)
        (into / ".gitignore").write_text("*\n")
        shutil.copyfile(venv / "pyvenv.cfg", into / "pyvenv.cfg")
        self._share_packages(venv, into)
        for program in venv.glob("bin/*"):
            (copy := into / "bin" / program.name).unlink(missing_ok=True)
            if script := _script_for(program, venv, place):
                copy.write_bytes(script)
                shutil.copymode(program, copy)
            else:
                copy.symlink_to(program.resolve())

    def _conda_layer(self, conda: Path) -> Path:
        """As `layer_venv`, with Python's programs only: the rest look for files beside them."""
        if not (place := self.layer_of(conda)).exists():
            with _staged(place) as into:
                (into / "bin").mkdir()
                settings = f"home = {conda}/bin\ninclude-system-site-packages = true\n"
                (into / "pyvenv.cfg").write_text(settings, "utf-8")
                self._share_packages(conda, into)
                for program in conda.glob("bin/*"):
                    copy = into / "bin" / program.name
                    if re.fullmatch(r"python[\d.]*", program.name):
                        copy.symlink_to(program.resolve())
                    elif _is_python_tool(program) and (
                        script := _script_for(program, conda, place)
                    ):
                        copy.write_bytes(script)
                        shutil.copymode(program, copy)
        return place

    def _share_packages(self, venv: Path, into: Path) -> None:
        for packages in venv.glob("lib/*/site-packages"):
            own = into / packages.relative_to(venv)
            own.mkdir(parents=True, exist_ok=True)
            (own / "_tiller_worktree.py").write_text(self._import_hook(), "utf-8")
            line = f"import site; site.addsitedir({str(packages)!a}); import _tiller_worktree\n"
            (own / "~tiller.pth").write_text(line)  # named so that it is read last

    def _own_venv(self, venv: Path) -> Path | None:
        if not is_venv(venv):
            return None
        if (place := self.counterpart(str(venv))) and is_venv(place):
            return place
        if not (place := self.layer_of(venv)).exists():
            with _staged(place) as folder:
                self.layer_venv(venv, place, folder)
        return place

    def _import_hook(self) -> str:
        code = (FOLDER / "worktrees/sitecustomize.py").read_text("utf-8")
        return f"{code}\ninstall({str(self.root)!a}, {list(map(str, self.sources))!a})\n"


def environment_for(workspace: Path, env: Mapping[str, str]) -> dict[str, str]:
    """`env` as it is, unless the workspace is a worktree."""
    paths = WorktreePaths.of(workspace)
    return paths.environment(env) if paths else dict(env)


def is_venv(folder: Path) -> bool:
    """Whether it is a virtual environment that is safe to copy: its parts are not links."""
    settings, programs = folder / "pyvenv.cfg", folder / "bin"
    is_linked = os.path.islink(settings) or os.path.islink(programs)
    return not is_linked and os.path.isfile(settings) and os.path.exists(programs / "python")


def _active_conda(env: Mapping[str, str]) -> Path | None:
    """The conda environment whose Python a command would run."""
    prefix = env.get("CONDA_PREFIX")
    is_first = prefix and shutil.which("python", path=env.get("PATH", "")) == f"{prefix}/bin/python"
    return Path(prefix) if prefix and is_first else None


def _is_python_tool(program: Path) -> bool:
    """Not conda itself, which finds its environments by its own Python."""
    if program.name.startswith(("conda", "mamba")) or not program.is_file():
        return False
    with program.open("rb") as file:
        return bool(re.match(rb"#!(?:/bin/sh\n'''exec' )?.*/bin/python", file.read(1024)))


@contextmanager
def _staged(place: Path) -> Iterator[Path]:
    """A folder that appears whole, since another command may start meanwhile."""
    try:
        place.parent.mkdir(exist_ok=True)
        yield (folder := Path(tempfile.mkdtemp(dir=place.parent)))
        folder.rename(place)
    except OSError as error:
        if not place.exists():
            raise TillerError(f"Cannot make {place}: {error.strerror}.") from error


def _script_for(program: Path, venv: Path, place: Path) -> bytes | None:
    """A launcher or an activation script, naming the new place. None for any other program."""
    if program.is_symlink() or not program.is_file() or program.stat().st_size > MAX_SCRIPT_BYTES:
        return None
    text = program.read_bytes()
    if b"\0" in text:
        return None
    first, _, rest = text.partition(b"\n")
    if launcher := re.fullmatch(rb"#!/(?!usr/bin/env).*/(python[\d.]*)", first):
        # Through sh, since a #! line can hold no space and has a short limit.
        python = shlex.quote(str(place / "bin" / launcher[1].decode()))
        return b"#!/bin/sh\n'''exec' %s \"$0\" \"$@\"\n' '''\n%s" % (os.fsencode(python), rest)
    spellings = b"|".join(re.escape(bytes(each)) for each in (venv.resolve(), venv))
    return re.sub(spellings, lambda _: bytes(place), text)


@lru_cache(256)
def _is_ignored(path: str) -> bool:
    folder = next(each for each in Path(path).parents if os.path.isdir(each))
    return bool(Git(30).ask("check-ignore", path, cwd=folder, env={"GIT_LITERAL_PATHSPECS": "0"}))
