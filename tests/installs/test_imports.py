"""Annotations are evaluated on import before Python 3.14, so only an older one finds a bad one."""

import importlib
import pkgutil

import pytest

PACKAGES = ["tiller", "tiller_app", "tiller_providers", "tiller_selectors"]
EXTRAS = {"laya_mlx", "llama_cpp"}


@pytest.mark.parametrize("package", PACKAGES)
def test_every_module_imports(package):
    found = pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
    names = [module.name for module in found]
    assert len(names) > 10
    for name in names:
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as error:
            assert error.name in EXTRAS
