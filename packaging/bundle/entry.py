"""Where both programs of the bundle begin. Past here, Tiller cannot tell it from an install."""

import os
import sys
from importlib.machinery import ModuleSpec
from zipimport import zipimporter


class ZippedPackages:
    """Opens a package's archive at its first import. On sys.path, every start would read each."""

    def __init__(self, folder: str) -> None:
        self._archives = {
            name.removesuffix(".zip"): os.path.join(folder, name) for name in os.listdir(folder)
        }

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        archive = self._archives.get(name)
        return zipimporter(archive).find_spec(name) if archive else None


def restore_environment() -> None:
    """Agents and commands get the user's variables. The loader has read the bundler's by now."""
    if sys.platform == "linux":
        os.environ.pop("LD_LIBRARY_PATH", None)
    for name in list(os.environ):
        if name.startswith("_PYI_"):
            del os.environ[name]
        elif name in ("LD_LIBRARY_PATH_ORIG", "VIRTUAL_ENV_ORIG"):
            os.environ[name.removesuffix("_ORIG")] = os.environ.pop(name)


def be_python(arguments: list[str]) -> None:
    """`python [FLAGS] -m MODULE | -c CODE | FILE`, as far as Tiller and its tasks need it."""
    import getopt
    import runpy

    options: dict[str, str] = {}
    while arguments and arguments[0].startswith("-") and not options.keys() & {"-m", "-c"}:
        taken = 2 if arguments[0][-1] in "mcXW" else 1
        options |= getopt.getopt(arguments[:taken], "BEIOPSsum:c:X:W:")[0]
        arguments = arguments[taken:]
    is_file = not options.keys() & {"-m", "-c"}
    if is_file and not arguments:
        sys.exit("This Python is part of Tiller. It runs a file, -m MODULE or -c CODE.")
    if not options.keys() & {"-P", "-I"}:
        here = os.path.dirname(os.path.abspath(arguments[0])) if is_file else os.getcwd()
        sys.path.insert(0, here)
    if "-u" in options:
        sys.stdout.reconfigure(write_through=True)
    sys.argv = arguments if is_file else ["-c", *arguments]
    if is_file:
        runpy.run_path(arguments[0], run_name="__main__")
    elif "-m" in options:
        runpy.run_module(options["-m"], run_name="__main__", alter_sys=True)
    else:
        exec(options["-c"], {"__name__": "__main__"})


def main() -> int:
    restore_environment()
    # First, or any folder named `mcp` beside a task would pass for that package.
    sys.meta_path.insert(0, ZippedPackages(os.path.join(sys._MEIPASS, "zipped")))
    folder, program = os.path.split(sys.executable)
    sys.executable = os.path.join(folder, "python")
    vars(sys).pop("frozen", None)  # or Playwright and multiprocessing take other paths
    if program == "python":
        be_python(sys.argv[1:])
        return 0
    from tiller_app.cli.main import main as tiller

    return tiller()


if __name__ == "__main__":
    sys.exit(main())
