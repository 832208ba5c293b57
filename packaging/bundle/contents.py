"""What goes into the bundle.

The bundler picks from Qt what the window uses. Every other package goes in with its source, less
what cannot run here. So does the standard library, since a task may import anything.
"""

import pkgutil
import re
import sys
import sysconfig
import zipfile
from collections.abc import Iterable, Iterator
from importlib.metadata import Distribution, distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

QT = ("pyside6-essentials", "shiboken6")
# Large, pure Python, and not needed to start. Each goes in as one archive, which entry.py finds.
ZIPPED = (
    "anthropic",
    "genai_prices",
    "huggingface_hub",
    "mcp",
    "mlx_lm",
    "openai",
    "pydantic",
    "pydantic_ai",
    "pygments",
    "snowballstemmer",
)
_NEVER_RUN = re.compile(
    r"""
    (?!tiller) .* (/tests/ | \.pyi$)  # Tiller's own sample projects keep their tests
    | playwright/driver/package/(types|lib/vite)/  # for TypeScript, and the trace viewer
    # These need PyTorch. mlx-lm takes only a model's configuration and tokenizer.
    | transformers/models/(?!auto/)\w+/(modeling|modular|generation|\w*processing|feature)_
    """,
    re.VERBOSE,
)
_FOR_PYTHON_ITSELF = re.compile(
    r"_?(tkinter|turtle\w*|idlelib|lib2to3|distutils|ensurepip|venv|pydoc_data|antigravity|this"
    r"|curses\w*|readline|g?dbm|nis)(\.|$)|(.*\.)?(tests?|__main__)(\.|$)"
)


def distributions() -> dict[str, Distribution]:
    """Tiller, and all that it and its extras need."""
    extras = set(distribution("tiller-harness").metadata.get_all("Provides-Extra", []))
    wanted = [("tiller-harness", extra) for extra in ["", *sorted(extras - {"llama-cpp"})]]
    for name, extra in wanted:  # it grows as we go
        for need in map(Requirement, distribution(name).requires or []):
            if not need.marker or need.marker.evaluate({"extra": extra}):
                more = [(canonicalize_name(need.name), each) for each in ["", *need.extras]]
                wanted += [each for each in more if each not in wanted]
    # pip serves only the command `sqlite-utils install`.
    return {name: distribution(name) for name, _ in sorted(wanted) if name != "pip"}


def files(found: dict[str, Distribution]) -> Iterator[tuple[str, str]]:
    """Each file, and its folder in the bundle. Of Qt, only the metadata with its licences."""
    for name, package in found.items():
        for file in package.files or []:
            top, source = file.parts[0], Path(str(file.locate()))
            is_left_to_the_bundler = name in QT and not top.endswith(".dist-info")
            if top in ("..", "bin") or file.name == "direct_url.json" or is_left_to_the_bundler:
                continue
            if _NEVER_RUN.match(file.as_posix()):
                continue
            yield str(source), str(file.parent)
            cached = Path("__pycache__", f"{file.stem}.{sys.implementation.cache_tag}.pyc")
            if file.suffix == ".py" and (source.parent / cached).exists():
                yield str(source.parent / cached), str(file.parent / cached.parent)


def zipped(entries: Iterable[tuple[str, str]], work: Path) -> list[tuple[str, str]]:
    """The same entries, with an archive made in `work` in place of each package of ZIPPED."""
    loose, members = [], {name: {} for name in ZIPPED}
    for source, folder in entries:
        top, name = folder.partition("/")[0], Path(source).name
        if top not in members:
            loose.append((source, folder))
        elif name.endswith(".pyc"):  # in an archive, Python looks for it beside the source
            beside = name.replace(f".{sys.implementation.cache_tag}", "")
            members[top][Path(folder).with_name(beside)] = source
        else:
            members[top][Path(folder, name)] = source
    for top, sources in members.items():
        path = work / f"{top}.zip"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for name, source in sorted(sources.items()):
                archive.write(source, name)
        loose.append((str(path), "zipped"))
    return loose


def top_level_names(found: Iterable[Distribution]) -> set[str]:
    tops = {file.parts[0] for package in found for file in package.files or []}
    return {top.partition(".")[0] for top in tops} - {"", "PySide6", "shiboken6"}


def standard_modules() -> list[str]:
    library = Path(sysconfig.get_path("stdlib"))
    names = [module.name for module in pkgutil.iter_modules([library, library / "lib-dynload"])]
    names = [name for name in names if name in sys.stdlib_module_names]
    inner = [
        ".".join(file.relative_to(library).with_suffix("").parts).removesuffix(".__init__")
        for name in names
        for file in (library / name).rglob("*.py")
    ]
    return sorted({name for name in names + inner if not _FOR_PYTHON_ITSELF.match(name)})


def qt_modules(tiller: Distribution) -> list[str]:
    sources = [file.read_text() for file in tiller.files or [] if file.suffix == ".py"]
    return sorted(set(re.findall(r"PySide6\.Qt\w+", "\n".join(sources))))
