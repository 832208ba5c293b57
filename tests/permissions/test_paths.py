import shutil
import subprocess

import pytest

from support.folders import plant
from tiller.permissions.paths import inside, is_protected, search_exclusions

SECRET = [".env", "api/.ENV.local", "prod.env", "tls/server.Key", "id_rsa", ".git/config"]
SECRET += [".GIT/hooks/pre-commit", "vendor/x/.git", "deploy/.ssh/config", "tests/.env"]
SECRET += ["deploy/Secrets.yaml", "terraform.tfvars", "infra/prod.auto.tfvars"]
OPEN = [".env.example", "id_rsa.pub", ".gitignore", ".github/ci.yml", "src/env.py", "key.py"]
OPEN += ["tests/certs/server.key", ".venv/lib/site-packages/certifi/cacert.pem", "."]


def test_inside_follows_links(workspace, tmp_path):
    (workspace / "out").symlink_to(tmp_path)
    (workspace / "dangling").symlink_to(tmp_path / "missing")
    (workspace / "loop").symlink_to("loop")
    (tmp_path / "alias").symlink_to(workspace)
    for name in ("new/a", "x/../new/a", "out/project/new/a", tmp_path / "alias/new/a"):
        assert inside(tmp_path / "alias", name) == workspace / "new/a"
    outside = ["..", "out/a", "dangling", "missing/../out/a", "loop/../out/a", "a\0", "/"]
    for name in [*outside, f"{workspace}-twin/a"]:
        assert inside(workspace, name) is None, name


@pytest.mark.parametrize("name", SECRET + OPEN)
@pytest.mark.mac_disk
def test_protected_names(workspace, name):
    assert is_protected(workspace, name) == (name in SECRET)


def test_a_link_does_not_unprotect_and_a_virtualenv_is_no_secret(workspace):
    plant(workspace, {"app/.env": "", ".env/bin/python": ""})
    (workspace / "notes").symlink_to("app/.env")
    assert is_protected(workspace, "notes")
    assert not is_protected(workspace, ".env") and not is_protected(workspace, ".env/bin/python")


def test_tillers_data_is_protected_except_a_workspace_within_it(tmp_path, home):
    assert is_protected(home.parent, home / "config.toml")
    assert is_protected(tmp_path, str(home / "tasks.db").upper())
    assert not is_protected(home / "worktrees/one", "a.py")


@pytest.mark.skipif(not shutil.which("rg"), reason="needs ripgrep")
def test_ripgrep_skips_every_protected_file(workspace, monkeypatch):
    monkeypatch.setenv("TILLER_HOME", str(workspace / "da[t]a"))
    plant(workspace, dict.fromkeys([*SECRET, "da[t]a/tasks.db", "src/env.py"], "needle"))
    globs = [f"--iglob={glob}" for glob in ["*", *search_exclusions(workspace)]]
    found = subprocess.check_output(["rg", "-l", "-uu", *globs, "needle", "."], cwd=workspace)
    assert found.split() == [b"./src/env.py"]


@pytest.mark.mac_disk
def test_no_spelling_of_a_folder_unprotects(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "jose\u0301"))
    assert is_protected(tmp_path, "JOS\u00c9/.kube/config")
    assert is_protected(tmp_path / "tests/app", tmp_path / "tests/APP/server.key")
