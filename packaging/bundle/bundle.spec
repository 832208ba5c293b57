"""PyInstaller's recipe. It makes two programs: `tiller`, and the `python` that Tiller starts."""

import json
import os
import sys
from importlib.metadata import distributions
from pathlib import Path

from PyInstaller.building.api import COLLECT, EXE, PYZ
from PyInstaller.building.build_main import Analysis
from PyInstaller.building.osx import BUNDLE
from PyInstaller.config import CONF

here, work = Path(CONF["specpath"]), Path(CONF["workpath"])
sys.path.insert(0, str(here))

import contents
import mac
import sbom

packages = contents.distributions()
tiller = packages["tiller-harness"]
found = Analysis(
    [str(here / "entry.py")],
    datas=contents.zipped(contents.files(packages), work),
    hiddenimports=[*contents.standard_modules(), *contents.qt_modules(tiller)],
    excludes=[*contents.top_level_names(distributions()), "tkinter", "test"],
    noarchive=True,
)
# Qt's plugins link the system's OpenSSL and zlib, which may be too old for Python's own modules.
pythons_own = {file.name: str(file) for file in Path(sys.base_prefix, "lib").glob("lib*.so*")}
binaries = [
    (name, pythons_own.get(name, source) if kind == "BINARY" else source, kind)
    for name, source, kind in found.binaries
]

loose = {
    name: Path(source)
    for name, source, kind in binaries
    if kind != "SYMLINK" and not Path(source).is_relative_to(sys.prefix)
}
(work / "sbom.cdx.json").write_text(json.dumps(sbom.bill(packages, loose), indent=1), "utf-8")
extra = [("sbom.cdx.json", str(work / "sbom.cdx.json"), "DATA")]
if sys.platform == "darwin":
    # MLX looks for its kernels beside libmlx.dylib, which the bundler links into the top folder.
    (kernels,) = [name for name, _, _ in found.datas if name.endswith("/mlx.metallib")]
    extra.append(("mlx.metallib", kernels, "SYMLINK"))

identity, library = os.environ.get(mac.IDENTITY), PYZ(found.pure)
programs = [
    EXE(
        [("before", str(here / "before.py"), "PYSOURCE")],
        library,
        [("X utf8", None, "OPTION")],  # Finder sets no locale
        # The bundler's own start-up hooks would load Qt for every command, and set variables.
        [script for script in found.scripts if script[0] == "entry"],
        name=name,
        exclude_binaries=True,
        console=name == "python" or sys.platform != "darwin",
        target_arch="arm64" if sys.platform == "darwin" else None,
        codesign_identity=identity or None,
        entitlements_file=str(mac.ENTITLEMENTS) if identity else None,
    )
    for name in ("python", "tiller")
]
folder = COLLECT(*programs, binaries, found.datas, extra, name="Tiller", strip=True)

if sys.platform == "darwin":
    icon = work / "Tiller.icns"
    mac.write_icon(Path(tiller.locate_file("tiller_resources/icons/tiller.svg")), icon)
    BUNDLE(
        folder,
        name="Tiller.app",
        icon=str(icon),
        bundle_identifier=mac.IDENTIFIER,
        info_plist=mac.info_plist(tiller.version),
    )
