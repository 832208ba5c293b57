"""Suites of small repositories."""

import json
import subprocess

CHECK = "grep -q fixed stat?"


def git(folder, *arguments):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    done = subprocess.run(["git", *who, *arguments], cwd=folder, check=True, capture_output=True)
    return done.stdout.decode().strip()


def commit(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Work"]):
        git(folder, *arguments)
    return git(folder, "rev-parse", "HEAD")


def entry(name="one", **keys):
    usual = {
        "repository": "project",
        "commit": "HEAD",
        "prompt": "Fix the typo in the README.",
        "check": CHECK,
    }
    pairs = ({"name": name} | usual | keys).items()
    return "[[tasks]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in pairs if v is not None)


def write_suite(workspace, *entries):
    """Beside the workspace, which becomes a repository whose check fails."""
    if not (workspace / ".git").exists():
        commit(workspace, state="broken")
    file = workspace.parent / "suite.toml"
    file.write_text("\n".join(entries or [entry()]))
    return file


def fingerprint(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
