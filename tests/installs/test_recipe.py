"""What the bundle's recipe generates. Building and using it is packaging/try-installs."""

import plistlib
import re
import runpy
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PySide6.QtGui import QImage

from tiller.settings.managed import DOMAIN
from tiller_resources import FOLDER

RECIPE = Path(__file__).parents[2] / "packaging/bundle"
mac, sbom, wheels = (
    SimpleNamespace(**runpy.run_path(str(RECIPE / f"{name}.py")))
    for name in ("mac", "sbom", "wheels")
)


def test_the_app_is_known_by_its_settings_domain_and_takes_folders():
    info = plistlib.loads(plistlib.dumps(mac.info_plist("1.2.3")))
    assert info["CFBundleIdentifier"] == DOMAIN == "app.tiller.Tiller"
    assert (info["CFBundleVersion"], info["LSMinimumSystemVersion"]) == ("1.2.3", "15.0")
    assert info["CFBundleDocumentTypes"][0]["LSItemContentTypes"] == ["public.folder"]
    assert info["NSHighResolutionCapable"] and not info["LSBackgroundOnly"]
    assert info["NSFileProviderDomainUsageDescription"] == info["NSDocumentsFolderUsageDescription"]
    granted = plistlib.loads(mac.ENTITLEMENTS.read_bytes())
    assert not any(re.search("get-task-allow|library-validation|dyld", name) for name in granted)


def test_the_icon_has_every_size(qapp, tmp_path):
    mac.write_icon(FOLDER / "icons/tiller.svg", icon := tmp_path / "Tiller.icns")
    data, sides = icon.read_bytes(), {}
    assert (data[:4], int.from_bytes(data[4:8])) == (b"icns", len(data))
    data = data[8:]
    while data:
        size = int.from_bytes(data[4:8])
        image = QImage.fromData(data[8:size], "PNG")
        assert image.pixelColor(0, 0).alpha() == 0 < image.pixelColor(image.rect().center()).alpha()
        sides[data[:4]], data = image.width(), data[size:]
    assert (sides[b"ic11"], sides[b"ic07"], sides[b"ic10"]) == (32, 128, 1024)


def test_credentials_decide_how_far_the_image_is_signed():
    def steps(**env):
        commands = mac.packing(Path("Tiller.app"), Path("stage"), Path("T.dmg"), env)
        return [" ".join(command[:2]) for command in commands[3:]]

    identity = {mac.IDENTITY: "Developer ID Application: A (B)"}
    profile = {mac.NOTARY_PROFILE: "notary"}
    whole = ["hdiutil create", "codesign --sign", "xcrun notarytool", "xcrun stapler"]
    assert [steps(), steps(**identity), steps(**identity, **profile)] == [
        whole[:1],
        whole[:2],
        whole,
    ]
    with pytest.raises(SystemExit, match=mac.IDENTITY):
        steps(**profile)


@pytest.mark.parametrize(
    "tag", ["macosx_11_0_x86_64", "macosx_26_0_arm64", "manylinux2014_aarch64"]
)
def test_a_package_with_no_wheel_for_this_mac_cannot_be_pinned(tag):
    wheel = {"url": f"a-1-cp311-abi3-{tag}.whl", "hashes": {"sha256": "0"}}
    with pytest.raises(SystemExit, match=r"a==1 has no wheel for macOS 15\.0 on arm64"):
        list(wheels.pins([{"name": "a", "version": "1", "wheels": [wheel]}]))


def test_every_pin_has_a_wheel_for_apple_silicon_with_its_hash():
    usable = wheels.tags_of(wheels.MAC)
    parsed = map(wheels.parse_wheel_filename, sbom.pinned_wheels())
    for_a_mac = {f"{name}=={version}" for name, version, _, tags in parsed if tags & usable}
    lines = (RECIPE.parent / "requirements.txt").read_text().splitlines()
    pins = [line.partition(" ; ") for line in lines]
    needed = {pin for pin, _, marker in pins if wheels.is_needed(marker, "darwin")}
    assert len(needed) > 80 and needed - for_a_mac == set()
    assert all(re.fullmatch("[0-9a-f]{64}", digest) for digest in sbom.pinned_wheels().values())
    assert "://" not in sbom.INPUTS.read_text()


@pytest.mark.parametrize("file", ["requirements.txt", "requirements-dev.txt", "bundle/inputs.txt"])
def test_the_pins_cover_the_dependencies(file):
    project = tomllib.loads((RECIPE.parents[1] / "pyproject.toml").read_text())["project"]
    needs = project["dependencies"]
    if file != "requirements.txt":
        extras = project["optional-dependencies"]
        needs += [need for extra in extras.keys() - {"llama-cpp"} for need in extras[extra]]
    pins = dict(re.findall(r"^([\w.-]+)==(\S+)", (RECIPE.parent / file).read_text(), re.M))
    for need in map(Requirement, needs):
        version = pins.get(canonicalize_name(need.name))
        assert version and version in need.specifier, f"Run packaging/pin for {need}."


def test_the_bill_names_each_package_and_loose_library(tmp_path):
    (library := tmp_path / "libz").write_bytes(b"abc")
    packages = {name: distribution(name) for name in ("tiller-harness", "msgspec")}
    python, msgspec, loose = sbom.bill(packages, {"libz": library})["components"]
    assert python["name"] == "CPython" and "BSD" in str(msgspec["licenses"])
    if sys.version.startswith((RECIPE.parents[1] / ".python-version").read_text().strip()):
        assert msgspec["hashes"][0]["content"] in sbom.pinned_wheels().values()  # for that alone
    assert loose["hashes"][0]["content"].startswith("ba7816bf")


@pytest.mark.parametrize(
    "arguments", ["-m mine -c a", "-P -m mine", "-I -S mine.py -u", "-Bu mine.py", "-c 1/0"]
)
def test_the_bundles_python_reads_a_command_line_as_python_does(tmp_path, arguments):
    (tmp_path / "other.py").touch()
    (tmp_path / "mine.py").write_text("import sys; print(__name__, sys.argv[1:]); import other")
    entry = f"import runpy, sys; entry = runpy.run_path({str(RECIPE / 'entry.py')!r})"
    entry += "; entry['be_python'](sys.argv[1:])"
    real, ours = (
        subprocess.run(
            [sys.executable, *how, *arguments.split()], cwd=tmp_path, capture_output=True
        )
        for how in ([], ["-P", "-c", entry])
    )
    assert (ours.returncode, ours.stdout) == (real.returncode, real.stdout)
